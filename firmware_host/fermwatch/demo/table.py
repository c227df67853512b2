"""A simulated calibration table, as a lab would collect it: spectra beside grab samples."""

import csv
from pathlib import Path
from random import Random

import numpy as np

from fermwatch_device.emulators.broth import ANTARIS
from fermwatch_device.emulators.plant import BATCH, Fermenter
from fermwatch_device.samples import Floats
from fermwatch_device.saving import replacing

BATCHES, SAMPLES = 8, 19
SEED = -1  # not one that the demo runs on, so its model never saw the batches that it is shown


def lab_result(fermenter: Fermenter, t: float) -> float:
    """The true OD, with the 1.5 % error of a dilution and a photometer."""
    return round(fermenter.od600(t) * Random(t).gauss(1, 0.015), 3)


def grab_samples() -> tuple[list[str], list[float], Floats]:
    """Each sample's batch, lab result and spectrum."""
    fermenter = Fermenter(SEED)
    into = np.linspace(0, 0.9 * BATCH, SAMPLES).tolist()
    times = [batch * BATCH + t for batch in range(BATCHES) for t in into]
    return (
        [f"simulated-{t // BATCH + 1:.0f}" for t in times],
        [lab_result(fermenter, t) for t in times],
        np.array([fermenter.spectrum(t, bubbles=False).values for t in times]).round(5),
    )


def write_table(path: Path) -> None:
    with replacing(path) as draft, draft.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["id", "batch", "od600", *ANTARIS.points.round(3)])
        for row, (batch, od, spectrum) in enumerate(zip(*grab_samples(), strict=True)):
            table.writerow([f"{batch}.{row % SAMPLES + 1:02}", batch, od, *spectrum.tolist()])
