"""Takes a spectrum through its vessel, into the history, and now and then onto the screen."""

import math
from typing import Protocol

import numpy as np

from fermwatch.contract import messages
from fermwatch.core.now import Now
from fermwatch.core.vessel import Vessel
from fermwatch.daemon.outbox import Outbox
from fermwatch.store.store import Store
from fermwatch_device.errors import NotStored
from fermwatch_device.samples import SPECTRUM, Spectrum

PREVIEW_POINTS = 200
PREVIEW_PERIOD = 10.0  # real seconds


class Send(Protocol):
    """Commits and publishes, and gives whether all was stored. `sync` saves the state too."""

    def __call__(
        self,
        out: list[messages.Message],
        now: Now,
        sync: bool = False,
        live: bool = True,
        spectrum: tuple[str, Spectrum] | None = None,
    ) -> bool: ...


class SpectrumIntake:
    def __init__(self, store: Store, outbox: Outbox, receipts: dict[str, int], send: Send) -> None:
        """`receipts` is part of the saved state: the id of each source's last stored spectrum."""
        self._store, self._outbox, self._receipts, self._send = store, outbox, receipts, send
        self._unstored: dict[str, int] = {}  # the last spectrum that was shown but not stored
        self._previewed_at: dict[str, float] = {}

    def receive(self, vessel: Vessel, label: str, spectrum: Spectrum, now: Now) -> None:
        """A spectrum with an id comes again until it is stored: till then it raises NotStored."""
        instrument = vessel.instruments[label]
        topic = f"{vessel.name}/raw/{instrument.quantities.get(SPECTRUM, label)}"
        if spectrum.id and self._receipts.get(topic) == spectrum.id:
            return
        shown = spectrum.id and self._unstored.get(topic) == spectrum.id
        live = not shown and spectrum.age * now.speed <= instrument.lasts
        if live:
            vessel.receive(label, spectrum, now)
        else:
            vessel.receive_late(label, spectrum, now)
        # The readings go out first. Nobody waits for the raw spectrum or the preview.
        if spectrum.id:
            stored = self._send_with_receipt(vessel.take(), topic, spectrum, now, live)
        else:
            self._send(vessel.take(), now, live=live)
            stored = self._store.add_spectrum(topic, spectrum, now)
        if live and label == vessel.wiring.spectrometer:
            self._send_preview(vessel, label, spectrum, now)
        if spectrum.id and not stored:
            if live:
                self._unstored[topic] = spectrum.id
            raise NotStored("the history cannot be written")

    def _send_with_receipt(
        self, out: list[messages.Message], topic: str, spectrum: Spectrum, now: Now, live: bool
    ) -> bool:
        """A spectrum's id is saved in the same commit as its readings, so a repeat is known."""
        last, stored = self._receipts.get(topic, 0), False
        self._receipts[topic] = spectrum.id
        try:
            stored = self._send(out, now, sync=True, live=live, spectrum=(topic, spectrum))
        finally:
            if not stored:
                self._receipts[topic] = last
        return stored

    def _send_preview(self, vessel: Vessel, label: str, spectrum: Spectrum, now: Now) -> None:
        since = now.steady - self._previewed_at.get(vessel.name, -math.inf)
        if since >= PREVIEW_PERIOD * now.speed and self._outbox.connected:
            self._previewed_at[vessel.name] = now.steady
            vessel.send(_preview(label, spectrum, now))
            self._send(vessel.take(), now)


def _preview(label: str, spectrum: Spectrum, now: Now) -> messages.Spectrum:
    count, axis = len(spectrum.values), spectrum.axis
    picks = np.linspace(0, count - 1, min(count, PREVIEW_POINTS)).round().astype(int)
    return messages.Spectrum(
        ts=now.ts,
        source=label,
        axis_unit=axis.unit if axis else "",
        y_unit=spectrum.y_unit,
        axis=(axis.points[picks].round(2) if axis else picks).tolist(),
        values=[float(f"{value:.4g}") for value in spectrum.values[picks].tolist()],
    )
