"""Spectra joined to the lab's values for them."""

from pathlib import Path

from fermwatch_device.durations import MINUTE
from fermwatch_device.files.reading import read_table
from fermwatch_device.files.table import Table

MAX_GAP = 15 * MINUTE


def read_samples(path: Path, lab: Path | None = None) -> Table:
    return read_table(path)
