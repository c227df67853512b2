"""Writing files, so that a failure leaves the old one whole and sudo locks nobody out."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fermwatch_device.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write to, which takes the place of `path` once it is complete and on disk."""
    if path.is_dir():
        raise InputError("it is a folder: name a file", path)
    if not path.parent.is_dir():
        raise InputError("its folder does not exist", path)
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def give_to_owner(folder: Path, paths: Iterable[Path]) -> None:
    """What root has made in a folder goes to the folder's owner, who must write there later."""
    if os.geteuid() == 0:
        owner = folder.stat()
        for path in paths:
            os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)
