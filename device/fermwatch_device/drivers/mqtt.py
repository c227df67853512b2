"""A sensor that publishes on MQTT: plain numbers, or JSON."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta

from fermwatch_device.driver import Details, Driver, Station
from fermwatch_device.drivers import payloads
from fermwatch_device.drivers.mapped import MAX_QUANTITIES, Mapped, as_sample, failed, units_of
from fermwatch_device.durations import MINUTE, Duration, spoken
from fermwatch_device.errors import InstrumentError
from fermwatch_device.line import SLICE
from fermwatch_device.samples import Reading, Sample
from fermwatch_device.transport.mqtt import (
    MAX_PAYLOAD,
    MqttConnection,
    MqttInstrument,
    Received,
    check_topic,
)
from fermwatch_device.units import Quantity, same_unit

SHORTEST_PERIOD = 0.05  # seconds between two samples. Of a faster flood, the newest counts
RECONNECT = 1.0  # seconds between tries, while the last readings still hold
COARSEST_STAMP = 1.5  # seconds for which two new messages may have the same time
CLOCK_ERROR = 5.0  # seconds by which a well-set clock may be ahead of the node's
JsonPath = Annotated[str, Meta(max_length=200)]


class Field(Mapped, frozen=True):
    path: JsonPath = ""  # empty for a message that is just the number
    topic: str = ""  # if it is not the instrument's
    unit_path: JsonPath = ""  # where the message names its unit, which must then be `unit`


class Mqtt(MqttInstrument, frozen=True, kw_only=True):
    every: Duration = Duration(MINUTE)
    topic: str = ""
    fields: Annotated[dict[Quantity, Field], Meta(min_length=1, max_length=MAX_QUANTITIES)]
    time: JsonPath | bool = True  # where a message has its time; true looks under the usual names

    def __post_init__(self) -> None:
        super().__post_init__()
        for quantity in self.fields:
            check_topic(self.topic_of(quantity))

    def topic_of(self, quantity: str) -> str:
        return self.fields[quantity].topic or self.topic

    def measures(self) -> dict[str, str]:
        return units_of(self.fields)

    def make_driver(self, station: Station) -> "MqttDriver":
        return MqttDriver(self, station)


@dataclass
class _FieldState:
    """What is known of one field."""

    at: float  # of its last reading, or of the start, on the monotonic clock
    reading: Reading | None = None
    stamp: payloads.Stamp | None = None
    stamped: float = 0.0  # when that stamp first came
    why_none: str = ""  # why the last message on its topic gave no reading


class MqttDriver(Driver[Mqtt]):
    listens = True

    def __init__(self, settings: Mqtt, station: Station) -> None:
        super().__init__(settings, station)
        self._connection = MqttConnection(settings.broker_settings(), station.stopping)
        self._heard = {quantity: _FieldState(time.monotonic()) for quantity in settings.fields}
        self._units = settings.scaled_units()
        self._patience = settings.stale_after() - 2 * SLICE  # so that our reason comes first
        self._is_open = False

    def poll(self) -> Iterator[Sample]:
        news: dict[str, Reading] = {}
        for received in self._receive():
            news |= self._readings(received)
        now = time.monotonic()
        for quantity, heard in self._heard.items():
            if quantity not in news and now - heard.at > self._patience:
                news[quantity] = failed(quantity, heard.why_none or self._silence(quantity))
            if quantity in news:
                heard.at, heard.reading = now, news[quantity]
        if news:
            # A field that has failed is in each sample, or the others would clear the alarm.
            last = (heard.reading for heard in self._heard.values())
            sample = [one for one in last if one and (one.quantity in news or one.value is None)]
            yield as_sample(sample) if len(sample) == len(self._heard) else tuple(sample)
            self.station.pause(SHORTEST_PERIOD)

    def details(self) -> Details:
        """For `check`, which may not wait as long as a slow device takes."""
        waiting = [quantity for quantity, heard in self._heard.items() if not heard.reading]
        if not waiting:
            return {}
        quantity = waiting[0]
        return {"waiting": self._heard[quantity].why_none or self._silence(quantity)}

    def close(self) -> None:
        self._is_open = False
        self._connection.close()

    def _receive(self) -> list[Received]:
        """A short outage of the broker does not void what a slow device has sent."""
        try:
            if not self._is_open:
                self._connection.open(sorted(set(map(self.settings.topic_of, self._heard))))
                self._is_open = True
            return self._connection.receive()
        except InstrumentError:
            soonest = time.monotonic() + RECONNECT - self._patience
            holding = (heard for heard in self._heard.values() if heard.at > soonest)
            if not any(heard.reading and heard.reading.value is not None for heard in holding):
                raise
            self.close()
            self.station.pause(RECONNECT)
            return []

    def _readings(self, received: Received) -> dict[str, Reading]:
        if not received.payload:  # it only clears a retained message
            return {}
        too_long = len(received.payload) > MAX_PAYLOAD
        message = f"over {MAX_PAYLOAD} bytes" if too_long else payloads.parse(received.payload)
        readings = {}
        for quantity, heard in self._heard.items():
            if self.settings.topic_of(quantity) != received.topic:
                continue
            try:
                reading = self._read(quantity, message)
                heard.why_none = self._why_not_fresh(heard, received, message)
            except payloads.Missing as error:
                heard.why_none = f"The message on {received.topic} {error}"
                # Some devices send other kinds of message in between, on the same topic.
                if not heard.reading and not received.retained:
                    readings[quantity] = failed(quantity, heard.why_none)
                continue
            if not heard.why_none:
                readings[quantity] = reading
            elif received.retained:
                heard.why_none += f" ({reading.reason or f'{quantity} {reading.value:g}'})"
        return readings

    def _read(self, quantity: str, message: Any) -> Reading:
        field, topic = self.settings.fields[quantity], self.settings.topic_of(quantity)
        found = payloads.find(message, field.path)
        if (raw := payloads.number(found)) is None:
            cause = f"On {topic}, {quantity} is {payloads.shown(found)}, not a number"
            if isinstance(found, dict):
                cause += f": give the path of {payloads.shown(', '.join(found))}"
            return failed(quantity, cause)
        if field.unit_path:
            stated, unit = payloads.find(message, field.unit_path), self._units[quantity]
            if not same_unit(str(stated), unit):
                cause = f"It sends {quantity} in {payloads.shown(stated)}, but `unit` is {unit}"
                return failed(quantity, cause)
        return field.reading(quantity, raw)

    def _why_not_fresh(self, heard: _FieldState, received: Received, message: Any) -> str:
        if received.retained:
            return f"Only a retained message has come on {received.topic}, of any age"
        where = self.settings.time
        if not where or not (stamp := payloads.stamp_of(message, None if where is True else where)):
            return ""
        age = time.time() - stamp.seconds
        if age - stamp.doubt > max(2 * self.settings.every, MINUTE):
            return f"The message on {received.topic} is {spoken(age)} old: check the device's clock"
        # A time with no zone goes back each autumn, and one in the future would block all others.
        last = heard.stamp
        if last and not stamp.doubt and stamp.seconds < last.seconds < time.time() + CLOCK_ERROR:
            return f"The message on {received.topic} is older than the one before it"
        if stamp != last:
            heard.stamp, heard.stamped = stamp, time.monotonic()
        elif time.monotonic() - heard.stamped > COARSEST_STAMP:
            return f"The messages on {received.topic} repeat the same time"
        return ""

    def _silence(self, quantity: str) -> str:
        return (
            f"Nothing has come on {self.settings.topic_of(quantity)}: check the device, "
            "and that the broker lets it write there and the node read"
        )
