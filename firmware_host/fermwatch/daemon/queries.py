"""Reads the history on a thread of its own, so that sampling never waits for it."""

import logging
import queue
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from fermwatch.contract.messages import timestamp
from fermwatch.contract.queries import Batches, Csv, Log, LogResult, Period, Query, Report, Trend
from fermwatch.daemon.mailbox import Job, Post
from fermwatch.store.history import History, open_history
from fermwatch_device.errors import InputError

log = logging.getLogger(__name__)
MAX_WAITING = 200
T = TypeVar("T")


class QueryThread:
    def __init__(self, state_dir: Path, post: Post) -> None:
        self._state_dir, self._post = state_dir, post
        self._waiting: queue.Queue[Job | None] = queue.Queue()
        threading.Thread(target=self._work, name="queries", daemon=True).start()

    def run(
        self, read: Callable[[History], T], done: Callable[[T], None], failed: Callable[[str], None]
    ) -> None:
        """Posts `done` with the result of `read`, or `failed` with the cause, in order of asking.

        `read` runs without the node's lock, so it must touch nothing of the node.
        """
        if self._waiting.qsize() >= MAX_WAITING:
            raise ValueError(f"{MAX_WAITING} queries are waiting: try again")
        self._waiting.put(partial(self._read, read, done, failed))

    def wait(self) -> None:
        """Returns once the answers to all that was asked have been posted."""
        self._waiting.join()

    def stop(self) -> None:
        self._waiting.put(None)

    def _work(self) -> None:
        for job in iter(self._waiting.get, None):
            try:
                job()
            except Exception:
                log.exception("The answer to a query failed")
            self._waiting.task_done()

    def _read(
        self, read: Callable[[History], T], done: Callable[[T], None], failed: Callable[[str], None]
    ) -> None:
        try:
            with open_history(self._state_dir) as history:
                answer = partial(done, read(history))
        except InputError as error:
            answer = partial(failed, error.cause)
        except Exception as error:
            log.exception("A query failed")
            answer = partial(failed, f"The history could not be read ({error!r})")
        self._post(answer)


def look_up(query: Query, now: float, history: History) -> Any:
    if isinstance(query, Report | Period | Csv):
        from fermwatch.report.gathering import gather  # most nodes are never asked

        return gather(query, now, history)
    if isinstance(query, Log):
        return _log(history, query)
    if isinstance(query, Batches):
        return history.batches(query.vessel or "")[-query.limit :]
    start, end = query.start.timestamp(), query.end.timestamp() if query.end else now
    if isinstance(query, Trend):
        return history.trend(query.vessel or "", query.quantity, start, end, query.points)
    found = history.events(query.vessel, start, end)
    events = [(ts, event) for ts, event in found if query.kind in (None, event.kind)]
    return [replace(event, ts=timestamp(ts)) for ts, event in events[-query.limit :]]


def _log(history: History, query: Log) -> LogResult:
    found = history.events(query.vessel)
    found.sort(key=lambda pair: (pair[1].mended or pair[1].entered, pair[1].seq), reverse=True)
    end = query.skip + query.limit
    events = [replace(event, ts=timestamp(ts)) for ts, event in found[query.skip : end]]
    return LogResult(events, len(found) > end)
