"""The format of `history.db`."""

import sqlite3
import zlib
from pathlib import Path

import msgspec
import numpy as np

from fermwatch_device.errors import InputError
from fermwatch_device.samples import Axis, Floats, Spectrum

FORMAT = 1
FILE = "history.db"
BUCKET = 300  # seconds in a row of `trends`

# A record's rank is the order in which the size cap takes it: the sum of these, lowest first.
PENDING, DURABLE = 1, 2

TABLES = f"""
BEGIN;
-- History and outbox. `payload` is a packed message, or under a topic VESSEL/raw/NAME a spectrum.
-- `ts` is corrected if the clock proves to have been wrong; the message itself never changes.
CREATE TABLE records (
    id INTEGER PRIMARY KEY, ts REAL NOT NULL, steady INTEGER NOT NULL, topic TEXT NOT NULL,
    rank INTEGER NOT NULL, payload BLOB NOT NULL
);
CREATE INDEX records_by_time ON records (ts);
CREATE INDEX records_by_rank ON records (rank);
-- Readings summed up, so that a month draws at once. `mean` is null where no reading had a value.
CREATE TABLE trends (
    bucket INTEGER, topic TEXT, mean REAL, least REAL, most REAL, lower REAL, upper REAL,
    PRIMARY KEY (bucket, topic)
) WITHOUT ROWID;
CREATE TABLE axes (id INTEGER PRIMARY KEY, unit TEXT, points BLOB, UNIQUE (unit, points));
CREATE TABLE memory (id INTEGER PRIMARY KEY, payload BLOB NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""

# Deflate's preset dictionary, which cuts a reading to a third. It is part of the format.
_PRESET = (
    b'"alarm":"temperature_high","state":"NORM","state_code":0,"active":false,"priority":"low",'
    b'"message":"Normal","action":"None","user":null,"shelved_until":null}'
    b'{"ts":"2027-01-01T00:00:00.000Z","node":"","epoch":"","seq":,"clock_ok":true,'
    b'"simulated":false,"vessel":"","batch":null,"quantity":"temperature","unit":"\xc2\xb0C",'
    b'"value":,"lower":null,"upper":null,"status":"NORMAL","status_code":0,"reason":null,'
    b'"source":"ezo-","valid_until":"20'
)
_WINDOW = -10  # raw deflate, with a window so small that setting it up costs little


def pack(payload: bytes) -> bytes:
    packer = zlib.compressobj(1, zlib.DEFLATED, _WINDOW, 3, zlib.Z_FIXED, _PRESET)
    return packer.compress(payload) + packer.flush()


def unpack(packed: bytes) -> bytes:
    return zlib.decompressobj(_WINDOW, _PRESET).decompress(packed)


class _Raw(msgspec.Struct, array_like=True):
    axis: int | None
    y_unit: str
    values: bytes  # little-endian float32


def pack_spectrum(spectrum: Spectrum, axis: int | None) -> bytes:
    values = spectrum.values.astype("<f4").tobytes()
    return msgspec.msgpack.encode(_Raw(axis, spectrum.y_unit, values))


def unpack_spectrum(db: sqlite3.Connection, packed: bytes) -> Spectrum:
    raw = msgspec.msgpack.decode(packed, type=_Raw)
    values: Floats = np.frombuffer(raw.values, "<f4").astype(np.float64)
    found = db.execute("SELECT points, unit FROM axes WHERE id = ?", (raw.axis,)).fetchone()
    return Spectrum(values, found and Axis(np.frombuffer(found[0], "<f8"), found[1]), raw.y_unit)


def check_format(db: sqlite3.Connection, path: Path) -> int:
    found: int = db.execute("PRAGMA user_version").fetchone()[0]
    if found > FORMAT:
        raise InputError(
            f"history format {found} needs a newer Fermwatch; this reads {FORMAT}", path
        )
    return found
