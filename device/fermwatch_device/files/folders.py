"""A folder of spectrum files as one table."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from fermwatch_device.errors import InputError
from fermwatch_device.files.cells import BadCell, texts
from fermwatch_device.files.options import AUTOMATIC, FileOptions
from fermwatch_device.files.reading import read_tables
from fermwatch_device.files.spectra import BACKGROUND, RAMAN_INTENSITY, time_cells
from fermwatch_device.files.table import Table
from fermwatch_device.files.times import to_times
from fermwatch_device.resampling import Mismatch, convert, regrid, span
from fermwatch_device.samples import Axis, Floats

_BACKGROUND_NAME = re.compile(r"(?<![a-z])(background|bkg|bkgd|bgd|hintergrund)(?![a-z])", re.I)
# "-0100" behind the time may as well count the scans, so it is not taken for a zone.
_STAMP = re.compile(
    r"(20\d\d)\W?(\d\d)\W?(\d\d)[T\W_]?(\d\d)[\W_h]?(\d\d)(?:[\W_m]?(\d\d))?(?:\.\d+)?"
    r"(?:[ _-]?([AP]M|[ap]m)(?![A-Za-z]))?(?:(Z|[ _-]?UTC(?![+-]\d)|\+\d{4})(?![A-Za-z\d]))?"
)
T = TypeVar("T")
_LIKE_UNSTATED = ("", "absorbance", RAMAN_INTENSITY)  # what a file with no y unit usually holds


def is_background(table: Table) -> bool:
    return table.y_unit == BACKGROUND or bool(_BACKGROUND_NAME.search(table.path.stem))


class Spectra(NamedTuple):
    """A table that is known to hold spectra."""

    table: Table
    axis: Axis
    values: Floats


def read_spectra(path: Path, options: FileOptions = AUTOMATIC) -> list[Spectra]:
    """The tables of a file that has to hold spectra."""
    found = []
    for table in read_tables(path, options):
        if table.axis is None or table.spectra is None:
            raise InputError("there is no spectrum in it", path)
        found.append(Spectra(table, table.axis, table.spectra))
    return found


def read_files(folder: Path, paths: Sequence[Path], options: FileOptions = AUTOMATIC) -> Table:
    """On the axis and in the y unit that most have. Columns: `file`, and `time`."""
    found: dict[Table, Spectra] = {}
    measured: dict[Table, tuple[list[float], str]] = {}
    notes = []
    for path in paths:
        try:
            samples = [one for one in read_spectra(path, options) if not is_background(one.table)]
            if not samples:
                raise InputError("it is a background", path)
            measured |= {one.table: _times(one.table) for one in samples}
            found |= {one.table: one for one in samples}
        except InputError as error:
            parts = (f"Left out {path.name}", error.place, error.cause)
            notes.append(": ".join(filter(None, parts)))
    if not found:
        raise InputError(f"none of its files holds a sample's spectrum. {notes[0]}", folder)
    points, unit = _most_common((axis.points.tobytes(), axis.unit) for _, axis, _ in found.values())
    usual = Axis(np.frombuffer(points).copy(), unit)
    y_unit = _most_common(table.y_unit for table in found)
    per_file = Counter(table.path for table in found)
    names, times, rows, sources = [], [], [], []
    for table, axis, values in found.values():
        try:
            if not y_unit and table.y_unit not in _LIKE_UNSTATED:
                raise Mismatch
            step = convert(table.y_unit, y_unit)
            rows.append(regrid(axis, usual)(step(values) if step else values))
        except Mismatch:
            this, most = f"{span(axis)} {table.y_unit}".strip(), f"{span(usual)} {y_unit}".strip()
            notes.append(f"Left out {table.path.name}: it is {this}, most are {most}")
            continue
        names += [table.path.name] if len(table) == per_file[table.path] == 1 else table.ids
        times += measured[table][0]
        sources.append(table.path)
    sources = list(dict.fromkeys(sources))
    layout = _most_common(table.layout for table in found)
    timed_by = " or ".join(dict.fromkeys(source for _, source in measured.values()))
    return Table(
        folder,
        names,
        ("file", "time"),
        (texts(names), time_cells(times)),
        usual,
        np.concatenate(rows),
        y_unit,
        notes=notes,
        sources=sources,
        layout=f"{len(sources)} files of {layout}, timed by {timed_by}",
    )


def _most_common(items: Iterable[T]) -> T:
    return Counter(items).most_common(1)[0][0]


def stated_times(table: Table) -> Floats | None:
    """When each spectrum was measured, if the file says so clearly and to the minute."""
    column = table.dated_column()
    return table.times(column) if column else None


def _times(table: Table) -> tuple[list[float], str]:
    """When it was measured: as the file says, else as its name says, else when it was saved."""
    if (stated := stated_times(table)) is not None:
        return stated.tolist(), "their content"
    if stamp := _STAMP.search(table.path.name):
        year, month, day, hour, minute, second, half, zone = stamp.groups("")
        written = f"{year}-{month}-{day} {hour}:{minute}:{second or 0} {half} {zone.strip(' _-')}"
        with suppress(BadCell):
            named = to_times(texts([written]), zone=table.options.zone).seconds
            return named.tolist() * len(table), "their names"
    return [table.path.stat().st_mtime] * len(table), "when they were saved"
