"""The daemon's connection for writing, and whether anyone else has touched its file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from fermwatch.store import database, harm
from fermwatch.store.database import SIDE_FILES, Damaged
from fermwatch.store.folder import Signature, signature
from fermwatch.store.schema import FILE

READER_WAIT_MS = 500  # Fermwatch's own readers are done much sooner


class Writer:
    def __init__(self, folder: Path) -> None:
        self.db: sqlite3.Connection | None = None
        self.held_open = False  # by another program's transaction, at the last checkpoint
        self.touched = False  # by another program, since its content was last checked
        self._path = folder / FILE
        self._inodes: list[int | None] = []  # of the file and its side files, when it was opened
        self._as_left: Signature | None = None
        self._checker: sqlite3.Connection | None = None

    def open(self) -> sqlite3.Connection:
        if not self._path.exists():
            database.create(self._path)
        self.db = database.open_writer(self._path)
        self._inodes, self._as_left = self._present_inodes(), signature(self._path)
        return self.db

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        assert self.db
        try:
            yield self.db
        finally:
            self._as_left = signature(self._path)

    def checkpoint(self) -> None:
        """Empties SQLite's log into the file itself, unless another program is reading."""
        assert self.db
        self.db.execute(f"PRAGMA busy_timeout = {0 if self.held_open else READER_WAIT_MS}")
        self.held_open = bool(database.one(self.db, "PRAGMA wal_checkpoint(TRUNCATE)"))
        self.db.execute(f"PRAGMA busy_timeout = {round(1000 * database.BUSY_WAIT)}")

    def harmed(self) -> str | None:
        """The cause, if the file has gone. A file that has changed is checked, which may raise."""
        if not self.db:
            return None
        inodes = self._present_inodes()
        if inodes[0] != self._inodes[0]:
            return "it has been deleted or replaced"
        if (found := signature(self._path)) != self._as_left:  # `import` changes it too
            if found and not found.size:
                return "it is empty"
            self.check()
            self._as_left, self.touched = found, True
        if inodes != self._inodes:  # a side file has gone, so other programs are out of step
            self.close()
        return None

    def check(self) -> None:
        """Reads every page anew, past any cache. Raises sqlite3.Error."""
        with closing(database.open_reader(self._path)) as self._checker:
            if (outcome := database.one(self._checker, "PRAGMA quick_check(1)")) != "ok":
                raise Damaged(outcome.splitlines()[-1])

    def set_aside(self) -> None:
        deleted = self.db if self.db and self._present_inodes()[0] != self._inodes[0] else None
        harm.set_aside(self._path.parent, deleted)
        self.close()

    def interrupt(self) -> None:
        """Ends a long statement, from another thread."""
        for db in filter(None, (self.db, self._checker)):
            with suppress(sqlite3.ProgrammingError):  # it is closed
                db.interrupt()

    def close(self) -> None:
        db, self.db = self.db, None
        if db:
            db.close()

    def _present_inodes(self) -> list[int | None]:
        found = (signature(Path(f"{self._path}{suffix}")) for suffix in ("", *SIDE_FILES))
        return [file.inode if file else None for file in found]
