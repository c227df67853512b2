"""Atlas Scientific EZO-pH and EZO-RTD circuits, in UART mode."""

import time
from collections import deque
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, TypeVar

from msgspec import Meta

from fermwatch_device.driver import Details, Driver, Outcome, Station
from fermwatch_device.drivers.ezo_calibration import Calibration
from fermwatch_device.drivers.ezo_protocol import Circuit, UnknownCommand
from fermwatch_device.durations import DAY, Duration
from fermwatch_device.errors import InstrumentError
from fermwatch_device.instrument import SerialInstrument
from fermwatch_device.samples import Fault, Reading, Sample
from fermwatch_device.status import Status

_SAME_IN_FAHRENHEIT = -40.0  # °C: near this, a change of scale causes no jump
_MAX_READINGS = 4  # in one poll, to find two that agree
_RECENT_POLLS, _TOO_MANY_UNSTEADY = 12, 4
_THERMOMETER_WAIT = 5.0  # seconds that the first pH reading waits for a temperature
_UNSTEADY = "Its readings swing within seconds: check that the probe is plugged in, and isolated"
DEFAULT_CELSIUS = 25.0  # what a pH circuit compensates for until it is told
UNCOMPENSATED = (
    f"With no thermometer, pH is compensated for {DEFAULT_CELSIUS:g} °C. "
    "Give the probe the vessel's usual `temperature` in the config"
)


class Ezo(SerialInstrument, frozen=True, kw_only=True):
    calibrate_every: Duration  # "0d": never due
    timeout: Duration = Duration(2)  # a reading takes 0.9 s


class EzoPh(Ezo, frozen=True, kw_only=True):
    calibrate_every: Duration = Duration(30 * DAY)
    temperature: Annotated[float, Meta(ge=-5, le=130)] | None = None  # °C, with no thermometer

    def measures(self) -> dict[str, str]:
        return {"ph": ""}

    def make_driver(self, station: Station) -> "PhDriver":
        return PhDriver(self, station)


class EzoRtd(Ezo, frozen=True, kw_only=True):
    calibrate_every: Duration = Duration(365 * DAY)

    def measures(self) -> dict[str, str]:
        return {"temperature": "°C"}

    def make_driver(self, station: Station) -> "RtdDriver":
        return RtdDriver(self, station)


E = TypeVar("E", bound=Ezo)


class _EzoDriver(Driver[E]):
    kind: ClassVar[str]  # as the circuit names itself
    agreement: ClassVar[float]  # two readings this close confirm each other
    jump: ClassVar[float]  # more than noise ever parts two readings

    def __init__(self, settings: E, station: Station) -> None:
        super().__init__(settings, station)
        self.circuit = Circuit(station.line, settings.timeout)
        self.calibration = Calibration(self.circuit, self.kind, station, settings.calibrate_every)
        self._last: float | None = None
        self._paused = False  # for a calibration
        self.unsteady: deque[bool] = deque(maxlen=_RECENT_POLLS)  # for each poll

    def connect(self) -> None:
        self._last, self._paused = None, False
        found = self.circuit.wake()
        if found.lower() != self.kind.lower():
            raise InstrumentError(
                f"This is an EZO-{found} circuit, not an EZO-{self.kind}: check the port"
            )
        self.calibration.refresh()

    def poll(self) -> Iterator[Sample]:
        if self.calibration.under_way():
            self._paused = True
            yield Fault("It is being calibrated", Status.CHECK_FUNCTION)
            return
        if self._paused:  # its settings may have changed while no reading was taken
            self.connect()
        self._resynchronise()
        value = self._confirmed()
        supply_fault, self.circuit.supply_fault = self.circuit.supply_fault, None
        reading = self.judge(value)
        if isinstance(reading, Fault):
            yield reading
        elif doubt := self.calibration.doubt(value) or reading.reason or supply_fault:
            yield (Reading(reading.quantity, value, Status.OFF_SPEC, doubt),)
        elif due := self.maintenance():
            yield (Reading(reading.quantity, value, Status.MAINTENANCE_REQUIRED, due),)
        else:
            yield (reading,)

    def act(self, action: str, args: dict[str, Any]) -> Outcome:
        self._resynchronise()
        return self.calibration.act(action, args, self.measure)

    def details(self) -> Details:
        return self.calibration.details()

    def measure(self, celsius: float | None = None) -> float:
        raise NotImplementedError

    def judge(self, value: float) -> Reading | Fault:
        raise NotImplementedError

    def maintenance(self) -> str | None:
        """What someone must see to, though the value may still be used."""
        return self.calibration.due()

    def _resynchronise(self) -> None:
        if self.circuit.spoke_unasked():  # it was reset, or swapped for another
            self.connect()

    def _confirmed(self) -> float:
        """Replies have no checksum, so a reading counts only if another agrees with it.

        A noisy probe, or a vessel that changes fast, may give no such pair. The middle one of three
        readings is then taken, since one damaged reply cannot move it beyond the other two.
        """
        earlier = [] if self._last is None else [self._last]
        fresh: list[float] = []
        for _ in range(_MAX_READINGS):
            value = self.measure()
            if any(abs(value - other) <= self.agreement for other in earlier + fresh):
                self.unsteady.append(False)
                self._last = value
                return value
            fresh.append(value)
            if len(three := fresh[-3:]) == 3:
                low, middle, high = sorted(three)
                if min(middle - low, high - middle) <= self.jump:
                    self.unsteady.append(middle != three[1])  # in a true change, they are in order
                    self._last = middle
                    return middle
        self.unsteady.append(True)
        raise InstrumentError("Its readings jump about: check the probe and its cable")


class PhDriver(_EzoDriver[EzoPh]):
    kind, agreement, jump = "pH", 0.02, 0.2

    def __init__(self, settings: EzoPh, station: Station) -> None:
        super().__init__(settings, station)
        stated = settings.temperature
        self._assumed = DEFAULT_CELSIUS if stated is None else stated
        self._celsius, self._compensated = self._assumed, True
        self._has_rt = True  # the command that takes a temperature and gives a reading
        self._patient_until = time.monotonic() + min(_THERMOMETER_WAIT, settings.stale_after() / 2)

    def connect(self) -> None:
        self._has_rt = True
        super().connect()

    def measure(self, celsius: float | None = None) -> float:
        if celsius is None:
            celsius = self._vessel_temperature()
        # Sent with every reading, because the circuit forgets it when it loses power.
        if self._has_rt:
            try:
                return self.circuit.reading(f"RT,{celsius:.2f}")
            except UnknownCommand:  # early firmware
                self._has_rt = False
        self.circuit.command(f"T,{celsius:.2f}")
        return self.circuit.reading("R")

    def judge(self, value: float) -> Reading | Fault:
        if not 0 < value < 14:  # the circuit stops at the ends of its range
            return Fault(f"It reads pH {value:g}, the end of its range: check the probe's cable")
        if self.unsteady.count(True) >= _TOO_MANY_UNSTEADY:
            return Reading("ph", value, Status.OFF_SPEC, _UNSTEADY)
        if self._compensated:
            return Reading("ph", value)
        reason = f"The thermometer has no value, so pH is compensated for {self._celsius:.1f} °C"
        return Reading("ph", value, Status.OFF_SPEC, reason)

    def maintenance(self) -> str | None:
        is_known = self.station.thermometer.fitted or self.settings.temperature is not None
        return super().maintenance() or (None if is_known else UNCOMPENSATED)

    def _vessel_temperature(self) -> float:
        thermometer = self.station.thermometer
        while (celsius := thermometer.celsius) is None and thermometer.fitted:
            if time.monotonic() > self._patient_until:
                self._compensated = False
                return self._celsius
            self.station.pause(0.02)
        self._patient_until, self._compensated = 0.0, True
        self._celsius = self._assumed if celsius is None else celsius
        return self._celsius


class RtdDriver(_EzoDriver[EzoRtd]):
    kind, agreement, jump = "RTD", 0.05, 0.9

    def connect(self) -> None:
        super().connect()
        if not self._in_celsius():
            self._set_celsius()

    def _confirmed(self) -> float:
        """A reading carries no unit, so a jump may be a change of scale."""
        before = self._last
        value = super()._confirmed()
        jumped = before is not None and abs(value - before) > self.jump
        jump_hidden = abs(value - _SAME_IN_FAHRENHEIT) < 3 * self.jump
        if (jumped or jump_hidden) and not self._in_celsius():
            self._set_celsius()
            self._last = None
            return super()._confirmed()
        return value

    def _set_celsius(self) -> None:
        self.circuit.command("S,c")
        if not self._in_celsius():
            raise InstrumentError("The circuit does not change to Celsius")

    def _in_celsius(self) -> bool:
        # Asked twice: "k" is one bit from "c", and every later reading rests on the answer.
        return all(self.circuit.query("S,?") == ["c"] for _ in range(2))

    def measure(self, celsius: float | None = None) -> float:
        return self.circuit.reading("R")

    def judge(self, value: float) -> Reading | Fault:
        if not -126 < value < 1254:  # with no probe it reports -1023
            return Fault("No probe is connected to the circuit, or its cable is broken")
        return Reading("temperature", value)
