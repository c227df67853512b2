"""Reads what has happened on a node: alarms, events, batches and set-ups."""

import glob
import math
from typing import TypeVar

import msgspec

from fermwatch.contract.messages import Alarm, Batch, Event, Info, Loop, Message, epoch_seconds
from fermwatch.contract.topics import BY_LEAF, RESERVED
from fermwatch.store.batch_calendar import BatchCalendar
from fermwatch.store.schema import Row
from fermwatch.store.source import Source
from fermwatch.store.standing import alarm_changes, standing_batches, standing_events
from fermwatch_device.errors import InputError

M = TypeVar("M", bound=Message)
MOST_NAMED = 20  # batches, in an error
_DECODERS = {leaf: msgspec.json.Decoder(kind) for leaf, kind in BY_LEAF.items()}


class Logbook:
    """The part of `History` that is kept as whole messages. Times are seconds since 1970."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def happenings(
        self, vessel: str | None, start: float = -math.inf, end: float = math.inf
    ) -> list[tuple[float, Alarm | Event]]:
        """A vessel's or the node's changes of alarm state and events, in order of time."""
        alarms = self._in_their_batches(vessel, self.alarms(vessel, start, end))
        return sorted([*alarms, *self.events(vessel, start, end)], key=in_order)

    def alarms(self, vessel: str | None, start: float, end: float) -> list[tuple[float, Alarm]]:
        """A vessel's or the node's changes of state, without the repeats that each start sends."""
        pattern = f"{vessel}/alarm/*" if vessel else "alarm/*"
        return alarm_changes(self._durable(Alarm, pattern, start, end))

    def loops(self, vessel: str, start: float, end: float) -> list[tuple[float, Loop]]:
        return self._durable(Loop, f"{vessel}/control/*", start, end)

    def events(
        self, vessel: str | None, start: float = -math.inf, end: float = math.inf
    ) -> list[tuple[float, Event]]:
        """A vessel's or the node's, as they stand after any mending."""
        standing = standing_events(
            self._as_entered(Event, f"{vessel}/event" if vessel else "event")
        )
        return self._in_their_batches(
            vessel, [each for each in standing if start <= each[0] <= end]
        )

    def mended_at(self, vessel: str, start: float, end: float) -> list[float]:
        """Each time at which a note or lab result of this span was mended or withdrawn."""
        found = self._durable(Event, f"{vessel}/event", start, end)
        return [epoch_seconds(event.mended) for _, event in found if event.mended]

    def batches(self, vessel: str) -> list[Batch]:
        """The last word on each batch, oldest first."""
        return standing_batches(batch for _, batch in self._as_entered(Batch, f"{vessel}/*batch"))

    def batch(self, vessel: str, name: str) -> Batch:
        """The latest of that name."""
        batches = {batch.batch: batch for batch in self.batches(vessel)}
        if name not in batches:
            known = ", ".join(map(str, list(batches)[-MOST_NAMED:])) or "none"
            raise InputError(f"{vessel} has had no batch {name!r}. Its latest are: {known}")
        return batches[name]

    def infos(self, vessel: str) -> list[tuple[float, Info]]:
        """How it was set up, at each start and change."""
        return self._durable(Info, f"{vessel}/info")

    def quantities(self, vessel: str) -> list[str]:
        """All that it has ever had. Raises InputError for a vessel that has no history."""
        if not (infos := self.infos(glob.escape(vessel))):
            others = f", only: {', '.join(known)}" if (known := self.vessels()) else ""
            raise InputError(f"no vessel {vessel!r} has a history here{others}")
        return list(dict.fromkeys(each.quantity for _, info in infos for each in info.quantities))

    def vessels(self) -> list[str]:
        """All that have a history."""
        return sorted({str(info.vessel) for _, info in self.infos("*")})

    def calendar(self, vessel: str) -> BatchCalendar:
        return BatchCalendar(self.batches(vessel))

    def _in_their_batches(
        self, vessel: str | None, found: list[tuple[float, M]]
    ) -> list[tuple[float, M]]:
        if vessel and found:
            self.calendar(vessel).restamp_messages(found)
        return found

    def _durable(
        self, kind: type[M], pattern: str, start: float = -math.inf, end: float = math.inf
    ) -> list[tuple[float, M]]:
        """In order of time."""
        rows = sorted(self.source.durable(pattern, start, end), key=lambda row: (row.ts, row.id))
        return _decoded(kind, rows)

    def _as_entered(self, kind: type[M], pattern: str) -> list[tuple[float, M]]:
        """In order of entry. Imported records, whose ids count down from zero, come first."""
        rows = self.source.durable(pattern, -math.inf, math.inf)
        return _decoded(kind, sorted(rows, key=lambda row: (max(row.id, 0), -row.id)))


def _decoded(kind: type[M], rows: list[Row]) -> list[tuple[float, M]]:
    found = []
    for row in rows:
        head, _, rest = row.topic.partition("/")
        own = head in RESERVED
        message = _DECODERS[head if own else rest.partition("/")[0]].decode(row.payload)
        message.vessel = None if own else head  # it may have been renamed since
        if isinstance(message, kind):
            found.append((row.ts, message))
    return found


def in_order(record: tuple[float, Message]) -> tuple[int, int]:
    """A key to sort by."""
    return round(record[0] * 1000), record[1].seq
