"""The thread of one port: it polls, retries, reconnects and serves requests."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Event, Lock, Thread
from typing import Any
from urllib.parse import quote

from fermwatch_device.acquisition.ports import Key
from fermwatch_device.driver import Details, Driver, Station, Thermometer
from fermwatch_device.errors import InputError, InstrumentError
from fermwatch_device.instrument import Instrument, SerialInstrument
from fermwatch_device.line import Line, PortError, Stopped
from fermwatch_device.samples import Fault, Sample

log = logging.getLogger(__name__)

Emit = Callable[[Key, Sample], None]
Done = Callable[[bool, str, dict[str, Any]], None]
Request = tuple[Key, str, dict[str, Any], Done]

RETRY = 0.1  # seconds before the second try, which spares the operator a single garbled reply
REOPEN = 1.0  # seconds between tries for an instrument that sets its own pace


@dataclass
class _Member:
    settings: Instrument
    station: Station
    driver: Driver[Any] | None = None
    connected: bool = False
    due: float = 0.0
    failures: int = 0  # in a row
    reported: float = float("-inf")  # when the last of them was emitted


class Worker(Thread):
    def __init__(
        self,
        instruments: Mapping[Key, Instrument],
        emit: Emit,
        state_dir: Path,
        thermometers: Mapping[Key, Thermometer],
        predecessors: Sequence["Worker"],
    ) -> None:
        key, first = next(iter(instruments.items()))
        super().__init__(name="/".join(key), daemon=True)
        self.instruments, self._emit, self._predecessors = instruments, emit, list(predecessors)
        self._stopping, self._accepting = Event(), Lock()
        self._requests: SimpleQueue[Request | None] = SimpleQueue()
        self._line = Line(first, self._stopping) if isinstance(first, SerialInstrument) else None
        self._members = {}
        for key, settings in instruments.items():
            folder = state_dir / "instruments" / quote(".".join(key), safe="")
            hand_on = partial(self._hand_on, key)
            station = Station(folder, self._line, hand_on, thermometers[key], self._stopping)
            self._members[key] = _Member(settings, station)

    def stop(self) -> None:
        with self._accepting:
            self._stopping.set()
            self._requests.put(None)

    def request(self, request: Request) -> bool:
        with self._accepting:
            if accepted := not self._stopping.is_set():
                self._requests.put(request)
        return accepted

    def details(self, key: Key) -> Details:
        driver = self._members[key].driver
        try:
            return driver.details() if driver else {}
        except Exception:
            log.exception("%s: the driver failed to give its details", "/".join(key))
            return {}

    def run(self) -> None:
        while self._predecessors:  # they may still hold the port
            self._predecessors.pop().join(2)
        try:
            while not self._stopping.is_set():
                member = min(self._members.values(), key=lambda member: member.due)
                wait = member.due - time.monotonic()
                if wait <= 0 and self._requests.empty():
                    self._poll(member)
                    continue
                try:
                    request = self._requests.get(timeout=max(wait, 0))
                except Empty:
                    continue
                if request:
                    self._serve(*request)
        except Stopped:
            pass
        finally:
            self._finish()

    def _poll(self, member: _Member) -> None:
        started, every = time.monotonic(), member.settings.every
        try:
            driver = self._connected(member)
            for sample in driver.poll():
                member.station.emit(sample)
        except Exception as error:
            reason = self._recover(member, error)
            member.failures += 1
            now = time.monotonic()
            # After a long timeout, a second try would hold the fault back past three polls.
            if member.failures == 1 and now - started < max(every, 1.0):
                member.due = now + RETRY
                return
            listens = member.driver is not None and member.driver.listens
            member.due = max(started + (min(every, REOPEN) if listens else every), now)
            if member.failures <= 2 or not listens or now - member.reported >= every:
                member.reported = now
                member.station.emit(Fault(reason))
        else:
            member.failures = 0
            member.due = started if driver.listens else max(started + every, time.monotonic())

    def _serve(self, key: Key, action: str, args: dict[str, Any], done: Done) -> None:
        member = self._members[key]
        try:
            message, result = self._connected(member).act(action, args)
        except Stopped:
            done(False, "The instrument was stopped", {})
            raise
        except ValueError as error:
            done(False, str(error), {})
        except Exception as error:
            done(False, self._recover(member, error), {})
        else:
            done(True, message, result)

    def _connected(self, member: _Member) -> Driver[Any]:
        if member.driver is None:
            member.driver = member.settings.make_driver(member.station)
        if not member.connected:
            member.driver.connect()
            member.connected = True
        return member.driver

    def _recover(self, member: _Member, error: Exception) -> str:
        """Arranges a fresh start, and gives the reason to report."""
        for affected in self._members.values() if isinstance(error, PortError) else [member]:
            self._disconnect(affected)
        remote = self._line if self._line and "://" in self._line.settings.port else None
        if remote and all(other.failures for other in self._members.values()):
            remote.close()  # a device server that lost power leaves a silent connection
        if isinstance(error, InstrumentError | InputError | OSError):
            return str(error)
        if not member.failures:
            log.error("%s: the driver failed", member.settings.label, exc_info=error)
        return f"Its driver failed ({type(error).__name__}: {error})"

    def _disconnect(self, member: _Member) -> None:
        member.connected = False
        try:
            if member.driver:
                member.driver.close()
        except Stopped:
            pass
        except Exception as error:
            log.debug("%s: closing failed: %s", member.settings.label, error)

    def _hand_on(self, key: Key, sample: Sample) -> None:
        if self._stopping.is_set():
            raise Stopped
        self._emit(key, sample)

    def _finish(self) -> None:
        self.stop()
        for member in self._members.values():
            self._disconnect(member)
        if self._line:
            self._line.close()
        while not self._requests.empty():
            if request := self._requests.get():
                request[-1](False, "The instrument was stopped", {})
