"""Walks through the undelivered messages, in order, at the pace that the config allows."""

import time

from fermwatch.mqtt.session import Session
from fermwatch.store.store import Store

SLACK = 0.02  # seconds by which the pace may be made up for after a pause


class Backfill:
    def __init__(self, store: Store) -> None:
        self.on_the_way: set[int] = set()  # records
        self._store = store
        self._cursor: int | None = 0  # all up to this record has been offered; None: all there is
        self._due = 0.0

    @property
    def done(self) -> bool:
        return self._cursor is None

    def rewind(self) -> None:
        self._cursor = 0

    def pause(self, seconds: float) -> None:
        self._due = time.monotonic() + seconds

    def stop(self) -> None:
        self._cursor = None

    def include(self, record: int) -> None:
        """Takes on a new record, which is later than all others."""
        if self._cursor is None:
            self._cursor = record - 1

    def wait(self, session: Session) -> float | None:
        """Seconds until more is due. None if there is no more, or it waits on the broker."""
        if self._cursor is None or len(self.on_the_way) > _window(session) // 2:
            return None
        return max(0.0, self._due - time.monotonic())

    def take(self, session: Session) -> list[tuple[int, str, bytes]]:
        """The id, topic and payload of the records that are due now."""
        if self._cursor is None or self.wait(session) != 0:
            return []
        rate = session.broker.backfill_rate
        count = min(_window(session) - len(self.on_the_way), rate)
        self._due = max(self._due, time.monotonic() - SLACK) + count / rate
        records = self._store.undelivered(self._cursor, count)
        self._cursor = records[-1][0] if records else None
        return records


def _window(session: Session) -> int:
    """Half of what may be in flight, so that live messages need not queue."""
    return max(1, session.limits.in_flight // 2)
