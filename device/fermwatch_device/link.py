"""The spectrum-link format, version 1: bytes to frames and back, with no I/O.

docs/instruments/spectrum-link.md is its specification.
"""

import math
import struct
from zlib import crc32

import numpy as np
from msgspec import Struct

from fermwatch_device.samples import (
    MAX_POINTS,
    MAX_POSITION,
    RAMAN,
    Axis,
    AxisUnit,
    Fault,
    Spectrum,
    is_monotonic,
)

MAGIC, VERSION = b"\xf5FWL", 1
_HEAD = struct.Struct("<4sBBIQ")  # magic, version, kind, length of the body, id
_CRC = struct.Struct("<I")
_HEADER = _HEAD.size + _CRC.size
_SPECTRUM = struct.Struct("<IdBBBB")  # points, age, value size, axis form, axis unit, y unit size
_COUNT_AND_AGE = struct.Struct("<Id")
_AGE_END = _COUNT_AND_AGE.size
_UNITS: tuple[AxisUnit, ...] = ("", "nm", "cm-1", RAMAN)
_SPECTRUM_KIND, _ACK_KIND, _FAULT_KIND = 1, 2, 3
_NO_AXIS, _EVEN, _LISTED = range(3)
_MAX_UNIT = 255  # bytes
_VALUE_TYPES: dict[int, np.dtype[np.floating]] = {4: np.dtype("<f4"), 8: np.dtype("<f8")}
MAX_BODY = _SPECTRUM.size + _MAX_UNIT + 16 * MAX_POINTS
MAX_REASON = 500  # bytes


class Frame(Struct, frozen=True):
    id: int  # 0: the sender wants no acknowledgement
    content: Spectrum | Fault | None  # None: this acknowledges the frame with that id


class _Layout(Struct, frozen=True):
    """What stays the same from one spectrum to the next, and so is read only once."""

    raw: bytearray  # from after the age up to the values
    size: int  # of the body
    count: int
    value_type: np.dtype[np.floating]
    axis: Axis | None
    y_unit: str


def encode(content: Spectrum | Fault | None, id: int = 0) -> bytes:
    """A whole frame. Nothing is rounded: values take four bytes only if that loses nothing."""
    if content is None:
        kind, body = _ACK_KIND, b""
    elif isinstance(content, Fault):
        kind, body = _FAULT_KIND, content.reason.encode(errors="replace")[:MAX_REASON]
    else:
        kind, body = _SPECTRUM_KIND, _spectrum_body(content)
    head = _HEAD.pack(MAGIC, VERSION, kind, len(body), id)
    return b"".join((head, _CRC.pack(crc32(head)), body, _CRC.pack(crc32(body, crc32(head)))))


def _spectrum_body(spectrum: Spectrum) -> bytes:
    values, axis, count = np.asarray(spectrum.values, "<f8"), spectrum.axis, len(spectrum.values)
    if not 2 <= count <= MAX_POINTS or (axis and len(axis.points) != count):
        raise ValueError(f"a spectrum needs 2 to {MAX_POINTS} points, and an axis of that length")
    with np.errstate(over="ignore"):
        if np.array_equal(narrow := values.astype("<f4"), values, equal_nan=True):
            values = narrow
    form, points = _NO_AXIS, np.empty(0)
    if axis:
        ends = axis.points[[0, -1]]
        even = np.allclose(np.linspace(ends[0], ends[1], count), axis.points, rtol=1e-13, atol=0)
        form, points = (_EVEN, ends) if even else (_LISTED, axis.points)
    y_unit, unit = spectrum.y_unit.encode()[:_MAX_UNIT], _UNITS.index(axis.unit if axis else "")
    fixed = _SPECTRUM.pack(count, max(spectrum.age, 0), values.itemsize, form, unit, len(y_unit))
    return b"".join((fixed, y_unit, points.astype("<f8").tobytes(), values.tobytes()))


class Decoder:
    """Finds the intact frames in a stream, in time and memory that are linear in one frame.

    A header with a right CRC always starts a frame, so one that was cut off hides no other.
    """

    def __init__(self) -> None:
        self.dropped = 0  # bytes that belonged to no intact frame
        self.buffer = bytearray()
        self._size = 0  # of the frame whose header starts the buffer; 0 if there is none
        self._searched = 0
        self._layout: _Layout | None = None  # of the last spectrum

    def feed(self, data: bytes) -> list[Frame]:
        buffer, frames = self.buffer, []
        buffer += data
        while buffer:
            start, size = self._next_header()
            if self._size and self._size <= (start if size else len(buffer)):
                if frame := self._take_frame():
                    frames.append(frame)
                continue
            if size or not self._size:  # what comes before `start` can be no frame
                self.dropped += start
                del buffer[:start]
                self._size, self._searched = size, 1 if size else 0
            if not size:
                break
        return frames

    def _take_frame(self) -> Frame | None:
        """The frame that starts the buffer, unless its CRC is wrong."""
        buffer, end, self._size = self.buffer, self._size - _CRC.size, 0
        body = buffer[_HEADER:end]
        (head_crc,) = _CRC.unpack_from(buffer, _HEAD.size)
        if crc32(body, head_crc) != _CRC.unpack_from(buffer, end)[0]:
            return None
        _, version, kind, _, id = _HEAD.unpack_from(buffer)
        del buffer[: end + _CRC.size]
        self._searched = 0
        if version != VERSION:
            return Frame(0, Fault(f"It sends spectrum-link version {version}: update Fermwatch"))
        try:
            return Frame(id, self._content(kind, body, id))
        except ValueError as error:
            return Frame(id, Fault(f"It sent a frame that makes no sense: {error}"))

    def _next_header(self) -> tuple[int, int]:
        """Its place and its frame's size; or the first place where one may yet start, and 0."""
        buffer = self.buffer
        while 0 <= (start := buffer.find(MAGIC, self._searched)) <= len(buffer) - _HEADER:
            self._searched = start
            head = buffer[start : start + _HEAD.size]
            length = _HEAD.unpack(head)[3]
            if (
                crc32(head) == _CRC.unpack_from(buffer, start + _HEAD.size)[0]
                and length <= MAX_BODY
            ):
                return start, _HEADER + length + _CRC.size
            self._searched += 1
        self._searched = start if start >= 0 else max(len(buffer) - len(MAGIC) + 1, self._searched)
        return self._searched, 0

    def _content(self, kind: int, body: bytearray, id: int) -> Spectrum | Fault | None:
        if kind == _SPECTRUM_KIND:
            return self._spectrum(body, id)
        if kind == _FAULT_KIND:
            return Fault(body[:MAX_REASON].decode(errors="replace") or "The sender reports a fault")
        if kind == _ACK_KIND:
            return None
        raise ValueError(f"its kind, {kind}, is unknown")

    def _spectrum(self, body: bytearray, id: int) -> Spectrum:
        layout = self._layout
        if not (layout and len(body) == layout.size and body.startswith(layout.raw, _AGE_END)):
            layout = self._layout = _read_layout(body)
        count, age = _COUNT_AND_AGE.unpack_from(body)
        if count != layout.count or not 0 <= age < math.inf:
            raise ValueError("its number of points or its age is out of range")
        values = np.frombuffer(body, layout.value_type, count, _AGE_END + len(layout.raw))
        return Spectrum(values.astype(np.float64), layout.axis, layout.y_unit, age, id)


def _read_layout(body: bytearray) -> _Layout:
    if len(body) < _SPECTRUM.size:
        raise ValueError("it is too short")
    count, _, width, form, unit, text = _SPECTRUM.unpack_from(body)
    if not 2 <= count <= MAX_POINTS:
        raise ValueError("its number of points is out of range")
    if width not in _VALUE_TYPES or form > _LISTED or unit >= len(_UNITS):
        raise ValueError("its value size, axis form or axis unit is unknown")
    axis_at = _SPECTRUM.size + text
    values_at = axis_at + 8 * (0, 2, count)[form]
    if len(body) != values_at + width * count:
        raise ValueError("its length does not match its number of points")
    axis = _read_axis(body[axis_at:values_at], count, _UNITS[unit]) if form else None
    y_unit = body[_SPECTRUM.size : axis_at].decode(errors="replace")
    return _Layout(body[_AGE_END:values_at], len(body), count, _VALUE_TYPES[width], axis, y_unit)


def _read_axis(raw: bytearray, count: int, unit: AxisUnit) -> Axis:
    points = np.frombuffer(raw, "<f8").astype(np.float64)
    least = -MAX_POSITION if unit == RAMAN else 0
    if not np.all((points >= least) & (points < MAX_POSITION)):
        raise ValueError("its axis holds a negative or impossible number")
    if len(points) != count:
        points = np.linspace(points[0], points[1], count)
    if not is_monotonic(points):
        raise ValueError("its axis neither rises nor falls throughout")
    return Axis(points, unit)
