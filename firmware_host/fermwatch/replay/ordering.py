"""The rows of each series in the order of time, and those of several series as one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fermwatch.replay import spacing
from fermwatch.replay.options import LogOptions
from fermwatch.replay.spacing import Names
from fermwatch.replay.times import read_times, time_column
from fermwatch_device.durations import MINUTE, spoken
from fermwatch_device.errors import InputError
from fermwatch_device.files import Table
from fermwatch_device.files.cells import BadCell, Indices, distinct, is_empty
from fermwatch_device.files.formats.sections import DASGIP
from fermwatch_device.files.headers import key
from fermwatch_device.files.times.converting import LEAP
from fermwatch_device.samples import Floats

MAX_ROWS = 20_000_000  # with the readings that are filled in between changes


@dataclass(frozen=True)
class OrderedRows:
    times: Floats
    columns: dict[str, Floats]
    batches: Names | None
    how: list[str]  # the times were read
    remarks: list[str]  # on what was left out or filled in, which takes all rows to decide


def ordered_rows(
    table: Table, headers: Mapping[str, str], values: Mapping[str, Floats], options: LogOptions
) -> OrderedRows:
    """Of one series. `headers` has the column of each of its quantities."""
    empty = {quantity: is_empty(table.column(header)) for quantity, header in headers.items()}
    is_unused = np.logical_and.reduce(list(empty.values()))
    column, remarks = time_column(table, options), []
    times, how = read_times(table, column, options, is_unused)
    times, unset = spacing.without_strays(times, is_unused)
    if unset:
        remarks.append(f"without {unset} rows from a clock that was not set")
    order = _order(table, times, [values[quantity] for quantity in headers])
    times, columns = times[order], {quantity: values[quantity][order] for quantity in headers}
    if (steps := np.diff(times)).max(initial=0) > LEAP:
        around = np.arange(len(table))[order][steps.argmax() :][:2]
        places = " and ".join(map(table.place, around))
        remarks.append(f"a gap of {spoken(steps.max())} between {places}, so check their dates")
    if "all" not in options.series and any(spacing.takes_turns(times, v) for v in columns.values()):
        cause = "each time has several rows, as if of several sensors"
        advice = "Pick one with --series COLUMN=NAME, or take all rows with --series all"
        raise InputError(f"{cause}. {advice}", table.path)
    batches = _batches(table, order, remarks)
    # A DASGIP leaves a cell empty, and Home Assistant writes no row, until the value changes.
    omits_rows = _omits_rows(column, columns) if options.hold is None else options.hold
    if omits_rows or (table.layout == DASGIP and options.hold is None):
        columns = {q: columns[q][spacing.last_filled(empty[q][order])] for q in columns}
        remarks.append("each value held until the next, as only changes are logged")
    if omits_rows and len(times):
        if np.ptp(times) / MINUTE > MAX_ROWS:
            raise InputError("it spans too long a time to be filled in: use --no-hold", table.path)
        times, rows = spacing.held_rows(times)
        columns = {quantity: column[rows] for quantity, column in columns.items()}
        batches = None if batches is None else batches[rows]
    return OrderedRows(times, columns, batches, [f"time from {column!r}, {how}"], remarks)


def merged(series: Sequence[OrderedRows]) -> OrderedRows:
    """Readings of one moment share a row."""
    if len(series) == 1:
        return series[0]
    times = np.unique(np.concatenate([one.times for one in series]))
    columns, batches = {}, None
    for one in series:
        rows = np.searchsorted(times, one.times)
        for quantity, values in one.columns.items():
            columns[quantity] = np.full(len(times), np.nan)
            columns[quantity][rows] = values
        if one.batches is not None and batches is None:
            batches = one.batches[np.maximum(np.searchsorted(one.times, times, "right") - 1, 0)]
    how = dict.fromkeys(phrase for one in series for phrase in one.how)
    remarks = dict.fromkeys(remark for one in series for remark in one.remarks)
    return OrderedRows(times, columns, batches, list(how), list(remarks))


def _order(table: Table, times: Floats, columns: Sequence[Floats]) -> Indices | slice:
    try:
        return spacing.in_time_order(times, columns)
    except BadCell as error:
        cause = _parallel_batches(table, error.index) or str(error)
        raise InputError(cause, table.path, table.place(error.index)) from None


def _batches(table: Table, order: Indices | slice, remarks: list[str]) -> Names | None:
    """Where no name stands in more than one row, each marks the start of its batch."""
    if not (column := table.find("batch")):
        return None
    names, codes = distinct(table.column(column))
    batches: Names = np.array(names, object)[codes[order]]
    if "" in names:
        is_unnamed = codes[order] == names.index("")
        named = batches[~is_unnamed]
        if len(set(named)) == len(named) > 0:
            remarks.append("each batch from the row that names it")
            return batches[spacing.last_filled(is_unnamed)]
    return batches


def _parallel_batches(table: Table, row: int) -> str | None:
    """For a row at which the time goes back."""
    names = table.take(np.array([row - 1, row])).text("batch") if table.find("batch") else []
    if len(set(names)) < 2:
        return None
    return (
        f"batches {' and '.join(names)} cover the same time, so they ran in two vessels. "
        "Pick those of one vessel, with a --series for each"
    )


def _omits_rows(time_column: str, columns: Mapping[str, Floats]) -> bool:
    """Home Assistant's history does, unless most of its values are repeats."""
    if key(time_column) != "lastchanged":
        return False
    return all(np.count_nonzero(np.diff(one) == 0) < len(one) / 2 for one in columns.values())
