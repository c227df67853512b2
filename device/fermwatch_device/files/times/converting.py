"""A column of times as seconds since 1970, with every choice that this takes put into words."""

import copy
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, tzinfo
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermwatch_device.durations import DAY
from fermwatch_device.errors import InputError
from fermwatch_device.files.cells import BadCell, Texts, strings, texts
from fermwatch_device.files.numbers import readings, to_numbers
from fermwatch_device.files.options import DateOrder
from fermwatch_device.files.times.names import names_time
from fermwatch_device.files.times.written import WrittenTimes, is_clock
from fermwatch_device.files.times.zones import to_utc
from fermwatch_device.samples import Floats

_ORDER_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_ADVICE = "write it as 2027-01-31 14:30"
OTHER_HEADER = "a second header, which differs from the first: save each part in a file of its own"
LEAP = 300 * DAY  # between two rows: more likely a wrong year than a pause
_LEAP_STEPS = 10  # usual steps that make a leap, if they also make a day
_DIGITS_OF_A_DATE = re.compile(r"20\d{6}(\d{4}|\d{6})?")  # as in 20270131143000
_ROUNDED_TO = 1_000  # seconds, at the least, in a count that was cut to six digits
_FAR_AHEAD = 3 * 365 * DAY
_EXCEL_1970 = 25_569  # Excel's number of that day
# A count can be only one thing within these ranges, from about the year 2000 to 2060.
EXCEL_DAYS, _EPOCH_SECONDS = (36_500, 58_500), (9e8, 2.9e9)


class Times(NamedTuple):
    seconds: Floats
    how: str  # such as "day first, UTC+01:00"


def parse_time(text: str, zone: tzinfo | None = None) -> float:
    """One time that a user typed. A clock time alone is today's, and dots put the day first."""
    text = f"{datetime.now(zone).date()} {text}" if is_clock(text) else text.strip()
    try:
        order: DateOrder | None = "dmy" if re.match(r"\d\d?\.", text) else None
        return float(to_times(texts([text]), order, zone).seconds[0])
    except BadCell as error:
        raise InputError(re.sub("name the order with .*", _ADVICE, str(error))) from None


def to_times(
    cells: Texts,
    order: DateOrder | None = None,
    zone: tzinfo | None = None,
    optional: NDArray[np.bool_] | None = None,
) -> Times:
    """`zone` is for cells that state none. A cell that is `optional` and no time gives NaN."""
    required = np.ones(len(cells), bool) if optional is None else ~optional
    (first,) = strings(cells[[required.argmax()]])
    is_count = bool(readings(first)) and not _DIGITS_OF_A_DATE.fullmatch(first)
    if is_count:
        wall, offset, how = _from_counts(cells, required)
        _check_counts(wall[required & (offset == 0)], first, int(required.argmax()))
    else:
        written = WrittenTimes(cells)
        wall, how = _in_one_order(written, order, cells, required)
        offset = written.offset
        if written.unclear_zone and not zone:
            raise BadCell(required.argmax(), f"{written.unclear_zone}: name one with --zone")
    if (bad := np.flatnonzero(np.isnan(wall) & required)).size:
        cell = strings(cells[bad[:1]])[0]
        raise BadCell(bad[0], _why_no_time(cell))
    seconds, zone_name = _in_utc(wall, offset, zone)
    if not zone_name and not is_count:
        zone_name = "in the zone that each states"
    return Times(seconds, ", ".join(filter(None, (how, zone_name))))


def _in_utc(wall: Floats, offset: Floats, zone: tzinfo | None) -> tuple[Floats, str]:
    """Also gives `zone` in words, if some row has no offset of its own and needs it."""
    unzoned = np.isnan(offset) & ~np.isnan(wall)
    if unzoned.all():
        return to_utc(wall, zone)
    seconds, zone_name = wall - offset, ""
    try:
        if unzoned.any():
            seconds[unzoned], zone_name = to_utc(wall[unzoned], zone)
    except BadCell as error:
        raise BadCell(np.flatnonzero(unzoned)[error.index], str(error)) from None
    return seconds, zone_name


def _why_no_time(cell: str) -> str:
    if not cell:
        return f"the time is missing: {_ADVICE}"
    if names_time(cell):
        return OTHER_HEADER
    if is_clock(cell):
        return f"{cell!r} has no day: give each row one, here or in a column `date`"
    return f"{cell[:40]!r} is not a date and time: {_ADVICE}"


def _check_counts(seconds: Floats, first: str, row: int) -> None:
    """Refuses numbers that are in the range of seconds since 1970, but cannot be such."""
    if seconds.size and "e" in first.lower() and not (seconds % _ROUNDED_TO).any():
        cause = "has lost its last digits, as when Excel saves a long number: use the original file"
        raise BadCell(row, f"{first!r} {cause}")
    if seconds.size and seconds.min() > time.time() + _FAR_AHEAD:  # such as 2701311430
        cause = "lies years ahead if it counts from 1970"
        raise BadCell(row, f"{first!r} {cause}. If it is a date, {_ADVICE}")


def _from_counts(cells: Texts, required: NDArray[np.bool_]) -> tuple[Floats, Floats, str]:
    """The clock's time, its offset from UTC (NaN if unknown), and what the numbers count."""
    counts = np.full(len(cells), np.nan)
    rows = np.flatnonzero(required)
    try:
        counts[rows] = to_numbers(cells[rows], "")
    except BadCell as error:
        raise BadCell(rows[error.index], f"{error}: {_ADVICE}") from None
    with suppress(BadCell):
        counts[~required] = to_numbers(cells[~required], "")
    wall, offset, how = np.full_like(counts, np.nan), np.zeros_like(counts), ""
    if (days := (counts > EXCEL_DAYS[0]) & (counts < EXCEL_DAYS[1])).any():
        wall[days], offset[days] = np.round((counts[days] - _EXCEL_1970) * DAY), np.nan
        how = "Excel's day numbers"
    for power, unit in enumerate(("seconds", "milliseconds", "microseconds", "nanoseconds")):
        seconds = counts / 1000.0**power
        if (within := (seconds > _EPOCH_SECONDS[0]) & (seconds < _EPOCH_SECONDS[1])).any():
            wall[within], how = seconds[within], f"{unit} since 1970"
    return wall, offset, how


def _in_one_order(
    written: WrittenTimes, given: DateOrder | None, cells: Texts, required: NDArray[np.bool_]
) -> tuple[Floats, str]:
    """Chooses among day, month and year first: by the calendar, then by the rows' spacing."""
    if (row := written.first_open) is None:
        return written.wall_clock("ymd"), ""
    walls = {order: written.wall_clock(order) for order in ([given] if given else written.orders)}
    faults = {order: np.isnan(wall[required]).sum() for order, wall in walls.items()}
    left = [order for order in walls if faults[order] == min(faults.values())]
    if len(left) > 1 and not faults[left[0]]:
        roughness = {order: _roughness(walls[order]) for order in left}
        left = [order for order in left if roughness[order] == min(roughness.values())]
        cell = strings(cells[row : row + 1])[0]
        is_continental = "dmy" in left and re.search(r"\d\. ?\d\d?\. ?\d{4}", cell)
        if not is_continental and not _agree([walls[order] for order in left]):
            choice = " or the ".join(_ORDER_WORDS[order].removesuffix(" first") for order in left)
            raise BadCell(
                row,
                f"{cell!r} is ambiguous: it may have the {choice} "
                f"first, so name the order with --dates {' or '.join(left)}",
            )
    if _is_partly_swapped(written, left[0]):
        cause = "day and month are swapped in some rows, as when Excel opens another country's CSV"
        raise BadCell(int(np.argmax(written.date > 0)), f"{cause}: use the original file")
    return walls[left[0]], _ORDER_WORDS[left[0]]


def _is_partly_swapped(written: WrittenTimes, order: DateOrder) -> bool:
    """Excel makes dates of the days up to the 12th, in its own order. The rest stay text."""
    days = written.date[written.date > 0] % 100
    if not days.size or days.max() > 12:
        return False
    swapped = copy.copy(written)
    swapped.swap_day_and_month()
    return _roughness(swapped.wall_clock(order)) < _roughness(written.wall_clock(order))


def _agree(walls: Sequence[Floats]) -> bool:
    return all(np.array_equal(wall, walls[0], equal_nan=True) for wall in walls)


def _roughness(wall: Floats) -> tuple[int, bool]:
    """How often the rows leap, and whether they are out of order.

    Read in the wrong order, a log leaps by a month or a year at each midnight.
    """
    wall = wall[~np.isnan(wall)]
    steps = np.diff(np.sort(wall))
    steps = steps[steps > 0]
    if not steps.size:
        return 0, False
    leap = min(max(DAY, _LEAP_STEPS * float(np.median(steps))), LEAP)
    days = np.diff(wall // DAY)
    return int((steps > leap).sum()), bool((days > 0).any() and (days < 0).any())
