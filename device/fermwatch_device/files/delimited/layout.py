"""Where the table lies in a sheet, judged from its first lines.

`find_layout` takes the decisions in order. An option takes the place of each.
"""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from fermwatch_device.files.delimited.direction import find_axis_column
from fermwatch_device.files.delimited.row_kinds import (
    MAX_SUBHEADERS,
    Row,
    first_row_below,
    has_time,
    is_numeric,
    is_time,
    is_title,
    is_units,
    time_headers,
    trimmed,
)
from fermwatch_device.files.headers import axis_points, key
from fermwatch_device.files.numbers import MISSING, decimal_marks, readings, split_number
from fermwatch_device.files.options import FileOptions

DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_SETTING = re.compile(r"\W*[A-Za-z][^:=\d]*[:=]")
_QUOTED_CELL = re.compile(r'(?<![^\s,;|])"(?:[^"]|"")*+"')
_SAMPLED_ROWS, _SAMPLED_CELLS = 20, 12  # the cells are taken from each end of a row
_NEARLY = 0.8  # of the lines that the best delimiter cuts alike: enough for a likelier one
_LOG_ROWS = 4  # with a time each, in a row, show that the data has begun
_SET_POINT = ("setpoint", "sollwert", "output")


@dataclass(frozen=True)
class Layout:
    delimiter: str
    decimal_mark: str  # empty where the cells leave it open
    axis_down: bool  # whether each spectrum is a column, and not each sample a row
    above: list[Row]  # titles and settings
    header: Row  # with the units from the rows below it; empty if there is none
    header_rows: list[Row]  # as they are written
    header_line: int  # counted from 1, or 0 if there is none
    width: int  # of the widest row of data that was seen
    start: int  # lines before the first row of data

    def __str__(self) -> str:
        comma = ", decimal commas" if self.decimal_mark == "," else ""
        header = f"header in line {self.header_line}" if self.header_line else "no header"
        return f"text with {DELIMITERS[self.delimiter]}{comma}, {header}"


def find_layout(lines: Sequence[str], options: FileOptions) -> Layout:
    """Raises ValueError if the lines hold no table, or leave its direction open."""
    delimiter = options.delimiter or _find_delimiter(lines)
    rows = _row_of_each_line(lines, delimiter)
    if not any(rows):
        raise ValueError("the file is empty")
    given = options.header_line - 1 if options.header_line else None
    if given is not None and not any(rows[given : given + 1]):
        raise ValueError(f"line {options.header_line} is empty, or too far down, for --header-line")
    axis_down = None
    if options.layout != "rows":
        axis_down = find_axis_column(rows, given, is_certain=options.layout == "columns")
    header_row, start = axis_down or _find_samples(rows, given, options.has_spectra)
    header_rows = [] if header_row is None else rows[header_row:start]
    header = _with_units(header_rows, bool(axis_down)) if header_rows else []
    mark = options.decimal_mark or _find_mark([header, *rows[start:]], delimiter)
    above = rows[: start if header_row is None else header_row]
    line = 0 if header_row is None else header_row + 1
    width = max(map(len, rows[start:]), default=0)
    return Layout(delimiter, mark, bool(axis_down), above, header, header_rows, line, width, start)


def _find_samples(
    rows: Sequence[Row], header: int | None, has_spectra: bool
) -> tuple[int | None, int]:
    """The header's row and the first row of data, in a table with a row for each sample."""
    if header is None:
        header = _find_header(rows)
        if has_time(rows[header]) or (is_numeric(rows[header]) and not has_spectra):
            return None, header  # that is data already
    return header, first_row_below(rows, header)


def _find_delimiter(lines: Sequence[str]) -> str:
    """The one that cuts most lines alike. Commas come late, as they may be decimal marks."""
    lines = _QUOTED_CELL.sub("q", "".join(lines)).split("\n")
    lines = [line for line in lines if line.strip()]
    agreeing = {}
    for delimiter in "\t;|,":
        widths = [line.count(delimiter) + 1 for line in lines if delimiter in line]
        usual = _usual(widths)
        agreeing[delimiter] = widths.count(usual) if usual > 1 else 0
    best = max(agreeing.values())
    if max(agreeing["\t"], agreeing[";"]) < len(lines) / 4:
        starts = [line.split(None, 2)[:2] for line in lines[-_SAMPLED_ROWS:]]
        spaced = [len(two) > 1 and _are_two_cells(two, has_no_other=not best) for two in starts]
        if sum(spaced) > len(spaced) / 2:
            return " "
    return next(d for d, count in agreeing.items() if count >= _NEARLY * best) if best else ","


def _are_two_cells(words: Sequence[str], has_no_other: bool) -> bool:
    """Two numbers are. So are a day and a clock time, in a file with no other delimiter."""
    if has_no_other and is_time(words[0]):
        return True
    return is_numeric(words) and not words[0].endswith(",")


def _row_of_each_line(lines: Sequence[str], delimiter: str) -> list[Row]:
    """Empty for a line that only continues a quoted cell."""
    if delimiter == " ":
        return [[line.strip()] if _SETTING.match(line) else _words(line) for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows: list[Row] = []
    for row in reader:
        rows += [trimmed(row)] + [[]] * (reader.line_num - len(rows) - 1)
    return rows


def _words(line: str) -> Row:
    spaced = line.replace("\t", " ").strip()
    return trimmed(next(csv.reader([spaced], delimiter=" ", skipinitialspace=True)))


def _find_mark(rows: Sequence[Row], delimiter: str) -> str:
    ends = (row[:_SAMPLED_CELLS] + row[-_SAMPLED_CELLS:] for row in rows[:_SAMPLED_ROWS])
    cells = {split_number(cell)[0] for row in ends for cell in row}
    marks = decimal_marks(cells)
    if len(marks) == 1:
        return marks.pop()
    commas = any("," in cell and readings(cell) for cell in cells)
    return "," if delimiter == ";" and commas and not marks else ""


def _find_header(rows: Sequence[Row]) -> int:
    """The row that heads a column of times, else the first wide one that is no title or setting."""
    for index, row in enumerate(rows):
        if _heads_times(row, rows[index + 1 : index + 3 + MAX_SUBHEADERS]):
            return index
        if sum(has_time(cells[:4]) for cells in rows[index : index + _LOG_ROWS]) == _LOG_ROWS:
            break
    width = _usual([len(row) for row in rows if not is_title(row)])
    wide = [
        index
        for index, row in enumerate(rows)
        if len(row) >= width and 2 * sum(map(bool, row)) >= width and not is_title(row)
    ]
    # A setting such as "Operator, Ann" is as wide as a table of two columns.
    while width == 2 and len(wide) > 2 and _is_worded(rows[wide[1]]):
        if is_units(rows[wide[1]]) or all(_is_worded(rows[index]) for index in wide[2:]):
            break
        wide.pop(0)
    return wide[0] if wide else next(index for index, row in enumerate(rows) if row)


def _heads_times(row: Row, below: Sequence[Row]) -> bool:
    """The last row of those `below` is asked, since the first ones may hold units."""
    if len(row) < 2 or is_title(row):
        return False
    last = next(filter(None, reversed(below)), [])
    dated = (has_time(last[column : column + 1]) for column in time_headers(row))
    return any(dated) and not has_time(row)


def _with_units(rows: Sequence[Row], axis_down: bool) -> Row:
    """One header from its row and those below it: "Temp" above "°C" gives "Temp (°C)"."""
    header = rows[0]
    for row in rows[1:]:
        units = [
            cell.strip("()[]- ") if axis_down or is_units([cell]) else ""
            for cell in row[: len(header)]
        ]
        # Sartorius MFCS heads a value and its set point alike, and tells them apart below.
        labels = zip_longest(header, row[: len(header)], fillvalue="")
        header = [f"{a} {b}" if key(b) in _SET_POINT else a for a, b in labels]
        points = axis_points(header)[0]
        header = [
            f"{name} ({unit})" if unit and index not in points and f"({unit})" not in name else name
            for index, (name, unit) in enumerate(zip_longest(header, units, fillvalue=""))
        ]
    return header


def _is_worded(row: Row) -> bool:
    return all(cell[:1].isalpha() and cell.casefold() not in MISSING for cell in row)


def _usual(widths: Sequence[int]) -> int:
    """The width that accounts for most cells."""
    counts = Counter(widths)
    return max(counts, key=lambda width: width * counts[width], default=0)
