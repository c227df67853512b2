"""Loads a recorded log into the history, as past batches. The daemon may be running."""

import math
import sqlite3
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count, groupby
from secrets import token_hex

import msgspec
import numpy as np
from numpy.typing import NDArray

from fermwatch.config.kinds import DEFAULTS
from fermwatch.config.node import Config
from fermwatch.contract.messages import (
    Batch,
    Info,
    Message,
    QuantityInfo,
    epoch_seconds,
    short_id,
    timestamp,
)
from fermwatch.replay.log import RecordedLog
from fermwatch.store import blocks, database, filing, retention
from fermwatch.store.blocks import Block, Fields
from fermwatch.store.folder import make_state_folder
from fermwatch.store.history import History, span
from fermwatch.store.imports import changing, series_of
from fermwatch.store.schema import DURABLE, FILE, pack
from fermwatch.store.segments import read_journal
from fermwatch.store.source import Source
from fermwatch.store.standing import IMPORTED
from fermwatch_device.durations import MINUTE, spoken
from fermwatch_device.errors import InputError
from fermwatch_device.status import CODE, Status

SOURCE = "import"
MAX_BATCHES, MAX_NAME = 10_000, 100
VALID_FOR = 3  # usual steps of the log


@dataclass
class Imported:
    id: str
    readings: int = 0
    repeats: int = 0  # that the history had already
    differing: int = 0  # those of the repeats for which it has another value
    batches: list[str] = field(default_factory=list)
    left_out: str = ""  # which rows, and why


def import_log(
    config: Config, vessel: str, log: RecordedLog, units: Mapping[str, str], batch: str, now: float
) -> Imported:
    """All of it is stored, or nothing. `batch` is the name for a log that gives none."""
    if log.times[-1] > now:
        cause = f"it runs until {timestamp(log.times[-1])}, which is in the future: check --zone"
        raise InputError(cause)
    path, journal = config.state_dir / FILE, read_journal(config.state_dir)
    if not path.exists() and all(segment.number == 1 for segment in journal):
        make_state_folder(config.state_dir)
        database.create(path)
    with changing(config.state_dir) as db:
        if not retention.room_for_import(db, config, len(log.times) * len(log.columns)):
            raise InputError("it would not fit: raise `history.max_mb`, or free the disk")
        history = History(Source(db, journal))
        usable, left_out = _before_yeast_in_use(log, config, vessel, history, now)
        done = _Import(db, history, config, vessel, usable, units).run(batch)
        return replace(done, left_out=left_out)


def _before_yeast_in_use(
    log: RecordedLog, config: Config, vessel: str, history: History, now: float
) -> tuple[RecordedLog, str]:
    """The rows to import, and why others are not.

    The verdict rests on what the daemon saw, so it could call yeast fit against a recent log.
    """
    kinds = [config.vessels[vessel].kind, *(info.kind for _, info in history.infos(vessel)[-1:])]
    life = max(each.pitching.max_age for each in config.vessels.values())
    end = int(np.searchsorted(log.times, now - life))
    if end == len(log.times) or not any(DEFAULTS[kind].stores_yeast for kind in kinds):
        return log, ""
    why = (
        f"{len(log.times) - end} rows are of the last {spoken(life)}. Their yeast may still be in "
        "use, and its verdict would not take them in, so import them later. If they show a fault, "
        "enter the worst value now with `fermwatch lab ... --at TIME`"
    )
    if not end:
        raise InputError(f"all {why}")
    columns = {quantity: values[:end] for quantity, values in log.columns.items()}
    batches = log.batches and log.batches[:end]
    return replace(log, times=log.times[:end], columns=columns, batches=batches), why


def _pairs(seconds: NDArray[np.int64], values: NDArray[np.float64]) -> Iterator[tuple[int, float]]:
    """Readings as they are compared: to one decimal."""
    return zip(seconds.tolist(), values.round(1).tolist(), strict=True)


class _Import:
    def __init__(
        self,
        db: sqlite3.Connection,
        history: History,
        config: Config,
        vessel: str,
        log: RecordedLog,
        units: Mapping[str, str],
    ) -> None:
        self.db, self.history, self.vessel, self.log, self.units = db, history, vessel, log, units
        self.settings, self.node, self.epoch = config.vessels[vessel], config.node, token_hex(6)
        self.times = np.rint(log.times * 1000).astype(np.int64)
        lowest = (database.one(db, f"SELECT min(id) FROM {t}") or 0 for t in ("records", "blocks"))
        self.ids, self.seq = count(min(0, *lowest) - 1, -1), 0
        self.done = Imported(self.epoch)

    def run(self, default_name: str) -> Imported:
        done, known = self.done, self.history.batches(self.vessel)
        new = {quantity: self._new_rows(quantity) for quantity in self.log.columns}
        done.readings = sum(int(rows.sum()) for rows in new.values())
        given = sum(int(np.isfinite(values).sum()) for values in self.log.columns.values())
        done.repeats = given - done.readings
        for name, part in self._stretches(default_name):
            rows = {q: part.start + np.flatnonzero(fresh[part]) for q, fresh in new.items()}
            if any(len(each) for each in rows.values()):
                if name:
                    self._add_batch(name, part, known)
                    done.batches.append(name)
                for quantity, each in rows.items():
                    self._add_readings(quantity, each, name or None)
        if done.readings:
            self._add_info()
        return done

    def _new_rows(self, quantity: str) -> NDArray[np.bool_]:
        """A reading is a repeat if the history has one in the same second."""
        start, end = math.floor(self.log.times[0]), self.log.times[-1] + 1
        stored = self.history.readings(self.vessel, quantity, start, end + MINUTE)
        seconds, values = self.times // 1000, self.log.columns[quantity]
        theirs = np.rint(stored.time * 1000).astype(np.int64) // 1000
        imported = np.zeros(len(theirs), bool)
        query = "SELECT first / 1e3, last / 1e3 FROM blocks WHERE id < 0 AND topic = ?"
        for since, until in self.db.execute(query, (f"{self.vessel}/reading/{quantity}",)):
            imported |= (stored.time >= since) & (stored.time <= until)
        if not (seconds % MINUTE).any():  # Excel drops the seconds when it saves a log again
            theirs[imported] -= theirs[imported] % int(MINUTE)
        again = np.isfinite(values) & np.isin(seconds, theirs[imported])
        given = set(_pairs(seconds[again], values[again]))
        differing = given.difference(_pairs(theirs[imported], stored.value[imported]))
        if len(differing) > len(given) / 2:
            raise InputError(
                f"an earlier import has other values of {quantity} at the same times, from "
                f"{timestamp(min(differing)[0])}. Check the vessel, the unit and --zone. "
                "If the earlier one is wrong, take it out with `fermwatch unimport`"
            )
        repeated = np.isfinite(values) & np.isin(seconds, theirs)
        kept = set(_pairs(theirs, stored.value))
        offered = _pairs(seconds[repeated], values[repeated])
        self.done.differing += sum(pair not in kept for pair in offered)
        return np.isfinite(values) & ~repeated

    def _stretches(self, default_name: str) -> list[tuple[str, slice]]:
        found, start = [], 0
        for name, rows in groupby(self.log.batches or [default_name] * len(self.times)):
            found.append((name, slice(start, start := start + sum(1 for _ in rows))))
        names = [name for name, _ in found if name]
        if len(names) > MAX_BATCHES:
            raise InputError(f"it names over {MAX_BATCHES} batches: is `batch` the right column?")
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise InputError(f"batch {twice!r} is interrupted by another: import one vessel's rows")
        if bad := [name for name in names if len(name) > MAX_NAME or not name.isprintable()]:
            raise InputError(
                f"{bad[0][:MAX_NAME]!r} is too long for a batch's name, or not one line"
            )
        return found

    def _add_batch(self, name: str, part: slice, known: list[Batch]) -> None:
        start, end = (self.times[part][[0, -1]] / 1000).tolist()
        identity = IMPORTED + short_id(name, self.epoch)
        for other in known:
            since, until = span(other)
            overlaps = since < end and start < until
            if other.batch == name and (overlaps or since <= start <= until):
                if other.id not in self._imported_batch_ids():
                    return  # the readings fill in a batch that was watched
                # It has grown. Its earlier record stays, in case this import is taken out.
                start, end, identity = min(start, since), max(end, until), other.id or identity
            elif other.batch == name:
                raise InputError(f"{self.vessel} has had another batch {name!r}: use --batch")
            elif overlaps:
                raise InputError(
                    f"batch {name!r} overlaps {other.batch!r}, which began at {other.started}. "
                    "If it is the same one, give that name with --batch"
                )
        started, ended = timestamp(start), timestamp(end)
        self._add(
            Batch(
                ts=ended,
                batch=name,
                state="empty",
                state_code=1,
                started=started,
                ended=ended,
                id=identity,
            )
        )

    def _imported_batch_ids(self) -> set[str]:
        rows = self.history.source.durable(f"{self.vessel}/batch", -math.inf, math.inf)
        return {msgspec.json.decode(row.payload)["id"] for row in rows if row.id < 0}

    def _add_info(self) -> None:
        """The log's own set-up holds for its span, and then the vessel's does again."""
        start, end = (self.times[[0, -1]] / 1000).tolist()
        earlier = [info for ts, info in self.history.infos(self.vessel) if ts <= end]
        lasts = VALID_FOR * self.log.every
        quantities = [
            QuantityInfo(quantity, self.units[quantity], SOURCE, False, lasts, *(None,) * 4)
            for quantity in self.log.columns
        ]
        self._add(
            Info(
                ts=timestamp(start),
                kind=self.settings.kind,
                quantities=quantities,
                alarms=[],
                models=[],
                properties=[],
                max_shelve_s=0,
            )
        )
        if earlier:
            self._add(msgspec.structs.replace(earlier[-1], ts=timestamp(end + 1)))

    def _add(self, message: Message) -> None:
        self.seq += 1
        message.node, message.epoch, message.seq = self.node, self.epoch, self.seq
        message.vessel, message.simulated = self.vessel, self.settings.simulated
        row = next(self.ids), epoch_seconds(message.ts), message.topic, DURABLE
        payload = pack(msgspec.json.encode(message))
        self.db.execute("INSERT INTO records VALUES (?, ?, 0, ?, ?, ?)", (*row, payload))

    def _add_readings(self, quantity: str, rows: NDArray[np.intp], batch: str | None) -> None:
        same = {
            "node": self.node,
            "epoch": self.epoch,
            "clock_ok": True,
            "simulated": self.settings.simulated,
            "batch": batch,
            "quantity": quantity,
            "unit": self.units[quantity],
            "lower": None,
            "upper": None,
            "status": Status.NORMAL.value,
            "status_code": CODE[Status.NORMAL],
            "reason": None,
            "source": SOURCE,
            "valid_until": round(1000 * VALID_FOR * self.log.every),
        }
        times, values = self.times[rows].tolist(), self.log.columns[quantity][rows]
        for cut in blocks.cuts(times):
            size = cut.stop - cut.start
            fields: Fields = {"ts": times[cut], "value": values[cut].tolist()}
            fields["seq"] = list(range(self.seq + 1, self.seq + 1 + size))
            fields |= {name: [value] * size for name, value in same.items()}
            self.seq += size
            block = Block.of(f"{self.vessel}/reading/{quantity}", fields, 0)
            filing.add_block(self.db, next(self.ids), block, steady=0, series=series_of(self.epoch))
