"""What any file is read into: named columns, and perhaps a spectrum in each row."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fermwatch_device.errors import InputError
from fermwatch_device.files.cells import BadCell, Indices, Texts, is_empty, strings, texts
from fermwatch_device.files.headers import SPELLINGS, key, split_unit
from fermwatch_device.files.numbers import readings, split_number, to_numbers
from fermwatch_device.files.options import AUTOMATIC, FileOptions
from fermwatch_device.files.times import (
    Times,
    is_clock,
    is_day,
    looks_like_date,
    time_name,
    to_times,
)
from fermwatch_device.files.times.converting import EXCEL_DAYS
from fermwatch_device.files.times.names import TIME_NAMES, ZONE_NAMES
from fermwatch_device.files.times.parts import date_column, whole_times
from fermwatch_device.files.times.zones import ZONE, find_zone
from fermwatch_device.samples import Axis, Floats

SAMPLE_NAMES = ("sample id", "sample name", "sample", "sample no", "probe", "probenname")
FILE_NAMES = ("file", "file name", "datei", "dateiname", "spectrum")
ID_NAMES = ("id", *SAMPLE_NAMES, "name", *FILE_NAMES)
BELOW_LIMIT = re.compile(r"(?:<=?|≤)\s*([\d.,].*)")
_NO_RESULT = re.compile(r"[<>≤≥].*|n\.? ?[dnq]\.?|b?lo[dq]|bdl|tntc", re.I)
_PLAIN = re.compile(r"[-\d.,]*")
_SAMPLED = 200  # filled cells that show what a column holds


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    rows: Indices | Sequence[str]  # the line of each row, or a name where it has no line
    columns: tuple[str, ...] = ()
    cells: tuple[Texts, ...] = ()
    axis: Axis | None = None
    spectra: Floats | None = None
    y_unit: str = ""
    decimal_mark: str = "."
    first: int = 0  # how many rows of the file come before these
    notes: list[str] = field(default_factory=list)  # what was left out or changed
    sources: Sequence[Path] = ()  # where it was read from more than `path`
    names: tuple[list[str], list[str]] | None = None  # `ids` and `sample`, where a join set them
    layout: str = ""  # in words: the format, and where the table lies in the file
    section: str = ""  # its name, in a file of several tables
    options: FileOptions = AUTOMATIC
    settings: Mapping[str, str] = field(default_factory=dict)  # above the header, by their `key`

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def how(self) -> str:
        """One line that says how the file was read."""
        return f"Read {self.path.name} as {self.description}"

    @property
    def description(self) -> str:
        if not self.axis:
            return self.layout
        (low, high), unit = self.axis.points[[0, -1]], self.axis.unit or "in no stated unit"
        axis = f"{len(self.axis.points)} points from {low:.6g} to {high:.6g} {unit}"
        return f"{self.layout}; {axis}; {self.y_unit or 'no stated y unit'}"

    def place(self, index: int) -> str:
        row = self.rows[index]
        return row if isinstance(row, str) else f"line {row}"

    def take(self, rows: Indices) -> Self:
        """A table of some rows. They keep their lines, but rows with no id are counted anew."""
        places = self.rows
        ids, sample = self.names or ([], [])
        return replace(
            self,
            rows=places[rows] if isinstance(places, np.ndarray) else [places[row] for row in rows],
            cells=tuple(cells[rows] for cells in self.cells),
            spectra=None if self.spectra is None else self.spectra[rows],
            names=self.names and ([ids[row] for row in rows], [sample[row] for row in rows]),
        )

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

    @cached_property
    def distinct_columns(self) -> dict[str, int]:
        """The index of each column that has a header of its own."""
        counts = Counter(self.columns)
        return {name: i for i, name in enumerate(self.columns) if name and counts[name] == 1}

    @cached_property
    def cells_by_header(self) -> dict[str, Texts]:
        return dict(zip(self.columns, self.cells, strict=True))

    def find(self, name: str) -> str | None:
        """The header that is `name`, but for case, spaces or a unit in brackets."""
        if name in self.distinct_columns:
            return name
        for tidy in SPELLINGS:
            found = [header for header in self.columns if tidy(header) == tidy(name) != ""]
            if len(found) > 1:
                both = " and ".join(map(repr, found[:2]))
                raise InputError(f"columns {both} both answer to {name!r}: rename one", self.path)
            if found:
                return found[0]
        return None

    def find_any(self, names: Iterable[str]) -> str | None:
        return next(filter(None, map(self.find, names)), None)

    def header(self, column: str) -> str:
        if (header := self.find(column)) is None:
            there = ", ".join(self.columns[:40]) or "none but the spectrum"
            raise InputError(f"no column {column!r}; its columns are {there}", self.path)
        return header

    def column(self, column: str) -> Texts:
        return self.cells[self.distinct_columns[self.header(column)]]

    def examples(self, column: str, count: int = _SAMPLED) -> list[str]:
        """The first cells that are not empty."""
        cells = self.column(column)
        if is_empty(cells[:count]).any():
            cells = cells[~is_empty(cells)]
        return strings(cells[:count])

    def unit(self, column: str) -> str:
        """The one behind the column's numbers, else the one in its header."""
        return self._unit_in_cells(column) or split_unit(self.header(column))[1]

    def text(self, column: str) -> list[str]:
        return strings(self.column(column))

    def numbers(self, column: str, cells: Texts | None = None) -> Floats:
        """NaN where one is missing. If `cells` are given, they are read in place of its own."""
        cells = self.column(column) if cells is None else cells
        certain = bool(self.options.decimal_mark)
        with self._naming_the_cell(column):
            return to_numbers(cells, self.decimal_mark, self._unit_in_cells(column), certain)

    def lab_values(self, column: str) -> Floats:
        """Numbers, where "<0.1" counts as half of its limit, and ">5" or "n.d." as missing."""
        cells = self.text(column)
        below = {row: m[1] for row, cell in enumerate(cells) if (m := BELOW_LIMIT.fullmatch(cell))}
        bounded = {row: cell for row, cell in enumerate(cells) if _NO_RESULT.fullmatch(cell)}
        for row in bounded:
            cells[row] = below.get(row, "")
        values = self.numbers(column, texts(cells))
        values[list(below)] /= 2
        for row, cell in bounded.items():
            taken = f"{values[row]:g}, half of the limit" if row in below else "missing"
            note = f"{self.place(row)}, column {self.header(column)!r}: {cell} counts as {taken}"
            if note not in self.notes:
                self.notes.append(note)
        return values

    def time_column(self) -> str | None:
        """One with a usual name that holds dates, else any that does, else one with such a name."""
        keys = {header: time_name(header) for header in self.columns if header}
        named = [header for name in map(key, TIME_NAMES) for header in keys if keys[header] == name]
        for header in dict.fromkeys([*named, *keys]):
            if header in self.distinct_columns and self._holds_times(header, header in named):
                return header
        return next(iter(named), None)

    def dated_column(self) -> str | None:
        """The column of times, if it gives both the day and the hour."""
        column = self.time_column()
        if column is None or self.holds_elapsed(column) or self.holds_only_days(column):
            return None
        return column

    def holds_elapsed(self, column: str) -> bool:
        """Whether it starts with a number too small to be Excel's day or seconds since 1970."""
        first = [readings(split_number(cell)[0]) for cell in self.examples(column, 1)]
        return any(abs(value) < EXCEL_DAYS[0] for found in first for value in found.values())

    def holds_only_days(self, column: str) -> bool:
        """Dates with no hour, which say too little of when a sample was taken."""
        return all(is_day(cell) for cell in self.examples(column))

    def times(self, column: str) -> Floats:
        return self.read_times(column).seconds

    def read_times(self, column: str, optional: NDArray[np.bool_] | None = None) -> Times:
        """The day or the zone may be in other columns. An `optional` row may have no time."""
        header = self.header(column)
        cells, label = whole_times(header, self.cells_by_header, with_zone=not self.options.zone)
        above = [text for name in ZONE_NAMES if ZONE.fullmatch(text := self.settings.get(name, ""))]
        try:
            zone = self.options.zone or find_zone(" ".join([label, *above]))
        except ValueError as error:
            cause = f"{error}: name one with --zone"
            raise InputError(cause, self.path, f"column {header!r}") from None
        with self._naming_the_cell(column):
            return to_times(cells, self.options.dates, zone, optional)

    def _holds_times(self, header: str, is_named: bool) -> bool:
        examples = self.examples(header, 3)
        if is_named and any(map(is_clock, examples)):
            return bool(date_column(self.cells_by_header))
        return any(looks_like_date(cell) and (is_named or ":" in cell) for cell in examples)

    def _unit_in_cells(self, column: str) -> str:
        unlike_numbers = (cell for cell in self.examples(column) if not _PLAIN.fullmatch(cell))
        return next(filter(None, (split_number(cell)[1] for cell in unlike_numbers)), "")

    @contextmanager
    def _naming_the_cell(self, column: str) -> Iterator[None]:
        try:
            yield
        except BadCell as error:
            place = f"{self.place(error.index)}, column {self.header(column)!r}"
            raise InputError(str(error), self.path, place) from None
