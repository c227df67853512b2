"""Hamilton Arc sensors for pH and for optical cell density (Dencytee), over Modbus RTU.

Register numbers are those on the wire, one less than in Hamilton's manuals.
"""

import math
import struct
from array import array
from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal, NamedTuple, TypeVar

from msgspec import Meta

from fermwatch_device.driver import Driver, Station
from fermwatch_device.errors import InstrumentError
from fermwatch_device.instrument import float32_digits
from fermwatch_device.samples import Fault, Reading, Sample
from fermwatch_device.status import Status
from fermwatch_device.transport.modbus import Declined, ModbusDevice, ModbusInstrument

PRIMARY, TEMPERATURE, WARNINGS, ERRORS = 2089, 2409, 4735, 4799
CHANNEL_NAME, SENSOR_NAME = 2079, 1287
STANDARD_CALIBRATION, PRODUCT_CALIBRATION = 5157, 5317  # each: status, unit and value
# A product calibration is active, begun or assigned (manual 624300/05, 2.5.4 and 2.7.3.2.2).
PRODUCT_CALIBRATION_IN_USE = 0x1C000000
LAST_ADDRESS = 32
NOT_MEASURING = -999.0
BEYOND_MEASURING, BEYOND_OPERATING, CALIBRATION, WARNING, ERROR = 1, 2, 4, 8, 16
KELVIN, CELSIUS, FAHRENHEIT, PH, MILLIVOLT = 0x2, 0x4, 0x8, 0x1000, 0x200000

DensityUnit = Literal["AU", "a.u.", "NTU", "g/l", "PCV", "CFU", "million cells/ml", "OD"]
DENSITY_UNITS: dict[int, DensityUnit] = {
    0x10: "PCV",
    0x20: "AU",
    0x40: "a.u.",
    0x80: "NTU",
    0x100: "g/l",
    0x800000: "CFU",
    0x10000000: "million cells/ml",
    0x80000000: "OD",
}

Meanings = dict[tuple[int, int], str]  # by group (measurement, calibration, interface, hardware)


class Channel(NamedTuple):
    unit: int
    value: float
    status: int
    least: float
    most: float


def words(data: bytes) -> bytes:
    """Swaps each pair of bytes, which turns Hamilton's numbers and text little-endian, or back."""
    pairs = array("H", data)
    pairs.byteswap()
    return pairs.tobytes()


def channel(data: bytes) -> Channel:
    return Channel(*struct.unpack("<IfIff", words(data)))


def text(data: bytes) -> str:
    return words(data).partition(b"\0")[0].decode("latin-1").strip()


def celsius(found: Channel) -> float:
    if found.unit not in (KELVIN, CELSIUS, FAHRENHEIT):
        raise InstrumentError(f"Its temperature comes in an unknown unit, {found.unit:#x}")
    if found.unit == FAHRENHEIT:
        return (found.value - 32) / 1.8
    return found.value - 273.15 if found.unit == KELVIN else found.value


def describe(data: bytes, meanings: Meanings) -> str:
    groups = struct.unpack("<4I", words(data))
    known = [meaning for (group, mask), meaning in meanings.items() if groups[group] & mask]
    return ", ".join(known) or "code " + " ".join(f"{group:#x}" for group in groups)


class Hamilton(ModbusInstrument, frozen=True, kw_only=True):
    baud: int = 19_200
    stop_bits: Literal[1, 2] = 2
    address: Annotated[int, Meta(ge=1, le=LAST_ADDRESS)] = 1


class HamiltonPh(Hamilton, frozen=True, kw_only=True):
    def measures(self) -> dict[str, str]:
        return {"ph": "", "temperature": "°C"}

    def make_driver(self, station: Station) -> "PhDriver":
        return PhDriver(self, station)


class HamiltonDencytee(Hamilton, frozen=True, kw_only=True):
    unit: DensityUnit = "AU"  # that of the sensor's active correlation model

    def measures(self) -> dict[str, str]:
        # Hamilton means its temperature for watching the sensor, not the process.
        return {"cell_density": self.unit, "sensor_temperature": "°C"}

    def make_driver(self, station: Station) -> "DencyteeDriver":
        return DencyteeDriver(self, station)


H = TypeVar("H", bound=Hamilton)


class _ArcDriver(Driver[H]):
    warnings: ClassVar[Meanings]
    errors: ClassVar[Meanings]

    def __init__(self, settings: H, station: Station) -> None:
        super().__init__(settings, station)
        self.sensor = ModbusDevice(station.line, settings)

    def check_unit(self, unit: int) -> None:
        raise NotImplementedError

    def poll(self) -> Iterator[Sample]:
        main, thermal = (channel(self.sensor.read(start, 10)) for start in (PRIMARY, TEMPERATURE))
        self.check_unit(main.unit)
        yield self._judge(main, thermal)

    def _judge(self, main: Channel, thermal: Channel) -> Sample:
        if (main.status | thermal.status) & ERROR:
            return Fault(f"The sensor reports an error: {self._explain(ERRORS, self.errors)}")
        if any(
            one.value == NOT_MEASURING or not math.isfinite(one.value) for one in (main, thermal)
        ):
            why = f": {self._explain(WARNINGS, self.warnings)}" if main.status & WARNING else ""
            return Fault(f"The sensor is not measuring{why}")
        name, thermal_name = self.settings.measures()
        temperature = Reading(thermal_name, round(celsius(thermal), 3))
        if not thermal.least <= thermal.value <= thermal.most:
            reason = f"{celsius(thermal):.0f} °C is beyond the sensor's range"
            temperature = Reading(thermal_name, None, Status.OFF_SPEC, reason)
        return self._primary(name, main), temperature

    def _primary(self, name: str, main: Channel) -> Reading:
        value = float32_digits(main.value)
        if main.status & (BEYOND_MEASURING | BEYOND_OPERATING):
            return Reading(name, None, Status.OFF_SPEC, "The sensor is too hot or cold to measure")
        if not main.least <= main.value <= main.most:
            return Reading(name, None, Status.OFF_SPEC, f"{value:g} is beyond the sensor's range")
        if main.status & WARNING:
            reason = f"The sensor warns: {self._explain(WARNINGS, self.warnings)}"
            return Reading(name, value, Status.MAINTENANCE_REQUIRED, reason)
        if main.status & CALIBRATION and not self._calibration_is_sound():
            reason = "The sensor's last calibration needs attention"
            return Reading(name, value, Status.MAINTENANCE_REQUIRED, reason)
        return Reading(name, value)

    def _calibration_is_sound(self) -> bool:
        """Whether a product calibration, and nothing else, has set the status bit."""
        status = 0
        for start in (STANDARD_CALIBRATION, PRODUCT_CALIBRATION):
            try:
                status |= int.from_bytes(words(self.sensor.read(start, 6))[:4], "little")
            except Declined:
                return False
        return status != 0 and not status & ~PRODUCT_CALIBRATION_IN_USE

    def _explain(self, start: int, meanings: Meanings) -> str:
        return describe(self.sensor.read(start, 8), meanings)


class PhDriver(_ArcDriver[HamiltonPh]):
    warnings: ClassVar[Meanings] = {
        (1, 0x1): "calibration is recommended",
        (1, 0x2): "the last calibration failed",
    }
    errors: ClassVar[Meanings] = {
        (0, 0x1): "the pH reading failed",
        (0, 0x20): "glass resistance is too high",
        (0, 0x40): "glass resistance is too low",
        (0, 0x80): "reference resistance is too high",
        (0, 0x100): "reference resistance is too low",
        (0, 0x18000): "the auxiliary potential is out of range",
        (0, 0x60000): "the auxiliary resistance is out of range",
        (0, 0x2000000): "its temperature sensor is defective",
        (1, 0x2): "its quality is below 15 %",
        (3, 0x1000000): "its internal communication failed",
    }

    def check_unit(self, unit: int) -> None:
        if unit == MILLIVOLT:  # only the sensor's own calibration can turn that into pH
            raise InstrumentError("The sensor is set to report mV: set its unit to pH")
        if unit != PH:
            raise InstrumentError(f"It reports unit {unit:#x}, not pH: check its address")


class DencyteeDriver(_ArcDriver[HamiltonDencytee]):
    warnings: ClassVar[Meanings] = {
        (0, 0x80000000): "measuring is off",
        (0, 0x2000000): "it is below its temperature limit",
        (0, 0x4000000): "it is above its temperature limit",
    }
    errors: ClassVar[Meanings] = {
        (0, 0x1): "the density reading failed",
        (0, 0x2000000): "its temperature sensor is defective",
    }

    def check_unit(self, unit: int) -> None:
        if unit not in DENSITY_UNITS:
            raise InstrumentError(f"It reports unit {unit:#x}, no cell density: check its address")
        if (found := DENSITY_UNITS[unit]) != self.settings.unit:
            raise InstrumentError(
                f"The sensor reports {found}, which does not convert to {self.settings.unit}: "
                f'set unit = "{found}", or choose another correlation model in the sensor'
            )
