"""A NIRONE S2.0. Its labels, and its replies to settings, are placeholders: none is documented."""

import re
from pathlib import Path

import numpy as np

from fermwatch_device.emulators.optics import Source, light
from fermwatch_device.emulators.terminal import Emulator

LOW, HIGH = 1550.0, 1950.0
DARK, FULL = 900.0, 50_000.0


class NironeEmulator(Emulator):
    def __init__(
        self, path: Path, spectrum: Source = lambda: None, reply_time: float = 0.0
    ) -> None:
        super().__init__(path, reply_time)
        self.spectrum, self.serial_number = spectrum, "EMULATED-1"
        self.restart()

    def restart(self) -> None:
        self.lamp = 0
        self._wavelengths, self._values = np.full(512, LOW), np.zeros(512)
        self._unread = b""

    def receive(self, data: bytes) -> None:
        *commands, rest = re.split(b"[\r\n]", self._unread + data)
        self._unread = rest[-64:]
        for command in filter(None, commands):
            reply = self._answer(command.decode(errors="replace"))
            self.send(reply if isinstance(reply, bytes) else f"{reply}\r\n".encode())

    def _answer(self, command: str) -> str | bytes:
        if (found := re.fullmatch(r"W(\d{1,3}),(\d+\.?\d*)", command)) and int(found[1]) < 512:
            self._wavelengths[int(found[1])] = float(found[2])
            return "OK"
        if found := re.fullmatch(r"LI(\d\d?|100)", command):
            self.lamp = int(found[1])
            return "OK"
        if found := re.fullmatch(r"Xm0,(\d{1,3})", command):
            return self._values[: int(found[1])].astype("<f4").tobytes()
        if command == "XM":
            self.pause(self.reply_time)
            self._values = DARK + FULL * self.lamp / 100 * light(self.spectrum(), self._wavelengths)
            return "Measurement ready"
        return {
            "!": "Awake",
            "h0": "Sensor type: S2.0",
            "h2": f"Serial number: {self.serial_number}",
            "h3": f"Min wavelength: {LOW}",
            "h4": f"Max wavelength: {HIGH:.2e}",
            "E0": f"Scan time: {self.reply_time * 1000:.0f}",
            "St": "Temperature: 3.20e+01",
        }.get(command, "Error")
