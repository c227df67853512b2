"""Spectrometers that send unasked."""

from collections.abc import Callable
from pathlib import Path

from fermwatch_device import link
from fermwatch_device.emulators.terminal import Emulator
from fermwatch_device.samples import Spectrum


class _Source(Emulator):
    def __init__(
        self, path: Path, spectrum: Callable[[], Spectrum | None] = lambda: None, every: float = 1.0
    ) -> None:
        super().__init__(path)
        self.spectrum, self.every = spectrum, every  # a spectrum of None: nothing to send

    def tick(self) -> None:
        if (spectrum := self.spectrum()) is not None:
            self.send(self.encode(spectrum))

    def encode(self, spectrum: Spectrum) -> bytes:
        raise NotImplementedError


class SpectrumLinkEmulator(_Source):
    def encode(self, spectrum: Spectrum) -> bytes:
        return link.encode(spectrum)


class SpectrumTextEmulator(_Source):
    def encode(self, spectrum: Spectrum) -> bytes:
        return ",".join(map(repr, spectrum.values.tolist())).encode() + b"\r\n"
