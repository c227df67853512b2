"""A folder of spectrum files as one table."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from fermwatch_device.errors import InputError
from fermwatch_device.files.reading import read_table
from fermwatch_device.files.table import TIME_NAMES, Table, texts
from fermwatch_device.files.vendors import BACKGROUND
from fermwatch_device.resampling import Mismatch, convert, regrid, span
from fermwatch_device.samples import Axis, Floats

_BACKGROUND_NAME = re.compile(r"(?<![a-z])(background|bkg|bkgd|bgd|hintergrund)(?![a-z])", re.I)
_STAMP = re.compile(r"(20\d\d)\W?(\d\d)\W?(\d\d)[T\W_]?(\d\d)[\W_h]?(\d\d)(?:[\W_m]?(\d\d))?")


def is_background(table: Table) -> bool:
    return table.y_unit == BACKGROUND or bool(_BACKGROUND_NAME.search(table.path.stem))


def read_spectra(path: Path) -> tuple[Table, Axis, Floats]:
    """A file that has to hold spectra."""
    table = read_table(path)
    if table.axis is None or table.spectra is None:
        raise InputError("there is no spectrum in it", path)
    return table, table.axis, table.spectra


def read_files(folder: Path, paths: Sequence[Path]) -> Table:
    """On the axis and in the y unit that most have. Columns: `file`, and `time`."""
    found, notes = [], []
    for path in paths:
        try:
            table, axis, spectra = read_spectra(path)
            if is_background(table):
                raise InputError("it is a background", path)
            found.append((table, axis, spectra, _times(table)))
        except InputError as error:
            notes.append(
                ": ".join(filter(None, (f"Left out {path.name}", error.place, error.cause)))
            )
    if not found:
        raise InputError(f"none of its files holds a sample's spectrum. {notes[0]}", folder)
    axes = {(axis.points.tobytes(), axis.unit): axis for _, axis, *_ in found}
    usual = axes[Counter((a.points.tobytes(), a.unit) for _, a, *_ in found).most_common(1)[0][0]]
    y_unit = Counter(table.y_unit for table, *_ in found).most_common(1)[0][0]
    names, times, rows, sources = [], [], [], []
    for table, axis, spectra, when in found:
        try:
            if not y_unit and table.y_unit not in ("", "absorbance"):
                raise Mismatch
            step = convert(table.y_unit, y_unit)
            rows.append(regrid(axis, usual)(step(spectra) if step else spectra))
        except Mismatch:
            this, most = f"{span(axis)} {table.y_unit}", f"{span(usual)} {y_unit}"
            notes.append(
                f"Left out {table.path.name}: it is {this.strip()}, most are {most.strip()}"
            )
            continue
        names += [table.path.name] if len(table) == 1 else table.ids
        times += [datetime.fromtimestamp(seconds, UTC).isoformat() for seconds in when]
        sources.append(table.path)
    cells, spectra = (texts(names), texts(times)), np.concatenate(rows)
    columns = ("file", "time")
    return Table(
        folder, names, columns, cells, usual, spectra, y_unit, notes=notes, sources=sources
    )


def _times(table: Table) -> list[float]:
    """When it was measured: as the file says, else as its name says, else when it was saved."""
    if column := table.find_any(TIME_NAMES):
        return list(table.times(column))
    if stamp := _STAMP.search(table.path.name):
        year, month, day, hour, minute, second = (int(part or 0) for part in stamp.groups())
        try:
            return [datetime(year, month, day, hour, minute, second).timestamp()] * len(table)
        except ValueError:
            pass
    return [table.path.stat().st_mtime] * len(table)
