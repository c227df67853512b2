"""A DS18B20's folder, as Linux's 1-Wire driver shows it."""

import os
from collections.abc import Callable
from pathlib import Path
from threading import Event, Thread
from typing import Self

from fermwatch_device.emulators.faults import Faults
from fermwatch_device.emulators.terminal import TAKEN
from fermwatch_device.errors import InputError

_MARK = "emulated"  # tells a folder that a killed emulator left from any other


def crc8(data: bytes) -> int:
    crc = 0
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x8C * (crc & 1)
    return crc


def w1_slave(celsius: float, faults: Faults | None = None) -> str:
    """The faults strike between the sensor and the kernel, which reads ones from a silent wire."""
    sent = round(celsius * 16).to_bytes(2, "little", signed=True) + bytes.fromhex("4b467fff0c10")
    pieces = (faults or Faults()).apply(sent + bytes([crc8(sent)]))
    got = b"".join(piece for _, piece in pieces).ljust(9, b"\xff")
    crc, thousandths = crc8(got[:8]), int(int.from_bytes(got[:2], "little", signed=True) * 62.5)
    verdict = "YES" if crc == got[8] else "NO"
    return f"{got.hex(' ')} : crc={crc:02x} {verdict}\n{got.hex(' ')} t={thousandths}\n"


class Ds18b20Emulator:
    def __init__(self, path: Path, value: Callable[[], float], every: float = 0.75) -> None:
        self.path, self.value, self.every = path, value, every
        self.faults = Faults()
        self._thread: Thread | None = None
        self._unplugged = Event()

    def start(self) -> Self:
        if self._thread is None:
            if os.path.lexists(self.path) and not (self.path / _MARK).exists():
                raise InputError(TAKEN, self.path)
            self.path.mkdir(parents=True, exist_ok=True)
            (self.path / _MARK).touch()
            self._convert()
            self._unplugged.clear()
            self._thread = Thread(target=self._run, daemon=True)
            self._thread.start()
        return self

    def stop(self, *_: object) -> None:
        if self._thread is not None:
            self._unplugged.set()
            self._thread.join()
            self._thread = None
            for name in ("w1_slave", _MARK):
                (self.path / name).unlink()
            self.path.rmdir()

    plug = __enter__ = start
    unplug = __exit__ = stop

    def _run(self) -> None:
        while not self._unplugged.wait(self.every):
            self._convert()

    def _convert(self) -> None:
        draft = self.path / "draft"
        draft.write_text(w1_slave(self.value(), self.faults))
        draft.replace(self.path / "w1_slave")
