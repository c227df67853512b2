"""Opens `history.db`. Any call may raise sqlite3.Error."""

import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from fermwatch.store.folder import sync_folder
from fermwatch.store.schema import DURABLE, FORMAT, INDEXES, PENDING, TABLES, check_format
from fermwatch_device.saving import give_to_owner

SIDE_FILES = ("-wal", "-shm")
BUSY_WAIT = 2.0  # seconds, for another program's transaction
_SMALL_CACHE = "PRAGMA cache_size = -256"  # kB
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Damaged(sqlite3.DatabaseError):
    """Harm that SQLite itself does not raise."""


def is_damage(error: Exception) -> bool:
    return isinstance(error, Damaged) or error_code(error) in _DAMAGE


def error_code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def create(path: Path) -> None:
    """It appears whole or not at all, so an empty file is always harm."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.new")
    try:
        with closing(sqlite3.connect(draft, isolation_level=None)) as db:
            # Rows are small, and a commit rewrites whole pages: small pages spare the SD card.
            db.executescript("PRAGMA page_size = 1024; PRAGMA synchronous = OFF")
            _add_tables(db)
            db.execute("PRAGMA journal_mode = WAL")
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        give_to_owner(path.parent, [draft])
        if not path.exists():
            draft.rename(path)
            sync_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def open_writer(path: Path, busy_wait: float = BUSY_WAIT) -> sqlite3.Connection:
    """Brings format 1 to format 2, which takes one small transaction."""
    db = _connect(path, "mode=rw", busy_wait)
    try:
        found = check_format(db, path)
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;"
            f"PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 0; {_SMALL_CACHE}"
        )
        if found < FORMAT:
            _add_tables(db)
    except BaseException:
        db.close()
        raise
    return db


def open_reader(path: Path | None) -> sqlite3.Connection:
    """Tables that format 1 lacks read as empty, and with no `path` all do."""
    db = _connect(path, "mode=ro") if path else sqlite3.connect(":memory:", isolation_level=None)
    try:
        if path and not check_format(db, path):
            raise Damaged("it is empty")
        db.executescript(f"PRAGMA temp_store = MEMORY; {_SMALL_CACHE}")
        present = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
        for name in TABLES.keys() - present:
            db.execute(f"CREATE TEMP TABLE {name} {TABLES[name]}")
        if not path:
            db.execute(f"CREATE INDEX records_by_rank ON {INDEXES['records_by_rank']}")
    except BaseException:
        db.close()
        raise
    return db


def open_untouched(path: Path) -> sqlite3.Connection:
    """Reads a file that nobody is writing, and makes no file beside it, as on a full disk."""
    way = "vfs=unix-none" if Path(f"{path}-wal").is_file() else "immutable=1"
    db = _connect(path, f"mode=ro&{way}")
    # With `writable_schema`, SQLite reads a file that is shorter than its header says.
    db.executescript("PRAGMA writable_schema = ON; PRAGMA locking_mode = EXCLUSIVE")
    return db


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    with db:
        db.execute("BEGIN IMMEDIATE")
        yield


def one(db: sqlite3.Connection, query: str, *values: object) -> Any:
    """The first cell, or None if there is no row."""
    rows = db.execute(query, values).fetchall()
    return rows[0][0] if rows else None


def last_filed(db: sqlite3.Connection) -> int:
    """The number of a segment of the journal."""
    return one(db, "SELECT segment FROM filed") or 0


def count_undelivered(db: sqlite3.Connection) -> int:
    return int(
        one(db, f"SELECT count(*) FROM records WHERE rank IN ({PENDING}, {PENDING + DURABLE})")
    )


def saved_state(db: sqlite3.Connection) -> bytes | None:
    found = one(db, "SELECT payload FROM memory")
    try:
        return None if found is None else zlib.decompress(found)
    except (zlib.error, TypeError):
        return None


def _connect(path: Path, way: str, busy_wait: float = BUSY_WAIT) -> sqlite3.Connection:
    return sqlite3.connect(
        f"{path.absolute().as_uri()}?{way}",
        timeout=busy_wait,
        isolation_level=None,
        check_same_thread=False,
        uri=True,
    )


def _add_tables(db: sqlite3.Connection) -> None:
    with transaction(db):
        for name, columns in TABLES.items():
            db.execute(f"CREATE TABLE IF NOT EXISTS {name} {columns}")
        for name, columns in INDEXES.items():
            db.execute(f"CREATE INDEX IF NOT EXISTS {name} ON {columns}")
        db.execute("DROP TABLE IF EXISTS trends")  # format 1 summed its readings up there
        db.execute(f"PRAGMA user_version = {FORMAT}")
