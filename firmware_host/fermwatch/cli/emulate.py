"""`fermwatch emulate`: a config's instruments in software."""

import signal
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from fermwatch.cli.remote import find_config
from fermwatch_device.errors import InputError


def emulate(
    config: Annotated[Path | None, typer.Argument(help="Default: fermwatch.toml.")] = None,
    speed: Annotated[
        int, typer.Option(min=1, max=3600, help="Seconds of plant time in a real second.")
    ] = 1,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other batches.")] = 0,
    blank: Annotated[
        bool, typer.Option("--blank", help="Show spectrometers the blank, for a reference scan.")
    ] = False,
) -> None:
    """Serve simulated instruments on a config's ports, to try it with no hardware."""
    from fermwatch.commissioning.emulated_vessel import emulated_vessels
    from fermwatch.commissioning.emulating import by_emulator, emulator_for

    loaded = find_config(config)
    vessels = emulated_vessels(loaded, seed, speed, blank)
    endings = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    signal.pthread_sigmask(signal.SIG_BLOCK, endings)  # before any thread starts
    served = set()
    with ExitStack() as running:
        links = {key: link for key, one in loaded.outputs.items() if (link := one.link())}
        for group in by_emulator({**loaded.instruments, **links}):
            names = ", ".join("/".join(key) for key in group)
            try:
                emulator = emulator_for(group, vessels)
                emulator.start()
            except (ValueError, InputError, OSError) as error:
                print(f"{names} is left out: {error}")
                continue
            running.callback(emulator.stop)
            served |= {vessel for vessel, _ in group}
            print(f"{names} is served")
        if not served:
            raise InputError("none of its instruments can be emulated", loaded.path)
        for vessel in sorted(name for name in served if not loaded.vessels[name].simulated):
            print(f"Add simulated = true to [vessels.{vessel}], or this data will pass for real.")
        print("All values are simulated. Stop with Ctrl-C.", flush=True)
        signal.sigwait(endings)
