"""Dates and times as people and loggers write them. A time with no zone is local."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np

from fermwatch_device.errors import InputError
from fermwatch_device.files.numbers import BadCell
from fermwatch_device.samples import Floats

CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?\s*(?P<half>[ap]\.?m\.?)?"
    r"\s*(?P<zone>z|(?:utc|gmt)?[+-]\d\d(?::?\d\d)?|utc|gmt)?"
)
_WRITTEN = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?P<mark>[-./ ]) ?(?P<b>\d\d?|[a-z]{3,9})[-./, ]{1,2}(?P<c>\d{1,4})"
    rf"(?:[t,\s]+{CLOCK})?"
)
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_EXCEL_DAY_ZERO = datetime(1899, 12, 30)
_ADVICE = "write it as 2027-01-31 14:30"


def parse_time(text: str) -> float:
    """One time that a user typed. A clock time alone is today's."""
    if re.fullmatch(CLOCK, text.strip().lower()):
        text = f"{date.today()} {text}"
    try:
        return float(to_times([text.strip()])[0])
    except BadCell as error:
        raise InputError(str(error)) from None


def to_times(cells: Sequence[str]) -> Floats:
    """Seconds since 1970."""
    with suppress(ValueError, OverflowError, OSError):  # the quick way, for a tidy log
        if all(cell[4:5] == "-" for cell in cells):
            quick = np.fromiter(map(datetime.timestamp, map(datetime.fromisoformat, cells)), float)
            if (np.diff(quick) > 0).all():
                return quick
    times = np.empty(len(cells))
    day_first: bool | None = None
    previous = -np.inf
    for index, cell in enumerate(cells):
        try:
            try:
                moment = _read(cell, day_first)
            except _Ambiguous:
                day_first = _day_comes_first(cells, cell)
                moment = _read(cell, day_first)
            seconds = moment.timestamp()
            # The hour that comes twice when the clocks go back.
            if seconds <= previous and moment.tzinfo is None:
                later = moment.replace(fold=1).timestamp()
                # One step after the last row, as the step before it was.
                step = previous - times[index - 2] if index > 1 else np.inf
                seconds = later if 0 <= later - previous <= 2 * step else seconds
        except _Ambiguous as error:
            raise BadCell(index, str(error)) from None
        except (ValueError, OverflowError, OSError):
            cause = f"{cell[:40]!r} is not a date and time" if cell else "the time is missing"
            raise BadCell(index, f"{cause}: {_ADVICE}") from None
        times[index] = previous = seconds
    return times


class _Ambiguous(Exception):
    pass


def _day_comes_first(cells: Sequence[str], example: str) -> bool:
    orders = set()
    for day in {cell[:6] for cell in cells}:
        if found := re.match(r"(\d\d?)[-/ ](\d\d?)\D", day):
            orders |= {i == 1 for i in (1, 2) if int(found[i]) > 12}
    if len(orders) != 1:
        raise _Ambiguous(f"{example!r} may have the day or the month first: {_ADVICE}")
    return orders.pop()


def _read(cell: str, day_first: bool | None) -> datetime:
    if cell[4:5] == "-" or cell[8:9] == "T":
        try:
            return datetime.fromisoformat(cell)
        except ValueError:
            pass
    if not (found := _WRITTEN.fullmatch(cell.lower())):
        return _from_number(float(cell.replace(",", ".")))
    hour, minute = int(found["hour"] or 0), int(found["minute"] or 0)
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"][0] == "p")
    second = float((found["second"] or "0").replace(",", "."))
    zone = _zone(found["zone"]) if found["zone"] else None
    year, month, day = _date(found["a"], found["b"], found["c"], found["mark"], day_first)
    return datetime(year, month, day, hour, minute, int(second), int(second % 1 * 1e6), zone)


def _date(a: str, b: str, c: str, mark: str, day_first: bool | None) -> tuple[int, int, int]:
    if a.isalpha():
        year, month, day = c, a, b
    elif len(a) == 4:
        year, month, day = a, b, c
    elif b.isalpha() or mark == "." or int(a) == int(b) or day_first:
        year, month, day = c, b, a
    elif day_first is None:
        raise _Ambiguous
    else:
        year, month, day = c, a, b
    if len(year) not in (2, 4):
        raise ValueError
    number = _MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month)
    return int(year) + 2000 * (len(year) == 2), number, int(day)


def _zone(text: str) -> timezone:
    offset = text.lstrip("zutcgm").replace(":", "").ljust(5, "0")
    span = timedelta(hours=int(offset[1:3]), minutes=int(offset[3:]))
    return timezone(-span if offset[0] == "-" else span)


def _from_number(number: float) -> datetime:
    """Only the ranges in which a count can be one thing, from about the year 2000 to 2060."""
    if 36_500 < number < 58_500:
        return _EXCEL_DAY_ZERO + timedelta(seconds=round(number * 86_400))
    for per_second in (1, 1000):
        if 9e8 < number / per_second < 2.9e9:
            return datetime.fromtimestamp(number / per_second, UTC)
    raise ValueError
