"""Reads a lab's sheet of results, for `fermwatch lab`."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from statistics import fmean
from typing import NamedTuple

import numpy as np

from fermwatch.contract.messages import Batch, epoch_seconds
from fermwatch.contract.quantities import QUANTITIES
from fermwatch.contract.requests import MAX_AGE
from fermwatch_device.errors import InputError
from fermwatch_device.files import Table, quantity_name
from fermwatch_device.files.headers import key, split_unit
from fermwatch_device.files.numbers import readings, split_number
from fermwatch_device.files.table import ID_NAMES
from fermwatch_device.files.times import DATE_NAMES, elapsed_unit, time_name
from fermwatch_device.samples import Floats

MAX_RESULTS = 1000
VESSEL_NAMES = ("vessel", "tank", "fermenter", "reactor")
QUANTITY_NAMES, VALUE_NAMES = ("quantity", "analyte", "parameter"), ("value", "result")
_NO_RESULTS = {
    *map(key, (*ID_NAMES, *VESSEL_NAMES)),
    *("no", "nr", "batch", "run", "replicate", "rep", "dilution", "note", "notes", "comment"),
}
_ALIASES = {key(alias): name for name, known in QUANTITIES.items() for alias in known.aliases}


class Result(NamedTuple):
    at: float
    quantity: str
    value: float
    unit: str
    place: str


def read_results(
    table: Table, vessel: str, batches: Sequence[Batch], renames: Sequence[str]
) -> list[Result]:
    """In order of time, with replicates averaged. What is left out goes to `table.notes`."""
    table = _rows_of(table, vessel)
    column, times = _times(table, batches)
    names = _renames(table, renames)
    samples: dict[tuple[float, str], list[Result]] = defaultdict(list)
    for row, quantity, value, unit in _cells(table, column, names):
        if math.isnan(value):
            continue
        if math.isnan(times[row]):
            raise InputError("this result has no time of sampling", table.path, table.place(row))
        if times[row] > time.time() + MAX_AGE:
            when = f"{datetime.fromtimestamp(times[row]):%Y-%m-%d %H:%M}"
            cause = f"{when} is in the future: check --dates and --zone"
            raise InputError(cause, table.path, table.place(row))
        result = Result(float(times[row]), quantity, value, unit, table.place(row))
        samples[result.at, quantity].append(result)
    if not 0 < len(samples) <= MAX_RESULTS:
        raise InputError(
            f"it has {len(samples)} results, and may have 1 to {MAX_RESULTS}", table.path
        )
    return [_mean(replicates, table) for _, replicates in sorted(samples.items())]


def _rows_of(table: Table, vessel: str) -> Table:
    if not (column := table.find_any(VESSEL_NAMES)):
        return table
    own = np.flatnonzero([key(cell) == key(vessel) for cell in table.text(column)])
    if not own.size:
        raise InputError(f"no row has {vessel} in its column {column!r}", table.path)
    if len(own) < len(table):
        table.notes.append(f"Left out {len(table) - len(own)} rows that are not of {vessel}")
    return table.take(own)


def _times(table: Table, batches: Sequence[Batch]) -> tuple[str, Floats]:
    column = table.time_column()
    if column and not table.holds_elapsed(column):
        times = table.read_times(column, optional=table.column(column) == b"").seconds
        zone, given = table.options.zone, times[~np.isnan(times)].tolist()
        if given and not any(
            datetime.fromtimestamp(t, zone).strftime("%H%M") > "0000" for t in given
        ):
            cause = f"column {column!r} has only dates, but a result needs its time of day"
            raise InputError(cause, table.path)
        return column, times
    for column in table.columns:
        if (unit := elapsed_unit(column)) and table.holds_elapsed(column):
            return column, _starts(table, batches) + table.numbers(column) * unit
    raise InputError("it needs a column `time`, or `hours` since the batch's start", table.path)


def _starts(table: Table, batches: Sequence[Batch]) -> Floats:
    """For each row, that of the batch that it names, or else of the running one."""
    starts = {batch.batch: epoch_seconds(batch.started) for batch in batches if batch.started}
    if not (column := table.find("batch")):
        if not batches or batches[-1].ended:
            cause = "its times count from a start, but no batch is running: add a column `batch`"
            raise InputError(cause, table.path)
        return np.full(len(table), starts[batches[-1].batch])
    for row, name in enumerate(names := table.text(column)):
        if name not in starts:
            raise InputError(f"the vessel has had no batch {name!r}", table.path, table.place(row))
    return np.array([starts[name] for name in names])


def _renames(table: Table, given: Sequence[str]) -> dict[str, tuple[str, str]]:
    """By the `key` of a column or of an analyte. An empty quantity leaves it out."""
    renames, analytes = {}, table.find_any(QUANTITY_NAMES)
    for text in given:
        old, equals, new = text.rpartition("=")
        if not equals:
            raise InputError("write it as COLUMN=QUANTITY[:UNIT]", place=f"--as {text}")
        named = analytes and key(old) in map(key, table.text(analytes))
        quantity, _, unit = new.partition(":")
        renames[key(old if named else table.header(old))] = quantity.strip().lower(), unit.strip()
    return renames


def _cells(
    table: Table, times: str, renames: dict[str, tuple[str, str]]
) -> Iterator[tuple[int, str, float, str]]:
    """The row, quantity, value and unit of each. A row holds one result, or one sample's."""

    def named(text: str, unit: str) -> tuple[str, str]:
        name = quantity_name(text)
        quantity, given = renames.get(key(text), (_ALIASES.get(key(name), name), ""))
        return quantity, given or unit

    analytes, values = table.find_any(QUANTITY_NAMES), table.find_any(VALUE_NAMES)
    if analytes and values:
        units = table.text("unit") if table.find("unit") else [table.unit(values)] * len(table)
        cells = zip(table.text(analytes), table.lab_values(values).tolist(), units, strict=True)
        for row, (analyte, value, unit) in enumerate(cells):
            quantity, unit = named(analyte, split_unit(analyte)[1] or unit)
            if analyte and quantity:
                yield row, quantity, value, unit
        return
    for column in table.columns:
        if key(column) in renames or (column != times and _holds_results(table, column)):
            quantity, unit = named(column, table.unit(column))
            for row, value in enumerate(table.lab_values(column).tolist() if quantity else ()):
                yield row, quantity, value, unit


def _holds_results(table: Table, column: str) -> bool:
    if not column or key(column) in _NO_RESULTS or time_name(column) in DATE_NAMES:
        return False
    if elapsed_unit(column):
        return False
    numeric = any(readings(split_number(cell.lstrip("<≤ "))[0]) for cell in table.examples(column))
    if not numeric:
        table.notes.append(f"Left out the column {column!r}, which holds no numbers")
    return numeric


def _mean(replicates: list[Result], table: Table) -> Result:
    first = replicates[0]
    if len(replicates) == 1:
        return first
    if len({each.unit for each in replicates}) > 1:
        raise InputError(f"{first.quantity} is given in two units", table.path, first.place)
    mean = float(f"{fmean(each.value for each in replicates):.9g}")
    table.notes.append(f"{first.place}: {first.quantity} is the mean of {len(replicates)} results")
    return first._replace(value=mean)
