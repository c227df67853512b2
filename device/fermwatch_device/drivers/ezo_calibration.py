"""The steps of calibrating an EZO circuit, and the record of when that was last done."""

import math
import os
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from fermwatch_device.driver import Details, Outcome, Station
from fermwatch_device.drivers.ezo_protocol import Circuit, UnknownCommand
from fermwatch_device.durations import MINUTE, spoken
from fermwatch_device.errors import InstrumentError
from fermwatch_device.saving import replacing

WALKED_AWAY = 15 * MINUTE  # with no step for this long, measuring resumes
BUFFERS = {"mid": (6.0, 8.0), "low": (0.0, 6.0), "high": (8.0, 14.0)}
MAX_ERROR = {"pH": 1.5, "RTD": 5.0}  # a probe that is further off is in the wrong standard
MAX_MISS = {"pH": 0.05, "RTD": 0.2}  # from the standard, just after a point is set
BACK_IN_VESSEL = {"pH": 0.2, "RTD": 0.9}  # from the reading before a calibration
USUAL_BUFFERS = (1.68, 4.0, 6.86, 7.0, 9.18, 10.0)  # pH
_STEPS = ("begin", "clear", "read", "point", "end")
_UNFINISHED = (
    "Its calibration was not finished, so it may not be in its vessel: "
    "put it back, and run `fermwatch calibrate --done`"
)

# Files in the instrument's folder.
_RECORD = "calibration.json"
_BEGUN = "calibrating"  # until the probe is back. It holds the reading from before
_FIRST_USE = "first-use"  # seconds since 1970, until a calibration is on record


class Record(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    time: float
    acid_slope: float | None = None  # % of the ideal
    base_slope: float | None = None
    offset_mv: float | None = None


class _Step(Struct, frozen=True, forbid_unknown_fields=True):
    value: float | None = None  # of the standard that the probe is in
    temperature: float | None = None  # of a pH buffer, °C


def point_name(ph: float) -> str:
    for name, (low, high) in BUFFERS.items():
        if low <= ph <= high:
            return name
    raise ValueError(f"{ph:g} is not the pH of a buffer")


def is_unfinished(folder: Path) -> bool:
    """Of the probe with this folder. False if this user may not look there."""
    return os.path.exists(folder / _BEGUN)  # noqa: PTH110


class Calibration:
    def __init__(self, circuit: Circuit, kind: str, station: Station, interval: float) -> None:
        self._circuit, self._kind, self._station, self._interval = circuit, kind, station, interval
        # The probe may still be in a buffer if the daemon restarted in mid-calibration.
        self._is_out = is_unfinished(station.folder)
        self._until = time.monotonic() + WALKED_AWAY  # when the user is taken to have left
        self._before = self._stored_number(_BEGUN)
        self._first_use = self._stored_number(_FIRST_USE)
        self._has_midpoint = False
        self._points: int | None = None
        self._record: Record | None = None
        with suppress(OSError, msgspec.DecodeError):
            self._record = msgspec.json.decode((station.folder / _RECORD).read_bytes(), type=Record)

    def refresh(self) -> None:
        self._points = int(self._numbers("Cal,?")[0])

    def under_way(self) -> bool:
        return self._is_out and time.monotonic() <= self._until

    def doubt(self, reading: float) -> str | None:
        """After the user has left, only a reading like the vessel's shows the probe to be back."""
        if not self._is_out:
            return None
        near = BACK_IN_VESSEL[self._kind]
        if self._before is None or abs(reading - self._before) > near:
            return _UNFINISHED
        if self._kind == "pH" and any(abs(reading - buffer) <= near for buffer in USUAL_BUFFERS):
            return _UNFINISHED  # beer at pH 4, or a culture at 7, reads like a buffer
        self._end()
        return None

    def due(self) -> str | None:
        if self._kind == "pH" and self._points == 0:
            return "The probe is not calibrated"
        age = time.time() - (self._record.time if self._record else self._first_used())
        if not 0 < self._interval < age:
            return None
        if self._record:
            return f"Calibration is due: the last was {spoken(age)} ago"
        return f"Calibration is due: none is on record in {spoken(age)} of use"

    def details(self) -> Details:
        details: Details = {"calibrated": None, "calibration_points": self._points}
        if record := self._record:
            date = datetime.fromtimestamp(record.time, UTC)
            details["calibrated"] = f"{date:%Y-%m-%dT%H:%M:%SZ}"
            if self._kind == "pH":
                details |= {
                    "acid_slope": record.acid_slope,
                    "base_slope": record.base_slope,
                    "offset_mv": record.offset_mv,
                }
        return details

    def act(
        self, action: str, args: dict[str, Any], measure: Callable[[float | None], float]
    ) -> Outcome:
        if action not in _STEPS:
            raise ValueError(f"{action!r} is no step of a calibration: {', '.join(_STEPS)}")
        step = msgspec.convert(args, _Step)
        if step.temperature is not None and not 0 <= step.temperature <= 100:
            raise ValueError("A buffer's temperature must be between 0 and 100 °C")
        if action == "end":
            self._end()
            return "Measuring again", dict(self.details())
        if action == "begin":
            self._begin(measure)
            return "Calibration begun", {"kind": self._kind}
        if not self.under_way():
            raise ValueError("No calibration is under way: begin again")
        self._until = time.monotonic() + WALKED_AWAY
        if action == "clear":
            self._clear()
            return "Calibration erased", {}
        reading = measure(step.temperature)
        if action == "read":
            return "", {"value": reading}
        if step.value is None:
            raise ValueError("A point needs the value of its standard")
        self._set_point(step.value, reading)
        # The command has no checksum either, and every later reading rests on it.
        if all(
            abs(measure(step.temperature) - step.value) > MAX_MISS[self._kind] for _ in range(2)
        ):
            raise ValueError(f"The probe does not read {step.value:g} now: set this point again")
        self._record_point()
        return f"Calibrated at {step.value:g}", dict(self.details())

    def _begin(self, measure: Callable[[float | None], float]) -> None:
        if not self._is_out:
            self._before = measure(None)
            self._store_number(_BEGUN, self._before)
        self._is_out, self._has_midpoint = True, False
        self._until = time.monotonic() + WALKED_AWAY

    def _end(self) -> None:
        self._is_out = False
        with suppress(OSError):
            (self._station.folder / _BEGUN).unlink()

    def _clear(self) -> None:
        self._circuit.command("Cal,clear")
        self._record, self._has_midpoint = None, False
        (self._station.folder / _RECORD).unlink(missing_ok=True)
        self.refresh()

    def _set_point(self, standard: float, reading: float) -> None:
        name = point_name(standard) if self._kind == "pH" else None
        if name and name != "mid" and not self._has_midpoint:
            raise ValueError("The midpoint, near pH 7, comes first: it erases the other points")
        if not abs(reading - standard) <= MAX_ERROR[self._kind]:
            raise ValueError(
                f"The probe reads {reading:.2f}, too far from {standard:g}: "
                "it is in the wrong standard, is worn out, or needs --clear"
            )
        self._circuit.command(f"Cal,{name},{standard:.2f}" if name else f"Cal,{standard:.2f}")

    def _record_point(self) -> None:
        self._has_midpoint = True
        self.refresh()
        figures: list[float] = []
        if self._kind == "pH":
            with suppress(UnknownCommand):  # the point is set, even if the firmware has no Slope
                figures = self._numbers("Slope,?")
        acid, base, offset = [*figures, None, None, None][:3]  # older firmware gives no offset
        self._record = Record(time=time.time(), acid_slope=acid, base_slope=base, offset_mv=offset)
        with replacing(self._station.file(_RECORD)) as draft:
            draft.write_bytes(msgspec.json.encode(self._record))
        (self._station.folder / _FIRST_USE).unlink(missing_ok=True)

    def _first_used(self) -> float:
        if self._first_use is None:
            self._first_use = time.time()
            self._store_number(_FIRST_USE, self._first_use)
        return self._first_use

    def _stored_number(self, name: str) -> float | None:
        try:
            return float((self._station.folder / name).read_text())
        except (OSError, ValueError):
            return None

    def _store_number(self, name: str, number: float) -> None:
        with suppress(OSError):  # a full disk must not stop the probe
            self._station.file(name).write_text(str(number))

    def _numbers(self, query: str) -> list[float]:
        with suppress(ValueError):
            numbers = [float(field) for field in self._circuit.query(query)]
            if all(map(math.isfinite, numbers)):
                return numbers
        raise InstrumentError(f"Its answer to {query} is garbled")
