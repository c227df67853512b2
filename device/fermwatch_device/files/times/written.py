"""Written dates and clock times, a whole column at once.

Cells that differ only in their digits have one shape. Each shape is parsed once, which gives the
places of its fields, and numpy then reads those places in all of its cells.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fermwatch_device.durations import DAY, HOUR, MINUTE
from fermwatch_device.files.cells import (
    WIDE,
    Indices,
    Texts,
    characters,
    distinct,
    in_parts,
    rows_of_each,
)
from fermwatch_device.files.options import DateOrder
from fermwatch_device.files.times.zones import ABBREVIATIONS, abbreviation_offset
from fermwatch_device.samples import Floats

MAX_SHAPES = 20_000  # a year of weekdays, month names and unpadded fields has about 3,000
_AFTER_CLOCK = (
    r"(?:[.,:](?P<fraction>\d{1,9}))?\s*(?:(?P<half>[ap]\.?m\b\.?)|uhr)?\s*"
    r"(?:(?:utc|gmt|\(gmt)?(?P<sign>[+-])(?P<zone_hour>\d\d?)"
    r"(?::?(?P<zone_minute>\d\d))?\)?(?: utc)?"
    rf"|(?P<zone>z|{'|'.join(ABBREVIATIONS).lower()})\b)?"
)
CLOCK = re.compile(
    rf"(?<!\d)(?P<hour>\d\d?):(?P<minute>\d\d?)(?:[:.](?P<second>\d\d?))?{_AFTER_CLOCK}(?!\d)"
)
_COMPACT = re.compile(
    r"(\d{4})(\d\d)(\d\d)(?:[t_ ]?(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)?"
    + _AFTER_CLOCK
    + ")?"
)
_ZONE_IN_WORDS = re.compile(r"(?<=[+-]\d{4}) \([^\d]*$")  # as JavaScript adds behind the offset
_CLOCK_WITHOUT_COLONS = re.compile(r"(?<=\d[ _t])(\d\d?)[.-](\d\d)[.-](?=\d\d$)")
_PART = r"(\d{1,4}|[a-zä]{3,9})(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"\s*(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?\s*{_PART}[-./, ]+{_PART}[-./, ]+{_PART}"
    r"(?:t|[-_.,: ]*(?:at)?)\s*"
)
_MONTHS = (
    *("jan", "feb", "mar|mär|mrz", "apr", "may|mai", "jun"),
    *("jul", "aug", "sep", "oct|okt", "nov", "dec|dez"),
)
_PLACES = {"dmy": (2, 1, 0), "mdy": (2, 0, 1), "ymd": (0, 1, 2)}  # of the year, month and day
# The orders that a date allows, by the `_kind` of each of its parts.
_ORDERS: dict[str, tuple[DateOrder, ...]] = {
    "nnn": ("dmy", "mdy", "ymd"),
    "nnY": ("dmy", "mdy"),
    **dict.fromkeys(("Ynn", "YMn"), ("ymd",)),
    **dict.fromkeys(("nMn", "nMY"), ("dmy",)),
    **dict.fromkeys(("Mnn", "MnY"), ("mdy",)),
}
_PIVOT = 70  # a year of two digits is in the 1900s from here on, as in POSIX
_MONTH_STARTS = (
    np.arange("1900-01", "2200-02", dtype="datetime64[M]").astype("datetime64[D]").astype(int)
)
_ZERO = np.uint8(ord("0"))
_Field = Callable[[tuple[int, int]], NDArray[np.int32]]  # the number at a span, in each row


@dataclass(frozen=True)
class _Shape:
    date: list[tuple[int, int] | int]  # the span of each part, or the number of a month's name
    orders: tuple[DateOrder, ...]  # those that this way of writing allows
    clock: re.Match[str] | None


class WrittenTimes:
    """What a column's cells say, before the order of day and month is chosen."""

    def __init__(self, cells: Texts) -> None:
        # As yyyymmdd. Where the order is still open, as -aabbcccc for the parts as written.
        self.date = np.zeros(len(cells), np.int32)
        self.clock = np.full(len(cells), np.nan)  # seconds into the day; NaN if it is no time
        self.offset = np.full(len(cells), np.nan)  # seconds east of UTC, where a cell says so
        self.unclear_zone = ""  # why the zone that some cells state is of no use
        self.orders: list[DateOrder] = ["dmy", "mdy", "ymd"]
        self._shapes: dict[str, _Shape | None] = {}
        letters = characters(cells)
        for part in in_parts(len(cells)):
            digits = letters[part] - _ZERO
            digits *= digits < 10
            shapes = letters[part] - digits
            if np.array_equal(shapes[1:], shapes[:-1]):
                self._read(shapes[0].tobytes().rstrip(b"\0").decode(errors="replace"), digits, part)
                continue
            written, codes = distinct(shapes.view(f"S{letters.shape[1]}")[:, 0])
            for text, rows in zip(written, rows_of_each(codes), strict=True):
                self._read(text, digits[rows], rows + part.start)
        # The first row whose date can be read in several orders.
        self.first_open = int(np.argmax(self.date < 0)) if self.date.min() < 0 else None

    def wall_clock(self, order: DateOrder) -> Floats:
        """Seconds since 1970 as if the clock showed UTC, with NaN for no such date."""
        starts = np.concatenate(([0], np.flatnonzero(self.date[1:] != self.date[:-1]) + 1))
        packed = self.date[starts]
        written = np.abs(packed)
        fixed = written // 10_000, written // 100 % 100, written % 100
        still_open = written // 1_000_000, written // 10_000 % 100, written % 10_000
        year, month, day = np.where(packed < 0, [still_open[i] for i in _PLACES[order]], fixed)
        year = np.where(year < 100, year + np.where(year < _PIVOT, 2000, 1900), year)
        index = np.clip((year - 1900) * 12 + month - 1, 0, len(_MONTH_STARTS) - 2)
        days = _MONTH_STARTS[index] + day - 1
        exists = (year >= 1900) & (year < 2200) & (month >= 1) & (month <= 12) & (day >= 1)
        midnights = np.where(exists & (days < _MONTH_STARTS[index + 1]), days * DAY, np.nan)
        wall = np.repeat(midnights, np.diff(starts, append=len(self.date)))
        wall += self.clock
        return wall

    def swap_day_and_month(self) -> None:
        """In the dates whose order is not open."""
        month, day = self.date // 100 % 100, self.date % 100
        self.date = np.where(self.date > 0, self.date + 99 * (day - month), self.date)

    def _read(self, text: str, digits: NDArray[np.uint8], rows: Indices | slice) -> None:
        """The rows of one shape."""
        if text not in self._shapes and len(self._shapes) < MAX_SHAPES:
            self._shapes[text] = _parse(text.lower())
        if not (shape := self._shapes.get(text)):
            return
        by_place = np.ascontiguousarray(digits.T)

        def number(span: tuple[int, int]) -> NDArray[np.int32]:
            value = np.zeros(len(digits), np.int32)
            start, end = (len(text[: max(place, 0)].encode()) for place in span)
            for place in by_place[start:end]:
                value *= 10
                value += place
            return value

        a, b, c = parts = [number(one) if isinstance(one, tuple) else one for one in shape.date]
        if len(shape.orders) == 1:
            year, month, day = (parts[place] for place in _PLACES[shape.orders[0]])
            self.date[rows] = year * 10_000 + month * 100 + day
        else:
            self.date[rows] = -(a * 1_000_000 + b * 10_000 + c)
            self.orders = [order for order in self.orders if order in shape.orders]
        if shape.clock:
            self._read_clock(shape.clock, number, rows)
        else:
            self.clock[rows] = 0

    def _read_clock(self, clock: re.Match[str], number: _Field, rows: Indices | slice) -> None:
        hour, minute, second = (number(clock.span(name)) for name in ("hour", "minute", "second"))
        if clock["half"]:
            hour = np.where(hour > 12, hour, hour % 12 + (12 if clock["half"][0] == "p" else 0))
        seconds = ((hour * 60 + minute) * 60 + second).astype(float)
        if clock["fraction"]:
            seconds += number(clock.span("fraction")) / 10 ** len(clock["fraction"])
        seconds[(minute > 59) | (second > 60) | (seconds > DAY)] = np.nan
        self.clock[rows] = seconds
        if clock["sign"]:
            hours, minutes = number(clock.span("zone_hour")), number(clock.span("zone_minute"))
            east = hours * HOUR + minutes * MINUTE
            self.offset[rows] = east if clock["sign"] == "+" else -east
        elif clock["zone"]:
            try:
                self.offset[rows] = abbreviation_offset(clock["zone"].upper())
            except ValueError as error:
                self.unclear_zone = str(error)


def looks_like_date(cell: str) -> bool:
    return len(cell) <= WIDE and bool(_parse(cell.lower()))


def is_clock(cell: str) -> bool:
    return len(cell) <= WIDE and bool(CLOCK.fullmatch(cell.strip().lower()))


def is_day(cell: str) -> bool:
    """A date with no hour. A workbook gives such a date as its midnight."""
    shape = _parse(cell[:WIDE].lower().removesuffix(" 00:00:00"))
    return shape is not None and shape.clock is None


def _parse(text: str) -> _Shape | None:
    if compact := _COMPACT.fullmatch(text):
        spans = [compact.span(group) for group in (1, 2, 3)]
        return _Shape([*spans], ("ymd",), compact if compact["hour"] else None)
    # Each keeps its length, and with it the places of the fields.
    text = _ZONE_IN_WORDS.sub(lambda found: " " * len(found[0]), text)
    text = _CLOCK_WITHOUT_COLONS.sub(r"\1:\2:", text)
    clock = CLOCK.search(text)
    if clock:
        text = text[: clock.start()] + " " * len(clock[0]) + text[clock.end() :]
    if not (found := _DATE.fullmatch(text)):
        return None
    kinds = "".join(map(_kind, found.groups()))
    if kinds not in _ORDERS:
        return None
    date = [_month(found[group]) or found.span(group) for group in (1, 2, 3)]
    return _Shape(date, _ORDERS[kinds], clock)


def _kind(part: str) -> str:
    """Y for a year of four digits, M for a month's name, n for one or two digits."""
    if part.isascii() and part.isdigit():
        return {4: "Y", 3: "?"}.get(len(part), "n")
    return "M" if _month(part) else "?"


def _month(part: str) -> int | None:
    return next((number for number, name in enumerate(_MONTHS, 1) if re.match(name, part)), None)
