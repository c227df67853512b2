"""`fermwatch history` and `samples`."""

import math
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from fermwatch.cli.arguments import WHEN, VesselArgument, read_time
from fermwatch.cli.remote import ConfigOption, find_config, find_node
from fermwatch.contract.messages import timestamp
from fermwatch.store.folder import check_output, evidence
from fermwatch.store.history import History, open_history, pairing_window, span
from fermwatch.store.samples import samples_table, spectra_table
from fermwatch.store.segments import segment_path
from fermwatch.store.tables import history_csv, rows_csv, wide_csv
from fermwatch_device.errors import InputError
from fermwatch_device.saving import replacing

Output = Annotated[Path | None, typer.Option("--output", "-o", help="Default: standard output.")]


def history(
    vessel: Annotated[
        str | None, typer.Argument(help="Default: all vessels, and the node's own records.")
    ] = None,
    batch: Annotated[str | None, typer.Option(help="Only this batch.")] = None,
    since: Annotated[str | None, typer.Option(help=WHEN)] = None,
    until: Annotated[str | None, typer.Option(help=WHEN)] = None,
    wide: Annotated[
        bool, typer.Option("--wide", help="Readings only, a column each: what `replay` takes.")
    ] = False,
    spectra: Annotated[
        bool, typer.Option("--spectra", help="The stored spectra: what `predict` takes.")
    ] = False,
    events: Annotated[bool, typer.Option("--events", help="Alarms and events only.")] = False,
    output: Output = None,
    config: ConfigOption = None,
) -> None:
    """Export a batch or a span of time as CSV. Times in it are UTC."""
    if wide + spectra + events > 1:
        raise InputError("give only one of --wide, --spectra and --events")
    if not vessel and (batch or wide or spectra):
        raise InputError("--batch, --wide and --spectra need a vessel")
    node, newline, left_out = find_node(config), newline_for(output), list[str]()
    check_output(output, node)
    with open_history(node.state_dir) as stored:
        if vessel:
            stored.quantities(vessel)
        start, end = (
            span(stored.batch(vessel, batch)) if vessel and batch else (-math.inf, math.inf)
        )
        start = max(start, read_time(since, "--since")) if since else start
        end = min(end, read_time(until, "--until")) if until else end
        if start > end:
            raise InputError(f"that span would begin at {timestamp(start)}, after its end")
        if vessel and spectra:
            text = rows_csv(spectra_table(stored, vessel, start, end, left_out), newline)
        elif vessel and wide:
            text = wide_csv(stored, vessel, start, end, newline)
        else:
            text = history_csv(stored, vessel, start, end, not events, newline)
        write_csv(text, output)
    _say_what_is_missing(left_out, node.state_dir, stored)


def samples(vessel: VesselArgument, output: Output = None, config: ConfigOption = None) -> None:
    """Export lab results with their spectra, as a table for `fermwatch-train spectra`."""
    node, left_out = find_config(config), list[str]()
    check_output(output, node)
    with open_history(node.state_dir) as stored:
        stored.quantities(vessel)
        within = pairing_window(node.vessels.get(vessel))
        write_csv(
            rows_csv(samples_table(stored, vessel, within, left_out), newline_for(output)), output
        )
    _say_what_is_missing(left_out, node.state_dir, stored)
    if vessel in node.vessels and node.vessels[vessel].simulated:
        print("This vessel is simulated: train with --simulated", file=sys.stderr)


def newline_for(output: Path | None) -> str:
    return "\r\n" if output else "\n"


def write_csv(text: Iterable[str], output: Path | None) -> None:
    if output is None:
        sys.stdout.writelines(text)
        return
    # Excel takes a file for UTF-8 only if it starts with a byte order mark.
    with replacing(output) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        file.writelines(text)


def _say_what_is_missing(left_out: list[str], state_dir: Path, stored: History) -> None:
    for note in left_out:
        print(f"Left out {note}", file=sys.stderr)
    signs = evidence(state_dir)
    signs += [segment_path(state_dir, s.number).name for s in stored.source.unfiled if s.damaged]
    if signs:
        print(f"Records may be missing: the history was harmed. See {signs[-1]}", file=sys.stderr)
