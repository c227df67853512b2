"""The files in a watched folder. Change notifications are unreliable on network shares."""

import os
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from fermwatch_device.errors import InstrumentError
from fermwatch_device.files.reading import may_be_spectrum

Stamp = tuple[int, float]  # size, and time of the last change


@dataclass(frozen=True)
class Watch:
    folder: Path
    pattern: str = "*"
    settle: float = 2.0  # seconds for which a file must not have changed
    every: float = 120.0  # seconds between the analyser's spectra
    subfolders: bool = False


def list_files(watch: Watch) -> dict[str, Stamp]:
    listing, folders, pattern = {}, [str(watch.folder)], watch.pattern.lower()
    while folders:
        try:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        if watch.subfolders:
                            folders.append(entry.path)
                    elif _is_wanted(entry.name, pattern) and (stamp := stamp_of(entry)):
                        listing[entry.path] = stamp
        except OSError as error:
            cause = f"{error.filename} cannot be read: {error.strerror}"
            raise InstrumentError(f"{cause}. Is its drive or share mounted?") from error
    return listing


def stamp_of(file: os.DirEntry[str] | Path) -> Stamp | None:
    try:
        status = file.stat()
        return (status.st_size, status.st_mtime) if file.is_file() else None
    except OSError:  # it has just been renamed or removed
        return None


def _is_wanted(name: str, pattern: str) -> bool:
    return may_be_spectrum(name) if pattern == "*" else fnmatch(name.lower(), pattern)
