"""A log's column of times, which holds dates, or the time since its start."""

import re

import numpy as np
from numpy.typing import NDArray

from fermwatch.replay.options import LogOptions
from fermwatch.replay.series import MANY, has_header, listed
from fermwatch_device.durations import DAY, HOUR, MINUTE, spoken
from fermwatch_device.errors import InputError
from fermwatch_device.files import Table
from fermwatch_device.files.cells import distinct
from fermwatch_device.files.headers import split_unit
from fermwatch_device.files.times import Times, elapsed_unit
from fermwatch_device.files.times.parts import clock_columns, date_column
from fermwatch_device.samples import Floats

_MOST_ROWS_A_DAY = 3  # with no hour: replicates of a lab result, but no logger's readings
_LONGEST_ELAPSED = 30 * 365 * DAY
_SPAN = re.compile(r"(\d{1,5}):([0-5]\d):([0-5]\d(?:\.\d+)?)", re.ASCII)


def time_column(table: Table, options: LogOptions) -> str:
    if options.time:
        is_number = options.time.isdigit() and not has_header(table)
        return table.header(f"column {options.time}" if is_number else options.time)
    elapsed = (name for name in table.columns if _counts_from_start(table, name))
    if column := table.time_column() or next(elapsed, None):
        lacks_hours = table.examples(column, 1) and table.holds_only_days(column)
        return _with_hours(table, column) if lacks_hours else column
    if not has_header(table):
        return "column 1"
    cause = f"no `time` column: name it with --time; its columns are {listed(table.columns, MANY)}"
    raise InputError(cause, table.path)


def _counts_from_start(table: Table, column: str) -> bool:
    if not elapsed_unit(column):
        return False
    return table.holds_elapsed(column) or _clock_spans(table, column) is not None


def _clock_spans(table: Table, column: str) -> Floats | None:
    """Seconds, from a column of elapsed h:mm:ss. None if it could hold times of day instead."""
    examples = table.examples(column)
    if not examples or not all(map(_SPAN.fullmatch, examples)):
        return None
    if table.time_column() == column and date_column(table.cells_by_header):
        return None
    found = [_SPAN.fullmatch(cell) for cell in table.text(column)]
    spans = np.array([int(m[1]) * HOUR + int(m[2]) * MINUTE + float(m[3]) for m in found if m])
    if len(spans) < len(found) or (np.diff(spans) < 0).any():
        return None
    return spans if spans[0] < HOUR or spans[-1] >= DAY else None


def _with_hours(table: Table, dates: str) -> str:
    """A logger's clock times are in another column, whatever its name."""
    days = len(distinct(table.column(dates))[0])
    if len(table) > days and len(clocks := clock_columns(table.cells_by_header)) == 1:
        return clocks[0]
    if len(table) <= _MOST_ROWS_A_DAY * days:
        return dates
    cause = "it has many rows a day, but no hour. Name a column of times like 14:30 with --time"
    raise InputError(cause, table.path, f"column {dates!r}")


def read_times(table: Table, column: str, options: LogOptions, unused: NDArray[np.bool_]) -> Times:
    """A row with no values, such as a remark, needs no time."""
    if (spans := _clock_spans(table, column)) is not None:
        if options.start is None:
            cause = "it counts the time since the start. Give that with --start"
            raise InputError(cause, table.path, f"column {column!r}")
        return Times(options.start + spans, "as h:mm:ss since --start")
    if not table.holds_elapsed(column):
        seconds, how = table.read_times(column, unused)
        if options.start is not None:
            how += ", so --start is not used"
        return Times(seconds, how)
    unit, place = elapsed_unit(column) or elapsed_unit(split_unit(column)[1]), f"column {column!r}"
    if options.start is None or not unit:
        cause = (
            "it counts the time since the start. Give that with --start, and a unit in its header"
        )
        raise InputError(f"{cause} unless it is hours, as in 'time (min)'", table.path, place)
    seconds = options.start + table.numbers(column) * unit
    is_possible = np.abs(seconds - options.start) < _LONGEST_ELAPSED
    if (bad := np.flatnonzero(~is_possible & ~unused)).size:
        raise InputError("the time is missing or absurd", table.path, table.place(int(bad[0])))
    return Times(seconds, f"in units of {spoken(unit)} since --start")
