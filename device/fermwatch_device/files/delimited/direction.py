"""Whether a sheet has a spectral axis down a column, or a row for each sample."""

import re
from collections.abc import Sequence

import numpy as np

from fermwatch_device.files.delimited.row_kinds import (
    LEAST_AXIS,
    Row,
    first_row_below,
    is_numeric,
    is_time,
    is_title,
)
from fermwatch_device.files.delimited.settings import Settings
from fermwatch_device.files.headers import key, names_axis
from fermwatch_device.files.numbers import readings

_UNNAMED = ("", "x", "v1", "column1")
_UNEVEN = 2.01  # the widest step of an axis over its narrowest: rounding may double one
_RUN, _SHORTEST_AXIS = 16, 8  # rows that show whether a column is an axis


def find_axis_column(
    rows: Sequence[Row], header: int | None, is_certain: bool
) -> tuple[int | None, int] | None:
    """The header's row and the first row of numbers, if the axis runs down a column.

    The user may have named the `header`, or have said that it `is_certain` to run so.
    """
    if header is not None:
        start = first_row_below(rows, header)
        return (header, start) if is_certain or _heads_axis(rows, header) else None
    for index, row in enumerate(rows):
        if _heads_axis(rows, index):
            return index, first_row_below(rows, index)
        run = [below for below in rows[index : index + _RUN] if below]
        if len(row) < 2 or not is_numeric(row[:2]) or not is_numeric([one[0] for one in run]):
            continue
        filled = [number for number in range(index) if rows[number]]
        above = [rows[number] for number in filled]
        header = filled[-1] if above and _is_header_of(above[-1], row) else None
        is_axis = is_certain or _is_bare_axis(run, above, header is not None)
        return (header, index) if is_axis else None
    if is_certain:
        raise ValueError("no column of numbers runs down it, as --layout columns says")
    return None


def _heads_axis(rows: Sequence[Row], index: int) -> bool:
    """Whether one of this row's first cells names an axis that runs down below it."""
    row = rows[index]
    column = next((column for column, cell in enumerate(row[:4]) if names_axis(cell)), None)
    if column is None or len(row) < 2 or any(x >= LEAST_AXIS for x in _numbers(row[:2])):
        return False  # in "Wavelength, 900, 902" it runs along the row
    run = [below for below in rows[first_row_below(rows, index) :][:_RUN] if below]
    if not run or not is_numeric(run[0][:1]):
        return False
    if column == 0 or re.fullmatch(r"pixels?|#(x|y|z|time)", row[0], re.I):
        return True  # a detector's first pixels may have no wavelength, and a map repeats its axis
    first, named = _down(run, 0), _down(run, column)
    if len(row) == 2:  # "Abs,nm" has its axis second, but the setting "XUNITS,nm" only looks so
        return _is_monotonic(named) and not (_is_monotonic(first) and min(first) > max(named))
    return len(named) >= _SHORTEST_AXIS and _is_monotonic(named)


def _is_header_of(row: Row, data: Row) -> bool:
    """A setting such as "NPOINTS,200" may be as wide as the data."""
    if len(row) < len(data) or is_title(row):
        return False
    has_value = is_numeric(row[1:]) or is_time(row[-1]) or names_axis(row[-1])
    return len(data) > 2 or not (has_value or "=" in row[0])


def _is_bare_axis(run: Sequence[Row], above: Sequence[Row], has_header: bool) -> bool:
    """Whether the first column is an axis, though no header says so."""
    down = _down(run, 0)
    if len(down) < _SHORTEST_AXIS or not _is_monotonic(down):
        return False
    if has_header:
        ends_settings = len(above) > 1 and len(above[-2]) == len(above[-1]) == 2
        is_unnamed = len(run[0]) == 2 and (key(above[-1][0]) in _UNNAMED or ends_settings)
        return is_unnamed and bool(min(down) >= LEAST_AXIS or Settings(above).units("", "")[0])
    across = _numbers(run[0][:_RUN])
    if len(across) < 3 or not _is_monotonic(across):
        return True
    if _is_even(across) != _is_even(down):
        return _is_even(down)
    # Counts that rise from one spectrum to the next do so at the second point as at the first.
    rises_down = _is_monotonic(_down(run[1:], 1))
    if rises_down != _is_monotonic(_numbers(run[1][1:_RUN])):
        return not rises_down
    raise ValueError(
        "its layout is ambiguous, as both the first row and the first column could be the "
        "axis: name it with --layout rows or --layout columns"
    )


def _down(rows: Sequence[Row], column: int) -> list[float]:
    return _numbers([row[column] for row in rows if len(row) > column])


def _numbers(cells: Sequence[str]) -> list[float]:
    return [min(found.values()) for found in map(readings, cells) if found]


def _is_monotonic(points: Sequence[float]) -> bool:
    with np.errstate(all="ignore"):
        return set(np.sign(np.diff(points))) in ({1}, {-1})


def _is_even(points: Sequence[float]) -> bool:
    with np.errstate(all="ignore"):
        steps = np.abs(np.diff(points))
        return bool(steps.max() <= _UNEVEN * steps.min())
