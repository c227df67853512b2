"""The state folder: its one writer, and the files in it that tell of harm.

Each harm leaves a file `damaged-N.db` or `damaged-N.txt`. The alarm stands until it is moved away.
"""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from fermwatch.config.node import Config
from fermwatch.store.schema import FILE
from fermwatch_device.errors import InputError

OUTPUT_LIST = "outputs.json"  # what the daemon may have left switched on
RESTORED = "restored"  # gives the date of a backup that was put back, until the daemon has seen it
_MARKERS = ("calibrating",)  # instruments' files that say something by being there


class Signature(NamedTuple):
    """It differs once a file has been written to or replaced."""

    inode: int
    size: int
    changed: int


def signature(path: Path) -> Signature | None:
    """None if there is no such file."""
    try:
        found = path.stat()
    except FileNotFoundError:
        return None
    return Signature(found.st_ino, found.st_size, found.st_ctime_ns)


def make_state_folder(state_dir: Path) -> None:
    try:
        state_dir.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        cause = "`state_dir` must be a folder, but a file is in its way: move that, or name another"
        raise InputError(cause, state_dir) from None


@contextmanager
def exclusive(state_dir: Path) -> Iterator[None]:
    make_state_folder(state_dir)
    folder = os.open(state_dir, os.O_RDONLY)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                "a running Fermwatch daemon is using this state folder", state_dir
            ) from None
        yield
    finally:
        os.close(folder)


def check_output(output: Path | None, config: Config) -> None:
    """Raises InputError if an export or a backup would take the place of what it is made from."""
    own = [config.path, *config.state_dir.glob(f"{FILE}*"), *config.state_dir.glob("journal-*")]
    if output and output.resolve() in {path.resolve() for path in own}:
        raise InputError("it is one of the node's own files: name another", output)


def sync_folder(folder: Path) -> None:
    """Makes the names in it survive a power cut."""
    fd = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def evidence(folder: Path) -> list[str]:
    """The names of the files that tell of harm, the latest last."""
    names = (re.fullmatch(r"damaged-(\d+)\.(db|txt)", p.name) for p in folder.glob("damaged-*"))
    return [name[0] for name in sorted(filter(None, names), key=lambda name: int(name[1]))]


def emptied_files(folder: Path) -> list[str]:
    """Reference scans and calibration records. They are replaced whole, so none is ever empty."""
    found = []
    for path in sorted(folder.glob("instruments/*/[!.]*")):
        with suppress(OSError):
            if path.name not in _MARKERS and path.is_file() and not path.stat().st_size:
                found.append(str(path.relative_to(folder)))
    return found


def leave_note(folder: Path, text: str) -> Path:
    path = next_evidence(folder, ".txt")
    path.write_text(f"{text}\n")
    return path


def next_evidence(folder: Path, suffix: str) -> Path:
    number = len(evidence(folder)) + 1
    while any(folder.glob(f"damaged-{number}.*")):
        number += 1
    return folder / f"damaged-{number}{suffix}"
