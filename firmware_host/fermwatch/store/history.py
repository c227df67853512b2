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
from typing import NamedTuple

import msgspec
import numpy as np

from fermwatch.config.vessel import VesselSettings
from fermwatch.contract.messages import (
    Alarm,
    Event,
    Reading,
    Verdict,
    epoch_seconds,
)
from fermwatch.contract.queries import TrendResult
from fermwatch.store import database, trends
from fermwatch.store.batch_calendar import span as span
from fermwatch.store.blocks import Block
from fermwatch.store.logbook import Logbook, M, in_order
from fermwatch.store.schema import FILE
from fermwatch.store.segments import read_journal
from fermwatch.store.source import Source
from fermwatch_device.durations import DAY, MINUTE
from fermwatch_device.errors import InputError
from fermwatch_device.samples import Floats, Spectrum

SAME_SCAN = 0.002  # seconds, since a reading has its time to the millisecond
LEAST_PAIRING = 5 * MINUTE


class Readings(NamedTuple):
    """Columns of equal length, in order of time. NaN stands for no value."""

    time: Floats
    value: Floats
    lower: Floats
    upper: Floats
    status_code: Floats


class History(Logbook):
    """Times are seconds since 1970. A record's time is corrected where its message's was wrong.

    No transaction stays open between two calls, or while an iterator waits.
    """

    def records(
        self, vessel: str, start: float = -math.inf, end: float = math.inf
    ) -> Iterator[tuple[float, Reading | Alarm | Event]]:
        """A vessel's readings, changes of alarm state and events, in order of time."""
        readings = _messages(Reading, self.reading_blocks(vessel, start, end))
        yield from heapq.merge(self.happenings(vessel, start, end), readings, key=in_order)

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

    def newest(self) -> float:
        """The time of the latest record."""
        return self.source.newest()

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


def _messages(
    kind: type[M], windows: Iterable[tuple[int, int, list[Block]]]
) -> Iterator[tuple[float, M]]:
    for first, until, blocks in windows:
        found = [
            (time / 1000, msgspec.convert(message, kind))
            for block in blocks
            for time, message in block.messages(first, until)
        ]
        yield from sorted(found, key=in_order)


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
    return max([LEAST_PAIRING, *(float(instrument.every) for instrument in instruments)])
