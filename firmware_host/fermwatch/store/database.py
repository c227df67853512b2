"""The daemon's one connection for writing. Any call may raise sqlite3.Error."""

import sqlite3
import zlib
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

from fermwatch.store.schema import DURABLE, PENDING, TABLES, check_format, pack_spectrum
from fermwatch_device.samples import Axis, Spectrum

Row = tuple[int, float, int, str, int, bytes]
"""id, ts, steady, topic, rank and payload."""

_INSERT = "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?)"
CHUNK = 1000  # rows that one call deletes or re-dates, so that sampling never waits long


class Database:
    def __init__(self, path: Path) -> None:
        self.db = db = sqlite3.connect(
            path, timeout=1, isolation_level=None, check_same_thread=False
        )
        try:
            # A commit rewrites a few whole pages, so small ones spare the SD card.
            db.executescript(
                "PRAGMA page_size = 1024; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 8000000;"
                "PRAGMA cache_size = -512;"
            )
            if not check_format(db, path):
                db.executescript(TABLES)
            self.last_id: int = self._one("SELECT coalesce(max(id), 0) FROM records")
            self.backlog: int = self._one("SELECT count(*) FROM records WHERE rank IN (1, 3)")
        except BaseException:
            db.close()
            raise
        self._axes: dict[str, tuple[Axis, int]] = {}

    def add(self, rows: Sequence[Row], memory: bytes | None = None) -> None:
        """One transaction. With `memory` it is synced to disk, and so is all before it."""
        if memory is not None:
            self.db.execute("PRAGMA synchronous = FULL")
            try:
                self._transact(rows, zlib.compress(memory, 1))
            finally:
                self.db.execute("PRAGMA synchronous = NORMAL")
        elif len(rows) == 1:  # the usual case, which is a transaction by itself
            self.db.execute(_INSERT, rows[0])
        else:
            self._transact(rows, None)
        if rows:
            self.last_id = rows[-1][0]
        self.backlog += sum(row[4] & PENDING for row in rows)

    def memory(self) -> bytes | None:
        return _memory(self.db)

    def add_spectrum(self, ts: float, steady: float, topic: str, spectrum: Spectrum) -> None:
        """It is never published, so it counts as delivered."""
        axis = self._axis_id(topic, spectrum.axis) if spectrum.axis else None
        self.add([(self.last_id + 1, ts, int(steady), topic, 0, pack_spectrum(spectrum, axis))])

    def _axis_id(self, topic: str, axis: Axis) -> int:
        if self._axes.get(topic, (None,))[0] is not axis:
            key = axis.unit, axis.points.astype("<f8").tobytes()
            self.db.execute("INSERT OR IGNORE INTO axes (unit, points) VALUES (?, ?)", key)
            number = self._one("SELECT id FROM axes WHERE unit = ? AND points = ?", *key)
            self._axes[topic] = axis, number
        return self._axes[topic][1]

    def pending(self, after: int, count: int) -> list[tuple[int, str, bytes]]:
        """The id, topic and payload of the next undelivered records."""
        part = "SELECT id, topic, payload FROM records WHERE rank = {} AND id > ?1"
        query = f"{part.format(PENDING)} UNION ALL {part.format(PENDING + DURABLE)}"
        return self.db.execute(f"{query} ORDER BY id LIMIT ?2", (after, count)).fetchall()

    def mark_delivered(self, ids: Iterable[int]) -> None:
        with self.db:
            self.db.execute("BEGIN")
            query = "UPDATE records SET rank = rank - 1 WHERE id = ? AND rank & 1"
            count = self.db.executemany(query, zip(ids)).rowcount
        self.backlog -= count

    def keep(self, record: int) -> None:
        """Spares a record until the size cap has taken all the ordinary ones."""
        self.db.execute("UPDATE records SET rank = rank | ? WHERE id = ?", (DURABLE, record))

    def size(self) -> tuple[int, int]:
        """Bytes in use, and in the file, which does not shrink: its free pages are reused."""
        page, pages, free = (
            self._one(f"PRAGMA {name}") for name in ("page_size", "page_count", "freelist_count")
        )
        return page * (pages - free), page * pages

    def drop(self, most_rank: int, count: int) -> tuple[int, int]:
        """Deletes the oldest of the lowest rank. Gives how many, and how many undelivered."""
        rank = self.db.execute("SELECT min(rank) FROM records").fetchone()[0]
        if rank is None or rank > most_rank:
            return 0, 0
        oldest = "SELECT id FROM records WHERE rank = ? ORDER BY id LIMIT ?"
        gone = self.db.execute(
            f"DELETE FROM records WHERE id IN ({oldest})", (rank, count)
        ).rowcount
        lost = gone if rank & PENDING else 0
        self.backlog -= lost
        return gone, lost

    def expire(self, before: float) -> None:
        """Deletes delivered readings and spectra by steady time, which no wrong date hastens."""
        oldest = "SELECT id FROM records WHERE rank = 0 ORDER BY id LIMIT ?2"
        query = f"DELETE FROM records WHERE id IN ({oldest}) AND steady < ?1"
        if self.db.execute(query, (before, 1)).rowcount:
            self.db.execute(query, (before, 20 * CHUNK))

    def redate(self, after: int, last: int, shift: float) -> tuple[float, float] | None:
        """Shifts the records in a range of ids, and gives the span of time that they had."""
        where = "WHERE id > ? AND id <= ?"
        span = self.db.execute(
            f"SELECT min(ts), max(ts) FROM records {where} AND rank < 2", (after, last)
        ).fetchone()
        self.db.execute(f"UPDATE records SET ts = ts + ? {where}", (shift, after, last))
        return None if span[0] is None else span

    def _transact(self, rows: Sequence[Row], memory: bytes | None) -> None:
        with self.db:
            self.db.execute("BEGIN")
            self.db.executemany(_INSERT, rows)
            if memory is not None:
                self.db.execute("REPLACE INTO memory VALUES (1, ?)", (memory,))

    def _one(self, query: str, *values: object) -> int:
        value: int = self.db.execute(query, values).fetchone()[0]
        return value


def peek_memory(path: Path) -> bytes | None:
    """Reads it without the index file that WAL mode creates, for which a full disk has no room."""
    way = "vfs=unix-none" if Path(f"{path}-wal").is_file() else "immutable=1"
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&{way}", uri=True)) as db:
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        return _memory(db)


def _memory(db: sqlite3.Connection) -> bytes | None:
    found = db.execute("SELECT payload FROM memory").fetchone()
    return zlib.decompress(found[0]) if found else None
