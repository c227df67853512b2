"""`fermwatch history` and `samples`."""

import csv
import math
import sys
from pathlib import Path
from typing import Annotated

import typer

from fermwatch.cli.arguments import WHEN, VesselArgument, read_time
from fermwatch.cli.remote import ConfigOption, find_config
from fermwatch.store.history import open_history, pairing_window, span
from fermwatch.store.tables import Rows, long_table, samples_table, wide_table
from fermwatch_device.saving import replacing

Output = Annotated[Path | None, typer.Option("--output", "-o", help="Default: standard output.")]


def history(
    vessel: VesselArgument,
    batch: Annotated[str | None, typer.Option(help="Only this batch.")] = None,
    since: Annotated[str | None, typer.Option(help=WHEN)] = None,
    until: Annotated[str | None, typer.Option(help=WHEN)] = None,
    wide: Annotated[
        bool, typer.Option("--wide", help="Readings only, a column each: what `replay` takes.")
    ] = False,
    output: Output = None,
    config: ConfigOption = None,
) -> None:
    """Export a batch or a span of time as CSV. Times in it are UTC."""
    with open_history(find_config(config).state_dir) as stored:
        quantities = stored.quantities(vessel)
        start, end = span(stored.batch(vessel, batch)) if batch else (-math.inf, math.inf)
        start = max(start, read_time(since, "--since")) if since else start
        end = min(end, read_time(until, "--until")) if until else end
        records = stored.records(vessel, start, end)
        _write(wide_table(records, quantities) if wide else long_table(records), output)


def samples(vessel: VesselArgument, output: Output = None, config: ConfigOption = None) -> None:
    """Export lab results with their spectra, as a table for `fermwatch-train spectra`."""
    node, left_out = find_config(config), list[str]()
    with open_history(node.state_dir) as stored:
        stored.quantities(vessel)
        within = pairing_window(node.vessels.get(vessel))
        _write(samples_table(stored, vessel, within, left_out), output)
    for note in left_out:
        print(f"Left out {note}", file=sys.stderr)
    if vessel in node.vessels and node.vessels[vessel].simulated:
        print("This vessel is simulated: train with --simulated", file=sys.stderr)


def _write(rows: Rows, output: Path | None) -> None:
    if output is None:
        csv.writer(sys.stdout, lineterminator="\n").writerows(rows)
        return
    # Excel takes a file for UTF-8 only if it starts with a byte order mark.
    with replacing(output) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(rows)
