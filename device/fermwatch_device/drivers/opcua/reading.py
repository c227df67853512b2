"""From an OPC UA server's values and their quality to readings and spectra."""

import math
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import numpy as np
from asyncua import ua

from fermwatch_device.driver import Details, Driver, Station
from fermwatch_device.drivers import payloads
from fermwatch_device.drivers.mapped import as_sample, failed
from fermwatch_device.drivers.opcua.session import KEEP_ALIVE, LoginRefused, Session
from fermwatch_device.drivers.opcua.settings import OpcUaSettings
from fermwatch_device.durations import MINUTE, spoken
from fermwatch_device.errors import InstrumentError
from fermwatch_device.instrument import float32_digits
from fermwatch_device.line import SLICE
from fermwatch_device.samples import (
    MAX_POINTS,
    SPECTRUM,
    Axis,
    Fault,
    Floats,
    Reading,
    Sample,
    Spectrum,
    is_monotonic,
)
from fermwatch_device.status import Status

LOGIN_PAUSE = MINUTE  # after a refused login, lest the account be locked
RESUBSCRIBE = MINUTE  # while the server lacks one of the nodes, as during a PLC's download
SHORTEST_PERIOD = 0.05
NO_TIME = 1601  # the year of a time that is zero

# OPC 10000-8, 7.3. Any other Good is NORMAL, Uncertain is OFF_SPEC, and Bad is a FAILURE.
_NOT_MEASURED = {
    "GoodLocalOverride": Status.CHECK_FUNCTION,
    "UncertainSubstituteValue": Status.CHECK_FUNCTION,
    "UncertainSimulatedValue": Status.CHECK_FUNCTION,
    "BadOutOfService": Status.CHECK_FUNCTION,
    "UncertainInitialValue": Status.FAILURE,
    "UncertainLastUsableValue": Status.FAILURE,
    "UncertainNoCommunicationLastUsableValue": Status.FAILURE,
}
_UNCERTAIN, _BAD, _CODE = 0x4000_0000, 0x8000_0000, 0xFFFF_0000  # the rest of it are flags


def quality(value: ua.DataValue) -> tuple[Status, str | None]:
    """With NORMAL and OFF_SPEC, the value is one to use."""
    code = (value.StatusCode.value if value.StatusCode else 0) & _CODE
    name = ua.StatusCode(code).name
    usual = (
        Status.FAILURE if code & _BAD else Status.OFF_SPEC if code & _UNCERTAIN else Status.NORMAL
    )
    status = _NOT_MEASURED.get(name, usual)
    return status, None if status is Status.NORMAL else f"The server marks it as {name}"


def _content(value: ua.DataValue) -> Any:
    return value.Value.Value if value.Value else None


class _Subscriber(Driver[OpcUaSettings]):
    listens = True

    def __init__(self, settings: OpcUaSettings, station: Station) -> None:
        super().__init__(settings, station)
        self._session: Session | None = None
        self._login_refused: tuple[float, LoginRefused] | None = None
        self.refused: dict[str, str] = {}  # by quantity: why it could not be subscribed to
        self.connected_at = 0.0

    @property
    def session(self) -> Session:
        assert self._session
        return self._session

    def connect(self) -> None:
        if self._login_refused and time.monotonic() - self._login_refused[0] < LOGIN_PAUSE:
            raise InstrumentError(str(self._login_refused[1]))
        settings = self.settings
        self._session = Session(settings, self.station.stopping, self.connected_at > 0)
        try:
            self._session.open()
        except LoginRefused as error:
            self._login_refused = time.monotonic(), error
            raise
        ids = {quantity: variable.id for quantity, variable in settings.nodes.items()}
        period = min(max(settings.every / 2, SHORTEST_PERIOD), KEEP_ALIVE)
        self.refused = {
            quantity: f"The server will not give {ids[quantity]} ({name}): check that id"
            for quantity, name in self._session.subscribe(ids, period).items()
        }
        self.connected_at = time.monotonic()

    def close(self) -> None:
        session, self._session = self._session, None
        if session:
            session.close()

    def retry_refused(self) -> None:
        if self.refused and time.monotonic() - self.connected_at > RESUBSCRIBE:
            self.close()
            self.connect()


class ValuesDriver(_Subscriber):
    """A server reports only changes. While it is seen to be alive, the last value stands."""

    def __init__(self, settings: OpcUaSettings, station: Station) -> None:
        super().__init__(settings, station)
        self._values: dict[str, ua.DataValue] = {}
        self._changed: dict[str, tuple[str, float]] = {}  # each one's content, and since when
        self._due = 0.0

    def connect(self) -> None:
        self._values, self._due = {}, 0.0
        super().connect()

    def poll(self) -> Iterator[Sample]:
        self.retry_refused()
        wait = self._due - time.monotonic()
        for quantity, value in self.session.changes(min(wait, SLICE) if wait > 0 else 0.01):
            if quantity in self._values and quality(value) != quality(self._values[quantity]):
                self._due = 0.0  # bad news does not wait
            self._values[quantity], content = value, repr(_content(value))
            if quantity not in self._changed:
                self._changed[quantity] = content, time.monotonic() - self._age(quantity, value)
            elif self._changed[quantity][0] != content:
                self._changed[quantity] = content, time.monotonic()
        now, settings = time.monotonic(), self.settings
        has_all = len(self._values) + len(self.refused) == len(settings.nodes)
        if now >= self._due and (has_all or now - self.connected_at > settings.timeout):
            self.session.server_time()
            self._due = now + settings.every
            yield as_sample([self._reading(quantity, now) for quantity in settings.nodes])

    def _age(self, quantity: str, first: ua.DataValue) -> float:
        """By the server's own clock, so that a restart does not make a frozen value good again."""
        changed = first.SourceTimestamp
        if not self.settings.nodes[quantity].max_age or not changed or changed.year == NO_TIME:
            return 0.0
        now = self.session.server_time()
        return max((now - changed).total_seconds(), 0.0) if now else 0.0

    def _reading(self, quantity: str, now: float) -> Reading:
        variable = self.settings.nodes[quantity]
        if quantity not in self._values:
            silent = f"The server has sent no value for {variable.id}"
            return failed(quantity, self.refused.get(quantity, silent))
        status, reason = quality(self._values[quantity])
        if status not in (Status.NORMAL, Status.OFF_SPEC):
            return Reading(quantity, None, status, reason)
        if variable.max_age and now - self._changed[quantity][1] > variable.max_age:
            return failed(quantity, f"{variable.id} has not changed for {spoken(variable.max_age)}")
        value = self._values[quantity]
        content = _content(value)
        raw = float(content) if isinstance(content, int | float) else payloads.number(content)
        if raw is None:
            found = "an array" if isinstance(content, list) else payloads.shown(content)
            return failed(quantity, f"{variable.id} is {found}, not a number")
        if value.Value and value.Value.VariantType is ua.VariantType.Float:
            raw = float32_digits(raw)
        reading = variable.reading(quantity, raw)
        return (
            reading if reading.value is None else Reading(quantity, reading.value, status, reason)
        )


class SpectrumDriver(_Subscriber):
    """Each change of the array is one spectrum. One that only stands there is no new one."""

    def __init__(self, settings: OpcUaSettings, station: Station) -> None:
        super().__init__(settings, station)
        self._variable = settings.nodes[SPECTRUM]
        self._axis: Axis | None = None
        self._last: Floats | None = None
        self._is_first, self._alive_due, self._waiting = True, 0.0, ""

    def connect(self) -> None:
        self._is_first = True
        super().connect()

    def poll(self) -> Iterator[Sample]:
        self.retry_refused()
        changes = self.session.changes(SLICE)
        if time.monotonic() >= self._alive_due:
            self.session.server_time()
            self._alive_due = time.monotonic() + min(self.settings.every, 5 * KEEP_ALIVE)
            if self.refused:
                yield Fault(self.refused[SPECTRUM])
        for _, value in changes:
            is_first, self._is_first = self._is_first, False
            sample = self._sample(value)
            if isinstance(sample, Fault):
                yield sample
                continue
            is_repeat = self._last is not None and np.array_equal(sample.values, self._last)
            self._last = sample.values
            if not is_repeat and (not is_first or self._is_recent(value.SourceTimestamp)):
                self._waiting = ""
                yield sample

    def details(self) -> Details:
        return {"waiting": self._waiting} if self._waiting else {}

    def _is_recent(self, measured: datetime | None) -> bool:
        """By the server's own clock."""
        now = self.session.server_time()
        age = (now - measured).total_seconds() if now and measured else math.inf
        how_old = f"{spoken(age)} old" if math.isfinite(age) else "of unknown age"
        self._waiting = f"The server's last spectrum is {how_old}, so a new one must come"
        return age <= self.settings.every

    def _sample(self, value: ua.DataValue) -> Spectrum | Fault:
        status, reason = quality(value)
        if status is not Status.NORMAL:
            return Fault(reason or "", status)
        variable = self._variable
        if (values := _array(value)) is None:
            return Fault(f"{variable.id} is not an array of 2 to {MAX_POINTS} finite numbers")
        points = None
        if variable.axis:  # read each time, since an analyser's range can be changed
            points = _array(self.session.read(variable.axis))
            if points is None or len(points) != len(values) or not is_monotonic(points):
                return Fault(f"{variable.axis} is no axis for a spectrum of {len(values)} points")
        elif variable.first is not None and variable.last is not None:
            points = np.linspace(variable.first, variable.last, len(values))
        if points is not None and not (self._axis and np.array_equal(self._axis.points, points)):
            self._axis = Axis(points, variable.axis_unit)
        return Spectrum(values * variable.scale + variable.offset, self._axis, variable.unit or "")


def _array(value: ua.DataValue) -> Floats | None:
    content = _content(value)
    if not isinstance(content, list) or not 2 <= len(content) <= MAX_POINTS:
        return None
    if not isinstance(content[0], int | float):
        return None
    values = np.array(content, float)
    return values if np.isfinite(values).all() else None
