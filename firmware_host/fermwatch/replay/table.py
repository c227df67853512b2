"""A replay's values as a table to train on: a row for each row of the log, or each lab sample."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import isnan
from pathlib import Path

import numpy as np

from fermwatch.contract.messages import timestamp
from fermwatch.core.vessel import Vessel
from fermwatch.replay.log import RecordedLog
from fermwatch_device.errors import InputError
from fermwatch_device.files import FileOptions, Table, read_table
from fermwatch_device.files.headers import bare_key, key
from fermwatch_device.files.pairing import column_of_times
from fermwatch_device.files.spreadsheet import safe_cell
from fermwatch_device.samples import Floats
from fermwatch_device.saving import replacing
from fermwatch_device.status import SEVERITY, Status

_LAB_SHEET = FileOptions(layout="rows", has_spectra=False)
Rows = Iterator[Sequence[object]]
Moments = Iterable[tuple[float, Vessel]]  # the vessel just after each row of the log


def write_table(
    path: Path,
    moments: Moments,
    pieces: Iterable[RecordedLog],
    lab: Path | None,
    options: FileOptions,
) -> tuple[int, list[str]]:
    """Gives the number of rows, and notes for the user."""
    notes: list[str] = []
    moments = _noting_empty_formulas(moments, notes)
    if lab:
        sheet = read_table(lab, replace(_LAB_SHEET, dates=options.dates, zone=options.zone))
        rows = _lab_table(_drained(moments), pieces, sheet, notes)
    else:
        rows = _log_table(_drained(moments))
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer, written = csv.writer(file, lineterminator="\n"), -1
        for row in rows:
            writer.writerow(row)
            written += 1
        if lab and not written:
            raise InputError("none of its samples was drawn while the log has values", lab)
    return written, notes


def _drained(moments: Moments) -> Moments:
    """Drops the vessel's messages, which would pile up."""
    for time, vessel in moments:
        vessel.take()
        yield time, vessel


def _noting_empty_formulas(moments: Moments, notes: list[str]) -> Moments:
    """At the end, `notes` gets the cause of each formula that never had a sound value."""
    empty: dict[str, str | None] | None = None
    for time, vessel in moments:
        if empty is None:
            sources = vessel.wiring.sources.items()
            empty = {name: "An input has no value" for name, source in sources if source.formula}
        for name, value in zip([*empty], _values(vessel, empty, time), strict=True):
            if value is not None:
                del empty[name]
            elif present := vessel.values.present.get(name):
                empty[name] = present.estimate.reason or empty[name]
        yield time, vessel
    notes += [f"{name} is empty in every row: {cause}" for name, cause in (empty or {}).items()]


def _log_table(moments: Moments) -> Rows:
    for number, (time, vessel) in enumerate(moments):
        if not number:
            yield "time", "batch", *_headers(vessel, vessel.wiring.sources)
        yield timestamp(time), _batch(vessel), *_values(vessel, vessel.wiring.sources, time)


def _lab_table(
    moments: Moments, pieces: Iterable[RecordedLog], sheet: Table, notes: list[str]
) -> Rows:
    """Each sample gets the values that the node held when it was drawn, and none from later."""
    drawn, taken = _sampling_times(sheet, _batch_starts(pieces))
    rows_before = np.sum([np.searchsorted(one.times, drawn, "right") for one in pieces], axis=0)
    by_row: dict[int, list[int]] = {}
    for sample in np.flatnonzero(~np.isnan(drawn)).tolist():
        by_row.setdefault(int(rows_before[sample]) - 1, []).append(sample)
    unused, columns = set(range(len(sheet))), None
    for row, (_, vessel) in enumerate(moments):
        if columns is None:
            quantities = _inputs(vessel, sheet)
            taken |= {key(name) for name in ("batch", *quantities)}
            own = [name for name in sheet.columns if name and bare_key(name) not in taken]
            columns = [_lab_cells(sheet, name) for name in own]
            yield "time", "batch", *map(safe_cell, own), *_headers(vessel, quantities)
        for sample in by_row.get(row, ()):
            values = _values(vessel, quantities, float(drawn[sample]))
            if any(value is not None for value in values):
                unused.remove(sample)
                cells = (column[sample] for column in columns)
                yield timestamp(drawn[sample]), _batch(vessel), *cells, *values
    notes += sheet.notes
    notes += [
        f"{sheet.path}: {sheet.place(at)}: the log has no values from its time and batch"
        for at in sorted(unused)
    ]


def _batch_starts(pieces: Iterable[RecordedLog]) -> dict[str, float]:
    """A log that names no batch is one, with an empty name."""
    starts: dict[str, float] = {}
    for piece in pieces:
        for time, batch in zip(piece.times.tolist(), piece.batches or [""], strict=False):
            starts.setdefault(batch, time)
    return starts


def _sampling_times(sheet: Table, starts: dict[str, float]) -> tuple[Floats, set[str]]:
    """NaN for a sample of a batch that is not in the log. Also the keys of the columns used."""
    column, unit = column_of_times(sheet) or ("", None)
    batches = sheet.text("batch") if sheet.find("batch") else [""] * len(sheet)
    named = set(batches) - {""}
    shares_names = not named.isdisjoint(starts)
    if not column or (unit and not shares_names and max(len(starts), len(named)) > 1):
        cause = "it needs a column `time` with dates and hours, or `hours` and the log's `batch`"
        raise InputError(cause, sheet.path)
    first = next(iter(starts.values()))
    if shares_names:
        unnamed = np.nan if unit and len(starts) > 1 else first
        begun = np.array([starts.get(batch, np.nan) if batch else unnamed for batch in batches])
    else:
        begun = np.full(len(sheet), first)
    if unit:
        return begun + sheet.numbers(column) * unit, {"time"}
    times = sheet.read_times(column, optional=sheet.column(column) == b"").seconds
    return np.where(np.isnan(begun), np.nan, times), {key(column), "time"}


def _lab_cells(sheet: Table, column: str) -> Sequence[object]:
    """Numbers get a decimal point, whatever the sheet has."""
    try:
        return [None if isnan(value) else value for value in sheet.lab_values(column).tolist()]
    except InputError:
        return [safe_cell(cell) for cell in sheet.text(column)]


def _inputs(vessel: Vessel, sheet: Table) -> list[str]:
    """All its quantities, but for what a model predicts and the lab has measured."""
    measured = {bare_key(column) for column in sheet.columns}
    sources = vessel.wiring.sources.items()
    return [name for name, source in sources if not (source.model and key(name) in measured)]


def _headers(vessel: Vessel, quantities: Iterable[str]) -> list[str]:
    units = {name: vessel.wiring.unit(name) for name in quantities}
    return [f"{name} ({unit})" if unit else name for name, unit in units.items()]


def _batch(vessel: Vessel) -> str | None:
    return safe_cell(vessel.saved.running.name) if vessel.saved.running else None


def _values(vessel: Vessel, quantities: Iterable[str], time: float) -> list[float | None]:
    """A value that is stale or doubtful is left out, since a model would learn it as true."""
    values: list[float | None] = []
    for quantity in quantities:
        present = vessel.values.present.get(quantity)
        if not present or present.expires < time:
            values.append(None)
        else:
            is_sound = SEVERITY[present.estimate.status] < SEVERITY[Status.OFF_SPEC]
            values.append(present.estimate.value if is_sound else None)
    return values
