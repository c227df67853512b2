"""Time zones: their names, and the hours in which a zone's clocks change."""

import re
import time
from datetime import datetime, timedelta, timezone, tzinfo

import numpy as np

from fermwatch_device.durations import DAY, HOUR, MINUTE
from fermwatch_device.files.cells import BadCell, Indices
from fermwatch_device.samples import Floats

_NAMES_BY_HOURS_EAST = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "MST PDT",
    -6: "CST MDT",
    -5: "EST CDT",
    -4: "AST EDT",
    -3: "ADT",
    0: "UTC GMT WET",
    1: "CET MEZ BST WEST",
    2: "EET CEST MESZ SAST",
    3: "EEST",
    5.5: "IST",
    8: "AWST",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
ABBREVIATIONS = {
    name: hours * HOUR for hours, names in _NAMES_BY_HOURS_EAST.items() for name in names.split()
}
_SHARED_NAMES = {
    "CST": "America/Chicago or Asia/Shanghai",
    "IST": "Asia/Kolkata, Europe/Dublin or Asia/Jerusalem",
}
# HOBOconnect heads a log that spans a change of the clocks with both names: "EST/EDT".
_REGIONS = {
    "EDT": "America/New_York",
    "CDT": "America/Chicago",
    "MDT": "America/Denver",
    "PDT": "America/Los_Angeles",
    "BST": "Europe/London",
    "WEST": "Europe/Lisbon",
    "CEST": "Europe/Berlin",
    "MESZ": "Europe/Berlin",
    "EEST": "Europe/Helsinki",
    "AEDT": "Australia/Sydney",
    "NZDT": "Pacific/Auckland",
}
_NAME = "|".join(ABBREVIATIONS)
ZONE = re.compile(
    r"(?P<region>(?:Africa|America|Asia|Atlantic|Australia|Europe|Pacific|US|Etc)/[\w/+-]+)"
    r"|(?:(?i:GMT|UTC) ?|(?<![\w-]))(?P<sign>[+−-])(?P<hour>[01]?\d)"
    r"(?::?(?P<minute>[0-5]\d))?(?!\d)"
    rf"|(?<![A-Za-z])(?P<name>{_NAME}|utc|gmt)(?:/(?P<other>{_NAME}))?(?![A-Za-z])"
)
_QUARTER = 15 * MINUTE  # clocks change on a full quarter of an hour
_EPOCH = datetime(1970, 1, 1)


def abbreviation_offset(name: str) -> float:
    """Seconds east of UTC. Raises ValueError if several zones have that name, but not ours."""
    if name in time.tzname:
        return -float(time.timezone if name == time.tzname[0] else time.altzone)
    if name in _SHARED_NAMES:
        raise ValueError(f"{name} may be {_SHARED_NAMES[name]}")
    return ABBREVIATIONS.get(name, 0)  # Z is UTC


def find_zone(text: str, whole: bool = False) -> tzinfo | None:
    """The zone that a header or an option names: "GMT+01:00", "EDT" or "Europe/Berlin"."""
    if whole and not ZONE.fullmatch(text):
        raise ValueError(f"{text!r} is no time zone: write it as Europe/Berlin or UTC+1")
    if not (found := ZONE.search(text)):
        return None
    if found["sign"]:
        east = timedelta(hours=int(found["hour"]), minutes=int(found["minute"] or 0))
        return timezone(east if found["sign"] == "+" else -east)
    if found["name"] and not found["other"]:
        return timezone(timedelta(seconds=abbreviation_offset(found["name"].upper())))
    region = found["region"] or _REGIONS.get(found["name"]) or _REGIONS.get(found["other"], "?")
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(region)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{found[0]!r} is no known time zone") from None


def to_utc(wall: Floats, zone: tzinfo | None) -> tuple[Floats, str]:
    """The times that a clock in `zone` showed, and the zone in words. None is local time."""
    name = str(zone) if zone else f"local time ({'/'.join(dict.fromkeys(time.tzname))})"
    days = np.arange(wall.min() // DAY, wall.max() // DAY + 2) * DAY
    if len(days) < len(wall) and len(offsets := set(_at(days, zone, 0).tolist())) == 1:
        return wall - offsets.pop(), name
    before, after = _offsets(wall, zone)
    if not (doubtful := np.flatnonzero(before != after)).size:
        return wall - before, name
    offset = before.copy()
    newest_first = np.sign(np.diff(wall)).sum() < 0
    for rows in np.split(doubtful, np.flatnonzero(np.diff(doubtful) > 1) + 1):
        around = wall[max(rows[0] - 1, 0) : rows[-1] + 2]
        if newest_first:
            rows, around = rows[::-1], around[::-1]
        repeats = before[rows[0]] > after[rows[0]]
        second_pass = _second_pass(wall, rows, around) if repeats else None
        if second_pass is None:
            fixed = timezone(timedelta(seconds=before[wall.argmin()]))
            return wall - before[wall.argmin()], f"{fixed}, as its clock ignores summer time"
        offset[rows[second_pass:]] = after[rows[second_pass:]]
    return wall - offset, name


def _second_pass(wall: Floats, rows: Indices, around: Floats) -> int | None:
    """Where, among the rows in the hour that comes twice, it comes again. None if it does not."""
    steps = np.diff(wall[rows])
    back = np.flatnonzero(steps < 0)
    if len(back) == 1:
        return int(back[0]) + 1
    if len(rows) == 2 and steps[0] == 0 and np.diff(around).max() <= HOUR:
        return 1  # an hourly log
    if len(back) or _has_each_time_twice(steps, wall):
        raise BadCell(
            rows[0],
            "this hour is ambiguous: it comes twice as the clocks go back, and the rows are not "
            "in order. Give a fixed offset with --zone, or export the times in UTC",
        )
    starts_before, ends_after = around[0] < wall[rows[0]], around[-1] > wall[rows[-1]]
    if starts_before and ends_after and len(rows) > 1 and np.ptp(np.diff(around)) < _QUARTER:
        return None
    return 0 if ends_after and not starts_before else len(rows)


def _has_each_time_twice(steps: Floats, wall: Floats) -> bool:
    """Whether times repeat within this hour, and less so elsewhere: the rows were sorted."""
    if (steps == 0).sum() <= len(steps) / 3:
        return False
    return bool((np.diff(wall) == 0).mean() < 0.9 * (steps == 0).mean())


def _offsets(wall: Floats, zone: tzinfo | None) -> tuple[Floats, Floats]:
    """Seconds east of UTC, by the rule before and after the nearest change of the clocks."""
    day = wall.astype(np.intp) // int(DAY)
    first = day.min()
    day -= first
    days = np.flatnonzero(np.bincount(day))
    midnights = (days + first) * DAY
    morning, night = np.zeros((2, days[-1] + 1))
    morning[days], night[days] = _at(midnights, zone, 0), _at(midnights + DAY, zone, 1)
    before, after = morning[day], morning[day]
    if (rows := np.flatnonzero((morning != night)[day])).size:
        quarters, which = np.unique(wall[rows] // _QUARTER * _QUARTER, return_inverse=True)
        before[rows], after[rows] = (_at(quarters, zone, fold)[which] for fold in (0, 1))
    return before, after


def _at(wall: Floats, zone: tzinfo | None, fold: int) -> Floats:
    """The offset at each of these times. `fold` is 1 for the second pass of an hour."""
    offsets = []
    for moment in np.maximum(wall, 2 * DAY).tolist():  # Windows knows no earlier time
        shown = (_EPOCH + timedelta(seconds=moment)).replace(tzinfo=zone, fold=fold)
        offsets.append(round(moment - shown.timestamp()))
    return np.array(offsets, float)
