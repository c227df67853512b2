"""Instrument makers' binary formats, each through its library, which is imported when needed."""

import contextlib
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np

from fermwatch_device.errors import InputError
from fermwatch_device.files import headers
from fermwatch_device.files.options import FileOptions
from fermwatch_device.files.spectra import BACKGROUND, RAMAN_INTENSITY, Scans
from fermwatch_device.files.times import find_zone
from fermwatch_device.samples import MAX_POINTS, Floats

Reader = Callable[[Path, bytes, FileOptions], list[Scans]]

# The blocks of an OPUS file that hold a spectrum, the finished ones first.
_OPUS_BLOCKS = {
    "a": "absorbance",
    "logr": "absorbance",
    "atr": "absorbance",
    "t": "transmittance",
    "r": "reflectance",
    "km": "kubelka-munk",
    "ra": RAMAN_INTENSITY,
    "sm": BACKGROUND,
    "rf": BACKGROUND,
}
# An OMNIC file has a directory of its blocks. Each entry has the block's kind, offset and size.
_OMNIC_COUNT, _OMNIC_DIRECTORY, _OMNIC_ENTRY = 294, 304, 16  # two offsets and a size, in bytes
_OMNIC_END, _OMNIC_HEADER, _OMNIC_VALUES, _OMNIC_TITLE = 1, 2, 3, 107  # kinds; 0 ends it too
_OMNIC_PADDING = bytes(256)
_SPC_OLD, _SPC_BIG_ENDIAN = 0x4D, 0x4C
_SPC_SHORT_VALUES, _SPC_SEVERAL, _SPC_OWN_AXES = 0x01, 0x04, 0x40  # flags
_OLD_SPC_HEADER, _SPC_SUBHEADER = 224, 32  # bytes


def find_reader(path: Path, start: bytes) -> tuple[str, Reader] | None:
    """The kind of a file that starts with these bytes, and its reader."""
    if start.startswith(b"Spectral Data File"):
        return "OMNIC file", _omnic
    if start.startswith(b"\x0a\x0a\xfe\xfe"):
        return "OPUS file", _opus
    if path.suffix.lower() == ".spc":
        return "SPC file", _old_spc if start[1:2] == bytes([_SPC_OLD]) else _spc
    return None


@contextlib.contextmanager
def library(path: Path, kind: str) -> Iterator[None]:
    """Turns any error of a library into ours: they raise all kinds for a damaged file."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (InputError, ModuleNotFoundError):
        raise
    except Exception as error:
        raise InputError(f"a damaged or incomplete {kind} ({str(error)[:100]})", path) from None


def _scans(
    path: Path, x: Floats, y: Floats, labels: tuple[str, str], times: Sequence[float | None]
) -> Scans:
    """`labels` are the axis's label and our name for the y unit."""
    unit, factor = headers.axis_unit(labels[0])
    if not unit and labels[0].casefold() not in ("", "arbitrary", "no units"):
        raise InputError(f"not a spectrum: its axis is in {labels[0]}", path)
    return Scans(np.asarray(x, float) * factor, np.atleast_2d(y), unit, labels[1], times)


def _seconds(time: object, options: FileOptions, stated: str = "") -> float | None:
    """A time that has no zone of its own is in the `stated` one, else in the user's."""
    if not isinstance(time, datetime) or time.year <= 1970:
        return None
    return time.replace(tzinfo=time.tzinfo or find_zone(stated) or options.zone).timestamp()


def _check_count(points: int, path: Path) -> None:
    """Before a library makes room for as many points as a damaged header asks."""
    if points > MAX_POINTS:
        raise InputError(f"it declares {points} points; a spectrum may have {MAX_POINTS}", path)


def _omnic(path: Path, content: bytes, options: FileOptions) -> list[Scans]:
    import logging

    from spectrochempy_omnic import OMNICReader

    logging.getLogger("spectrochempy-omnic").setLevel(logging.ERROR)
    (entries,) = struct.unpack_from("<H", content, _OMNIC_COUNT)
    while content[_OMNIC_DIRECTORY + _OMNIC_ENTRY * entries] > _OMNIC_END and entries < 2**16:
        entries += 1  # the library reads on to the end mark, whatever the count says
    starts = (_OMNIC_DIRECTORY + _OMNIC_ENTRY * entry for entry in range(entries))
    directory = [struct.unpack_from("<BxII", content, start) for start in starts]
    # The library loops for ever on a header that is cut short.
    for kind, offset, size in directory:
        if kind in (_OMNIC_HEADER, _OMNIC_VALUES) and offset + size > len(content):
            raise ValueError("it ends before its data does")
        if kind == _OMNIC_HEADER:
            _check_count(struct.unpack_from("<I", content, offset + 4)[0], path)
    is_group = any(kind == _OMNIC_TITLE for kind, *_ in directory) and path.suffix.lower() != ".spa"
    read = OMNICReader(content + _OMNIC_PADDING, suffix="spg" if is_group else "spa")
    y_unit = headers.y_unit(f"{read.units} {read.title}") or read.title
    label = read.x_units if read.x_title.startswith("wave") else read.x_title
    times = [_seconds(time, options) for time in read.y_labels[0]]
    return [_scans(path, read.x, read.data, (label, y_unit), times)]


def _spc(path: Path, content: bytes, options: FileOptions) -> list[Scans]:
    from spcfile import SPCFile

    if not content[0] & _SPC_OWN_AXES:
        (count,) = struct.unpack_from(">I" if content[1] == _SPC_BIG_ENDIAN else "<I", content, 4)
        _check_count(count, path)
    read = SPCFile(path)
    x_label = read.x_unit
    if read.experiment == "Raman" and headers.axis_unit(x_label)[0] == "cm-1":
        x_label = "Raman shift"
    labels = x_label, headers.y_unit(read.y_unit)
    times = [_seconds(read.date, options)] if len(read) == 1 else []
    return [_scans(path, part.x, part.y, labels, times) for part in read]


def _old_spc(path: Path, content: bytes, options: FileOptions) -> list[Scans]:
    """The layout from before 1996, which the library does not read."""
    from spcfile.spcfile import X_UNIT_LABELS, Y_UNIT_LABELS

    flags, exponent, count, first, last, x_code, y_code = struct.unpack_from("<BxhfffBB", content)
    _check_count(count := int(count), path)
    bits = 16 if flags & _SPC_SHORT_VALUES else 32
    size = _SPC_SUBHEADER + count * bits // 8
    spectra, rest = divmod(len(content) - _OLD_SPC_HEADER, size)
    if not spectra or (rest and flags & _SPC_SEVERAL):
        raise ValueError("it ends before its data does")
    y = []
    for index in range(spectra if flags & _SPC_SEVERAL else 1):
        start = _OLD_SPC_HEADER + index * size
        words = np.frombuffer(content, "<i2", count * bits // 16, start + _SPC_SUBHEADER)
        # A value of 32 bits has its upper word first.
        values = words if bits == 16 else words[::2] * 65536.0 + words[1::2].view("<u2")
        own = struct.unpack_from("b", content, start + 1)[0] if flags & _SPC_SEVERAL else exponent
        y.append(values * 2.0 ** (own - bits))
    labels = X_UNIT_LABELS.get(x_code, "?"), headers.y_unit(Y_UNIT_LABELS.get(y_code, ""))
    return [_scans(path, np.linspace(first, last, count), np.array(y), labels, [])]


def _opus(path: Path, content: bytes, options: FileOptions) -> list[Scans]:
    from brukeropus import read_opus

    for count in re.findall(rb"NPT\0\0\0\x02\0(....)", content, re.S):
        if 4 * int.from_bytes(count, "little") > len(content):
            raise ValueError("it declares more points than it holds")
    read = read_opus(path)
    key = next((key for key in _OPUS_BLOCKS if key in read.all_data_keys), None)
    if key is None:
        raise InputError("an OPUS file with no spectrum in it", path)
    block = getattr(read, key)
    # The library drops the zone of a time like "17:47:44.618 (GMT-5)".
    time = block.datetime and _seconds(block.datetime, options, block.params.tim)
    labels = "Raman shift" if key == "ra" else "cm-1", _OPUS_BLOCKS[key]
    return [_scans(path, block.wn, block.y, labels, [time])]
