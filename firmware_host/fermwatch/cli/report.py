"""`fermwatch report`"""

import re
import time
from pathlib import Path
from typing import Annotated

import typer

from fermwatch.cli.arguments import WHEN, read_time
from fermwatch.cli.remote import ConfigOption, find_node
from fermwatch.report.batch import batch_report
from fermwatch.report.cellar import cellar_report
from fermwatch.report.gathering import period
from fermwatch.report.times import find_zone, local_time
from fermwatch.scale import Scale
from fermwatch.store.folder import check_output
from fermwatch.store.history import open_history
from fermwatch_device.errors import InputError
from fermwatch_device.saving import replacing

USUAL_SPAN = "24h"


def report(
    vessel: Annotated[
        str | None, typer.Argument(help="Default: the whole cellar of this node.")
    ] = None,
    batch: Annotated[str | None, typer.Option(help="Default: the vessel's latest.")] = None,
    since: Annotated[
        str | None, typer.Option(help=f"For the whole cellar. Default: {USUAL_SPAN}. {WHEN}")
    ] = None,
    until: Annotated[str | None, typer.Option(help="For the whole cellar. Default: now.")] = None,
    zone: Annotated[
        str | None,
        typer.Option(help="For all times, given or shown, such as Europe/Berlin."),
    ] = None,
    fahrenheit: Annotated[
        bool, typer.Option("--fahrenheit", help="Show temperatures in °F.")
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Default: VESSEL-BATCH.html, or cellar-DATE.html."),
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Write one HTML file about a batch, or about the whole cellar over a shift or a week."""
    if vessel and (since or until):
        raise InputError("--since and --until are for the whole cellar: leave out the vessel")
    if batch and not vessel:
        raise InputError("it needs a vessel", "--batch")
    if output and output.suffix.lower() == ".pdf":
        raise InputError("a report is HTML: open it in a browser, and print that to PDF", output)
    node, shown_zone, now = find_node(config), find_zone(zone), time.time()
    scale = Scale(fahrenheit)
    with open_history(node.state_dir) as stored:
        if vessel:
            stored.quantities(vessel)
            if not (batches := stored.batches(vessel)):
                raise InputError(f"{vessel} has had no batch: use `fermwatch start-batch`")
            chosen = stored.batch(vessel, batch) if batch else batches[-1]
            text = batch_report(stored, chosen, now, shown_zone, scale)
            name = f"{vessel}-{chosen.batch}"
        else:
            start = read_time(since or USUAL_SPAN, "--since", shown_zone)
            end = min(read_time(until, "--until", shown_zone), now) if until else now
            if start >= end:
                raise InputError("it must be before --until, and before now", "--since")
            records = {node.node: period(stored, start, end)}
            text = cellar_report(records, start, end, shown_zone, scale)
            name = f"cellar-{local_time(end, shown_zone).split()[0]}"
    output = output or Path(re.sub(r"[^\w.-]+", "_", name) + ".html")
    check_output(output, node)
    with replacing(output) as draft:
        draft.write_text(text, "utf-8")
    print(output)
