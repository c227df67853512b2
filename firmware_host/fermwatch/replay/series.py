"""Splits a long table, which has the rows of several sensors or fields, into a series for each."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fermwatch_device.errors import InputError
from fermwatch_device.files import Table
from fermwatch_device.files.cells import Indices, contains, distinct, rows_of_each
from fermwatch_device.files.headers import key
from fermwatch_device.files.numbers import MISSING, readings, split_number
from fermwatch_device.files.times import is_clock, looks_like_date

MAX_SERIES = 2_000
FEW, MANY = 12, 40  # names that a message lists
VALUE_NAMES = ("value", "state", "reading", "payload", "mean", "val", "wert", "messwert")
_SOURCE_NAME = re.compile(
    r"(entity|field|measurement|sensor|device|logger|probe|channel|tank|vessel|reactor|fermenter"
    r"|(pioreactor)?unit|colou?r|host|node|location|topic|tag|series|metric|serial|mac|address"
    r"|variable|parameter|quantity|source|uom|unitofmeasurement|einheit|)(id|name|no|number)?"
)
_STATE_NAME = re.compile(
    r"stat(us|e)|mode|quality|alarm|comment|note|phase|flag|action|message|result|trend"
    r"|^(sec|min|hour|ms|count|index|ampm|timezone|zeitzone|tz$|utcoffset)"
)
_STATE_WORDS = {
    *("on", "off", "true", "false", "yes", "no", "ok", "open", "closed", "idle", "0", "am", "pm")
}
_LOOKED_AT = 20  # cells that show what a column holds
_LEAST_TURNS = 4  # how often a second sensor must appear between the rows of the first


@dataclass(frozen=True, eq=False)
class Series:
    whole: Table
    rows: Indices | None  # None for all of them
    keys: dict[str, str]  # for each column that names a source, this series' cell

    @cached_property
    def table(self) -> Table:
        return self.whole if self.rows is None else self.whole.take(self.rows)


def find_series(
    tables: Sequence[Table], picks: Sequence[str], taken: Collection[str]
) -> list[Series]:
    """Those that `picks` leave. The columns in `taken` hold values or times, and name no source."""
    wanted = [pick for pick in picks if pick != "all"]
    found = []
    for table in tables:
        whole = Series(table, None, {"table": table.section} if table.section else {})
        found += [whole] if "all" in picks else _split(whole, wanted, taken)
    chosen: dict[str, set[str]] = {}
    for pick in wanted:
        cells = [item for one in found for item in one.keys.items() if _is_picked(*item, pick)]
        if not cells:
            there = listed([cell for one in found for cell in one.keys.values() if cell])
            cause = f"no series {pick!r}; " + (f"it has {there}" if there else "it has only one")
            raise InputError(cause, tables[0].path)
        chosen.setdefault(cells[0][0], set()).add(cells[0][1])
    left = [one for one in found if all(one.keys.get(name) in chosen[name] for name in chosen)]
    if not left:
        raise InputError(f"no series is both {' and '.join(wanted)}", tables[0].path)
    batch = tables[0].find("batch")
    return _joined(left, batch) if batch in chosen and batch else left


def _joined(batches: Sequence[Series], column: str) -> list[Series]:
    """The batches that the user picked are one vessel's."""
    groups: dict[tuple[Table, str], list[Series]] = {}
    for one in batches:
        groups.setdefault((one.whole, repr(one.keys | {column: ""})), []).append(one)
    joined = []
    for first, *others in groups.values():
        rows = [one.rows for one in (first, *others) if one.rows is not None]
        keys = first.keys | {column: ""}
        joined.append(Series(first.whole, np.sort(np.concatenate(rows)), keys) if others else first)
    return joined


def has_header(table: Table) -> bool:
    return table.columns[0] != "column 1"


def listed(names: Sequence[str], most: int = FEW) -> str:
    names = list(dict.fromkeys(names))
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def _is_picked(column: str, cell: str, pick: str) -> bool:
    return pick.casefold() in (cell.casefold(), f"{column}={cell}".casefold())


def _split(whole: Series, picks: Sequence[str], taken: Collection[str]) -> list[Series]:
    """By each column that is named like a source or is picked, then by any that takes turns."""
    table, found = whole.whole, [whole]
    # A long table has one column of values for all its sensors. InfluxDB's has `_time`.
    is_long = "_time" in table.columns or any(key(name) in VALUE_NAMES for name in table.columns)
    candidates = [
        column
        for column in table.distinct_columns
        if column not in taken
        and key(column) not in VALUE_NAMES
        and _holds_names(table.examples(column))
    ]
    named = [column for column in candidates if _names_source(table, column, picks, is_long)]
    for column in dict.fromkeys([*named, *candidates]):
        found = [part for one in found for part in _split_by(one, column, column in named)]
        if len(found) > MAX_SERIES:
            raise InputError(f"more than {MAX_SERIES:,} series: export fewer sensors", table.path)
    return found


def _holds_names(cells: Sequence[str]) -> bool:
    """Words or whole numbers, and not times or measurements."""
    cells = [cell for cell in dict.fromkeys(cells) if cell.casefold() not in MISSING]
    return bool(cells) and not any(
        (looks_like_date(cell) and not cell.isdigit())
        or is_clock(cell)
        or (readings(split_number(cell)[0]) and not cell.isdigit())
        for cell in cells[:_LOOKED_AT]
    )


def _names_source(table: Table, column: str, picks: Sequence[str], is_long: bool) -> bool:
    if key(column) and _SOURCE_NAME.fullmatch(key(column)):
        return True
    is_worded = not table.examples(column, 1)[0].isdigit()
    cells = table.column(column)
    for pick in picks:
        if pick.startswith(f"{column}=") or (is_worded and pick and contains(cells, pick)):
            return True
    return is_long and is_worded and key(column) != "batch" and not _STATE_NAME.search(key(column))


def _split_by(series: Series, column: str, is_named: bool) -> list[Series]:
    cells = series.whole.column(column)
    names, codes = distinct(cells if series.rows is None else cells[series.rows])
    filled = [name for name in names if name]
    if is_named and len(filled) == 1:  # some loggers write their serial number in one row only
        return [Series(series.whole, series.rows, series.keys | {column: filled[0]})]
    is_mostly_new = len(filled) > max(len(codes) / 2, 2)
    counts_rows = is_mostly_new and (len(codes) > _LOOKED_AT or filled[0].isdigit())
    if len(filled) < 2 or counts_rows or not (is_named or _takes_turns(column, names, codes)):
        return [series]
    return [
        Series(
            series.whole,
            rows if series.rows is None else series.rows[rows],
            series.keys | {column: name},
        )
        for name, rows in zip(names, rows_of_each(codes), strict=True)
    ]


def _takes_turns(column: str, names: Sequence[str], codes: Indices) -> bool:
    """Sensors take turns from row to row. A state, such as a phase, lasts."""
    if _STATE_NAME.search(key(column)) or {"", *_STATE_WORDS} & {n.casefold() for n in names}:
        return False
    if names[0].isdigit():  # a measured whole number changes too, but not in a cycle
        cycle = len(names)
        if len(codes) < _LEAST_TURNS * cycle or (codes[1:] == codes[:-1]).mean() > 0.5:
            return False
        return bool((codes[cycle:] == codes[:-cycle]).mean() > 0.9)
    is_second = codes == np.argsort(np.bincount(codes))[-2]
    turns = np.count_nonzero(is_second[1:] > is_second[:-1])
    return bool(turns >= max(_LEAST_TURNS, is_second.sum() / 4))
