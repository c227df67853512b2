"""`fermwatch report`"""

import re
import time
from pathlib import Path
from typing import Annotated

import typer

from fermwatch.cli.arguments import VesselArgument
from fermwatch.cli.remote import ConfigOption, find_config
from fermwatch.report.batch import batch_report
from fermwatch.store.history import open_history
from fermwatch_device.errors import InputError
from fermwatch_device.saving import replacing


def report(
    vessel: VesselArgument,
    batch: Annotated[str | None, typer.Option(help="Default: the vessel's latest.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: VESSEL-BATCH.html.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Write a batch's curves, alarms, notes, lab results and models as one HTML file."""
    with open_history(find_config(config).state_dir) as stored:
        stored.quantities(vessel)
        if not (batches := stored.batches(vessel)):
            raise InputError(f"{vessel} has had no batch: start one with `fermwatch start-batch`")
        chosen = stored.batch(vessel, batch) if batch else batches[-1]
        text = batch_report(stored, chosen, time.time())
    output = output or Path(re.sub(r"[^\w.-]+", "_", f"{vessel}-{chosen.batch}") + ".html")
    with replacing(output) as draft:
        draft.write_text(text, "utf-8")
    print(output)
