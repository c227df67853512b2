"""Reads a node's history, whether or not its daemon is running."""

import heapq
import math
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np

from fermwatch.config.vessel import VesselSettings
from fermwatch.contract.messages import (
    Alarm,
    Batch,
    Event,
    Info,
    Loop,
    Message,
    Reading,
    Verdict,
    epoch_seconds,
)
from fermwatch.contract.queries import TrendResult
from fermwatch.contract.topics import BY_LEAF, RESERVED
from fermwatch.store import database, trends
from fermwatch.store.batch_calendar import BatchCalendar
from fermwatch.store.batch_calendar import span as span
from fermwatch.store.blocks import Block
from fermwatch.store.schema import FILE, Row
from fermwatch.store.segments import read_journal
from fermwatch.store.source import Source
from fermwatch.store.standing import alarm_changes, standing_batches, standing_events
from fermwatch_device.durations import DAY
from fermwatch_device.errors import InputError
from fermwatch_device.samples import Floats, Spectrum

M = TypeVar("M", bound=Message)
_DECODERS = {leaf: msgspec.json.Decoder(kind) for leaf, kind in BY_LEAF.items()}


class Readings(NamedTuple):
    """Columns of equal length, in order of time. NaN stands for no value."""

    time: Floats
    value: Floats
    lower: Floats
    upper: Floats
    status_code: Floats


SAME_SCAN = 0.002  # seconds, since a reading has its time to the millisecond


class History:
    """Times are seconds since 1970. A record's time is corrected where its message's was wrong.

    No transaction stays open between two calls, or while an iterator waits.
    """

    def __init__(self, source: Source) -> None:
        self.source = source

    def records(
        self, vessel: str, start: float = -math.inf, end: float = math.inf
    ) -> Iterator[tuple[float, Reading | Alarm | Event]]:
        """A vessel's readings, changes of alarm state and events, in order of time."""
        readings = _messages(Reading, self.reading_blocks(vessel, start, end))
        yield from heapq.merge(self.happenings(vessel, start, end), readings, key=_order)

    def happenings(
        self, vessel: str | None, start: float = -math.inf, end: float = math.inf
    ) -> list[tuple[float, Alarm | Event]]:
        """A vessel's or the node's changes of alarm state and events, in order of time."""
        alarms = self._in_their_batches(vessel, self.alarms(vessel, start, end))
        return sorted([*alarms, *self.events(vessel, start, end)], key=_order)

    def reading_blocks(
        self, vessel: str | None, start: float, end: float
    ) -> Iterator[tuple[int, int, list[Block]]]:
        """As `Source.windows`, for one vessel or all, with the batches that stand."""
        calendar = cache(self.calendar)
        for first, until, blocks, _ in self.source.windows(
            f"{vessel or '*'}/reading/*", start, end
        ):
            for block in blocks:
                calendar(block.topic.partition("/")[0]).restamp(block)
            yield first, until, blocks

    def calendar(self, vessel: str) -> BatchCalendar:
        return BatchCalendar(self.batches(vessel))

    def readings(
        self, vessel: str, quantity: str, start: float = -math.inf, end: float = math.inf
    ) -> Readings:
        parts = [np.empty((len(Readings._fields), 0))]
        for first, until, blocks, _ in self.source.windows(
            f"{vessel}/reading/{quantity}", start, end
        ):
            for block in blocks:
                part = np.array([block.times / 1000, *map(block.floats, Readings._fields[1:])])
                parts.append(part[:, (block.times >= first) & (block.times < until)])
        table = np.concatenate(parts, axis=1)
        return Readings(*table[:, np.argsort(table[0], kind="stable")])

    def spectra(
        self, vessel: str, start: float = -math.inf, end: float = math.inf
    ) -> Iterator[tuple[float, Spectrum]]:
        """The raw spectra that feed its models, in order of time."""
        for ts, record in self.source.spectrum_times(f"{vessel}/raw/spectrum", start, end):
            if spectrum := self.source.spectrum(record):
                yield ts, spectrum

    def verdicts(
        self, vessel: str, start: float = -math.inf, end: float = math.inf
    ) -> list[tuple[float, Verdict]]:
        """The first of the span, and then each change of verdict or of batch."""
        found = self._from_blocks(Verdict, f"{vessel}/verdict", start, end)
        return [next(same) for _, same in groupby(found, lambda v: (v[1].verdict, v[1].batch))]

    def last_verdict(self, vessel: str, at: float) -> Verdict | None:
        """The latest up to that time, if it was given within the day before."""
        found = list(self._from_blocks(Verdict, f"{vessel}/verdict", at - DAY, at))
        return found[-1][1] if found else None

    def alarms(self, vessel: str | None, start: float, end: float) -> list[tuple[float, Alarm]]:
        """A vessel's or the node's changes of state, without the repeats that each start sends."""
        found = self._durable(f"{vessel}/alarm/*" if vessel else "alarm/*", start, end)
        return alarm_changes((ts, m) for ts, m in found if isinstance(m, Alarm))

    def loops(self, vessel: str, start: float, end: float) -> list[tuple[float, Loop]]:
        found = self._durable(f"{vessel}/control/*", start, end)
        return [(ts, message) for ts, message in found if isinstance(message, Loop)]

    def events(
        self, vessel: str | None, start: float = -math.inf, end: float = math.inf
    ) -> list[tuple[float, Event]]:
        """A vessel's or the node's, as they stand after any mending."""
        found = self._durable(f"{vessel}/event" if vessel else "event", -math.inf, math.inf, "id")
        standing = standing_events((ts, m) for ts, m in found if isinstance(m, Event))
        return self._in_their_batches(
            vessel, [each for each in standing if start <= each[0] <= end]
        )

    def mended_at(self, vessel: str, start: float, end: float) -> list[float]:
        """Each time at which a note or lab result of this span was mended or withdrawn."""
        found = (message for _, message in self._durable(f"{vessel}/event", start, end))
        return [epoch_seconds(m.mended) for m in found if isinstance(m, Event) and m.mended]

    def batches(self, vessel: str) -> list[Batch]:
        """The last word on each batch, oldest first."""
        found = self._durable(f"{vessel}/*batch", -math.inf, math.inf, "id")
        return standing_batches(message for _, message in found if isinstance(message, Batch))

    def batch(self, vessel: str, name: str) -> Batch:
        """The latest of that name."""
        batches = {batch.batch: batch for batch in self.batches(vessel)}
        if name not in batches:
            known = ", ".join(map(str, list(batches)[-20:])) or "none"
            raise InputError(f"{vessel} has had no batch {name!r}. Its latest are: {known}")
        return batches[name]

    def infos(self, vessel: str) -> list[tuple[float, Info]]:
        """How it was set up, at each start and change."""
        found = self._durable(f"{vessel}/info", -math.inf, math.inf)
        return [(ts, message) for ts, message in found if isinstance(message, Info)]

    def quantities(self, vessel: str) -> list[str]:
        """All that it has ever had. Raises InputError for a vessel that has no history."""
        infos = [info for _, info in self.infos("*")]
        if vessel not in (known := sorted({str(info.vessel) for info in infos})):
            others = f", only: {', '.join(known)}" if known else ""
            raise InputError(f"no vessel {vessel!r} has a history here{others}")
        own = (each.quantity for info in infos if info.vessel == vessel for each in info.quantities)
        return list(dict.fromkeys(own))

    def vessels(self) -> list[str]:
        """All that have a history."""
        return sorted({str(info.vessel) for _, info in self.infos("*")})

    def newest(self) -> float:
        """The time of the latest record."""
        return self.source.newest()

    def batch_at(self, vessel: str, time: float) -> Batch | None:
        batches = reversed(self.batches(vessel))
        return next((b for b in batches if span(b)[0] - 0.001 <= time <= span(b)[1]), None)

    def trend(
        self, vessel: str, quantity: str, start: float, end: float, points: int
    ) -> TrendResult:
        return trends.trend(self.source, f"{vessel}/reading/{quantity}", start, end, points)

    def reading_near(
        self, vessel: str, quantity: str, time: float, within: float
    ) -> Reading | None:
        """The nearest that has a value."""
        found = self._from_blocks(
            Reading, f"{vessel}/reading/{quantity}", time - within, time + within
        )
        valued = [(ts, reading) for ts, reading in found if reading.value is not None]
        return min(valued, key=lambda each: abs(each[0] - time))[1] if valued else None

    def spectrum_near(self, vessel: str, time: float, within: float) -> tuple[int, Spectrum] | None:
        """The nearest raw spectrum, and the id of its record."""
        found = self.source.spectrum_times(f"{vessel}/raw/spectrum", time - within, time + within)
        for _, record in sorted(found, key=lambda each: abs(each[0] - time)):
            if spectrum := self.source.spectrum(record):
                return record, spectrum
        return None

    def spectrum_for(
        self, vessel: str, quantity: str, time: float, within: float
    ) -> tuple[int, Spectrum] | None:
        """For a lab result. A scan that gave a value comes before a nearer one, perhaps of air."""
        reading = self.reading_near(vessel, quantity, time, within)
        found = reading and self.spectrum_near(vessel, epoch_seconds(reading.ts), SAME_SCAN)
        return found or self.spectrum_near(vessel, time, within)

    def _from_blocks(
        self, kind: type[M], pattern: str, start: float, end: float
    ) -> Iterator[tuple[float, M]]:
        return _messages(kind, (window[:3] for window in self.source.windows(pattern, start, end)))

    def _in_their_batches(
        self, vessel: str | None, found: list[tuple[float, M]]
    ) -> list[tuple[float, M]]:
        if vessel and found:
            self.calendar(vessel).restamp_messages(found)
        return found

    def _durable(
        self, pattern: str, start: float, end: float, order: str = "ts, id"
    ) -> Iterator[tuple[float, Message]]:
        """`order` is "id" for the order of entry, in which imported records come first."""

        def place(row: Row) -> tuple[float, float]:
            return (max(row.id, 0), -row.id) if order == "id" else (row.ts, row.id)

        for row in sorted(self.source.durable(pattern, start, end), key=place):
            head, _, rest = row.topic.partition("/")
            own = head in RESERVED
            message = _DECODERS[head if own else rest.partition("/")[0]].decode(row.payload)
            message.vessel = None if own else head  # it may have been renamed since
            yield row.ts, message


def _messages(
    kind: type[M], windows: Iterable[tuple[int, int, list[Block]]]
) -> Iterator[tuple[float, M]]:
    for first, until, blocks in windows:
        found = [
            (time / 1000, msgspec.convert(message, kind))
            for block in blocks
            for time, message in block.messages(first, until)
        ]
        yield from sorted(found, key=_order)


def _order(record: tuple[float, Message]) -> tuple[int, int]:
    return round(record[0] * 1000), record[1].seq


@contextmanager
def open_history(state_dir: str | Path) -> Iterator[History]:
    """Read-only. Raises InputError if there is none, or it is damaged."""
    path = Path(state_dir).absolute() / FILE
    journal = read_journal(path.parent)
    if not journal and not path.exists():
        raise InputError("there is no history yet: has the daemon run with this config?", path)
    try:
        only_journal = not path.exists() and journal[0].number == 1  # in a node's first second
        with closing(database.open_reader(None if only_journal else path)) as db:
            yield History(Source(db, journal))
    except (sqlite3.Error, zlib.error, msgspec.DecodeError) as error:
        harmed = (
            database.is_damage(error) or not isinstance(error, sqlite3.Error) or not path.exists()
        )
        advice = ". It is damaged: the daemon salvages what it can" if harmed else ""
        raise InputError(f"the history cannot be read ({error}){advice}", path) from None


def pairing_window(settings: VesselSettings | None) -> float:
    """How far in time a reading or spectrum may be from a grab sample that it belongs to."""
    instruments = settings.instruments if settings else ()
    return max([300.0, *(float(instrument.every) for instrument in instruments)])
