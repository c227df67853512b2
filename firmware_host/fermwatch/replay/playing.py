"""Runs a recorded log through a vessel, on the log's own clock."""

import logging
import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import repeat
from secrets import token_hex

import numpy as np
from msgspec.structs import replace

from fermwatch.config.kinds import DEFAULTS
from fermwatch.config.vessel import VesselSettings
from fermwatch.contract.commands import EndBatch, SetState, StartBatch
from fermwatch.contract.messages import Alarm, Message
from fermwatch.core.now import Now
from fermwatch.core.vessel import Vessel
from fermwatch.core.wiring import Wiring, wire
from fermwatch.replay.log import RecordedLog
from fermwatch.replay.spacing import GAP
from fermwatch_device.durations import MINUTE, Duration
from fermwatch_device.instrument import Instrument
from fermwatch_device.samples import Reading

log = logging.getLogger(__name__)
TICK = 10.0  # seconds of the log
_LEAST_SILENCE = 5 * MINUTE  # that counts as a failure of the logger
ROWS_AT_ONCE = 256
ONE_BATCH = "log"  # the name of the batch, in a log that names none
Row = tuple[float, str, tuple[Reading, ...]]  # the time, the batch and the readings


class LogInstrument(Instrument, frozen=True, kw_only=True):
    """Stands in for all of a vessel's instruments."""

    units: dict[str, str]

    def measures(self) -> dict[str, str]:
        return self.units

    def stale_after(self) -> float:
        return max(GAP * self.every, _LEAST_SILENCE)


def wanted_units(settings: VesselSettings, full: Wiring | None) -> dict[str, str]:
    """The quantities to look for in a log. `full` is the vessel as its config has it, if any."""
    if full:
        return {
            quantity: source.unit
            for quantity, source in full.sources.items()
            if source.needs or not source.formula
        }
    usual = dict.fromkeys(["temperature", *settings.limits], "") | {"temperature": "°C"}
    return usual if DEFAULTS[settings.kind].stores_yeast else usual | {"gravity": "°P"}


def replay(
    pieces: Iterable[RecordedLog],
    name: str,
    settings: VesselSettings,
    full: Wiring | None,
    everything: bool = False,
) -> Iterator[Message]:
    """The changes of alarm state, or with `everything` all that the vessel would have sent."""
    epoch, seq = token_hex(6), 0
    for _, vessel in moments(pieces, name, settings, full, everything):
        for message in vessel.take():
            if everything or type(message) is Alarm:
                seq += 1
                message.node, message.epoch, message.seq = "replay", epoch, seq
                yield message


def moments(
    pieces: Iterable[RecordedLog],
    name: str,
    settings: VesselSettings,
    full: Wiring | None,
    everything: bool = False,
) -> Iterator[tuple[float, Vessel]]:
    """The time of each row, and the vessel just after it. The caller takes its messages."""
    units, first = wanted_units(settings, full), next(iter(pieces))
    derived = _derivable(full, first.columns) if full else set()
    for quantity in sorted(derived & first.columns.keys()):
        log.warning("The log's %s is not used: its formula works it out afresh", quantity)
    played = {quantity: units[quantity] for quantity in first.columns if quantity not in derived}
    instrument = LogInstrument(driver="log", every=Duration(first.every), units=played)
    wiring = _rewire(settings, instrument, full)
    _warn_of_missing_columns(settings, full, wiring)
    start = float(first.times[0])
    vessel = Vessel(name, wiring, None, Now(start, start), not everything)
    rows = (row for piece in pieces for row in _rows(piece, played))
    for time in _run(vessel, instrument, start, rows):
        yield time, vessel
        for _part, error in vessel.failures.take():
            raise error


def _warn_of_missing_columns(settings: VesselSettings, full: Wiring | None, played: Wiring) -> None:
    limited = full.settings.limits.keys() if full else settings.limits.keys() & {"temperature"}
    for quantity in limited:
        if quantity not in played.sources:
            log.warning("The log has no %s: name its column with --as", quantity)
    if not full:
        return
    for quantity in settings.formulas:
        if lacking := sorted(full.sources[quantity].needs - played.sources.keys()):
            log.warning("The log has no %s for formulas.%s", ", ".join(lacking), quantity)


def _derivable(full: Wiring, columns: Collection[str]) -> set[str]:
    """A formula is worked out afresh where it can be, even if the log has its column."""
    known, derived = set(columns), set()
    for quantity, source in full.sources.items():
        if source.formula and source.needs <= known:
            known.add(quantity)
            derived.add(quantity)
    return derived


def _rewire(settings: VesselSettings, source: Instrument, full: Wiring | None) -> Wiring:
    """Keeps the models and formulas that the log can feed and does not hold the outputs of."""
    optional = frozenset({*settings.limits, *settings.drift})
    growth, formulas = settings.growth, settings.formulas
    settings = replace(settings, instruments=(source,), optional=optional, growth=None, formulas={})
    settings = replace(settings, outputs={}, control={})  # a log cannot answer to them
    wiring = wire(settings, [])
    models = full.models if full else ()
    for quantity, each in full.sources.items() if full else ():
        with suppress(ValueError):  # the log lacks one of its inputs
            if each.formula:
                kept = settings.formulas | {quantity: formulas[quantity]}
                wiring = wire(replace(settings, formulas=kept), wiring.models)
                settings = replace(settings, formulas=kept)
            elif each.model and each.model in models and each.model not in wiring.models:
                wiring = wire(settings, [*wiring.models, each.model])
    known = growth and growth.quantity in wiring.sources
    return wire(replace(settings, growth=growth), wiring.models) if known else wiring


def _run(
    vessel: Vessel, instrument: LogInstrument, first: float, rows: Iterable[Row]
) -> Iterator[float]:
    """Gives the time of each row, once the vessel has taken it."""
    label, patience = instrument.label, instrument.stale_after() + TICK
    ticked, running = first - TICK, ""
    for time, batch, sample in rows:
        now = Now(time, time)
        if batch != running:
            if running:
                vessel.change_batch(EndBatch(), Now(ticked, ticked))
            start = StartBatch(name=batch, reuse_name=True) if batch else SetState(state="in_use")
            vessel.change_batch(start, now)
            running = batch
        elif time > (silent := ticked + patience):
            vessel.tick(Now(silent, silent))
        if sample:
            vessel.receive(label, sample, now)
        if time - ticked >= TICK:
            vessel.tick(now)
            ticked = time
        yield time


def _rows(recorded: RecordedLog, played: Collection[str]) -> Iterator[Row]:
    """Only a few rows are Python objects at once."""
    for start in range(0, len(recorded.times), ROWS_AT_ONCE):
        part = slice(start, start + ROWS_AT_ONCE)
        times = recorded.times[part].tolist()
        batches = recorded.batches[part] if recorded.batches else [ONE_BATCH] * len(times)
        values = {q: recorded.columns[q][part] for q in recorded.columns if q in played}
        columns = [map(Reading, repeat(q), column.tolist()) for q, column in values.items()]
        samples: Iterable[tuple[Reading, ...]]
        samples = zip(*columns, strict=True) if columns else repeat((), len(times))
        if any(np.isnan(column).any() for column in values.values()):
            samples = map(_without_gaps, samples)
        yield from zip(times, batches, samples, strict=True)


def _without_gaps(sample: tuple[Reading, ...]) -> tuple[Reading, ...]:
    return tuple(each for each in sample if each.value is not None and not math.isnan(each.value))
