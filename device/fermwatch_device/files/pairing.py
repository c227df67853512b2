"""Spectra joined to the lab's values for them, by name or by time."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fermwatch_device.durations import MINUTE, spoken
from fermwatch_device.errors import InputError
from fermwatch_device.files.folders import read_files
from fermwatch_device.files.headers import key
from fermwatch_device.files.options import AUTOMATIC, FileOptions
from fermwatch_device.files.reading import read_table, spectrum_files
from fermwatch_device.files.table import ID_NAMES, Table
from fermwatch_device.files.times import elapsed_unit
from fermwatch_device.samples import Floats

MAX_GAP = 15 * MINUTE
Pairs = dict[int, int]  # the lab sheet's row for each spectrum's
_LISTED = 5  # names

_ENDING = re.compile(r"\.(\d+|[a-z]{2,5})(#\d+)?$", re.I)
_REPEAT = re.compile(r"(?<=.)( (rep|scan|run|r)? ?\d{1,3}| [a-z]|(?<=\d)[a-z])$")


def read_samples(
    path: Path,
    lab: Path | None = None,
    start: float | None = None,
    options: FileOptions = AUTOMATIC,
) -> Table:
    """A table or a folder of spectra. With `lab`, those spectra that have a row in that sheet.

    A sheet in elapsed hours counts them from `start`, else from the first spectrum of each batch.
    """
    if path.is_dir():
        files = [file for file in spectrum_files(path) if not (lab and file.samefile(lab))]
        spectra = read_files(path, files or spectrum_files(path), options)
    else:
        spectra = read_table(path, options)
    if not lab:
        return spectra
    if spectra.spectra is None:
        raise InputError("there is no spectrum in it", path)
    sheet = read_table(lab, FileOptions(layout="rows", dates=options.dates, zone=options.zone))
    return _join(spectra, sheet, start)


def _join(spectra: Table, sheet: Table, start: float | None) -> Table:
    assert spectra.spectra is not None
    # Both may simply count their rows, which says nothing of what belongs together.
    counted = spectra.ids == [str(number + 1) for number in range(len(spectra))]
    timed = column_of_times(spectra) and column_of_times(sheet)
    unnamed = counted and (timed or not spectra.find_any(ID_NAMES))
    by_name = {} if unnamed else _by_name(spectra.ids, sheet)
    pairs, how = (by_name, "name") if by_name else _by_time(spectra, sheet, start)
    if not pairs:
        cause = (
            f"no row matches a spectrum in {spectra.path}. Give it a column `sample` with names "
            f"like {spectra.ids[0]!r}, or a column `time` within {spoken(MAX_GAP)} of the spectra's"
        )
        raise InputError(cause, sheet.path)
    mine, theirs = list(pairs), list(pairs.values())
    notes = spectra.notes + sheet.notes + _unmatched(spectra, sheet, pairs, bool(by_name))
    taken = set(map(key, sheet.columns))
    kept = [i for i, name in enumerate(spectra.columns) if key(name) not in taken]
    return replace(
        sheet,
        rows=[sheet.place(row) for row in theirs],
        columns=(*sheet.columns, *(spectra.columns[i] for i in kept)),
        cells=(*(cells[theirs] for cells in sheet.cells), *(spectra.cells[i][mine] for i in kept)),
        axis=spectra.axis,
        spectra=spectra.spectra[mine],
        y_unit=spectra.y_unit,
        notes=notes,
        layout=f"{sheet.layout}, paired by {how} with {spectra.path.name}: {spectra.layout}",
        sources=(*(spectra.sources or [spectra.path]), sheet.path),
        names=([spectra.ids[row] for row in mine], [sheet.sample[row] for row in theirs]),
    )


def _words(name: str) -> str:
    """ "FV1_007" and "fv1-7" are one name; "S1_1" and "S11" are two, as "T+5" and "T-5" are."""
    name = unicodedata.normalize("NFKC", name).casefold()
    return " ".join(re.findall(r"[^\W_]+|\+", re.sub(r"(?<!\d)0+(?=\d)", "", name)))


def _by_name(names: Sequence[str], sheet: Table) -> Pairs:
    """By the sheet's column of names that matches most spectra."""
    columns = [column for name in ID_NAMES if (column := sheet.find(name))] or sheet.columns[:1]
    return max((_by_column(column, names, sheet) for column in columns), key=len, default={})


def _by_column(column: str, names: Sequence[str], sheet: Table) -> Pairs:
    rows: dict[str, list[int]] = {}
    for row, name in enumerate(sheet.text(column)):
        rows.setdefault(_words(name), []).append(row)
    pairs = {}
    for index, name in enumerate(names):
        stem = _words(_ENDING.sub("", name))
        # In "S1.2", the ending may count the scans of S1, as OPUS does, or be part of the name.
        tries = [_words(name), stem, _REPEAT.sub("", stem)]
        matches = next((rows[one] for one in tries if one and one in rows), [])
        if len(matches) > 1:
            cause = f"{name} matches both this row and {sheet.place(matches[1])}: keep one"
            raise InputError(cause, sheet.path, sheet.place(matches[0]))
        if matches:
            pairs[index] = matches[0]
    return pairs


def column_of_times(table: Table) -> tuple[str, float | None] | None:
    """The column of times, and the seconds in its unit if it holds the time since the start."""
    if column := table.dated_column():
        return column, None
    elapsed = [name for name in table.columns if elapsed_unit(name) and table.holds_elapsed(name)]
    return (elapsed[0], elapsed_unit(elapsed[0])) if elapsed else None


def _by_time(spectra: Table, sheet: Table, start: float | None) -> tuple[Pairs, str]:
    """Within each batch, where both have batches. Also says how the times were read."""
    measured, sampled = column_of_times(spectra), column_of_times(sheet)
    if not measured or not sampled:
        return {}, ""
    (scans, _), (grabs, how) = _seconds(spectra, *measured), _seconds(sheet, *sampled)
    ours, theirs = _batches(spectra), _batches(sheet)
    if not set(ours) & set(theirs) - {""}:
        if sampled[1] and len(set(theirs)) > 1:
            cause = (
                "its hours count from the start of each batch, but the spectra name no such batch"
            )
            raise InputError(f"{cause}: give it dates and times", sheet.path)
        ours, theirs = np.full(len(ours), ""), np.full(len(theirs), "")
    if start is not None:
        scans, grabs = scans + (start if measured[1] else 0), grabs + (start if sampled[1] else 0)
    elif measured[1] and not sampled[1]:
        raise InputError("its times count from the start: give that with --start", spectra.path)
    from_first = start is None and sampled[1] and not measured[1]
    pairs: Pairs = {}
    for batch in np.intersect1d(ours, theirs):
        mine = np.flatnonzero((ours == batch) & ~np.isnan(scans))
        rows = np.flatnonzero((theirs == batch) & ~np.isnan(grabs))
        if mine.size and rows.size:
            found = _closest(scans[mine], grabs[rows] + (scans[mine].min() if from_first else 0))
            pairs |= {int(mine[scan]): int(rows[row]) for scan, row in found.items()}
    how += ", counted from the first spectrum" if from_first else ""
    return dict(sorted(pairs.items())), f"time ({sampled[0]!r}, {how})"


def _seconds(table: Table, column: str, unit: float | None) -> tuple[Floats, str]:
    if unit:
        return table.numbers(column) * unit, f"in units of {spoken(unit)}"
    return table.read_times(column, optional=table.column(column) == b"")


def _batches(table: Table) -> NDArray[np.str_]:
    column = table.find("batch")
    return np.array([_words(name) for name in table.text(column)] if column else [""] * len(table))


def _closest(scans: Floats, grabs: Floats) -> Pairs:
    """For each of the lab's rows the nearest spectrum, unless another row is nearer to that."""
    nearest = _nearest(scans, grabs)
    gaps = np.abs(scans[nearest] - grabs)
    pairs = {int(nearest[row]): int(row) for row in np.argsort(-gaps) if gaps[row] <= MAX_GAP}
    if len(scans) > 2 and len(pairs) == 1 and np.ptp(scans) < MINUTE and np.ptp(grabs) > MAX_GAP:
        return {}  # a copy gave all the files one time
    return pairs


def _nearest(among: Floats, to: Floats) -> list[int]:
    order = np.argsort(among)
    middles = (among[order][1:] + among[order][:-1]) / 2
    return list(order[np.searchsorted(middles, to)])


def _unmatched(spectra: Table, sheet: Table, pairs: Pairs, by_name: bool) -> list[str]:
    used, notes = set(pairs.values()), []
    how = "of that name" if by_name else f"of its own within {spoken(MAX_GAP)}"
    for row in range(len(sheet)):
        if row not in used:
            name = f" ({sheet.ids[row]})" if sheet.find_any(ID_NAMES) else ""
            notes.append(f"{sheet.path.name}, {sheet.place(row)}{name}: no spectrum {how}")
    if spare := [name for index, name in enumerate(spectra.ids) if index not in pairs]:
        is_long = not by_name and len(spare) > _LISTED  # most of a series has no lab sample
        listed = ", ".join([*spare[:_LISTED], "…"] if is_long else spare)
        notes.append(f"No row in {sheet.path.name} for {len(spare)} of the spectra: {listed}")
    return notes
