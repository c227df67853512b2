"""Runs a recorded log through a vessel, on the log's own clock."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from secrets import token_hex

import numpy as np
from msgspec.structs import replace

from fermwatch.config.vessel import VesselSettings
from fermwatch.messages import Alarm
from fermwatch.models.runner import Model
from fermwatch.process.now import Now
from fermwatch.process.vessel import Vessel
from fermwatch.process.wiring import Wiring, wire
from fermwatch.requests import EndBatch, SetState, StartBatch
from fermwatch_device.durations import MINUTE, Duration
from fermwatch_device.errors import InputError
from fermwatch_device.files import Table, quantity_name
from fermwatch_device.files.table import TIME_NAMES
from fermwatch_device.instrument import Instrument
from fermwatch_device.samples import Floats, Reading

ALIASES = {
    "temperature": ("temp", "temperatur", "temperature_c", "temp_c"),
    "ph": ("ph value", "ph wert"),
}
TO_CELSIUS = {"": (0, 1), "c": (0, 1), "f": (32, 5 / 9), "k": (273.15, 1)}
SENTINELS = (-1023.0, -999.0, -127.0)  # what probes give in place of a reading
TICK = 10.0  # seconds of the log


class Log(Instrument, frozen=True, kw_only=True):
    """Stands in for all of a vessel's instruments."""

    units: dict[str, str]

    def measures(self) -> dict[str, str]:
        return self.units

    def stale_after(self) -> float:
        return max(5 * self.every, 5 * MINUTE)


def replay(
    table: Table,
    node: str,
    name: str,
    settings: VesselSettings,
    full: Wiring | None,
    renames: Sequence[str],
) -> Iterator[Alarm]:
    """`full` is the vessel as its config has it; without one, the log says what it measures."""
    if not (column := table.find_any(TIME_NAMES)):
        raise InputError(
            f"no `time` column; its columns are {', '.join(table.columns)}", table.path
        )
    times = table.times(column)
    order = np.argsort(times, kind="stable")
    times = times[order]
    usual = dict.fromkeys(["temperature", *settings.limits], "") | {"temperature": "°C"}
    units = {q: source.unit for q, source in full.sources.items()} if full else usual
    columns = {q: values[order] for q, values in _columns(table, units, renames).items()}
    steps = [np.diff(times[np.isfinite(values)]) for values in columns.values()]
    every = max((np.median(step[step > 0]) for step in steps if step.any()), default=MINUTE)
    log = Log(driver="log", every=Duration(every), units={q: units[q] for q in columns})
    wiring = _rewire(settings, log, full.models if full else ())
    for quantity in full.settings.limits if full else settings.limits.keys() & {"temperature"}:
        if quantity not in wiring.sources:
            logging.getLogger(__name__).warning(
                "The log has no %s: name its column with --as", quantity
            )
    vessel = Vessel(name, wiring, None, Now(times[0], times[0]))
    batch = table.find("batch")
    batches = np.array(table.text(batch))[order].tolist() if batch else [""] * len(times)
    epoch = token_hex(6)
    for seq, alarm in enumerate(_run(vessel, log, times.tolist(), columns, batches), 1):
        alarm.node, alarm.epoch, alarm.seq = node, epoch, seq
        yield alarm


def _columns(table: Table, units: Mapping[str, str], renames: Sequence[str]) -> dict[str, Floats]:
    """The values of each quantity that the log has, with NaN where it has none."""
    headers, given_units = {}, {}
    for rename in renames:
        column, _, meaning = rename.rpartition("=")
        quantity, _, unit = (part.strip() for part in meaning.partition(":"))
        if not column or quantity not in units:
            cause = f"write it as COLUMN=QUANTITY, where the vessel has {', '.join(units)}"
            raise InputError(cause, f"--as {rename}")
        headers[quantity], given_units[quantity] = column.strip(), unit
    tidied = {quantity_name(header): header for header in table.columns}
    columns = {}
    for quantity in units:
        names = (quantity, *ALIASES.get(quantity, ()))
        if header := headers.get(quantity) or table.find_any(names) or tidied.get(quantity):
            values = table.numbers(header).copy()
            values[np.isin(values, SENTINELS)] = math.nan
            if quantity == "temperature":
                values = _celsius(table, header, given_units.get(quantity), values)
            columns[quantity] = values
    if not any(np.isfinite(values).any() for values in columns.values()):
        cause = (
            f"it has no values for {' or '.join(units)}; name a column with --as COLUMN=QUANTITY"
        )
        raise InputError(cause, table.path)
    return columns


def _celsius(table: Table, header: str, given: str | None, values: Floats) -> Floats:
    unit = (given or table.unit(header)).lower().removeprefix("deg").strip("°º� ")[:1]
    if unit not in TO_CELSIUS:
        raise InputError("its unit is not °C, °F or K", table.path, f"column {header!r}")
    zero, scale = TO_CELSIUS[unit]
    celsius = (values - zero) * scale
    celsius[np.isclose(celsius, 85, atol=1e-6, rtol=0)] = math.nan  # a DS18B20 just powered on
    return celsius


def _rewire(settings: VesselSettings, log: Log, models: Sequence[Model]) -> Wiring:
    """Keeps the models that the log can feed and does not itself hold the outputs of."""
    optional = frozenset({*settings.limits, *settings.drift})
    growth = settings.growth
    settings = replace(settings, instruments=(log,), optional=optional, growth=None)
    wiring = wire(settings, [])
    for model in models:
        with suppress(ValueError):
            wiring = wire(settings, [*wiring.models, model])
    known = growth and growth.quantity in wiring.sources
    return wire(replace(settings, growth=growth), wiring.models) if known else wiring


def _run(
    vessel: Vessel, log: Log, times: list[float], columns: Mapping[str, Floats], batches: list[str]
) -> Iterator[Alarm]:
    ticked, running, names = times[0], "", list(columns)
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    for time, batch, row in zip(times, batches, rows, strict=True):
        now = Now(time, time)
        if batch != running:
            if running:
                vessel.change_batch(EndBatch(), Now(ticked, ticked))
            vessel.change_batch(StartBatch(name=batch) if batch else SetState(state="in_use"), now)
            running = batch
        elif time > (silent := ticked + log.stale_after() + TICK):
            vessel.tick_alarms(Now(silent, silent))
        if sample := tuple(Reading(q, v) for q, v in zip(names, row, strict=True) if v == v):
            vessel.receive(log.label, sample, now)
        if time - ticked >= TICK:
            vessel.tick_alarms(now)
            ticked = time
        yield from (message for message in vessel.take() if isinstance(message, Alarm))
