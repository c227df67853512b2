"""DS18B20 thermometers, through Linux's 1-Wire driver."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from fermwatch_device.driver import Driver, Station
from fermwatch_device.errors import InstrumentError
from fermwatch_device.instrument import Instrument
from fermwatch_device.samples import Reading, Sample

DEVICES = Path("/sys/bus/w1/devices")
MAX_BYTES = 256
JUMP = 2.0  # K: a change that is believed only once a second reading confirms it
_SCRATCHPAD = re.compile(rb"((?:[0-9a-f]{2} +){9})t=(-?\d{1,6})")


class Ds18b20(Instrument, frozen=True, kw_only=True):
    path: Path  # the sensor's folder, such as /sys/bus/w1/devices/28-0316a2795cff

    def measures(self) -> dict[str, str]:
        return {"temperature": "°C"}

    @property
    def file(self) -> Path:
        return self.path if self.path.name == "w1_slave" else self.path / "w1_slave"

    def connection(self) -> str:
        return os.path.realpath(self.file.parent)

    def make_driver(self, station: Station) -> "Ds18b20Driver":
        return Ds18b20Driver(self, station)


def parse(content: bytes) -> float:
    """°C from the two lines of w1_slave."""
    lines = [line.strip() for line in content.splitlines()]
    if len(lines) != 2 or not (found := _SCRATCHPAD.fullmatch(lines[1])):
        raise InstrumentError("The sensor is not ready, or is gone: check its wiring")
    scratchpad, thousandths = bytes.fromhex(found[1].decode()), int(found[2])
    sixteenths = int.from_bytes(scratchpad[:2], "little", signed=True)
    if not lines[0].endswith(b"YES") or abs(sixteenths * 62.5 - thousandths) > 1:
        raise InstrumentError("Its data arrives damaged: check its cable and pull-up resistor")
    if not any(scratchpad):  # passes the CRC
        raise InstrumentError("It sends only zeros: check its data wire and pull-up resistor")
    if thousandths == 85_000:  # always: some copies of the chip give no other sign
        raise InstrumentError("It gives 85 °C, its value at power-on: check its supply")
    if not -55_000 <= thousandths <= 125_000:
        raise InstrumentError("It has too little power to measure: check its supply")
    return thousandths / 1000


class Ds18b20Driver(Driver[Ds18b20]):
    _last: float | None = None

    def poll(self) -> Iterator[Sample]:
        """Its CRC has only 8 bits, so one in 256 badly damaged readings passes that."""
        value = self._read()
        if self._last is None or abs(value - self._last) > JUMP:
            first, value = value, self._read()
            if abs(value - first) > JUMP:
                raise InstrumentError("Its readings jump about: check its cable")
        self._last = value
        yield (Reading("temperature", value),)

    def _read(self) -> float:
        try:
            with self.settings.file.open("rb") as file:
                return parse(file.read(MAX_BYTES))
        except FileNotFoundError:
            raise InstrumentError(
                f"{self.settings.path} is gone: check the sensor's wiring, or see `fermwatch ports`"
            ) from None
