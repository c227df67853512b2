"""Which of a watched folder's spectra have been handed on. It outlasts a restart."""

import hashlib
import logging
import re
from pathlib import Path
from typing import Literal

import msgspec

from fermwatch_device.files.watching.clock import Clock
from fermwatch_device.files.watching.listing import Stamp
from fermwatch_device.saving import replacing

log = logging.getLogger(__name__)

_MARKS = 128  # two for a file
_GROWING_FILES = 16
_COPY = re.compile(r"\b(copy|kopie|copie|copia)\b", re.I)


class Postponed(msgspec.Struct):
    """A file that waits for the next one to show if the clock is slow, or for the history."""

    arrived: float | None  # by our clock; None if only the history is waited for
    until: float
    is_owed: bool  # whether it counts even if it proves to be old


class Progress(msgspec.Struct):
    """Its size does not grow with the folder. Files are named by their `mark`."""

    folder: str
    since: float  # when it was first watched, by our clock
    newest: float = 0.0  # the latest time of a file that was dealt with, by the analyser's clock
    format: Literal[1] = 1
    clock: Clock = msgspec.field(default_factory=Clock)
    marks: list[str] = []  # of whole files
    points: int = 0  # of the last spectrum
    open_ended: bool = False  # whether its file had no line end at its end
    spectra: dict[str, set[str]] = {}  # of the last files, since more may be added to them
    postponed: dict[str, Postponed] = {}

    def has_file(self, name: str, stamp: Stamp, digest: bytes) -> bool:
        """Whether it was read before, and then only touched or renamed."""
        return not set(_file_marks(name, stamp, digest)).isdisjoint(self.marks)

    def add_file(self, name: str, stamp: Stamp, digest: bytes) -> None:
        self.marks = (self.marks + _file_marks(name, stamp, digest))[-_MARKS:]

    def handed_on(self, name: str, present: list[str]) -> set[str]:
        """Those of a file's `present` spectra that were handed on. Add to it as more are."""
        known = self.spectra.pop(mark(name), set()).intersection(present)
        # A run may go on under a new name. A file manager names its copies after the original.
        is_copy, all_present = _COPY.search(Path(name).stem), set(present)
        for others in self.spectra.values():
            if others < all_present or (is_copy and others == all_present):
                known |= others
        self.spectra = dict(list(self.spectra.items())[1 - _GROWING_FILES :]) | {mark(name): known}
        return known

    def save(self, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft:
                draft.write_bytes(msgspec.json.encode(self))
        except OSError as error:  # a full disk must not stop the spectra
            log.warning("Cannot note which files have been read: %s", error)


def load_progress(path: Path, folder: str) -> Progress | None:
    try:
        progress = msgspec.json.decode(path.read_bytes(), type=Progress)
    except (OSError, msgspec.DecodeError):
        return None
    return progress if progress.folder == folder else None


def mark(key: object, content: bytes = b"") -> str:
    """A short hash that stands for a file or a spectrum."""
    return hashlib.sha256(content + ascii(key).encode()).hexdigest()[:16]


def _file_marks(name: str, stamp: Stamp, digest: bytes) -> list[str]:
    return [mark(name, digest), mark(stamp, digest)]
