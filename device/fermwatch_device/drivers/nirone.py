"""Spectral Engines NIRONE: text commands, and a spectrum of bare floats with no checksum."""

import re
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from fermwatch_device.driver import Station
from fermwatch_device.drivers.jumps import JUMPING, DamageRecord, JumpCheck
from fermwatch_device.drivers.referenced import EVERY, MEASURES, Average, ReferencedDriver
from fermwatch_device.durations import Duration
from fermwatch_device.errors import InstrumentError
from fermwatch_device.instrument import SerialInstrument
from fermwatch_device.samples import Axis, Floats, Sample, Spectrum

REPLY_TIME = 1.0  # seconds
_BITS_PER_BYTE = 10  # on the line, with the start and stop bits
_WAKING = 0.2  # seconds of quiet, after which its answer to the wake-up call is over
_STRAY_BYTES = 0.03  # seconds for which a spectrum may be followed by bytes that were added to it
_LONGEST_SCAN = 30.0  # seconds
_FINEST_STEP = 0.1  # nm


class Nirone(SerialInstrument, frozen=True, kw_only=True):
    baud: int = 115_200
    every: Duration = EVERY
    average: Average = 1
    points: Annotated[int, Meta(ge=2, le=512)] = 101
    low: float | None = None  # nm; the sensor's own range unless given
    high: float | None = None
    lamp: Annotated[int, Meta(ge=0, le=100)] = 100  # %
    warm_up: Duration = Duration(0.5)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise ValueError("low must be below high")

    def measures(self) -> dict[str, str]:
        return MEASURES

    def make_driver(self, station: Station) -> "NironeDriver":
        return NironeDriver(self, station)


def number(reply: str) -> float:
    """From `<label>: <number>`. The labels are not documented."""
    if found := re.fullmatch(r".*:\s*(\d{1,9}(?:\.\d*)?(?:[eE][+-]?\d\d?)?)\s*[a-z]*", reply):
        return float(found[1])
    raise InstrumentError(f"It answers {reply!r} where a number is due: check the baud rate")


def intensities(data: bytes, after: bytes) -> Floats:
    """`after` is whatever followed the data. Only the count can show that bytes were added."""
    if after not in (b"", b"\r\n"):
        raise InstrumentError("It sent more bytes than a spectrum has: check the wiring")
    with np.errstate(invalid="ignore"):
        return np.frombuffer(data, "<f4").astype(np.float64)


class NironeDriver(ReferencedDriver[Nirone]):
    dark_scan = "lamp off"

    def __init__(self, settings: Nirone, station: Station) -> None:
        super().__init__(settings, station)
        self._jumps, self._record = JumpCheck(), DamageRecord()

    def poll(self) -> Iterator[Sample]:
        for sample in super().poll():
            if not isinstance(sample, Spectrum):
                yield sample
                continue
            # As transmittance: in a water band, noise alone makes the absorbance jump.
            is_sound = self._jumps.passes(10**-sample.values)
            self._record.add(damaged=not is_sound)
            if not is_sound:
                raise InstrumentError(JUMPING)
            yield replace(sample, doubt=self._record.doubt)

    def connect(self) -> None:
        settings, line = self.settings, self.station.line
        line.write(b"\r!\r")
        line.discard(_WAKING)
        lowest, highest = number(self._twice("h3")), number(self._twice("h4"))
        low, high = settings.low or lowest, settings.high or highest
        if not 0 < lowest <= low <= high - _FINEST_STEP * (settings.points - 1) or high > highest:
            raise InstrumentError(
                f"It covers {lowest:g} to {highest:g} nm: set `low` and `high` within that, "
                f"with at least {_FINEST_STEP} nm between points"
            )
        self._wavelengths = Axis(np.linspace(low, high, settings.points).round(1), "nm")

    def scans(self, lamp: bool) -> list[Spectrum]:
        # All of this each time: the sensor may have been swapped or lost power, and not say so.
        self.station.line.discard()
        serial = self.facts["serial_number"] = self._twice("h2").rpartition(":")[2].strip()
        self.setup = f"{serial}, lamp {self.settings.lamp} % for {self.settings.warm_up:g} s"
        for index, nm in enumerate(self._wavelengths.points):
            self._ask(f"W{index},{nm:.1f}")
        expected = min(max(number(self._ask("E0")) / 1000, 0), _LONGEST_SCAN)
        self._ask(f"LI{self.settings.lamp if lamp else 0}")
        self.station.pause(self.settings.warm_up)
        scans = [self._one_scan(expected) for _ in range(self.settings.average)]
        self._ask("LI0")
        return scans

    def close(self) -> None:
        self.station.line.write(b"LI0\r")  # the lamp must not be left to heat the sample

    def _one_scan(self, expected: float) -> Spectrum:
        line, count = self.station.line, self.settings.points
        if "ready" not in (reply := self._ask("XM", 2 * expected + 2 * REPLY_TIME)).lower():
            raise InstrumentError(f"It answers {reply!r} to the command to scan")
        line.write(f"Xm0,{count}\r".encode())
        size = 4 * count
        data = line.read_exactly(size, REPLY_TIME + _BITS_PER_BYTE * size / self.settings.baud)
        try:
            return Spectrum(intensities(data, line.read(_STRAY_BYTES)), self._wavelengths)
        except InstrumentError:
            self._record.add(damaged=True)
            raise

    def _ask(self, command: str, timeout: float = REPLY_TIME) -> str:
        self.station.line.write(f"{command}\r".encode())
        return self.station.line.read_until(b"\r\n", timeout).decode(errors="replace").strip()

    def _twice(self, command: str) -> str:
        if (reply := self._ask(command)) != self._ask(command):
            raise InstrumentError("Its replies are garbled: check the baud rate and the wiring")
        return reply
