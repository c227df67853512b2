"""Numbers from an OPC UA server, as readings."""

import time
from collections.abc import Iterator

from asyncua import Node, ua

from fermwatch_device.driver import Station
from fermwatch_device.drivers import payloads
from fermwatch_device.drivers.mapped import as_sample, failed
from fermwatch_device.drivers.opcua.settings import OpcUaSettings
from fermwatch_device.drivers.opcua.subscriber import Subscriber, content_of, quality
from fermwatch_device.drivers.opcua.units import has_unit_to_check, wrong_unit
from fermwatch_device.durations import spoken
from fermwatch_device.instrument import float32_digits
from fermwatch_device.line import SLICE
from fermwatch_device.samples import (
    Reading,
    Sample,
)
from fermwatch_device.status import Status

NO_TIME = 1601  # the year of a time that is zero
AT_ONCE = 0.01  # seconds to wait for changes when a sample is due


class ValuesDriver(Subscriber):
    """A server reports only changes. While it is seen to be alive, the last value stands."""

    def __init__(self, settings: OpcUaSettings, station: Station) -> None:
        super().__init__(settings, station)
        self._values: dict[str, ua.DataValue] = {}
        self._changed: dict[str, tuple[str, float]] = {}  # each one's content, and since when
        self._unit_nodes: dict[str, Node] = {}
        self._wrong_units: dict[str, str | None] = {}
        self._due = 0.0

    def connect(self) -> None:
        self._values, self._due = {}, 0.0
        super().connect()
        self._unit_nodes = {
            quantity: node
            for quantity, variable in self.settings.nodes.items()
            if has_unit_to_check(self.settings, quantity)
            and (node := self.session.unit_node(variable.id))
        }

    def poll(self) -> Iterator[Sample]:
        self.retry_refused()
        wait = self._due - time.monotonic()
        for quantity, value in self.session.changes(min(wait, SLICE) if wait > 0 else AT_ONCE):
            if quantity in self._values and quality(value) != quality(self._values[quantity]):
                self._due = 0.0  # bad news does not wait
            self._values[quantity], content = value, repr(content_of(value))
            if quantity not in self._changed:
                self._changed[quantity] = content, time.monotonic() - self._age(quantity, value)
            elif self._changed[quantity][0] != content:
                self._changed[quantity] = content, time.monotonic()
        now, settings = time.monotonic(), self.settings
        has_all = len(self._values) + len(self.refused) == len(settings.nodes)
        if now >= self._due and (has_all or now - self.connected_at > settings.timeout):
            self.session.server_time()
            self._check_units()
            self._due = now + settings.every
            yield as_sample([self._reading(quantity, now) for quantity in settings.nodes])

    def _check_units(self) -> None:
        """For each sample, since a unit can be changed while the session lasts."""
        named = self.session.read_values(list(self._unit_nodes.values()))
        self._wrong_units = {
            quantity: wrong_unit(self.settings, quantity, unit)
            for quantity, unit in zip(self._unit_nodes, named, strict=True)
        }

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
        if mismatch := self._wrong_units.get(quantity):
            return failed(quantity, mismatch)
        value = self._values[quantity]
        status, reason = quality(value)
        if status not in (Status.NORMAL, Status.OFF_SPEC):
            return Reading(quantity, None, status, reason)
        if variable.max_age and now - self._changed[quantity][1] > variable.max_age:
            return failed(quantity, f"{variable.id} has not changed for {spoken(variable.max_age)}")
        content = content_of(value)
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
