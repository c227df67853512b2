"""The kinds of row among a sheet's first lines: titles, units, numbers and times."""

import re
from collections.abc import Sequence

from fermwatch_device.files.headers import UNIT, axis_points, names_axis
from fermwatch_device.files.numbers import readings
from fermwatch_device.files.times import is_clock, looks_like_date, names_time

Row = list[str]
MAX_SUBHEADERS = 3  # rows between the header and the data
LEAST_AXIS = 100  # smaller numbers are more likely a temperature, a pH or a count
_TIME_COLUMNS = 20  # a log has its time within so many first columns
_UNIT_CELL = re.compile(rf"[(\[].*[)\]]|{UNIT}|-|")


def trimmed(row: Sequence[str]) -> Row:
    """Without spaces around its cells, and without the empty cells at its end."""
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def is_numeric(cells: Sequence[str]) -> bool:
    return bool(cells) and all(map(readings, cells))


def first_row_below(rows: Sequence[Row], header: int) -> int:
    """The first row of data. Above it may be units, or labels like MFCS's ";;Value;Value"."""
    start = header + 1
    is_log = bool(time_headers(rows[header])) and not axis_points(rows[header])[0]
    for index, row in enumerate(rows[start : start + MAX_SUBHEADERS], start):
        has_numbers = any(re.match(r"[-+.,]?\d", cell) and cell != "1/min" for cell in row)
        is_label = not has_numbers and (is_log or names_axis(rows[header][0]))
        if row and not is_units(row) and not is_label:
            break
        start = index + 1
    return start + next((index for index, row in enumerate(rows[start:]) if row), 0)


def is_units(row: Row) -> bool:
    return bool(row) and all(
        _UNIT_CELL.fullmatch(cell) and not re.fullmatch(r"n/a|.?[\d.,/]+.?", cell, re.I)
        for cell in row
    )


def is_time(cell: str) -> bool:
    return not cell.isdigit() and (looks_like_date(cell) or is_clock(cell))


def has_time(row: Row) -> bool:
    return any(map(is_time, row[:_TIME_COLUMNS]))


def time_headers(row: Row) -> list[int]:
    """The columns whose cell is a usual name for a column of times."""
    return [column for column, cell in enumerate(row[:_TIME_COLUMNS]) if names_time(cell)]


def is_title(row: Row) -> bool:
    if not row or row[0].endswith((":", "=")):
        return True
    return bool(re.match(r"#\s*\w+\W+\w|sep=|#(group|datatype|default)$", row[0]))
