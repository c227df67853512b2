"""What any file is read into: named columns, and perhaps a spectrum in each row."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.dtypes import StringDType
from numpy.typing import NDArray

from fermwatch_device.errors import InputError
from fermwatch_device.files.headers import key, split_unit
from fermwatch_device.files.numbers import BadCell, to_numbers
from fermwatch_device.files.times import CLOCK, to_times
from fermwatch_device.resampling import ABSURD
from fermwatch_device.samples import MAX_POINTS, Axis, AxisUnit, Floats

Texts = NDArray[Any]  # of StringDType
SAMPLE_NAMES = ("sample id", "sample name", "sample", "sample no", "probe", "probenname")
FILE_NAMES = ("file", "file name", "datei", "dateiname", "spectrum")
ID_NAMES = ("id", *SAMPLE_NAMES, "name", *FILE_NAMES)
TIME_NAMES = ("time", "timestamp", "date time", "ts", "zeit", "uhrzeit", "date", "datum")


def texts(cells: Iterable[str]) -> Texts:
    """A column, in a quarter of the memory that a list of strings takes."""
    return np.array(list(cells), dtype=StringDType())


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    rows: Sequence[int] | Sequence[str]  # the line of each row, or a name where it has no line
    columns: tuple[str, ...] = ()
    cells: tuple[Texts, ...] = ()
    axis: Axis | None = None
    spectra: Floats | None = None
    y_unit: str = ""
    decimal_mark: str = "."
    first: int = 0  # how many rows of the file come before these
    notes: list[str] = field(default_factory=list)
    sources: Sequence[Path] = ()  # where it was read from more than `path`
    names: tuple[list[str], list[str]] | None = None  # `ids` and `sample`, where a join set them

    def __len__(self) -> int:
        return len(self.rows)

    def place(self, index: int) -> str:
        row = self.rows[index]
        return row if isinstance(row, str) else f"line {row}"

    @cached_property
    def ids(self) -> list[str]:
        if self.names:
            return self.names[0]
        column = self.find_any(ID_NAMES)
        given = self.text(column) if column else [""] * len(self)
        return [
            name or (row if isinstance(row, str) else str(number))
            for number, (name, row) in enumerate(zip(given, self.rows, strict=True), self.first + 1)
        ]

    @cached_property
    def sample(self) -> list[str]:
        """The physical sample of each row. Repeated scans share a name."""
        if self.names:
            return self.names[1]
        column = self.find_any(SAMPLE_NAMES)
        given = self.text(column) if column else self.ids
        return [name or self.place(index) for index, name in enumerate(given)]

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for path in self.sources or (self.path,):
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()

    def find(self, name: str) -> str | None:
        """The header that is `name`, but for case, spaces or a unit in brackets."""
        for tidy in (str, key, lambda header: key(split_unit(header)[0])):
            found = [header for header in self.columns if tidy(header) == tidy(name) != ""]
            if len(found) > 1:
                both = " and ".join(map(repr, found[:2]))
                raise InputError(f"columns {both} both answer to {name!r}: rename one", self.path)
            if found:
                return found[0]
        return None

    def find_any(self, names: Iterable[str]) -> str | None:
        return next(filter(None, map(self.find, names)), None)

    def unit(self, column: str) -> str:
        return split_unit(self._header(column))[1]

    def text(self, column: str) -> list[str]:
        cells: list[str] = self.cells[self.columns.index(self._header(column))].tolist()
        return cells

    def numbers(self, column: str) -> Floats:
        try:
            return to_numbers(self.text(column), self.decimal_mark)
        except BadCell as error:
            raise self._bad(error, column) from None

    def times(self, column: str) -> Floats:
        """Seconds since 1970. Clock times take their day from a `date` column."""
        cells = self.text(column)
        if re.fullmatch(CLOCK, cells[0].lower()) and (day := self.find_any(("date", "datum"))):
            cells = [f"{a} {b}" for a, b in zip(self.text(day), cells, strict=True)]
        try:
            return to_times(cells)
        except BadCell as error:
            raise self._bad(error, column) from None

    def _header(self, column: str) -> str:
        if (header := self.find(column)) is None:
            there = ", ".join(self.columns[:40]) or "none but the spectrum"
            raise InputError(f"no column {column!r}; its columns are {there}", self.path)
        return header

    def _bad(self, error: BadCell, column: str) -> InputError:
        place = f"{self.place(error.index)}, column {self._header(column)!r}"
        return InputError(str(error), self.path, place)


def checked_axis(points: Floats, unit: AxisUnit, path: Path, place: str = "") -> Axis:
    """The points in ascending order, if they can be an axis."""
    points = np.sort(points)
    if not 2 <= len(points) <= MAX_POINTS:
        cause = f"a spectrum has 2 to {MAX_POINTS} points, and this has {len(points)}"
    elif np.isnan(points[-1]):
        cause = "a point of the axis is missing"
    elif not 0 <= points[0] <= points[-1] < 1e7:
        cause = f"the axis runs from {points[0]:g} to {points[-1]:g}, which no spectrum's does"
    elif (repeated := points[1:][np.diff(points) == 0]).size:
        cause = f"the axis has {repeated[0]:g} twice"
    else:
        return Axis(points, unit)
    raise InputError(cause, path, place)


def scale_named(y_unit: str, spectra: Floats) -> str:
    """Files write "transmittance" for fractions and for percentages alike."""
    in_percent = y_unit in ("transmittance", "reflectance") and np.mean(spectra > 2) > 0.1
    return f"%{y_unit}" if in_percent else y_unit


def spectra_table(
    path: Path, x: Floats, y: Floats, unit: AxisUnit, y_unit: str, names: Sequence[str] = ()
) -> Table:
    """A table of nothing but spectra, a row of `y` each."""
    if y.shape[1] < len(x) or not len(y):
        cause = f"it declares {len(x)} points and holds {y.shape[1]}: it is incomplete"
        raise InputError(cause, path)
    axis = checked_axis(x, unit, path)
    spectra = np.ascontiguousarray(y[:, np.argsort(x)], dtype=np.float64)  # leaves padding behind
    if (absurd := spectra[np.abs(spectra) > ABSURD]).size:
        raise InputError(f"it holds values like {absurd[0]:.3g}, which no spectrum does", path)
    numbered = [f"{path.name}#{number + 1}" for number in range(len(y))]
    rows = [path.name] if len(y) == 1 else names or numbered
    return Table(path, rows, axis=axis, spectra=spectra, y_unit=scale_named(y_unit, spectra))
