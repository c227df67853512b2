"""`fermwatch backup` and `restore`."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from fermwatch.cli.remote import USUAL, ConfigOption, find_config, find_node
from fermwatch_device.errors import InputError


def backup(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: NODE-DATE-TIME.zip.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Save config, models and history in one file. The daemon may be running."""
    from fermwatch.store.backup import back_up, model_files
    from fermwatch.store.folder import check_output

    try:
        node, mistake = find_config(config), None
    except InputError as error:
        node, mistake = find_node(config), f"the config has a mistake ({error.cause})"
    output = output or Path(f"{node.node}-{time.strftime('%Y%m%d-%H%M%S')}.zip")
    check_output(output, node)
    done = back_up(node, output, _bad_models(model_files(node).values()), mistake)
    if done.kept:
        print(f"This backup is not complete, so the earlier backup is kept as {done.kept}")
    print(f"Wrote {output}, {output.stat().st_size / 1e6:.1f} MB. It holds no passwords or keys")
    if not done.has_history:
        print(f"It holds no history, since there is none in {node.state_dir}")
    if done.troubles:
        cause = f"it is not complete, since {'; '.join(done.troubles)}. It holds what could be read"
        raise InputError(cause, output)


def _bad_models(files: Iterable[Path]) -> list[str]:
    """A daemon runs on with the model that it loaded, whatever has become of the file."""
    causes = []
    for file in files:
        from fermwatch.models.runner import load_model  # large, and many nodes have no model

        try:
            load_model(file)
        except InputError:
            causes.append(f"the model {file.name} does not load")
    return causes


def restore(
    file: Annotated[Path, typer.Argument(help="A backup.")], config: ConfigOption = None
) -> None:
    """Put back a backup. Stop the daemon first. What it replaces is kept."""
    from fermwatch.store import restoring

    place = config or next((usual for usual in USUAL if usual.exists()), USUAL[0])
    done = restoring.restore(file, place)
    for kept in done.kept:
        print(f"Kept the old file as {kept}")
    if done.mistake:
        print(f"In this backup, {done.mistake}, so it holds no models. Mend it before you start")
    for cause in done.bad_models:
        print(f"In this backup, {cause}: replace that file, or the daemon will not start")
    models = "" if done.mistake else ", with its models"
    if not done.has_history:
        print(f"Restored {place}{models}. The backup holds no history")
        return
    print(f"Restored {place}{models}, and the history")
    print(f"The backup was made on {done.made}. Enter again whatever was entered since then")
    print("Stored yeast needs a count before it is fit, and loops that heat or dose are stopped")
    if done.harmed:
        print("That history was harmed when the backup was made. An earlier one may hold more")
