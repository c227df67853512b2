"""A table with a header and a row for each sample, read a block of rows at a time."""

import struct
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice

import msgspec
import numpy as np

from fermwatch_device.errors import InputError
from fermwatch_device.files import headers, layout
from fermwatch_device.files.layout import Row
from fermwatch_device.files.lines import Lines
from fermwatch_device.files.numbers import BadCell, to_numbers
from fermwatch_device.files.table import Table, checked_axis, texts
from fermwatch_device.samples import Axis

MAX_CELLS = 100_000_000  # held at once: 800 MB of spectra
MAX_NAMED = 16_384  # as many as Excel has
_CHUNK = 1024  # rows that wait as strings
Chunk = tuple[Iterable[int], Iterable[Iterable[str]], Iterable[bytes]]  # lines, columns, spectra
_decode_floats = msgspec.json.Decoder(list[float]).decode


class Rows:
    def __init__(self, source: Lines, above: Sequence[Row]) -> None:
        self.source = source
        self.header_line, self.header = next(source.rows())
        points, label = headers.axis_points(self.header)
        self.named = [index for index in range(len(self.header)) if index not in points]
        if len(self.named) > MAX_NAMED:
            raise source.error(
                self.header_line, f"more than {MAX_NAMED:,} columns of other than spectra"
            )
        self.columns = [self.header[index] for index in self.named]
        self.axis: Axis | None = None
        self.order: list[int] = []
        self.y_unit = ""
        if points:
            self._find_axis(points, label, " ".join(chain(*above)))
        if self.named[:1] == [0] and not self.columns[0] and "id" not in self.columns:
            self.columns[0] = "id"
        # Where the spectrum is one run of cells, that run is parsed in one call.
        self.start, self.after = (
            min(points, default=0),
            len(self.header) - max(points, default=0) - 1,
        )
        run = list(range(self.start, self.start + len(points)))
        self.reverse = self.order == run[::-1]
        self.in_one_run = bool(points) and (self.reverse or self.order == run)
        self.pack = struct.Struct(f"{len(points)}d").pack

    def _find_axis(self, points: dict[int, str], label: str, title: str) -> None:
        try:
            x = to_numbers(list(points.values()), self.source.mark)
        except BadCell as error:
            raise self.source.error(self.header_line, str(error)) from None
        steps = np.diff(x)
        if min((steps >= 0).sum(), (steps <= 0).sum()) > len(x) / 20 and np.median(x) < 100:
            raise self.source.error(self.header_line, "numbers, where the header should be")
        if self.named[:1] == [0] and headers.labels_axes(self.columns[0]):
            title, self.columns[0] = f"{self.columns[0]} {title}", ""  # the corner labels the axes
        unit, factor = headers.axis_unit(label if headers.axis_unit(label)[0] else title)
        self.y_unit = headers.y_unit(f"{label} {title}")
        self.axis = checked_axis(x * factor, unit, self.source.path, f"line {self.header_line}")
        self.order = np.array(list(points))[np.argsort(x)].tolist()

    def tables(self, cells: int | None) -> Iterator[Table]:
        count, first = max(1, (cells or MAX_CELLS) // len(self.header)), 0
        chunks = iter(partial(self._chunk, min(count, _CHUNK)), None)
        while table := self._table(chunks, count, first):
            if cells is None and next(chunks, None):
                raise InputError(f"more than {MAX_CELLS:,} cells: split the file", self.source.path)
            yield table
            first += len(table)
        if not first:
            raise self.source.error(self.header_line, "there are no rows below the header")

    def _table(self, chunks: Iterator[Chunk], count: int, first: int) -> Table | None:
        numbers, values, parts = array("q"), bytearray(), []
        for lines, columns, packed in chunks:
            numbers.extend(lines)
            parts.append([texts(column) for column in columns])
            for spectrum in packed:
                values += spectrum
            if len(numbers) >= count:
                break
        if not numbers:
            return None
        cells = tuple(np.concatenate(column) for column in zip(*parts, strict=True))
        spectra = np.frombuffer(values).reshape(len(numbers), -1) if self.axis else None
        path, mark, notes = self.source.path, self.source.mark, self.source.notes
        names = tuple(self.columns)
        return Table(
            path, numbers, names, cells, self.axis, spectra, self.y_unit, mark, first, notes
        )

    def _chunk(self, count: int) -> Chunk | None:
        if not self.axis and (chunk := self._in_bulk(count)):
            return chunk
        if not (rows := list(islice(self._rows(), count))):
            return None
        numbers, cells, spectra = zip(*rows, strict=True)
        return numbers, zip(*cells, strict=True), spectra

    def _in_bulk(self, count: int) -> Chunk | None:
        """Cuts up many lines of a log at once, unless one of them is other than a plain row."""
        source, step = self.source, len(self.header) + 1
        lines = list(islice(source.lines, count))
        text, delimiter = "".join([line for _, line in lines]), source.delimiter
        cells = text.replace("\n", f"{delimiter}\n{delimiter}").split(delimiter)[:-1]
        full = cells[step - 1 :: step] == ["\n"] * len(lines) and len(cells) == step * len(lines)
        if (
            lines
            and full
            and lines[0][0] > self.header_line + 1
            and not any(c in text for c in '"#')
        ):
            columns = [list(map(str.strip, cells[index::step])) for index in range(step - 1)]
            if "" not in columns[0] and self.header[0] not in columns[0] and delimiter != " ":
                return [number for number, _ in lines], columns, ()
        source.put_back(lines)
        return None

    def _rows(self) -> Iterator[tuple[int, Row, bytes]]:
        """The line, the named cells and the packed spectrum of each row."""
        source, width = self.source, len(self.header)
        for number, line in source.lines:
            if self.in_one_run and (quick := self._quickly(line)):
                yield number, *quick
                continue
            row = source.cells(number, line)
            if not row or row == self.header or (len(row) == 1 < width and row[0][0] == "#"):
                continue
            if number == self.header_line + 1 and layout.is_units(row):
                self._take_units(row)
                continue
            if len(row) > width:
                raise source.error(number, f"{len(row)} cells, where the header has {width}")
            row += [""] * (width - len(row))
            if not self.axis:
                yield number, row, b""
                continue
            try:
                values = to_numbers([row[index] for index in self.order], source.mark)
            except BadCell as error:
                place = f"line {number}, column {self.header[self.order[error.index]]!r}"
                raise InputError(str(error), source.path, place) from None
            yield number, [row[index] for index in self.named], values.tobytes()

    def _quickly(self, line: str) -> tuple[Row, bytes] | None:
        """A row of plain numbers is JSON but for its brackets, and msgspec reads that fastest."""
        delimiter = self.source.delimiter
        *before, rest = line.split(delimiter, self.start)
        rest, *after = rest.rstrip(delimiter * (not self.after) + "\n").rsplit(
            delimiter, self.after
        )
        cells = [_unquoted(cell.strip()) for cell in before + after]
        if delimiter != ",":
            if ("." if self.source.mark == "," else ",") in rest:
                return None
            rest = rest.replace(",", ".").replace(delimiter, ",")
        try:
            values = _decode_floats(f"[{rest}]")
        except msgspec.DecodeError:
            return None
        if len(values) != len(self.order) or len(cells) != len(self.named) or '"' in "".join(cells):
            return None
        if self.reverse:
            values.reverse()
        if self.axis and values[0] == self.axis.points[0] and values[-1] == self.axis.points[-1]:
            return None  # perhaps the header again, where files were joined
        return cells, self.pack(*values)

    def _take_units(self, row: Row) -> None:
        for position, index in enumerate(self.named):
            unit = row[index].strip("()[]-") if index < len(row) else ""
            if unit and not self.columns[position].endswith(f"({unit})"):
                self.columns[position] += f" ({unit})"


def _unquoted(cell: str) -> str:
    return cell[1:-1].strip() if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell
