"""Emulators that appear as files, in a folder of their own making."""

import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fermwatch_device.emulators.plugging import TAKEN, Pluggable
from fermwatch_device.errors import InputError
from fermwatch_device.samples import Spectrum

_MARK = ".emulated"  # tells a folder that a killed emulator left from any other
_KEPT = 100  # files


class FileEmulator(Pluggable):
    """Subclasses `write` at each `tick`."""

    def __init__(self, path: Path, every: float) -> None:
        super().__init__()
        self.path, self.every = path, every
        self._written: deque[Path] = deque()

    def tick(self) -> None:
        raise NotImplementedError

    def write(self, name: str, text: str) -> None:
        draft, file = self.path / ".draft", self.path / name
        draft.write_text(text)
        draft.replace(file)
        if file not in self._written:
            self._written.append(file)
        if len(self._written) > _KEPT:
            self._written.popleft().unlink(missing_ok=True)

    def _appear(self) -> None:
        if os.path.lexists(self.path) and not (self.path / _MARK).exists():
            raise InputError(TAKEN, self.path)
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / _MARK).touch()
        self.tick()

    def _vanish(self) -> None:
        while self._written:
            self._written.pop().unlink(missing_ok=True)
        with suppress(OSError):
            if list(self.path.iterdir()) == [self.path / _MARK]:
                (self.path / _MARK).unlink()
                self.path.rmdir()

    def _run(self) -> None:
        while not self._unplugged.wait(self.every):
            self.tick()


class AnalyserEmulator(FileEmulator):
    """An analyser's software that saves each spectrum as two columns of text."""

    def __init__(self, path: Path, spectrum: Callable[[], Spectrum], every: float) -> None:
        super().__init__(path, every)
        self.spectrum = spectrum

    def tick(self) -> None:
        spectrum = self.spectrum()
        assert spectrum.axis
        rows = zip(spectrum.axis.points, spectrum.values, strict=True)
        text = "".join(f"{x:.7g},{y:.7g}\n" for x, y in rows)
        self.write(f"simulated-{time.time_ns() // 10**6}.csv", text)
