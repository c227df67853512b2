"""A sheet with its axis down a column: one spectrum beside it, or several."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fermwatch_device.errors import InputError
from fermwatch_device.files import headers
from fermwatch_device.files.cells import MAX_COLUMNS, BadCell, Texts, distinct, texts
from fermwatch_device.files.delimited.body import Body, numbered
from fermwatch_device.files.delimited.row_kinds import Row, is_numeric
from fermwatch_device.files.delimited.rows import MAX_CELLS
from fermwatch_device.files.delimited.settings import Settings
from fermwatch_device.files.delimited.splitting import split_columns
from fermwatch_device.files.numbers import readings
from fermwatch_device.files.spectra import MAX_SHIFT, Scans, spectra_tables
from fermwatch_device.files.table import Table
from fermwatch_device.samples import RAMAN, Floats

MAX_LINES = 4_000_000  # a series may have its spectra one below another
_FIRST_ROWS = 16  # that show how many cells a row may have
_CORRECTED = re.compile(r"processed|corrected|subtracted", re.I)
# What may follow "dark" or "reference" in an instrument's header. "Dark lager" is a sample.
_SIGNAL = r"(\W*(spectrum|signal|counts?|data|current|scan|intensity|raw|no|number))*\W*([(\[].*)?$"
# A file with a dark or a reference column holds one measurement, and not several samples.
_REFERENCE = re.compile(rf"^dark{_SIGNAL}|\(ref\.\)", re.I)
_SAMPLE = re.compile(r"sample|target|scope|raw", re.I)
_AUXILIARY = re.compile(rf"(dark|ref(erence)?|pixels?|index){_SIGNAL}", re.I)
_MILLI_ABSORBANCE = re.compile(r"\bm(AU|Abs|OD)\b")
# Spectra Vista's files have no header, and always these columns.
_SPECTRA_VISTA = ["Wavelength (nm)", "Reference", "Target", "Reflectance (%)"]


def read_columns(body: Body) -> Table:
    lines, cells = _cells(body)
    settings = body.settings
    labels = _labels(body.layout.header, len(cells), settings)
    # A column of remarks is no spectrum.
    cells[2:] = [
        one if any(map(readings, distinct(one)[0])) else texts([""] * len(one)) for one in cells[2:]
    ]
    try:
        columns = [body.numbers(one) for one in cells]
    except BadCell as error:
        raise body.error(lines[error.index], str(error)) from None
    if _commas_serve_twice(body, columns):
        cause = "commas seem to be both the separator and the decimal mark: save it with semicolons"
        raise body.error(lines[0], cause)
    axes = [index for index, label in enumerate(labels) if headers.names_axis(label)] or [0]
    along = _choose_axis(axes, labels, columns, settings)
    wanted = _choose_spectra(axes, along, labels, columns)
    if not wanted:
        raise body.error(lines[0], "there is an axis, but no values beside it")
    unit, factor, y_unit = settings.units(labels[along], labels[wanted[0]])
    # A detector's outer pixels may have no place on the axis.
    placed = np.flatnonzero(~np.isnan(columns[along]))
    rows = slice(placed[0], placed[-1] + 1) if placed.size else slice(0)
    if unplaced := len(lines) - len(columns[along][rows]):
        body.notes.append(f"Left out {unplaced} of its rows, which have no point of the axis")
    x, y = columns[along][rows] * factor, np.array([columns[index][rows] for index in wanted])
    if _MILLI_ABSORBANCE.search(labels[wanted[0]]):
        y, y_unit = y / 1000, "absorbance"
    names = [labels[index] or f"{body.path.name}#{index}" for index in wanted]
    if repeats := _repeats(x):
        x, y, names = x[: len(x) // repeats], y.reshape(repeats * len(y), -1), []
    if len(set(names)) < len(names):
        names = []
    times = [settings.time(body.options)] if len(y) == 1 else []
    where = "a spectrum in each column"
    if len(cells) > len(wanted) + 1:
        where = f"{labels[wanted[0]]!r} down a column, against {labels[along]!r}"
    scans = Scans(x, y, unit, y_unit, times, names)
    (table,) = spectra_tables(body.path, [scans], f"{body.layout}, {where}", body.options)
    return replace(table, notes=body.notes)


def _cells(body: Body) -> tuple[Sequence[int], list[Texts]]:
    """The line of each point, and the columns. Remarks below the last point are left out."""
    blocks, count = [], 0
    for _, block in body.blocks():
        blocks.append(block)
        if (count := count + block.count("\n")) > MAX_LINES:
            raise InputError(f"more than {MAX_LINES:,} lines of spectra", body.path)
    text = "".join(blocks)
    columns = split_columns(text, body.layout.delimiter)
    if columns and is_numeric([columns[0][-1].decode()]) and (columns[0] != b"").all():
        while not (columns[-1] != b"").any():
            columns.pop()
        return range(body.first_line, body.first_line + count), columns
    lines = numbered(body.first_line, text)
    rows = [(n, row) for n, line in lines if (row := body.cells(n, line, lines))]
    while rows and not is_numeric(rows[-1][1][:1]):
        rows.pop()
    if len(rows) < 2:
        raise InputError("a spectrum needs at least two points", body.path)
    width = max(len(body.layout.header), *(len(row) for _, row in rows[:_FIRST_ROWS]))
    for number, row in rows:
        if len(row) > width:
            raise body.error(number, f"{len(row)} cells, where the first rows have {width}")
    width = max(len(row) for _, row in rows)
    if width * len(rows) > MAX_CELLS or width > MAX_COLUMNS:
        raise InputError(f"{len(rows):,} rows of {width:,} cells are too many: split it", body.path)
    padded = (row + [""] * (width - len(row)) for _, row in rows)
    return [number for number, _ in rows], [texts(column) for column in zip(*padded, strict=True)]


def _commas_serve_twice(body: Body, columns: Sequence[Floats]) -> bool:
    """Whether commas are both the delimiter and the decimal mark, as in "900,5,0,245".

    There are then only whole numbers, in more columns than are named, and some have one digit.
    """
    layout = body.layout
    if layout.delimiter != "," or len(columns) <= max(len(layout.header), 2):
        return False
    whole = all((column == column.round()).all() for column in columns)
    return whole and any(np.abs(column).max() < 10 for column in columns[1:])


def _labels(header: Row, width: int, settings: Settings) -> Row:
    if not header and "Spectra Vista" in settings.text:
        header = _SPECTRA_VISTA
    if len(header) > width and "#Wave" in header:  # Renishaw puts two tabs between its headers
        header = [label for label in header if label]
    return (header + [""] * width)[:width]


def _choose_axis(
    axes: Sequence[int], labels: Row, columns: Sequence[Floats], settings: Settings
) -> int:
    """The Raman shift, where a file lists it beside the wavelength. Else the first."""
    filled = [index for index in axes if _varies(columns[index])] or axes
    shifts = [
        index
        for index in filled
        if settings.units(labels[index], "")[0] == RAMAN
        and not (np.abs(columns[index]) >= MAX_SHIFT / 2).any()
    ]
    return shifts[-1] if shifts else filled[0]


def _choose_spectra(
    axes: Sequence[int], along: int, labels: Row, columns: Sequence[Floats]
) -> list[int]:
    """The most finished columns: an instrument may also list the signals that they came from."""
    others = [
        index
        for index in range(len(labels))
        if index not in axes
        and (index > axes[0] or len(labels) == 2)
        and not np.isnan(columns[index]).all()
    ]
    for index in axes:  # each spectrum may have an axis column of its own
        if labels[index] == labels[along] and not np.allclose(
            columns[index], columns[along], equal_nan=True
        ):
            raise ValueError("its spectra have different axes: save each in a file of its own")
    is_raman = headers.axis_unit(labels[along])[0] == RAMAN
    units = {index: headers.y_unit(labels[index]) for index in others if _varies(columns[index])}
    best = (
        "absorbance" if "absorbance" in units.values() else next(filter(None, units.values()), "")
    )
    has_references = any(_REFERENCE.search(labels[index]) for index in others)
    choices = (
        [index for index in units if best and units[index] == best and not is_raman],
        [index for index in units if _CORRECTED.search(labels[index])],
        [index for index in others if has_references and _SAMPLE.search(labels[index])][:1],
        [index for index in others if not _AUXILIARY.match(labels[index])],
    )
    return next(filter(None, choices), others)


def _varies(column: Floats) -> bool:
    known = column[~np.isnan(column)]
    return bool((known != known[:1]).any())


def _repeats(x: Floats) -> int | None:
    """How often the axis is written, in a series with its spectra one below another."""
    count = int((x == x[:1]).sum())
    is_series = count > 1 and len(x) % count == 0 and len(x) > count
    return count if is_series and (x.reshape(count, -1) == x[: len(x) // count]).all() else None
