"""A switch of an ESPHome device. It tells its state only when that changes, and has no timer."""

import time
from collections.abc import Callable

from fermwatch_device.errors import InstrumentError
from fermwatch_device.output import OFF, ON, Device
from fermwatch_device.outputs.mqtt_switch import PATIENCE, MqttOutput, MqttSwitch
from fermwatch_device.transport.mqtt import check_topic

LEVELS = {b"ON": ON, b"OFF": OFF}


class Esphome(MqttOutput, frozen=True, kw_only=True):
    """`topic` is the device's `topic_prefix`."""

    switch: str  # its name, as it stands in the topics

    def __post_init__(self) -> None:
        super().__post_init__()
        check_topic(self.switch, "switch")

    def place(self) -> str:
        return f"switch {self.switch} of {self.topic} on {self.broker_settings().url}"

    def make_device(self) -> Device:
        return EsphomeSwitch(self)


class EsphomeSwitch(MqttSwitch):
    def __init__(self, settings: Esphome) -> None:
        base = f"{settings.topic}/switch/{settings.switch}"
        self._status, self._state = f"{settings.topic}/status", f"{base}/state"
        self._command = f"{base}/command"
        self._heard: dict[str, bytes] = {}
        super().__init__(settings, [self._status, self._state])

    def read(self) -> float:
        """A retained state counts only while the device's last will has not gone out."""
        self._listen(lambda: self._heard.keys() >= {self._status, self._state})
        if self._heard.get(self._status) != b"online":
            raise InstrumentError("It is not online: check its power, Wi-Fi and topic_prefix")
        if self._heard.get(self._state) not in LEVELS:
            raise InstrumentError(f"There is no ON or OFF on {self._state}: check `switch`")
        return LEVELS[self._heard[self._state]]

    def write(self, level: float, _seconds: float | None) -> None:
        word = b"ON" if level else b"OFF"
        self.connection().publish(self._command, word)
        self._listen(lambda: self._heard.get(self._state) == word)

    def close(self) -> None:
        self._heard.clear()
        super().close()

    def _listen(self, done: Callable[[], bool]) -> None:
        """Takes in what has come, and then waits for more until `done` or out of patience."""
        deadline = time.monotonic() + PATIENCE
        self._receive(0)
        while not done() and (left := deadline - time.monotonic()) > 0:
            self._receive(left)

    def _receive(self, wait: float) -> None:
        self._heard |= {one.topic: one.payload for one in self.connection().receive(wait)}
