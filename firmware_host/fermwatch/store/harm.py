"""Checks the database, sets a damaged one aside, and salvages what can be read."""

import errno
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec

from fermwatch.store import blocks, database
from fermwatch.store.database import SIDE_FILES, transaction
from fermwatch.store.filing import UNREADABLE
from fermwatch.store.folder import evidence, next_evidence
from fermwatch.store.schema import FILE, from_record, is_spectrum
from fermwatch.store.segments import Segment, read_segment, segment_path

ROWS = 200  # that are checked or salvaged in one step
LAST_ID = 2**56
# The most valuable first, in case the disk has no room for all.
_SALVAGE_ORDER: tuple[tuple[str, Callable[[Any], object]], ...] = (
    ("memory", bool),
    ("axes", bool),
    ("records", lambda row: row[4]),  # all but rank 0
    ("blocks", bool),
    ("spectra", bool),
    ("records", lambda row: not row[4]),
)
_PASSING = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)  # these say nothing about the file
_WAL_STARTS = (b"", bytes(3), b"\x37\x7f\x06")  # empty, never synced, or its magic number


def wal_is_garbled(folder: Path) -> bool:
    with suppress(OSError), (folder / f"{FILE}-wal").open("rb") as file:
        return file.read(3) not in _WAL_STARTS
    return False


def read_or_set_aside(folder: Path, number: int, on_loss: Callable[[str], None]) -> Segment:
    """A segment of the journal. One that is missing or cannot be read counts as emptied."""
    path = segment_path(folder, number)
    try:
        return read_segment(number, path.read_bytes())
    except FileNotFoundError:
        pass
    except OSError as error:
        if error.errno in _PASSING:
            raise
        on_loss(f"{path.name} cannot be read ({error.strerror}): its records are left out")
        with suppress(OSError):
            path.rename(f"{path}.unreadable")
            path.touch()
    return read_segment(number, b"")


def set_aside(folder: Path, deleted: sqlite3.Connection | None) -> None:
    """Makes way for a new database. `deleted` is a connection that still has a deleted one open."""
    path, aside = folder / FILE, next_evidence(folder, ".db")
    _salvage_marker(aside).touch()
    if deleted:
        with suppress(sqlite3.Error), closing(sqlite3.connect(aside)) as copy:
            deleted.backup(copy)
    for suffix in (*SIDE_FILES, ""):
        if (file := Path(f"{path}{suffix}")).exists():
            if deleted and suffix:
                file.unlink()
            else:
                file.rename(next_evidence(folder, ".db") if deleted else f"{aside}{suffix}")
    aside.touch()


def unsalvaged(folder: Path) -> list[Path]:
    return [folder / name for name in evidence(folder) if _salvage_marker(folder / name).exists()]


def end_salvage(aside: Path) -> None:
    _salvage_marker(aside).unlink()


def salvage(aside: Path, db: sqlite3.Connection) -> Iterator[None]:
    """Copies each row that can be read, a few for each step. It may be begun again at any point."""
    with closing(database.open_untouched(aside)) as source:
        for table, wanted in _SALVAGE_ORDER:
            width = len(db.execute(f"SELECT * FROM {table} LIMIT 0").description)
            insert = f"INSERT OR IGNORE INTO {table} VALUES (?{', ?' * (width - 1)})"
            for direction in (1, -1):
                for rows in _readable(source, table, direction):
                    with transaction(db):
                        db.executemany(insert, filter(wanted, rows))
                    yield


def check_payloads(db: sqlite3.Connection) -> Iterator[int]:
    """Deletes rows that fail their checksum or cannot be read. Gives how many, at each step."""
    checks: dict[str, Callable[[Any], object]] = {
        "records": _check_record,
        "blocks": lambda row: blocks.inflate(row[-1]),
        "spectra": lambda row: zlib.decompress(row[-1]),
    }
    db.execute("PRAGMA shrink_memory")  # so that the disk is read, and not SQLite's cache
    for table, check in checks.items():
        query, last = f"SELECT * FROM {table} WHERE id > ? ORDER BY id LIMIT {ROWS}", -LAST_ID
        while rows := db.execute(query, (last,)).fetchall():
            last, bad = rows[-1][0], 0
            for row in rows:
                try:
                    check(row)
                except UNREADABLE:
                    bad += db.execute(f"DELETE FROM {table} WHERE id = ?", row[:1]).rowcount
            yield bad


def _check_record(record: Any) -> None:
    row = from_record(record)
    (msgspec.msgpack if is_spectrum(row.topic) else msgspec.json).decode(row.payload)


def _readable(db: sqlite3.Connection, table: str, direction: int) -> Iterator[list[Any]]:
    """Rows by their ids, away from zero. At a bad page it leaps ever further until it can read."""
    beyond, order = (">", "ASC") if direction > 0 else ("<", "DESC")
    query = f"SELECT * FROM {table} WHERE id {beyond} ? ORDER BY id {order} LIMIT ?"
    last, leap, count = 0, 0, ROWS
    while last + leap < LAST_ID:
        try:
            rows = db.execute(query, (direction * (last + leap), count)).fetchall()
        except (sqlite3.Error, UnicodeError):
            leap, count = leap + (0 if count > 1 else 1 + leap // 32), 1
            continue
        if not rows:
            return
        yield rows
        last = max(last + leap + 1, direction * rows[-1][0])
        leap, count = 0, min(ROWS, 2 * count)


def _salvage_marker(aside: Path) -> Path:
    return aside.with_name(f".salvage-{aside.name}")
