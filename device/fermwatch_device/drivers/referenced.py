"""Spectrometers that give intensities, which the host turns into absorbance."""

import time
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from fermwatch_device.driver import Details, Driver, Outcome, Station
from fermwatch_device.durations import HOUR, Duration
from fermwatch_device.errors import InstrumentError
from fermwatch_device.instrument import Instrument
from fermwatch_device.resampling import ABSURD, absorbance
from fermwatch_device.samples import SPECTRUM, Axis, Fault, Floats, Sample, Spectrum
from fermwatch_device.saving import replacing
from fermwatch_device.status import Status

EVERY = Duration(30)
Average = Annotated[int, Meta(ge=1, le=100)]
MEASURES = {SPECTRUM: ""}

_FILE = "references.json"
_REMEDY = "put the blank in the light path and run `fermwatch reference`"
_OPAQUE = 1e-6  # an absorbance of 6
_LEAST_POSITION, _MOST_POSITION = 100, 1e5  # that an optical axis has, in nm or cm⁻¹
_MIN_REFERENCE = 2  # times the dark signal. A weaker reference has seen no light
_MIN_LIT_SHARE = 0.1  # of the points. With fewer, the lamp is off or the path is blocked


class Scan(Struct, frozen=True):
    time: float
    setup: str  # the instrument and those of its settings that change its signal
    points: list[float]
    values: list[float]

    def fits(self, setup: str, axis: Axis) -> bool:
        if setup != self.setup or len(self.points) != len(axis.points):
            return False
        step = np.abs(np.diff(axis.points)).min()
        return bool(np.abs(axis.points - self.points).max() <= step / 4)


class References(Struct, frozen=True):
    format: Literal[1] = 1
    reference: Scan | None = None
    dark: Scan | None = None


S = TypeVar("S", bound=Instrument)


class ReferencedDriver(Driver[S]):
    """A = -log10((sample - dark) / (reference - dark))."""

    dark_scan: ClassVar[Literal["lamp off", "by hand", "none"]]

    def __init__(self, settings: S, station: Station) -> None:
        super().__init__(settings, station)
        self.setup = ""
        self.facts: Details = {}
        self._axis: Axis | None = None
        try:
            content = (station.folder / _FILE).read_bytes()
            self._stored = msgspec.json.decode(content, type=References)
        except (OSError, msgspec.DecodeError):
            self._stored = References()

    def scans(self, lamp: bool) -> list[Spectrum]:
        """The intensities of as many scans as are to be averaged."""
        raise NotImplementedError

    def poll(self) -> Iterator[Sample]:
        axis, values = self._measure(lamp=True)
        reference, dark = self._stored.reference, self._stored.dark
        if reference is None:
            yield Fault(f"It has no reference scan yet: {_REMEDY}")
        elif not reference.fits(self.setup, axis):
            yield Fault(f"Its reference scan is of another instrument or other settings: {_REMEDY}")
        else:
            floor = np.array(dark.values if dark else 0.0)
            full = np.array(reference.values) - floor
            ratio = (values - floor) / np.where(full > 0, full, np.nan)
            if np.mean(ratio > _OPAQUE) < _MIN_LIT_SHARE:
                yield Fault("No light reaches its detector: check the lamp and the light path")
            else:  # within a water band, noise takes the signal below the dark scan's
                yield Spectrum(absorbance(np.maximum(ratio, _OPAQUE)), axis, "absorbance")

    def act(self, action: str, args: dict[str, Any]) -> Outcome:
        if action not in ("reference", "dark"):
            return super().act(action, args)
        if action == "dark" and self.dark_scan == "none":
            raise ValueError("An FT spectrometer has no dark signal, and needs no dark scan")
        self.station.emit(Fault(f"Its {action} scan is being taken", Status.CHECK_FUNCTION))
        taken = {action: self._scan(lamp=action == "reference")}
        if action == "reference" and self.dark_scan == "lamp off":
            taken["dark"] = self._scan(lamp=False)
        assert self._axis
        kept = {
            name: scan if scan and scan.fits(self.setup, self._axis) else None
            for name, scan in (("reference", self._stored.reference), ("dark", self._stored.dark))
        }
        new = replace(self._stored, **(kept | taken))
        _check_light(new)
        with replacing(self.station.file(_FILE)) as draft:
            draft.write_bytes(msgspec.json.encode(new))
        before, self._stored = kept[action], new
        level = float(np.median(taken[action].values))
        message = f"Stored the {' and the '.join(taken)} scan. The signal is {level:.4g}"
        if before and (earlier := np.median(before.values)) > 0:
            message += f", {100 * level / earlier:.0f} % of the last one"
        return message, {"signal": level, "points": len(self._axis.points)}

    def details(self) -> Details:
        details = dict(self.facts)
        for name, scan in (("reference", self._stored.reference), ("dark", self._stored.dark)):
            hours = round(max(time.time() - scan.time, 0) / HOUR, 2) if scan else None
            details[f"{name}_age_h"] = hours
        return details

    def _scan(self, lamp: bool) -> Scan:
        """The median of three: all later spectra rest on it, and not every line has a checksum."""
        axes, values = zip(*(self._measure(lamp) for _ in range(3)), strict=True)
        if len(set(map(len, values))) > 1:
            raise InstrumentError("Its number of points changed between scans")
        return Scan(
            time.time(), self.setup, axes[-1].points.tolist(), np.median(values, 0).tolist()
        )

    def _measure(self, lamp: bool) -> tuple[Axis, Floats]:
        scans = self.scans(lamp)
        axis = scans[0].axis
        if not axis or any(len(scan.values) != len(axis.points) for scan in scans):
            raise InstrumentError("Its number of points changed between scans")
        if not all((np.abs(scan.values) < ABSURD).all() for scan in scans):
            raise InstrumentError("It sends impossible values: check the wiring")
        if not self._axis or not np.array_equal(self._axis.points, axis.points):
            self._axis = axis
        return self._axis, np.mean([scan.values for scan in scans], axis=0)


def _check_light(scans: References) -> None:
    if scans.reference:
        floor = max(float(np.median(scans.dark.values)), 0) if scans.dark else 0
        if np.median(scans.reference.values) <= _MIN_REFERENCE * floor:
            raise ValueError(
                "Nothing was stored: the reference would be hardly brighter than the dark scan. "
                "Check the lamp and the light path"
            )


def sent_axis(points: Floats, unit: Literal["nm", "cm-1"]) -> Axis:
    """The axis that an instrument sent, if it can be one."""
    if len(points) < 2 or not ((points > _LEAST_POSITION) & (points < _MOST_POSITION)).all():
        raise InstrumentError("It sends an impossible axis")
    if len(np.unique(points)) < len(points):
        raise InstrumentError("Its axis has a point twice: make its scan sections not overlap")
    return Axis(points, unit)
