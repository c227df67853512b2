"""Spectra joined to the lab's values for them, by name or by time."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fermwatch_device.durations import MINUTE, spoken
from fermwatch_device.errors import InputError
from fermwatch_device.files.folders import read_files, read_spectra
from fermwatch_device.files.headers import key
from fermwatch_device.files.reading import read_table, spectrum_files
from fermwatch_device.files.table import ID_NAMES, TIME_NAMES, Table
from fermwatch_device.samples import Floats

MAX_GAP = 15 * MINUTE
Pairs = dict[int, int]  # for a spectrum's row, the lab sheet's

_ENDING = re.compile(r"\.(\d+|[a-z]{2,5})(#\d+)?$", re.I)
_REPEAT = re.compile(r"(?<=.)( (rep|scan|run|r)? ?\d{1,3}| [a-z]|(?<=\d)[a-z])$")


def read_samples(path: Path, lab: Path | None = None) -> Table:
    """A table or a folder of spectra. With `lab`, those spectra that have a row in that sheet."""
    sheet = read_table(lab) if lab else None
    if path.is_dir():
        files = [file for file in spectrum_files(path) if not (lab and file.samefile(lab))]
        spectra = read_files(path, files or spectrum_files(path))
    else:
        spectra = read_spectra(path)[0] if sheet else read_table(path)
    return _join(spectra, sheet) if sheet else spectra


def _join(spectra: Table, sheet: Table) -> Table:
    assert spectra.spectra is not None
    # Both may simply count their rows, which says nothing of what belongs together.
    counted = spectra.ids == [str(number + 1) for number in range(len(spectra))]
    timed = spectra.find_any(TIME_NAMES) and sheet.find_any(TIME_NAMES)
    unnamed = counted and (timed or not spectra.find_any(ID_NAMES))
    by_name = {} if unnamed else _by_name(spectra.ids, sheet)
    pairs = by_name or _by_time(spectra, sheet)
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
        sources=(*(spectra.sources or [spectra.path]), sheet.path),
        names=([spectra.ids[row] for row in mine], [sheet.sample[row] for row in theirs]),
    )


def _words(name: str) -> str:
    """ "FV1_007" and "fv1-7" are one name; "S1_1" and "S11" are two."""
    name = unicodedata.normalize("NFKC", name).casefold()
    return " ".join(re.findall(r"(?:[^\W_]|\ufffd)+", re.sub(r"(?<!\d)0+(?=\d)", "", name)))


def _by_name(names: Sequence[str], sheet: Table) -> Pairs:
    """Through the column that matches most."""
    columns = [column for name in ID_NAMES if (column := sheet.find(name))] or sheet.columns[:1]
    return max((_through(column, names, sheet) for column in columns), key=len, default={})


def _through(column: str, names: Sequence[str], sheet: Table) -> Pairs:
    rows: dict[str, list[int]] = {}
    for row, name in enumerate(sheet.text(column)):
        rows.setdefault(_words(name), []).append(row)
    pairs = {}
    for index, name in enumerate(names):
        stem = _words(_ENDING.sub("", name))
        # In "S1.2", the ending may count the scans of S1, as OPUS does, or be part of the name.
        tries = [_words(name), stem, _REPEAT.sub("", stem)]
        tries += [
            _words(re.sub("[À-ÿ]", "\ufffd", one)) for one in tries
        ]  # as Excel's CSV has them
        first, *others = next((rows[one] for one in tries if one and one in rows), [-1])
        if others:
            cause = f"{name} matches both this row and {sheet.place(others[0])}: keep one"
            raise InputError(cause, sheet.path, sheet.place(first))
        if first >= 0:
            pairs[index] = first
    return pairs


def _by_time(spectra: Table, sheet: Table) -> Pairs:
    """For each of the lab's rows the nearest spectrum, unless another row is nearer to that."""
    measured, sampled = spectra.find_any(TIME_NAMES), sheet.find_any(TIME_NAMES)
    if not measured or not sampled:
        return {}
    scans, grabs = spectra.times(measured), sheet.times(sampled)
    nearest = _nearest(scans, grabs)
    gaps = np.abs(scans[nearest] - grabs)
    pairs = {int(nearest[row]): int(row) for row in np.argsort(-gaps) if gaps[row] <= MAX_GAP}
    if len(scans) > 2 and len(pairs) == 1 and np.ptp(scans) < MINUTE and np.ptp(grabs) > MAX_GAP:
        return {}  # a copy gave all the files one time
    return dict(sorted(pairs.items()))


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
        listed = ", ".join(spare if by_name else spare[:5] + ["…"] * (len(spare) > 5))
        notes.append(f"No row in {sheet.path.name} for {len(spare)} of the spectra: {listed}")
    return notes
