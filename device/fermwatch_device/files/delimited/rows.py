"""A table with a header and a row for each sample, read a block of lines at a time."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from fermwatch_device.errors import InputError
from fermwatch_device.files import headers
from fermwatch_device.files.cells import MAX_COLUMNS, Indices, Texts, contains, is_empty, texts
from fermwatch_device.files.delimited.body import Body, numbered
from fermwatch_device.files.delimited.row_kinds import Row
from fermwatch_device.files.delimited.row_spectra import RowSpectra
from fermwatch_device.files.delimited.splitting import split_columns
from fermwatch_device.files.table import Table
from fermwatch_device.files.times.converting import OTHER_HEADER

MAX_CELLS = 100_000_000  # held at once: 800 MB of spectra
_PART_CELLS = 2**20  # short rows are padded, so a small block may hold many more


class _Part(NamedTuple):
    lines: Indices
    cells: list[Texts]  # of the named columns
    spectra: bytearray  # of 64-bit floats


class Rows:
    def __init__(self, body: Body) -> None:
        self.body, layout = body, body.layout
        self.header = layout.header or [f"column {n + 1}" for n in range(layout.width)]
        points, label = headers.axis_points(layout.header if body.options.has_spectra else ())
        self.named = [index for index in range(len(self.header)) if index not in points]
        if len(self.named) > MAX_COLUMNS:
            raise body.header_error(f"more than {MAX_COLUMNS:,} columns of other than spectra")
        self.named_header = [self.header[index] for index in self.named]
        self.columns = self.named_header.copy()
        if 0 not in points and self.columns:
            if points and headers.labels_axes(self.columns[0]):
                label, self.columns[0] = f"{label} {self.columns[0]}", ""
            if not self.columns[0] and "id" not in self.columns:
                self.columns[0] = "id"
        self.spectra = RowSpectra(body, points, label) if points else None

    def whole(self) -> Table:
        lines, cells, spectra, count = [], [], bytearray(), 0
        for part in self._parts():
            lines.append(part.lines)
            cells.append(part.cells)
            spectra += part.spectra
            count += len(part.lines)
            if count * len(self.header) > MAX_CELLS:
                raise InputError(f"more than {MAX_CELLS:,} cells: split the file", self.body.path)
        columns = [np.concatenate(column) for column in zip(*cells, strict=True)]
        return self._table(_Part(np.concatenate(lines), columns, spectra))

    def in_blocks(self, cells: int) -> Iterator[Table]:
        """Tables of at most `cells` cells each."""
        count, first = max(1, cells // len(self.header)), 0
        for table in map(self._table, self._parts()):
            for start in range(0, len(table), count):
                rows = np.arange(start, min(start + count, len(table)))
                some = table if len(rows) == len(table) else table.take(rows)
                yield replace(some, first=first + start)
            first += len(table)

    def _table(self, part: _Part) -> Table:
        body = self.body
        table = Table(
            body.path,
            part.lines,
            tuple(self.columns),
            tuple(part.cells),
            decimal_mark=body.layout.decimal_mark,
            notes=body.notes,
            layout=str(body.layout),
            options=body.options,
            settings=body.settings.values,
        )
        if not self.spectra:
            return table
        return replace(
            table,
            axis=self.spectra.axis,
            spectra=np.frombuffer(part.spectra).reshape(len(table), -1),
            y_unit=self.spectra.y_unit or _y_unit_in_column(table),
            layout=f"{table.layout}, a spectrum in each row",
        )

    def _parts(self) -> Iterator[_Part]:
        has_rows = False
        for number, block in self.body.blocks():
            whole = self._all_at_once(number, block)
            for part in [whole] if whole else self._line_by_line(number, block):
                has_rows = True
                yield part
        if not has_rows:
            raise self.body.header_error("there are no rows below the header")

    def _all_at_once(self, number: int, block: str) -> _Part | None:
        """None if a line is other than a plain row: empty, a comment, or the header again."""
        delimiter, width = self.body.layout.delimiter, len(self.header)
        if self.spectra or not (columns := split_columns(block, delimiter)):
            return None
        if len(columns) < width or not all(is_empty(extra).all() for extra in columns[width:]):
            return None
        bare = np.logical_and.reduce([is_empty(column) for column in columns[1:]], initial=True)
        if np.any(bare) and any(cell[:1] in b"#" for cell in columns[0][bare].ravel().tolist()):
            return None
        for row in self.body.layout.header_rows[:1]:
            if contains(columns[len(row) - 1], row[-1]):
                return None
        return _Part(np.arange(number, number + len(columns[0])), columns[:width], bytearray())

    def _line_by_line(self, first: int, block: str) -> Iterator[_Part]:
        unread = self._rows(first, block)
        while rows := list(islice(unread, 1 + _PART_CELLS // len(self.header))):
            lines, cells, spectra = zip(*rows, strict=True)
            columns = [texts(column) for column in zip(*cells, strict=True)]
            yield _Part(np.array(lines), columns, bytearray().join(spectra))

    def _rows(self, first: int, block: str) -> Iterator[tuple[int, Row, bytes]]:
        """The line, the named cells and the packed spectrum of each row."""
        body, width, lines = self.body, len(self.header), numbered(first, block)
        for number, line in lines:
            plain = self.spectra and self.spectra.from_plain_line(line)
            if plain and not self._is_header(plain[0]):
                yield number, *plain
                continue
            row = body.cells(number, line, lines)
            is_comment = len(row) == 1 < width and row[0].startswith("#")
            if not row or is_comment or row in body.layout.header_rows:
                continue
            if len(row) > width:
                cause = f"{len(row)} cells, where the header has {width}"
                raise body.error(number, OTHER_HEADER if row[0] == self.header[0] != "" else cause)
            row += [""] * (width - len(row))
            if not self.spectra:
                yield number, row, b""
            elif self._is_header(named := [row[index] for index in self.named]):
                raise body.error(number, OTHER_HEADER)
            else:
                yield number, named, self.spectra.from_cells(number, row)

    def _is_header(self, named_cells: Row) -> bool:
        return any(named_cells) and named_cells == self.named_header


def _y_unit_in_column(table: Table) -> str:
    """`fermwatch samples` and `history --spectra` state it there."""
    units = sorted(set(table.text("y_unit")) - {""}) if "y_unit" in table.columns else []
    if len(units) > 1:
        cause = f"its spectra are in {units[0]} and {units[1]}: split the file"
        raise InputError(cause, table.path)
    return units[0] if units else ""
