"""An array on an OPC UA server, as spectra."""

import math
import time
from collections.abc import Iterator
from datetime import datetime

import numpy as np
from asyncua import ua

from fermwatch_device.driver import Details, Station
from fermwatch_device.drivers.opcua.session import KEEP_ALIVE
from fermwatch_device.drivers.opcua.settings import OpcUaSettings
from fermwatch_device.drivers.opcua.subscriber import Subscriber, content_of, quality
from fermwatch_device.durations import spoken
from fermwatch_device.line import SLICE
from fermwatch_device.samples import (
    MAX_POINTS,
    SPECTRUM,
    Axis,
    Fault,
    Floats,
    Sample,
    Spectrum,
    is_monotonic,
)
from fermwatch_device.status import Status

ALIVE_PERIOD = 5 * KEEP_ALIVE  # between two checks that the server runs


class SpectrumDriver(Subscriber):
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
            self._alive_due = time.monotonic() + min(self.settings.every, ALIVE_PERIOD)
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
    content = content_of(value)
    if not isinstance(content, list) or not 2 <= len(content) <= MAX_POINTS:
        return None
    if not isinstance(content[0], int | float):
        return None
    values = np.array(content, float)
    return values if np.isfinite(values).all() else None
