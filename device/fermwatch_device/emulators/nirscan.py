"""A DLP NIRscan Nano with 228 points, which chooses its gain for each scan as the firmware does."""

import struct
import time
from pathlib import Path

import numpy as np

from fermwatch_device.drivers import nirscan_protocol as wire
from fermwatch_device.drivers.nirscan_protocol import Command, Frame
from fermwatch_device.emulators.optics import Source, light
from fermwatch_device.emulators.terminal import Emulator

FULL = 4_000_000  # counts


class NirscanEmulator(Emulator):
    def __init__(
        self, path: Path, spectrum: Source = lambda: None, reply_time: float = 0.0
    ) -> None:
        super().__init__(path, reply_time)
        self.spectrum = spectrum
        self.wavelengths = np.linspace(901.5, 1700.5, 228)
        self.fails_with = 0  # the error bits that each scan sets
        self.may_hibernate = True
        self._errors, self._gain, self._finished = 0, 1, 0.0
        self._unread = self._scan = self._file = b""

    def receive(self, data: bytes) -> None:
        self._unread += data
        while len(self._unread) >= wire.HEAD.size:
            try:
                size = wire.HEAD.size + wire.size_after(self._unread[: wire.HEAD.size])
                if len(self._unread) < size:
                    return
                asked = wire.decode(self._unread[:size])
            except wire.Damaged:
                self._unread = self._unread[1:]
                continue
            self._unread = self._unread[size:]
            reply = self._answer(asked)
            flags = asked.flags | wire.ERROR if reply is None else asked.flags
            self.send(wire.encode(Frame(flags, asked.sequence, asked.command, reply or b"")))

    def _answer(self, asked: Frame) -> bytes | None:
        """None refuses it."""
        idle = time.monotonic() >= self._finished
        match asked.command:
            case Command.START_SCAN if idle:
                self._start_scan()
            case Command.DECODE if idle:
                self._file = self._scan
            case Command.HIBERNATION:
                self.may_hibernate = asked.data != b"\0"
            case Command.CLEAR_ERRORS:
                self._errors = 0
            case Command.FILE_DATA:
                chunk, self._file = self._file[: wire.MAX_DATA], self._file[wire.MAX_DATA :]
                return chunk
            case _:
                replies: dict[int, bytes] = {
                    Command.VERSIONS: struct.pack("<I24x", 0x020100),
                    Command.SCAN_STATUS: bytes([idle]),
                    Command.DECODE_STATUS: b"\1",
                    Command.GAIN: bytes([self._gain]),
                    Command.ERRORS: struct.pack("<I20x", self._errors),
                    Command.FILE_SIZE: struct.pack("<I", len(self._scan)),
                }
                return replies.get(asked.command)
        return b""

    def _start_scan(self) -> None:
        seen = light(self.spectrum(), self.wavelengths)
        self._gain = max(
            (gain for gain in (2, 4, 8, 16, 32, 64) if gain * seen.max() < 1), default=1
        )
        records = np.zeros(len(seen), wire.RECORD)
        records["nm"], records["intensity"] = self.wavelengths, (FULL * self._gain * seen).round()
        self._scan = struct.pack("<i", len(records)) + records.tobytes()
        self._errors |= self.fails_with
        self._finished = time.monotonic() + self.reply_time
