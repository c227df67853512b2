"""`fermwatch import` and `unimport`."""

import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from fermwatch.cli.arguments import VesselArgument
from fermwatch.cli.reading import with_log_options
from fermwatch.cli.remote import ConfigOption, find_config
from fermwatch.replay.options import LogOptions
from fermwatch_device.errors import InputError


@with_log_options
def import_(
    vessel: VesselArgument,
    log: Annotated[Path, typer.Argument(help="A table: `time`, then a column for each quantity.")],
    batch: Annotated[
        str | None, typer.Option(help="One name for all. Default: its `batch` column, or its name.")
    ] = None,
    config: ConfigOption = None,
    *,
    options: LogOptions,
) -> None:
    """Load a recorded log into the history, as past batches. It raises and publishes nothing."""
    from fermwatch.daemon.setup import wire_vessel
    from fermwatch.replay.log import read_log
    from fermwatch.store.importing import import_log

    node = find_config(config)
    if vessel not in node.vessels:
        raise InputError(f"no vessel {vessel!r}. There are: {', '.join(node.vessels)}", node.path)
    wiring = wire_vessel(node, vessel, node.vessels[vessel], {})
    units = {"temperature": "°C", "ph": ""} | {q: s.unit for q, s in wiring.sources.items()}
    recorded = read_log(log, units, options, node.vessels[vessel])
    print(recorded.how, file=sys.stderr)
    if batch:
        recorded = replace(recorded, batches=None)
    done = import_log(node, vessel, recorded, units, batch or log.stem, time.time())
    named = f", as {', '.join(done.batches)}" if done.batches else ""
    repeats = f". {done.repeats} were in the history already" if done.repeats else ""
    print(f"Imported {done.readings} readings into {vessel}{named}{repeats}")
    if done.differing:
        print(f"For {done.differing} of those, the history has another value, and keeps it")
    if done.left_out:
        print(f"Not imported: {done.left_out}")
    if done.readings:
        print(f"To take them out again: fermwatch unimport {done.id}")


def unimport(
    import_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="Without it, the imports are listed.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Take an import out of the history again, with its readings and batches."""
    from fermwatch.contract.messages import timestamp
    from fermwatch.store.history import open_history
    from fermwatch.store.imports import past_imports, remove_import

    state_dir = find_config(config).state_dir
    if import_id:
        gone = remove_import(state_dir, import_id)
        print(f"Took {gone.readings} imported readings out of {gone.vessel}")
        return
    with open_history(state_dir) as stored:
        found = past_imports(stored.source.db)
    for each in found:
        named = f", as {', '.join(each.batches)}" if each.batches else ""
        times = f"from {timestamp(each.start)} to {timestamp(each.end)}"
        print(f"{each.id}  {each.readings} readings in {each.vessel}, {times}{named}")
    if not found:
        print("Nothing has been imported")
