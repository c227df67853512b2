"""The thread of one port: it polls, retries, reconnects and serves requests."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Event, Lock, Thread
from typing import Any
from urllib.parse import quote

from fermwatch_device.acquisition.polled import PolledInstrument
from fermwatch_device.acquisition.ports import Key
from fermwatch_device.driver import Details, Station, Thermometer
from fermwatch_device.errors import InputError, InstrumentError, NotStored
from fermwatch_device.instrument import Instrument, SerialInstrument
from fermwatch_device.line import Line, PortError, Stopped
from fermwatch_device.samples import Fault, Sample

log = logging.getLogger(__name__)

Emit = Callable[[Key, Sample], None]
Done = Callable[[bool, str, dict[str, Any]], None]
Request = tuple[Key, str, dict[str, Any], Done]

RETRY = 0.1  # seconds before the second try, which spares the operator a single garbled reply
_HAND_OVER = 2.0  # seconds that a worker waits for the one before it to release the port
_DUE = attrgetter("due")
_STOPPED = "The instrument was stopped"


class _NotTaken(BaseException):
    """`emit` raised. Not an Exception, so that no handler in a driver mistakes it for its own."""


def folder_of(state_dir: Path, key: Key) -> Path:
    """Where an instrument keeps what must outlast a restart."""
    return state_dir / "instruments" / quote(".".join(key), safe="")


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
        self._polled = {}
        for key, settings in instruments.items():
            folder = folder_of(state_dir, key)
            hand_on = partial(self._hand_on, key)
            station = Station(folder, self._line, hand_on, thermometers[key], self._stopping)
            self._polled[key] = PolledInstrument(settings, station)

    @property
    def working(self) -> bool:
        return self.is_alive() and not self._stopping.is_set()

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
        driver = self._polled[key].driver
        try:
            return driver.details() if driver else {}
        except Exception:
            log.exception("%s: the driver failed to give its details", "/".join(key))
            return {}

    def run(self) -> None:
        while self._predecessors:  # they may still hold the port
            self._predecessors.pop().join(_HAND_OVER)
        try:
            while not self._stopping.is_set():
                polled = min(self._polled.values(), key=_DUE)
                wait = polled.due - time.monotonic()
                if wait <= 0 and self._requests.empty():
                    self._poll(polled)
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

    def _poll(self, polled: PolledInstrument) -> None:
        started, every = time.monotonic(), polled.settings.every
        try:
            driver = polled.connected_driver()
            for sample in driver.poll():
                polled.station.emit(sample)
        except _NotTaken:
            # The poll is not resumed, so the driver never acknowledges the sample.
            polled.due = max(started + polled.retry_period, time.monotonic())
        except Exception as error:
            self._poll_failed(polled, started, self._recover(polled, error))
        else:
            polled.failures = 0
            polled.due = started if driver.listens else max(started + every, time.monotonic())

    def _poll_failed(self, polled: PolledInstrument, started: float, reason: str) -> None:
        polled.failures += 1
        now, every = time.monotonic(), polled.settings.every
        # After a long timeout, a second try would hold the fault back past three polls.
        if polled.failures == 1 and now - started < max(every, 1.0):
            polled.due = now + RETRY
            return
        polled.due = max(started + polled.retry_period, now)
        if polled.failures <= 2 or not polled.listens or now - polled.reported >= every:
            polled.reported = now
            with suppress(_NotTaken):
                polled.station.emit(Fault(reason))

    def _serve(self, key: Key, action: str, args: dict[str, Any], done: Done) -> None:
        polled = self._polled[key]
        try:
            message, result = polled.connected_driver().act(action, args)
        except Stopped:
            _answer(done, False, _STOPPED, {})
            raise
        except _NotTaken:
            _answer(done, False, "Fermwatch itself failed, not the instrument: see its log", {})
        except ValueError as error:
            _answer(done, False, str(error), {})
        except Exception as error:
            _answer(done, False, self._recover(polled, error), {})
        else:
            _answer(done, True, message, result)

    def _recover(self, polled: PolledInstrument, error: Exception) -> str:
        """Arranges a fresh start, and gives the reason to report."""
        for affected in self._polled.values() if isinstance(error, PortError) else [polled]:
            affected.disconnect()
        remote = self._line if self._line and "://" in self._line.settings.port else None
        if remote and all(other.failures for other in self._polled.values()):
            remote.close()  # a device server that lost power leaves a silent connection
        if isinstance(error, InstrumentError | InputError | OSError):
            return str(error)
        if not polled.failures:
            log.error("%s: the driver failed", polled.settings.label, exc_info=error)
        return f"Its driver failed ({type(error).__name__}: {error})"

    def _hand_on(self, key: Key, sample: Sample) -> None:
        if self._stopping.is_set():
            raise Stopped
        polled = self._polled[key]
        try:
            self._emit(key, polled.settings.scaled(sample))
        except Exception as error:
            if isinstance(error, NotStored) and not polled.emit_failing:
                log.warning("A spectrum from %s must wait: %s", "/".join(key), error)
            elif not polled.emit_failing:  # once, not at every poll
                log.exception("Fermwatch failed to take a sample from %s", "/".join(key))
            polled.emit_failing = True
            raise _NotTaken from error
        polled.emit_failing = False

    def _finish(self) -> None:
        self.stop()
        for polled in self._polled.values():
            polled.disconnect()
        if self._line:
            self._line.close()
        while not self._requests.empty():
            if request := self._requests.get():
                _answer(request[-1], False, _STOPPED, {})


def _answer(done: Done, ok: bool, message: str, result: dict[str, Any]) -> None:
    try:
        done(ok, message, result)
    except Exception:
        log.exception("Fermwatch failed to pass on an instrument's answer: %s", message)
