"""The headers of columns that hold times."""

import re

from fermwatch_device.durations import DAY, HOUR, MINUTE
from fermwatch_device.files.headers import key, split_unit
from fermwatch_device.files.times.zones import ZONE

ZONE_NAMES = ("timezone", "tz", "zeitzone", "utcoffset")
DATE_NAMES = ("date", "datum")
TIME_NAMES = (
    *("time", "timestamp", "date time", "date and time", "ts", "zeit", "uhrzeit", "zeitstempel"),
    *("datum zeit", "datum uhrzeit", "last changed", "last updated", "pdattime", "created at"),
    *("timepoint", "epoch", "unix time", "unix timestamp", *DATE_NAMES),
)
_TIME_KEYS = frozenset(map(key, TIME_NAMES))
_ELAPSED_NAMES = re.compile(r"(process|elapsed|batch|run)?(time|zeit|age|duration|elapsed|t|)")
_ELAPSED_UNITS = {
    **dict.fromkeys(("s", "sec", "seconds"), 1.0),
    **dict.fromkeys(("min", "minutes"), MINUTE),
    **dict.fromkeys(("h", "hr", "hrs", "hours", "std", "stunden"), HOUR),
    **dict.fromkeys(("d", "days", "tage"), DAY),
}


def time_name(header: str) -> str:
    """The header's `key` without a zone or a unit: "Date Time, GMT+01:00" gives "datetime"."""
    return key(split_unit(ZONE.sub("", header))[0])


def names_time(header: str) -> bool:
    return len(header) < 80 and time_name(header) in _TIME_KEYS


def elapsed_unit(header: str) -> float | None:
    """Seconds in the unit of a column like "Time (h)" or "age_h". With no unit, it is hours."""
    words = re.findall(r"[^\W_]+", header.casefold())
    units = [word for word in words if word in _ELAPSED_UNITS]
    name = "".join(words[: words.index(units[0])] if units else words)
    if not words or not _ELAPSED_NAMES.fullmatch(name):
        return None
    return _ELAPSED_UNITS[units[0]] if units else HOUR
