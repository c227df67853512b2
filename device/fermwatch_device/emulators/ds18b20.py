"""A DS18B20's folder, as Linux's 1-Wire driver shows it."""

from collections.abc import Callable
from pathlib import Path

from fermwatch_device.emulators.crc import reflected_crc
from fermwatch_device.emulators.faults import Faults
from fermwatch_device.emulators.files import FileEmulator


def crc8(data: bytes) -> int:
    return reflected_crc(data, 0x8C, start=0)


def w1_slave(celsius: float, faults: Faults | None = None) -> str:
    """The faults strike between the sensor and the kernel, which reads ones from a silent wire."""
    sent = round(celsius * 16).to_bytes(2, "little", signed=True) + bytes.fromhex("4b467fff0c10")
    pieces = (faults or Faults()).apply(sent + bytes([crc8(sent)]))
    got = b"".join(piece for _, piece in pieces).ljust(9, b"\xff")
    crc, thousandths = crc8(got[:8]), int(int.from_bytes(got[:2], "little", signed=True) * 62.5)
    verdict = "YES" if crc == got[8] else "NO"
    return f"{got.hex(' ')} : crc={crc:02x} {verdict}\n{got.hex(' ')} t={thousandths}\n"


class Ds18b20Emulator(FileEmulator):
    def __init__(self, path: Path, value: Callable[[], float], every: float = 0.75) -> None:
        super().__init__(path, every)
        self.value, self.faults = value, Faults()

    def tick(self) -> None:
        self.write("w1_slave", w1_slave(self.value(), self.faults))
