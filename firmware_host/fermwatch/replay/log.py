"""Reads a recorded log: its times, its batches, and a column for each quantity.

The steps are: `series`, a channel for each quantity (`channels`), `values`, and `ordering`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fermwatch.config.vessel import VesselSettings
from fermwatch.replay import spacing
from fermwatch.replay.channels import find_channels, parse_renames
from fermwatch.replay.options import LogOptions
from fermwatch.replay.ordering import OrderedRows, merged, ordered_rows
from fermwatch.replay.series import MANY, Series, find_series, has_header, listed
from fermwatch.replay.spacing import Pace
from fermwatch.replay.values import fahrenheit_doubt, read_values, warmest_celsius
from fermwatch_device.errors import InputError
from fermwatch_device.files import FileOptions, Table, read_tables
from fermwatch_device.files.headers import bare_key, key
from fermwatch_device.samples import Floats


@dataclass(frozen=True)
class RecordedLog:
    times: Floats  # seconds since 1970, in order
    columns: dict[str, Floats]  # in each quantity's own unit, with NaN where there is no reading
    batches: list[str] | None  # for each row, if the log names them
    every: float  # the usual seconds between two readings of a quantity
    how: str = ""  # for the user: a line on how the file was read, and one for each doubt


@dataclass(frozen=True)
class Account:
    """How a log was read, for the user."""

    phrases: list[str]  # on the file and its times
    sources: dict[str, str]  # where each quantity came from
    refused: dict[str, int]  # how many of its values were a probe's error values
    doubts: list[str]

    def worded(self, first: Table, pace: Pace) -> str:
        sources = [
            f"{source}, without {count} error values" if (count := self.refused[name]) else source
            for name, source in self.sources.items()
        ]
        notes = [f"{first.path.name}: {note}" for note in (*first.notes, *self.doubts)]
        return "\n".join(["; ".join([*self.phrases, *sources, str(pace)]), *notes])


def read_log(
    path: Path, units: Mapping[str, str], options: LogOptions, vessel: VesselSettings | None = None
) -> RecordedLog:
    """`units` has the quantities to look for. The vessel's limits help to tell °F from °C."""
    tables = read_tables(path, table_options(options))
    rows, account = read_rows(tables, units, options, vessel)
    pace = spacing.slowest(spacing.paces(rows.times, rows.columns, rows.batches), options.every)
    batches = None if rows.batches is None else rows.batches.tolist()
    how = account.worded(tables[0], pace)
    return RecordedLog(rows.times, rows.columns, batches, pace.seconds, how)


def table_options(options: LogOptions) -> FileOptions:
    return replace(options.file, layout="rows", has_spectra=False)


def read_rows(
    tables: Sequence[Table],
    units: Mapping[str, str],
    options: LogOptions,
    vessel: VesselSettings | None,
) -> tuple[OrderedRows, Account]:
    if tables[0].axis:
        raise InputError("it holds spectra, and is no log: use `fermwatch predict`", tables[0].path)
    renames = parse_renames(options.renames, units)
    names = {*units, *(rename.column for rename in renames.values()), options.time or ""}
    keys = {key(spelling) for name in names for spelling in (name, f"column {name}")}
    taken = {c for table in tables for c in table.columns if {key(c), bare_key(c)} & keys}
    series = find_series(tables, options.series, taken)
    channels = find_channels(series, list(units), renames)
    values, sources, refused, doubts = {}, {}, {}, []
    for quantity, channel in channels.items():
        given = renames[quantity].unit if quantity in renames else ""
        found = read_values(channel, quantity, units[quantity], given)
        values[quantity], sources[quantity], refused[quantity], assumes_celsius = found
        if assumes_celsius:
            warmest = warmest_celsius(vessel, quantity, has_gravity="gravity" in channels)
            if doubt := fahrenheit_doubt(channel, quantity, found.values, warmest):
                doubts.append(doubt)
    if not any(np.isfinite(column).any() for column in values.values()):
        raise InputError(_nothing_found(series, list(units)), tables[0].path)
    headers: dict[Series, dict[str, str]] = {}
    for quantity, channel in channels.items():
        headers.setdefault(channel.series, {})[quantity] = channel.column
    rows = merged([ordered_rows(one.table, headers[one], values, options) for one in headers])
    phrases = [next(iter(headers)).whole.how, *rows.how, *rows.remarks]
    return rows, Account(phrases, sources, refused, doubts)


def _nothing_found(series: Sequence[Series], quantities: Sequence[str]) -> str:
    table = series[0].whole
    if not has_header(table):
        return f"it has no header: name a column by its number, as in --as 2={quantities[0]}"
    names = [*table.columns, *(cell for one in series for cell in one.keys.values() if cell)]
    return (
        f"it has no values for {' or '.join(quantities)}. Name a column or a series with "
        f"--as COLUMN=QUANTITY; it has {listed(names, MANY)}"
    )
