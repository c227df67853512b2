"""The spectra in one of a watched folder's files."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fermwatch_device.errors import InputError
from fermwatch_device.files.delimited.text import CUT_OFF
from fermwatch_device.files.folders import is_background, read_spectra, stated_times
from fermwatch_device.files.watching.progress import mark
from fermwatch_device.samples import Spectrum

MAX_BYTES = 16 * 2**20
MAX_SPECTRA = 5_000


class SavedSpectrum(NamedTuple):
    spectrum: Spectrum
    measured: float | None  # by the analyser's clock, if the file says so
    mark: str  # stays the same when more spectra are added to the file


@dataclass(frozen=True)
class SavedFile:
    spectra: list[SavedSpectrum]  # the oldest first, and no backgrounds
    digest: bytes
    points: int  # of its longest spectrum
    is_text: bool
    open_ended: bool  # whether it is text whose last spectrum ends with no line end


def read_saved(path: Path, size: int) -> SavedFile:
    if size > MAX_BYTES:
        raise InputError(f"larger than {MAX_BYTES // 2**20} MB", path)
    content, tables = path.read_bytes(), read_spectra(path)
    if sum(len(table) for table, *_ in tables) > MAX_SPECTRA:
        raise InputError(f"more than {MAX_SPECTRA:,} spectra: have the analyser start anew", path)
    found, repeats = [], Counter[str]()
    for table, axis, spectra in tables:
        if is_background(table):
            continue
        try:
            times = stated_times(table)
        except InputError:  # such as a date that may have the day or the month first
            times = None
        for row, values in enumerate(spectra):
            alike = mark("", values.tobytes())
            repeats[alike] += 1  # so that equal spectra get marks of their own
            measured = None if times is None else float(times[row])
            own = mark(repeats[alike], alike.encode())
            found.append(SavedSpectrum(Spectrum(values, axis, table.y_unit), measured, own))
    if all(one.measured is not None for one in found):
        found.sort(key=lambda one: one.measured or 0)
    is_text = b"\0" not in content
    lacks_cut_row = any(CUT_OFF in note for table, *_ in tables for note in table.notes)
    return SavedFile(
        found,
        hashlib.sha256(content).digest(),
        max(len(axis.points) for _, axis, _ in tables),
        is_text,
        is_text and not lacks_cut_row and not content.endswith((b"\n", b"\r", b"\x1a")),
    )
