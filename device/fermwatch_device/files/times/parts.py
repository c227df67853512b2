"""A time that a table spreads over several columns: the day, the clock, AM or PM, and the zone."""

from collections.abc import Mapping

import numpy as np

from fermwatch_device.files.cells import Texts, distinct, fixed_width, strings
from fermwatch_device.files.headers import key
from fermwatch_device.files.times.names import DATE_NAMES, ZONE_NAMES, time_name
from fermwatch_device.files.times.written import CLOCK, is_clock, is_day

Columns = Mapping[str, Texts]
_LOOKED_AT = 20  # rows that show what a column holds


def date_column(columns: Columns) -> str | None:
    """One with a usual name, else the only one that holds days."""
    named = [header for header in columns if time_name(header) in DATE_NAMES]
    if named:
        return named[0]
    days = [header for header, cells in columns.items() if is_day(_first(cells))]
    return days[0] if len(days) == 1 else None


def clock_columns(columns: Columns) -> list[str]:
    return [header for header, cells in columns.items() if is_clock(_first(cells))]


def whole_times(header: str, columns: Columns, with_zone: bool) -> tuple[Texts, str]:
    """That column's cells with their other parts, and the text that may name their zone."""
    cells, label = columns[header], header
    first = _first(cells[cells != b""] if not _first(cells) else cells)
    if is_clock(first) and (day := date_column(columns)):
        days = np.strings.replace(fixed_width(columns[day]), b" 00:00:00", b"")
        cells = np.where(cells == b"", b"", days + b" " + fixed_width(cells))
        label = f"{label} {day}"
    clock = CLOCK.search(first.lower())
    if not clock or clock["sign"] or clock["zone"]:
        return cells, label
    # Someone's initials may be PM too, so only the next column counts.
    for beside in list(columns.values())[list(columns).index(header) + 1 :][:1]:
        if not clock["half"] and _holds_am_or_pm(beside):
            cells = _followed_by(cells, beside)
    zones = [one for name, one in columns.items() if key(name) in ZONE_NAMES]
    if zones and with_zone:
        names = list(filter(None, distinct(zones[0])[0]))
        if len(names) == 1:
            label = f"{label} {names[0]}"
        else:
            cells = _followed_by(cells, zones[0])
    return cells, label


def _holds_am_or_pm(cells: Texts) -> bool:
    halves = {"am", "pm"}
    return key(_first(cells)) in halves and set(map(key, distinct(cells)[0])) <= {*halves, ""}


def _followed_by(cells: Texts, more: Texts) -> Texts:
    return np.where(cells == b"", b"", fixed_width(cells) + b" " + fixed_width(more))


def _first(cells: Texts) -> str:
    return next(filter(None, strings(cells[:_LOOKED_AT])), "")
