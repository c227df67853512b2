"""Keeps the history within `keep`, the size cap and the disk."""

import os
import sqlite3
from pathlib import Path
from typing import NamedTuple

from fermwatch.config.node import Config, HistorySettings
from fermwatch.store.database import SIDE_FILES, one, transaction
from fermwatch.store.schema import DURABLE, FILE, PENDING
from fermwatch_device.durations import DAY, HOUR

MB = 1_000_000
RESERVE = 32 * MB  # with less of the disk free, history reuses its own room where it can
LARGEST_SEGMENT = 2 * MB
SEGMENTS_IN_CAP = 25  # under a small cap, a segment is this much smaller than the cap
SEGMENTS_BESIDE = 5  # the room for the journal and SQLite's side files, counted in segments
REUSABLE = 0.95  # of the file, so that on a full disk a filing finds free pages
WORTH_SHRINKING = 16 * MB  # of free pages
EXPIRE_ROWS = 500  # in one transaction
RATE_ROWS = 1000  # the latest blocks and spectra, by which the pace of growth is judged
IMPORTED_READING = 4  # bytes, about
ROW_OVERHEAD = 130  # bytes beside the payload of a block or spectrum: columns, index and slack

# Each is a table, and which of its rows.
_ORDINARY = (("blocks", "id > 0"), ("spectra", "kept = 0"))
_VALUABLE = (
    ("records", f"rank = {PENDING}"),
    ("blocks", "id < 0"),  # imported
    ("spectra", "kept = 1"),
    ("records", f"rank = {DURABLE}"),
    ("records", f"rank = {DURABLE + PENDING}"),
)


class Space(NamedTuple):
    """In bytes."""

    pages: int  # in use in the database
    file: int  # the database, with its free pages
    beside: int  # its side files, and the journal
    disk_free: int

    @property
    def used(self) -> int:
        return self.pages + self.beside


class Dropped(NamedTuple):
    rows: int
    undelivered: int


def segment_bytes(settings: HistorySettings) -> int:
    return min(LARGEST_SEGMENT, int(settings.max_mb * MB / SEGMENTS_IN_CAP))


def cap(settings: HistorySettings) -> int:
    """For the database's pages. The rest of `max_mb` is for the journal and SQLite's side files."""
    return int(settings.max_mb * MB) - SEGMENTS_BESIDE * segment_bytes(settings)


def room(settings: HistorySettings, space: Space) -> int:
    """For the database's pages, by the cap and by the disk."""
    return min(cap(settings), int(REUSABLE * space.file) + max(0, space.disk_free - RESERVE))


def disk_free(folder: Path) -> int:
    try:
        disk = os.statvfs(folder)
    except OSError:  # the folder or its disk has gone, which an alarm tells
        return 0
    return disk.f_bavail * disk.f_frsize


def measure(db: sqlite3.Connection, folder: Path) -> Space:
    page, pages, free = (
        one(db, f"PRAGMA {name}") for name in ("page_size", "page_count", "freelist_count")
    )
    beside = [*(folder / (FILE + suffix) for suffix in SIDE_FILES), *folder.glob("journal-*[0-9]")]
    size = sum(path.stat().st_size for path in beside if path.exists())
    return Space(page * (pages - free), page * pages, size, disk_free(folder))


def expire(db: sqlite3.Connection, before: float) -> int:
    """Deletes delivered readings and spectra by steady time, which no wrong date hastens."""
    gone = 0
    for table, which in _ORDINARY:
        oldest = f"SELECT id, steady FROM {table} WHERE {which} ORDER BY id LIMIT {EXPIRE_ROWS}"
        if expired := [(number,) for number, steady in db.execute(oldest) if steady < before]:
            with transaction(db):
                gone += db.executemany(f"DELETE FROM {table} WHERE id = ?", expired).rowcount
    return gone


def drop_least_valuable(db: sqlite3.Connection, excess: int, anything: bool) -> Dropped:
    """Deletes at most about `excess` bytes. Unless `anything`, only what has been delivered."""
    ordinary = sorted(
        (steady, table, which)
        for table, which in _ORDINARY
        for (steady,) in db.execute(f"SELECT steady FROM {table} WHERE {which} ORDER BY id LIMIT 1")
    )
    for table, which in [*((table, which) for _, table, which in ordinary), *_VALUABLE]:
        if not anything and (table, which) in _VALUABLE:
            break
        query = f"SELECT id, length(payload) FROM {table} WHERE {which} ORDER BY id LIMIT ?"
        count = last = 0
        for number, size in db.execute(query, (EXPIRE_ROWS,)).fetchall():
            count, last, excess = count + 1, number, excess - size - ROW_OVERHEAD
            if excess <= 0:
                break
        if count:
            db.execute(f"DELETE FROM {table} WHERE {which} AND id <= ?", (last,))
            undelivered = which in (f"rank = {PENDING}", f"rank = {DURABLE + PENDING}")
            return Dropped(count, count if undelivered else 0)
    return Dropped(0, 0)


def worth_shrinking(settings: HistorySettings, space: Space) -> bool:
    """After format 1 has been compacted, a long backlog has drained, or the cap was lowered."""
    mostly_free = space.file - space.pages > max(WORTH_SHRINKING, space.pages)
    too_large = space.file > settings.max_mb * MB
    return (mostly_free or too_large) and space.disk_free > 2 * space.pages + RESERVE


def room_for_import(db: sqlite3.Connection, config: Config, readings: int) -> bool:
    """Imports outlast the node's own history, so they may take only half of the room."""
    imported = one(db, "SELECT sum(length(payload)) FROM blocks WHERE id < 0") or 0
    space = measure(db, config.state_dir)
    return imported + readings * IMPORTED_READING < room(config.history, space) / 2


def daily_bytes(db: sqlite3.Connection) -> float | None:
    """What readings and spectra have lately taken a day. None with under an hour to go by."""
    sums = []
    for table, first, last in (("blocks", "first / 1e3", "last / 1e3"), ("spectra", "ts", "ts")):
        latest = (
            f"SELECT topic, steady, {first} AS since, {last} AS until, length(payload) AS size"
            f" FROM {table} WHERE id > 0 ORDER BY id DESC LIMIT {RATE_ROWS}"
        )
        sums += db.execute(
            f"SELECT sum(size + {ROW_OVERHEAD}), max(until) - min(since), max(steady)"
            f" FROM ({latest}) GROUP BY topic"
        ).fetchall()
    newest = max((steady for _, _, steady in sums), default=0)
    present = [(size, span) for size, span, steady in sums if steady > newest - DAY]
    if not present or max(span for _, span in present) < HOUR:
        return None
    return float(sum(size / span for size, span in present if span) * DAY)
