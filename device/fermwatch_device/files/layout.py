"""Where the table lies in a sheet, judged from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

from fermwatch_device.files.headers import key, names_axis
from fermwatch_device.files.numbers import MISSING, decimal_marks, readings

Row = list[str]
_UNIT = re.compile(
    r"[(\[].*[)\]]|[°\ufffd][CF]|deg ?[CF]|%|\w{1,5}/\w{1,3}|[KUh]|AU|min|pH|nm|cm-1|-|"
)
_UNNAMED = ("", "x", "v1", "column1")


def split(lines: Iterable[str], delimiter: str) -> Iterable[Row]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def trimmed(row: Row) -> Row:
    """Without spaces around its cells, and without the empty cells at its end."""
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def row_of_each_line(lines: Sequence[str], delimiter: str) -> list[Row]:
    """Empty for a line that only continues a quoted cell."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows: list[Row] = []
    for row in reader:
        rows += [trimmed(row)] + [[]] * (reader.line_num - len(rows) - 1)
    return rows


def find_delimiter(lines: Sequence[str]) -> str:
    """The one that cuts most lines alike. Commas come late, as they may be decimal marks."""
    lines = re.sub(r'(?<![^\s,;|])"(?:[^"]|"")*+"', "q", "".join(lines)).split("\n")
    lines = [line for line in lines if line.strip()]
    agreeing = {}
    for delimiter in "\t;|,":
        widths = [line.count(delimiter) + 1 for line in lines if delimiter in line]
        usual = _usual(widths)
        agreeing[delimiter] = widths.count(usual) if usual > 1 else 0
    best = max(agreeing.values())
    if max(agreeing["\t"], agreeing[";"]) < len(lines) / 4:
        starts = [line.split(None, 2)[:2] for line in lines[-20:]]
        spaced = [len(two) > 1 and _numeric(two) and not two[0].endswith(",") for two in starts]
        if sum(spaced) > len(spaced) / 2:
            return " "
    return next(d for d, count in agreeing.items() if count >= 0.8 * best) if best else ","


def find_mark(rows: Sequence[Row], delimiter: str) -> str:
    """The file's decimal mark. Empty where its cells leave that open."""
    marks = decimal_marks({cell for row in rows[:20] for cell in row[:12] + row[-12:]})
    if len(marks) == 1:
        return marks.pop()
    commas = any("," in cell and readings(cell) for row in rows[:20] for cell in row[:12])
    return "," if delimiter == ";" and commas and not marks else ""


def find_axis_column(rows: Sequence[Row]) -> int | None:
    """The first row of numbers, if the sheet has its axis down the first column."""
    for index, (header, row) in enumerate(pairwise([[], *rows])):
        named_axis = len(header) > 1 and axis_column(header) is not None
        if (
            named_axis
            and (is_units(row) or _numeric(row[:1]) or _numeric(row[1:2]))
            and not _wide(header)
        ):
            return index + is_units(row)
        if len(row) < 2 or not _numeric(row[:2]):
            continue
        run = [below for below in rows[index : index + 16] if below]
        if not all(_numeric(below[:1]) for below in run):
            continue
        x = [min(readings(below[0]).values()) for below in run]
        steps = {(b > a) - (b < a) for a, b in pairwise(x)}
        named = len(header) >= len(row) and not _is_title(header)
        bare = not named or (len(row) == 2 and key(header[0]) in _UNNAMED)
        return index if bare and len(x) >= 8 and min(x) >= 100 and steps in ({1}, {-1}) else None
    return None


def axis_column(header: Row) -> int | None:
    """The column that is headed as an axis: the first, or either of two."""
    names = header if len(header) == 2 else header[:1]
    return next((index for index, name in enumerate(names) if names_axis(name)), None)


def find_header(rows: Sequence[Row]) -> int:
    """The first row as wide as the table that is no title, comment or setting."""
    width = _usual([len(row) for row in rows if not _is_title(row)])
    wide = [
        index
        for index, row in enumerate(rows)
        if len(row) >= width and 2 * sum(map(bool, row)) >= width and not _is_title(row)
    ]
    # A setting such as "Operator, Ann" is as wide as a table of two columns.
    while width == 2 and len(wide) > 2 and _worded(rows[wide[1]]) and not is_units(rows[wide[1]]):
        if all(_worded(rows[index]) for index in wide[2:]):
            break
        wide.pop(0)
    return wide[0] if wide else 0


def is_units(row: Row) -> bool:
    """Whether a row below the header holds nothing but the columns' units."""
    return bool(row) and all(
        _UNIT.fullmatch(cell) and not re.fullmatch(r"n/a|.?[\d.,/]+.?", cell) for cell in row
    )


def _wide(header: Row) -> bool:
    """Whether the axis runs along this row, as in "Wavelength, 900, 902", or it is a setting."""
    return any(min(readings(cell).values(), default=0) >= 100 for cell in header[:2])


def _is_title(row: Row) -> bool:
    return not row or row[0].endswith(":") or bool(re.match(r"#\s*\w+\W+\w|sep=", row[0]))


def _worded(row: Row) -> bool:
    return all(cell[:1].isalpha() and cell.casefold() not in MISSING for cell in row)


def _numeric(cells: Row) -> bool:
    return all(map(readings, cells))


def _usual(widths: Sequence[int]) -> int:
    """The width that accounts for most cells."""
    counts = Counter(widths)
    return max(counts, key=lambda width: width * counts[width], default=0)
