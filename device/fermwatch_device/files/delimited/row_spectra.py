"""The spectrum in each row of a table whose header holds the axis."""

import struct
from types import GenericAlias

import msgspec
import numpy as np

from fermwatch_device.errors import InputError
from fermwatch_device.files.cells import BadCell, texts
from fermwatch_device.files.delimited.body import Body
from fermwatch_device.files.delimited.row_kinds import LEAST_AXIS, Row
from fermwatch_device.files.spectra import checked_axis, settle_units
from fermwatch_device.samples import Floats

_DISORDER = 1 / 20  # of an axis's steps may run against the rest, as where two detectors overlap
_DENSE = 16  # points, from which on an axis has a usual step
_FAR = 10  # times the widest other step


class RowSpectra:
    """Gives each spectrum as packed 64-bit floats, by ascending point."""

    def __init__(self, body: Body, points: dict[int, str], label: str) -> None:
        """`points` has the text of each point by its column. `label` may state the units."""
        self._body = body
        x = _read_points(body, list(points.values()))
        unit, factor, y_unit = body.settings.units(label, label)
        unit, self.y_unit = settle_units(x, unit, y_unit, body.options)
        self.axis = checked_axis(x * factor, unit, body.path, f"line {body.layout.header_line}")
        self._columns: list[int] = np.array(list(points))[np.argsort(x)].tolist()
        self._before, self._after = min(points), len(body.layout.header) - max(points) - 1
        run = list(range(self._before, self._before + len(points)))
        self._descends = self._columns == run[::-1]
        self._is_one_run = self._descends or self._columns == run
        self._ends = (float(x[0]), float(x[-1]))
        # A tuple of just this length is checked for it, and is quicker to fill than a list.
        self._decode = msgspec.json.Decoder(GenericAlias(tuple, (float,) * len(x))).decode
        self._pack = struct.Struct(f"{len(x)}d").pack

    def from_cells(self, number: int, row: Row) -> bytes:
        body = self._body
        try:
            return body.numbers(texts(row[index] for index in self._columns)).tobytes()
        except BadCell as error:
            place = f"line {number}, column {body.layout.header[self._columns[error.index]]!r}"
            raise InputError(str(error), body.path, place) from None

    def from_plain_line(self, line: str) -> tuple[Row, bytes] | None:
        """The named cells and the spectrum, or None unless that is one run of plain numbers.

        Such a run is JSON but for its brackets, and msgspec reads that faster than numpy does.
        """
        if not self._is_one_run:
            return None
        layout = self._body.layout
        if layout.delimiter == " ":
            line = " ".join(line.split())
        *cells, run = line.split(layout.delimiter, self._before)
        if self._after:
            run, *after = run.rsplit(layout.delimiter, self._after)
            cells += after
        cells = [_unquoted(cell.strip()) for cell in cells]
        if len(cells) != self._before + self._after or '"' in "".join(cells):
            return None
        between_quotes = f'"{layout.delimiter}"'
        if run.startswith('"') and run.count(between_quotes) == len(self._columns) - 1:
            run = _unquoted(run).replace(between_quotes, layout.delimiter)
        if layout.delimiter != ",":
            if ("." if layout.decimal_mark == "," else ",") in run:
                return None
            run = run.replace(",", ".").replace(layout.delimiter, ",")
        try:
            values = self._decode(f"[{run if self._after else run.rstrip(',')}]")
        except msgspec.DecodeError:
            return None
        if (values[0], values[-1]) == self._ends:
            return None  # perhaps the header again, where files were joined
        return cells, self._pack(*(values[::-1] if self._descends else values))


def _read_points(body: Body, cells: Row) -> Floats:
    try:
        x = body.numbers(texts(cells))
    except BadCell as error:
        raise body.header_error(str(error)) from None
    steps = np.diff(x)
    is_unordered = min((steps >= 0).sum(), (steps <= 0).sum()) > _DISORDER * len(x)
    if is_unordered and np.median(x) < LEAST_AXIS:
        raise body.header_error("numbers, where the header should be")
    if (stray := _stray_point(x)) is not None:
        raise body.header_error(
            f"the column {stray:g} lies far from the rest of the spectrum. "
            "If it is a lab value, give it a name. If not, take it out"
        )
    return x


def _stray_point(x: Floats) -> float | None:
    """A column headed 600, for OD600, would pass for a point of the axis."""
    if len(x) < _DENSE:
        return None
    points = np.sort(x)
    steps = np.diff(points)
    strays = (end for end in (0, -1) if steps[end] > _FAR * steps[1:-1].max())
    return next((float(points[end]) for end in strays), None)


def _unquoted(cell: str) -> str:
    return cell[1:-1].strip() if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell
