"""Spans of time, as users write and read them."""

import re

from fermwatch_device.errors import InputError

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
_UNITS = {"ms": 0.001, "s": 1.0, "m": MINUTE, "min": MINUTE, "h": HOUR, "d": DAY}
_PART = r"(\d{1,9}(?:\.\d+)?) ?(ms|min|s|m|h|d) ?"


class Duration(float):
    """Seconds, written in a config as "500ms", "5s", "10m", "1h30m" or "7d"."""


def parse_duration(text: object) -> Duration:
    if not isinstance(text, str) or not re.fullmatch(f"(?:{_PART})+", text.strip().lower()):
        raise ValueError(f'{text!r} is not a duration: write it as "5s", "10m", "2h" or "7d"')
    return Duration(sum(float(n) * _UNITS[unit] for n, unit in re.findall(_PART, text.lower())))


def duration_option(text: str, option: str) -> Duration:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise InputError(str(error), option) from None


def spoken(seconds: float) -> str:
    """Rounded as a person would say it: "40 s", "12 min", "2.5 h", "3 days"."""
    if seconds < 1.5 * MINUTE:
        return f"{seconds:.2g} s"
    if seconds < 1.5 * HOUR:
        return f"{seconds / MINUTE:.0f} min"
    if seconds < 3 * DAY:
        return f"{seconds / HOUR:.2g} h"
    return f"{round(seconds / DAY, 1):g} days"


def spoken_age(seconds: float) -> str:
    """For an age that is shown for some minutes, in which a smaller figure would go stale."""
    return spoken(seconds) if seconds >= HOUR else "under an hour"
