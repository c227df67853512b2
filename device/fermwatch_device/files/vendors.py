"""Instrument makers' formats, each through its library, which is imported when needed."""

import contextlib
import io
import logging
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np

from fermwatch_device.errors import InputError
from fermwatch_device.files import headers
from fermwatch_device.files.table import Table, spectra_table, texts
from fermwatch_device.samples import MAX_POINTS, Floats

BACKGROUND = "single beam"

# The blocks of an OPUS file that hold a spectrum, the finished ones first.
_OPUS_BLOCKS = {
    "a": "absorbance",
    "logr": "absorbance",
    "atr": "absorbance",
    "t": "transmittance",
    "r": "reflectance",
    "km": "kubelka-munk",
    "sm": BACKGROUND,
    "rf": BACKGROUND,
}


def find_reader(path: Path, start: bytes) -> Callable[[Path], Table] | None:
    """The reader for a file that starts with these bytes. None for text and workbooks."""
    if start.startswith(b"Spectral Data File"):
        return _omnic
    if start.startswith(b"\x0a\x0a\xfe\xfe"):
        return _opus
    if start.lstrip(b"\xef\xbb\xbf \r\n").upper().startswith((b"##TITLE", b"##JCAMP")):
        return _jcamp
    return _galactic if path.suffix.lower() == ".spc" else None


@contextlib.contextmanager
def library(path: Path, kind: str) -> Iterator[None]:
    """These libraries meet a damaged file with whatever error comes first."""
    try:
        with np.errstate(all="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"a damaged or incomplete {kind} ({str(error)[:100]})", path) from None


def _table(
    path: Path, x: Floats, y: Floats, x_label: str, y_unit: str, times: Sequence[object]
) -> Table:
    unit, factor = headers.axis_unit(x_label)
    if not unit and x_label.casefold() not in ("", "arbitrary", "no units"):
        raise InputError(f"not a spectrum: its axis is in {x_label}", path)
    table = spectra_table(path, np.asarray(x, float) * factor, np.atleast_2d(y), unit, y_unit)
    stated = [time.isoformat() for time in times if isinstance(time, datetime) and time.year > 1970]
    if len(stated) != len(table):
        return table
    return replace(table, columns=("time",), cells=(texts(stated),))


def _check_count(points: int, path: Path) -> None:
    """Before a library makes room for as many points as a damaged header asks."""
    if points > MAX_POINTS:
        raise InputError(f"it declares {points} points; a spectrum may have {MAX_POINTS}", path)


def _omnic(path: Path) -> Table:
    from spectrochempy_omnic import OMNICReader

    logging.getLogger("spectrochempy-omnic").setLevel(logging.ERROR)
    content = path.read_bytes()
    with library(path, "OMNIC file"):
        (entries,) = struct.unpack_from("<H", content, 294)
        while content[304 + 16 * entries] > 1 and entries < 2**16:
            entries += 1  # the library reads on to the end mark, whatever the count says
        directory = [struct.unpack_from("<BxII", content, 304 + 16 * i) for i in range(entries)]
        # The library loops for ever on a header that is cut short.
        for key, offset, size in directory:
            if key in (2, 3) and offset + size > len(content):
                raise ValueError("it ends before its data does")
            if key == 2:
                _check_count(struct.unpack_from("<I", content, offset + 4)[0], path)
        group = any(key == 107 for key, _, _ in directory) and path.suffix.lower() != ".spa"
        read = OMNICReader(content + bytes(256), suffix="spg" if group else "spa")
        y_unit = headers.y_unit(f"{read.units} {read.title}") or read.title
        label = read.x_units if read.x_title.startswith("wave") else read.x_title
        return _table(path, read.x, read.data, label, y_unit, read.y_labels[0])


def _galactic(path: Path) -> Table:
    from spcfile import SPCFile

    with library(path, "SPC file"):
        with path.open("rb") as file:
            flags, version, points = struct.unpack("BB2x4s", file.read(8))
        if version == 0x4D:
            cause = (
                "an SPC file in the old layout (version 4D): save it again as a current SPC file"
            )
            raise InputError(cause, path)
        if flags & 0x40:
            raise InputError("each of its spectra has an axis of its own", path)
        _check_count(int.from_bytes(points, "big" if version == 0x4C else "little"), path)
        read = SPCFile(path)
        y = np.array([part.y for part in read])
        return _table(path, read.x, y, read.x_unit, headers.y_unit(read.y_unit), [read.date])


def _opus(path: Path) -> Table:
    from brukeropus import read_opus

    with library(path, "OPUS file"):
        content = path.read_bytes()
        for count in re.findall(rb"NPT\0\0\0\x02\0(....)", content, re.S):
            if 4 * int.from_bytes(count, "little") > len(content):
                raise ValueError("it declares more points than it holds")
        read = read_opus(path)
        key = next((key for key in _OPUS_BLOCKS if key in read.all_data_keys), None)
        if key is None:
            raise InputError("an OPUS file with no spectrum in it", path)
        block = getattr(read, key)
        return _table(path, block.wn, block.y, "cm-1", _OPUS_BLOCKS[key], [block.datetime])


def _jcamp(path: Path) -> Table:
    import jcamp

    lines = path.read_text("utf-8-sig", errors="replace").splitlines()
    with library(path, "JCAMP-DX file"), contextlib.redirect_stdout(io.StringIO()) as printed:
        if not any(line.upper().startswith("##END") for line in lines):
            raise ValueError("it has no ##END")
        for line in lines:
            if line.upper().startswith("##NPOINTS"):
                _check_count(int(line.partition("=")[2].partition("$$")[0]), path)
        read = jcamp.read(line.partition("$$")[0] for line in lines)
        read = next((block for block in read.get("children", ()) if len(block["y"])), read)
        if "Y-Check failed" in printed.getvalue():
            raise ValueError("its own check values do not match")
        y_unit = headers.y_unit(str(read.get("yunits", "")))
        label = str(read.get("xunits", ""))
        return _table(path, read["x"], read["y"], label, y_unit, [read.get("longdate")])
