"""Delimited text into tables, whichever way its spectra run."""

import csv
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np

from fermwatch_device.errors import InputError
from fermwatch_device.files import headers, layout
from fermwatch_device.files.layout import Row
from fermwatch_device.files.lines import Lines
from fermwatch_device.files.numbers import BadCell, to_numbers
from fermwatch_device.files.rows import Rows
from fermwatch_device.files.table import Table, spectra_table
from fermwatch_device.samples import MAX_POINTS, Floats

_HEAD_LINES, _HEAD_CHARACTERS = 200, 100_000


def read_sheet(path: Path, lines: Iterator[str], cells: int | None) -> Iterator[Table]:
    """Tables of about `cells` cells each, or one table of all."""
    head, size = [], 0
    for line in islice(lines, _HEAD_LINES):
        head.append(line)
        if (size := size + len(line)) > _HEAD_CHARACTERS and len(head) > 8:
            break
    if any("\0" in line for line in head):
        raise InputError("not a file of a known format, nor UTF-8 text: save it as CSV UTF-8", path)
    try:
        delimiter = layout.find_delimiter(head)
        rows = layout.row_of_each_line(head, delimiter)
        if not any(rows):
            raise InputError("the file is empty", path)
        start = layout.find_axis_column(rows)
        top = layout.find_header(rows) if start is None else start
        mark = layout.find_mark(rows[top:], delimiter)
        source = Lines(path, chain(head[top:], lines), top, delimiter, mark)
        if start is None:
            yield from Rows(source, rows[:top]).tables(cells)
        else:
            yield _axis_down_a_column(source, rows[:top])
    except csv.Error as error:
        raise InputError(f"not readable as a table ({error})", path) from None


def _axis_down_a_column(source: Lines, above: Sequence[Row]) -> Table:
    """One spectrum in two columns, or several side by side."""
    lines = list(islice(source.lines, MAX_POINTS + 2))
    plain = _plain_columns([line for _, line in lines], source)
    source.put_back(lines)
    rows = list(islice(source.rows(), None if plain is None else 16))
    if len(rows) < 2:
        raise InputError("a spectrum needs at least two points", source.path)
    if len(rows[-1][1]) == 1 and not rows[-1][1][0][0].isdigit():
        rows.pop()  # a closing remark
    width = max(len(row) for _, row in rows[:16])
    if len(above) > 1 and layout.is_units(above[-1]):
        labels = zip_longest(*above[-2:], fillvalue="")
        above = [*above[:-2], [f"{name} {unit.strip('-')}".strip() for name, unit in labels]]
    header = next((row for row in above[-1:] if len(row) >= width), [""] * width)[:width]
    along = layout.axis_column(header) or 0
    units = [headers.y_unit(label) for label in header]
    # Beside the absorbance, an instrument may list the signals that it came from.
    best = "absorbance" if "absorbance" in units else next(filter(None, units), "")
    wanted = [index for index in range(width) if index != along and units[index] == best]
    if not wanted:
        raise source.error(rows[0][0], "there is an axis, but no values beside it")
    chosen = [along, *wanted]
    columns = _columns(rows, chosen, width, source) if plain is None else plain[chosen]
    title = " ".join(chain(*above))
    unit, factor = headers.axis_unit(header[along] or title)
    names = [header[i] or f"{source.path.name}#{i}" for i in wanted]
    y_unit = best or headers.y_unit(title)
    return spectra_table(source.path, columns[0] * factor, columns[1:], unit, y_unit, names)


def _plain_columns(lines: list[str], source: Lines) -> Floats | None:
    """The quick way, for a file as an instrument writes it."""
    text = "".join(lines)
    if not text.strip() or (source.mark == "," and ("." in text or source.delimiter == ",")):
        return None
    if source.mark == ",":
        lines = text.replace(",", ".").split("\n")
    delimiter = source.delimiter.strip(" ") or None
    try:
        return np.loadtxt(lines, delimiter=delimiter, comments=None, ndmin=2).T
    except ValueError:
        return None


def _columns(rows: list[tuple[int, Row]], chosen: list[int], width: int, source: Lines) -> Floats:
    for number, row in rows:
        if len(row) > width:
            raise source.error(number, f"{len(row)} cells, where the first rows have {width}")
        row += [""] * (width - len(row))
    try:
        return np.array([to_numbers([row[i] for _, row in rows], source.mark) for i in chosen])
    except BadCell as error:
        raise source.error(rows[error.index][0], str(error)) from None
