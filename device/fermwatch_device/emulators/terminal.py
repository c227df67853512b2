"""An emulated serial instrument: a pseudo-terminal behind a link whose path never changes."""

import os
import select
import termios
import time
import tty
from contextlib import suppress
from pathlib import Path

from fermwatch_device.emulators.faults import Faults
from fermwatch_device.emulators.plugging import TAKEN, Pluggable
from fermwatch_device.errors import InputError


class Emulator(Pluggable):
    """Subclasses answer in `receive`, and speak unasked in `tick`, both with `send`."""

    every: float | None = None  # seconds between ticks
    baud: int | None = None  # if set, a host at another rate is not understood, and hears noise

    def __init__(self, path: Path, reply_time: float = 0.0) -> None:
        super().__init__()
        self.path = path
        self.reply_time = reply_time  # how long a measurement takes
        self.faults = Faults()

    def receive(self, data: bytes) -> None:
        """Takes whatever the host wrote, in any pieces."""

    def tick(self) -> None:
        pass

    def pause(self, seconds: float) -> None:
        if seconds:
            self._unplugged.wait(seconds)

    def send(self, data: bytes) -> None:
        """Blocks while the host is not reading and the terminal's buffer is full."""
        if not self._understood():
            data = bytes(byte | 0x80 for byte in data[::2])
        for wait, piece in self.faults.apply(data):
            self.pause(wait)
            rest = memoryview(piece)
            while rest and not self._unplugged.is_set():
                try:
                    rest = rest[os.write(self._master, rest) :]
                except BlockingIOError:
                    select.select([], [self._master], [], 0.1)

    def _understood(self) -> bool:
        if self.baud is None or self._unplugged.is_set():
            return True
        return bool(termios.tcgetattr(self._slave)[5] == getattr(termios, f"B{self.baud}"))

    def _appear(self) -> None:
        """Each time it is a new device, as a USB adapter may be."""
        make_way(self.path)
        self._master, self._slave = os.openpty()  # reads fail unless the slave stays open
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        self.path.symlink_to(os.ttyname(self._slave))

    def _vanish(self) -> None:
        self.path.unlink(missing_ok=True)
        os.close(self._master)
        os.close(self._slave)

    def _run(self) -> None:
        ticked = time.monotonic()
        while not self._unplugged.is_set():
            wait = 0.1 if self.every is None else ticked + self.every - time.monotonic()
            if select.select([self._master], [], [], min(max(wait, 0), 0.1))[0]:
                with suppress(BlockingIOError):
                    data = os.read(self._master, 4096)
                    if not self.faults.silent and self._understood():
                        self.receive(data)
            if self.every is not None and time.monotonic() >= ticked + self.every:
                ticked = time.monotonic()
                self.tick()


def make_way(path: Path) -> None:
    """Removes only a link to a terminal that is gone, which a killed emulator leaves."""
    if path.is_symlink() and str(path.readlink()).startswith("/dev/pts/"):
        # Numbers are reused: a terminal that is newer than the link is somebody else's.
        with suppress(FileNotFoundError):
            if path.stat().st_ctime <= path.lstat().st_ctime:
                raise InputError("another emulator is serving this port", path)
        path.unlink()
    if os.path.lexists(path):
        raise InputError(TAKEN, path)
    path.parent.mkdir(parents=True, exist_ok=True)
