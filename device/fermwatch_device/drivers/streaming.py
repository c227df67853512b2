"""What the spectrometers that send unasked have in common."""

import time
from collections.abc import Iterator
from typing import TypeVar

from fermwatch_device.driver import Driver, Station
from fermwatch_device.durations import Duration
from fermwatch_device.instrument import SerialInstrument
from fermwatch_device.samples import SPECTRUM, Fault, Sample


class Streaming(SerialInstrument, frozen=True, kw_only=True):
    baud: int = 115_200
    every: Duration = Duration(120)

    def measures(self) -> dict[str, str]:
        return {SPECTRUM: ""}


S = TypeVar("S", bound=Streaming)


class StreamDriver(Driver[S]):
    """Damaged input is dropped. It is a fault once nothing else has come for twice `every`."""

    listens = True

    def __init__(self, settings: S, station: Station) -> None:
        super().__init__(settings, station)
        self._heard = self._reported = time.monotonic()

    def receive(self, data: bytes) -> Iterator[Sample]:
        raise NotImplementedError

    def damage(self) -> str | None:
        """What was wrong with the input that was dropped since the last call, if any was."""
        raise NotImplementedError

    def poll(self) -> Iterator[Sample]:
        line, every = self.station.line, self.settings.every
        data = line.read()
        now = time.monotonic()
        if data:
            self._heard = now
            for sample in self.receive(data):
                self._reported = now
                yield sample
            if (reason := self.damage()) and now - self._reported > 2 * every:
                self._reported = now - every  # so the fault is repeated once in each period
                yield Fault(reason)
        elif "://" in self.settings.port and now - self._heard > self.settings.stale_after():
            self._heard = now
            line.close()  # a device server that lost power leaves a silent connection
            self.connect()
