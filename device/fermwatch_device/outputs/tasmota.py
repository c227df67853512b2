"""A relay of a Tasmota device. Its PulseTime is the timer, which each `Power ON` starts anew."""

from typing import Annotated, Any

from msgspec import Meta

from fermwatch_device.errors import InstrumentError
from fermwatch_device.output import OFF, ON, Device
from fermwatch_device.outputs.mqtt_switch import MqttOutput, MqttSwitch

LONGEST_IN_TENTHS, SECONDS_OFFSET = 111, 100  # above the first, PulseTime is seconds plus 100
UNSAFE_POWER_ON_STATES = (4, 5)  # 4 locks the relay on, and with 5 PulseTime turns it on


class Tasmota(MqttOutput, frozen=True, kw_only=True):
    """`topic` is the device's FullTopic, such as "%prefix%/plug1", or just its Topic."""

    relay: Annotated[int, Meta(ge=1, le=8)] = 1

    def has_timer(self) -> bool:
        return True

    def topic_for(self, prefix: str, leaf: str) -> str:
        full = self.topic if "%prefix%" in self.topic else f"%prefix%/{self.topic}"
        return f"{full.replace('%prefix%', prefix).rstrip('/')}/{leaf}"

    def place(self) -> str:
        return f"{self.topic_for('cmnd', 'Power')}{self.relay} on {self.broker_settings().url}"

    def make_device(self) -> Device:
        return TasmotaRelay(self)


def pulse_time(seconds: float) -> int:
    """Never longer than `seconds`."""
    in_seconds = int(seconds) + SECONDS_OFFSET
    if in_seconds > LONGEST_IN_TENTHS:
        return in_seconds
    return min(int(seconds * 10 + 1e-6), LONGEST_IN_TENTHS)


class TasmotaRelay(MqttSwitch):
    def __init__(self, settings: Tasmota) -> None:
        super().__init__(settings, [settings.topic_for("stat", "RESULT")])
        self._settings = settings

    def read(self) -> float:
        return self._power("")

    def write(self, level: float, seconds: float | None) -> None:
        if level:
            self._set_timer(pulse_time(seconds) if seconds else 0)
        self._power("ON" if level else "OFF")

    def _set_timer(self, pulse: int) -> None:
        """Each time, since the device may have been reset. Tasmota saves only what changes."""
        topic = self._settings.topic_for("cmnd", "PowerOnState")
        if self.ask(topic, "", lambda reply: reply["PowerOnState"]) in UNSAFE_POWER_ON_STATES:
            raise InstrumentError("Its PowerOnState defeats its timer: set PowerOnState 0")
        command = f"PulseTime{self._settings.relay}"
        topic = self._settings.topic_for("cmnd", command)
        if self.ask(topic, str(pulse), lambda reply: reply[command]["Set"]) != pulse:
            raise InstrumentError("It does not take a PulseTime")

    def _power(self, payload: str) -> float:
        relay = self._settings.relay

        def state(reply: dict[str, Any]) -> Any:
            # A device with one relay leaves out the number.
            return reply.get(f"POWER{relay}", reply.get("POWER") if relay == 1 else None)

        said = self.ask(self._settings.topic_for("cmnd", f"Power{relay}"), payload, state)
        if said not in ("ON", "OFF"):
            raise InstrumentError("Its state is neither ON nor OFF: reset its StateText")
        return ON if said == "ON" else OFF
