"""Spectra as text: one line of numbers each."""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from fermwatch_device.driver import Details, Station
from fermwatch_device.drivers.jumps import JUMPING, DamageRecord, JumpCheck
from fermwatch_device.drivers.streaming import StreamDriver, Streaming
from fermwatch_device.samples import (
    MAX_POINTS,
    Axis,
    AxisUnit,
    Floats,
    Position,
    Sample,
    Spectrum,
    is_monotonic,
)

MAX_LINE = 32 * MAX_POINTS  # bytes
_ALLOWED = b"0123456789+-.eE,; \t"
_JSON = msgspec.json.Decoder(list[float])
_WORD = re.compile(rb"[A-Za-z]{3}")
_AT_ONCE = 0.05  # seconds after the port is opened


class SpectrumText(Streaming, frozen=True, kw_only=True):
    points: Annotated[int, Meta(ge=2, le=MAX_POINTS)] | None = None
    first: Position | None = None  # with `last` and `points`, an evenly spaced axis
    last: Position | None = None
    axis: tuple[Position, ...] = ()  # or every point of it
    axis_unit: AxisUnit = ""
    y_unit: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.first, self.last) != (None, None):
            if self.axis or None in (self.first, self.last, self.points):
                raise ValueError("give either first, last and points, or axis")
        elif self.axis_unit and not self.axis:
            raise ValueError("axis_unit needs an axis: give first, last and points, or axis")
        if axis := self.make_axis():
            if not is_monotonic(axis.points):
                raise ValueError("the axis must rise or fall throughout")
            if self.points not in (None, len(axis.points)):
                raise ValueError(f"points is {self.points}, but axis has {len(axis.points)}")

    def make_axis(self) -> Axis | None:
        if self.first is not None and self.last is not None and self.points:
            return Axis(np.linspace(self.first, self.last, self.points), self.axis_unit)
        return Axis(np.array(self.axis), self.axis_unit) if self.axis else None

    def make_driver(self, station: Station) -> "TextDriver":
        return TextDriver(self, station)


def parse_line(line: bytes) -> Floats:
    if not line.translate(None, _ALLOWED):
        with suppress(ValueError):
            values = np.array(_numbers(_with_commas(line.strip(b" "))))
            if 2 <= len(values) <= MAX_POINTS and np.isfinite(values).all():
                return values
    raise ValueError("Its lines are not lists of numbers: check the baud rate and its format")


def verified(line: bytes) -> bytes:
    """Without its checksum: * and the CRC-32 of all before it, as eight hexadecimal digits."""
    numbers, _, stated = line.rpartition(b"*")
    if stated.strip().lower() != b"%08x" % zlib.crc32(numbers):
        raise ValueError("Its lines fail their checksum: check the cable and the baud rate")
    return numbers


def _with_commas(line: bytes) -> bytes:
    """Commas part the numbers, unless something else does: then they are decimal commas."""
    for delimiter in (b";", b"\t"):
        if delimiter in line:
            return line.replace(b",", b".").replace(delimiter, b",").removesuffix(b",")
    if b"," not in line or (b" " in line and b"." not in line and b", " not in line):
        return b",".join(line.replace(b",", b".").split())
    return line.removesuffix(b",")


def _numbers(line: bytes) -> list[float]:
    try:
        return _JSON.decode(b"[%b]" % line)  # several times as fast, but has no "+1" or ".5"
    except msgspec.DecodeError:
        return [float(field) for field in line.split(b",", MAX_POINTS)]


class Lines:
    """Splits a stream at CR or LF. An overlong line is dropped as it comes, up to its end."""

    def __init__(self, mid_line: bool = False) -> None:
        self.buffer = bytearray()
        self.overlong = 0
        self._skipping = mid_line

    def feed(self, data: bytes) -> list[bytes]:
        lines = []
        for number, piece in enumerate(data.replace(b"\r", b"\n").split(b"\n")):
            if number:
                if self.buffer:
                    lines.append(bytes(self.buffer))
                self.buffer.clear()
                self._skipping = False
            if len(self.buffer) + len(piece) > MAX_LINE:
                self.buffer.clear()
                self._skipping = True
                self.overlong += 1
            if not self._skipping:
                self.buffer += piece
        return lines


class TextDriver(StreamDriver[SpectrumText]):
    def __init__(self, settings: SpectrumText, station: Station) -> None:
        super().__init__(settings, station)
        self._axis = settings.make_axis()
        self._points = len(settings.axis) or settings.points
        self._lines = Lines()
        self._jumps, self._record = JumpCheck(), DamageRecord()
        self._usual_length: int | None = None  # of the last good line, in bytes
        self._damage: str | None = None
        self._dropped = 0
        self._has_checksums = False

    def connect(self) -> None:
        # Bytes that come at once are the end of a line whose start was missed.
        self._lines = Lines(mid_line=self.station.line.has_input(_AT_ONCE))

    def receive(self, data: bytes) -> Iterator[Sample]:
        overlong = self._lines.overlong
        for line in self._lines.feed(data):
            has_checksum = self._has_checksums or b"*" in line
            try:
                values = self._values(verified(line) if has_checksum else line)
            except ValueError as error:
                self._drop(str(error))
                if self._was_a_spectrum(line):
                    self._record.add(damaged=True)
                continue
            self._has_checksums = has_checksum  # so that a line with its end cut off is dropped
            if has_checksum:
                yield Spectrum(values, self._axis, self.settings.y_unit)
            elif self._jumps.passes(values):
                self._usual_length = len(line)
                self._record.add(damaged=False)
                yield Spectrum(values, self._axis, self.settings.y_unit, doubt=self._record.doubt)
            else:  # not held against the line: it may be a real spike, as from a cosmic ray
                self._drop(JUMPING)
        if self._lines.overlong > overlong:
            self._drop("Its lines do not end: check the baud rate and its output format")

    def damage(self) -> str | None:
        reason, self._damage = self._damage, None
        return reason

    def details(self) -> Details:
        return {"dropped_lines": self._dropped}

    def _values(self, line: bytes) -> Floats:
        values = parse_line(line)
        if self._points not in (None, len(values)):
            raise ValueError(f"Its lines have {len(values)} numbers, not {self._points}")
        return values

    def _was_a_spectrum(self, line: bytes) -> bool:
        """Senders also print greetings and status lines, which are short or have words."""
        is_long = self._usual_length is not None and len(line) >= self._usual_length / 2
        return is_long and not _WORD.search(line)

    def _drop(self, reason: str) -> None:
        self._damage = reason
        self._dropped += 1
