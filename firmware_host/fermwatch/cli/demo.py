"""`fermwatch demo`."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from fermwatch_device.durations import duration_option
from fermwatch_device.errors import InputError


def demo(
    duration: Annotated[
        str | None, typer.Option(help="Stop after this real time, such as 90 (seconds) or 5m.")
    ] = None,
    speed: Annotated[
        int, typer.Option(min=1, max=3600, help="Seconds of plant time in a real second.")
    ] = 600,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other batches.")] = 0,
    dashboard: Annotated[bool, typer.Option(help="Start the dashboard too, if installed.")] = True,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The dashboard's port. 0 takes a free one.")
    ] = 0,
    write_table: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Only write a CSV table of simulated spectra to train on."
        ),
    ] = None,
) -> None:
    """Run the whole system on emulated instruments and a simulated plant."""
    if write_table:
        return _write_table(write_table)
    if duration and duration[-1].isdigit():
        duration += "s"
    seconds = math.inf if duration is None else duration_option(duration, "--duration")
    with suppress(KeyboardInterrupt):
        from fermwatch.demo.running import run
        from fermwatch.demo.site import Plant

        run(Plant(speed, seed), seconds, port if dashboard else None)
    return None


def _write_table(path: Path) -> None:
    from shlex import quote

    from fermwatch.demo.table import BATCHES, SAMPLES, write_table

    if path.exists():
        raise InputError("it exists, and simulated data never replaces a file", path)
    write_table(path)
    options = "--target od600 --group batch --simulated -o od.onnx"
    print(f"Wrote {path}: {BATCHES} batches of {SAMPLES} simulated spectra. To train on them:")
    print(f"fermwatch-train spectra {quote(str(path))} {options}")
