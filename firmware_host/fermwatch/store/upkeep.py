"""All the work on the database: filing, compacting, retention, checking and salvage.

One thread does it, a bounded step at a time. Monitoring never waits for it.
"""

import logging
import math
import sqlite3
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fermwatch.config.node import HistorySettings
from fermwatch.core.now import Now
from fermwatch.store import database, filing, harm, retention
from fermwatch.store.backlog import Backlog
from fermwatch.store.folder import leave_note
from fermwatch.store.journal import Journal
from fermwatch.store.retention import RESERVE, Space
from fermwatch.store.schema import FILE
from fermwatch.store.segments import segment_numbers, segment_path
from fermwatch.store.writer import Writer
from fermwatch_device.durations import DAY, HOUR, MINUTE, spoken

log = logging.getLogger(__name__)
FILE_PERIOD = 15 * MINUTE  # between two filings, unless a segment fills sooner
# Compacted in one step. Python keeps the memory that a step took, so a job starts with small ones.
FEWEST_ROWS, MOST_ROWS = 200, 3000
ROWS_PER_GROWTH = 30  # a step grows by one row for each of these that the job has done
SYNC_WAIT = 5.0  # seconds


class Upkeep:
    def __init__(
        self, folder: Path, settings: HistorySettings, journal: Journal, backlog: Backlog
    ) -> None:
        self.folder, self.settings = folder, settings
        self.writer = Writer(folder)
        self.space = Space(0, 0, 0, retention.disk_free(folder))
        self.daily_bytes: float | None = None
        self.dropped = 0  # undelivered messages
        self.error: str | None = None
        self.damage: str | None = None  # why the database is to be set aside
        self.losses: deque[str] = deque()  # other harm, which is yet to be put on record
        self.news: deque[str] = deque()  # for the node's events
        self.file_soon = True
        self.filed = min(segment_numbers(folder), default=journal.number + 1) - 1  # a segment
        self._journal, self._backlog = journal, backlog
        self._salvage: Iterator[None] | None = None
        self._check: Iterator[int] | None = None
        self._compacted = 0  # records, in the present job
        self._tidy = False  # whether all that follows a filing has been done
        self._sealed_at = self._checked_at = self._measured_at = -math.inf
        self._shrunk_at = self._shortened_at = -math.inf

    def step(self, now: Now) -> bool:
        """Gives whether there is more to do at once."""
        self.space = self.space._replace(disk_free=retention.disk_free(self.folder))
        try:
            more = self._step(now)
        except (sqlite3.Error, OSError) as error:
            return self._failed(error)
        self.error = None
        return more

    def finish(self) -> None:
        """Leaves all in the database, if that is quickly done. If not, the next start does it."""
        with suppress(sqlite3.Error, OSError):
            if self.writer.db and not (self._salvage or self.damage or self.writer.harmed()):
                self._seal()
                with self.writer.writing() as db:
                    while self._file_segment(db):
                        pass
        self._backlog.close()
        self.writer.close()

    def _step(self, now: Now) -> bool:
        self._journal.check()
        self._deal_with_harm()
        period = now.speed * FILE_PERIOD
        due = self.file_soon or now.steady - self._sealed_at >= period
        if due and (self.filed >= self._journal.sealed or not self._journal.sealed):
            self._seal()
            self.file_soon, self._sealed_at = False, now.steady
        if self.writer.touched and not self._check:
            self.writer.touched, self._checked_at = False, -math.inf
        check_due = self._check or now.steady - self._checked_at >= now.speed * DAY
        if self._tidy and self.filed >= self._journal.sealed and not (self._salvage or check_due):
            return False
        with self.writer.writing() as db:
            more = self._salvage_some(db) or self._file_segment(db) or self._tidy_some(db, now)
        if not more and check_due:
            more = self._check_some(db, now)
        self.space = retention.measure(db, self.folder)
        return more

    def _failed(self, error: Exception) -> bool:
        self._salvage = self._check = None
        if database.is_damage(error):
            self.damage = str(error)
            return True
        if database.error_code(error) not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_INTERRUPT):
            cause = error.strerror if isinstance(error, OSError) else str(error)
            if cause != self.error:
                log.error("History: %s", error)
            self.error = cause
        if harm.unsalvaged(self.folder):
            self.writer.close()  # so that the salvage is begun again
        return False

    def _deal_with_harm(self) -> None:
        if cause := self.damage or self.writer.harmed():
            self.damage, self._salvage, self._check = cause, None, None
            self._backlog.recount(0, new_file=True)
            self.writer.set_aside()
            self.damage, self.file_soon = None, True
            self.news.append(f"{FILE} was damaged ({cause}). What can be read is salvaged")
        while self.losses:
            leave_note(self.folder, self.losses[0])
            self.news.append(self.losses.popleft())
        if not self.writer.db:
            db = self.writer.open()
            self._salvage = self._salvage_all(db) if harm.unsalvaged(self.folder) else None
            self._backlog.recount(database.count_undelivered(db), new_file=bool(self.filed))

    def _seal(self) -> None:
        self._journal.seal()
        self._journal.sync(SYNC_WAIT)

    def _salvage_some(self, db: sqlite3.Connection) -> bool:
        if self._salvage is None:
            return False
        for _ in self._salvage:
            return True
        self._salvage, self._tidy, self._checked_at = None, False, -math.inf
        self._backlog.recount(database.count_undelivered(db), new_file=True)
        return True

    def _salvage_all(self, db: sqlite3.Connection) -> Iterator[None]:
        for aside in harm.unsalvaged(self.folder):
            for _ in harm.salvage(aside, db):
                if retention.disk_free(self.folder) < RESERVE:
                    self.news.append(f"The disk has no room to salvage all of {aside.name}")
                    break
                yield
            harm.end_salvage(aside)

    def _file_segment(self, db: sqlite3.Connection) -> bool:
        if self.filed >= self._journal.sealed:
            return False
        number, self._tidy = self.filed + 1, False
        path = segment_path(self.folder, number)
        if number > database.last_filed(db):
            segment = harm.read_or_set_aside(self.folder, number, self.losses.append)
            self._backlog.segment_filed(segment, filing.file_segment(db, segment))
            if segment.damaged or not path.exists():
                self.losses.append(f"{path.name} was damaged: some of the latest records are lost")
            self.writer.checkpoint()
        path.unlink(missing_ok=True)
        self.filed = number
        return True

    def _tidy_some(self, db: sqlite3.Connection, now: Now) -> bool:
        if self._tidy:
            return False
        rows = min(FEWEST_ROWS + self._compacted // ROWS_PER_GROWTH, MOST_ROWS)
        done = filing.compact(db, retention.segment_bytes(self.settings), rows)
        self._compacted = self._compacted + done.records if done.records else 0
        if done.unreadable:
            self.losses.append(f"{done.unreadable} damaged records of {FILE} have been left out")
        if done.records or retention.expire(db, now.steady - self.settings.keep):
            return True
        if now.steady - self._measured_at >= HOUR:
            self.daily_bytes, self._measured_at = retention.daily_bytes(db), now.steady
        space = retention.measure(db, self.folder)
        if self._make_room(db, space, now):
            return True
        if retention.worth_shrinking(self.settings, space) and now.steady - self._shrunk_at > DAY:
            self._shrunk_at = now.steady
            db.execute("VACUUM")
        self.writer.checkpoint()
        self._tidy = True
        return False

    def _make_room(self, db: sqlite3.Connection, space: Space, now: Now) -> bool:
        if (excess := space.pages - retention.room(self.settings, space)) <= 0:
            return False
        # A full disk takes only delivered history: the rest gets the room that is left.
        capped = space.pages > retention.cap(self.settings)
        dropped = retention.drop_least_valuable(db, excess, anything=capped)
        if dropped.undelivered:
            self.dropped += dropped.undelivered
            self._backlog.dropped(dropped.undelivered)
        if dropped.rows and now.steady - self._shortened_at > DAY:
            self._shortened_at = now.steady
            limit = f"its cap of {self.settings.max_mb:g} MB" if capped else "the end of the disk"
            self.news.append(
                f"The history has reached {limit}, so its oldest records are deleted before "
                f"they are {spoken(self.settings.keep)} old"
            )
        return bool(dropped.rows)

    def _check_some(self, db: sqlite3.Connection, now: Now) -> bool:
        if self._check is None:
            self.writer.check()
            self._check = harm.check_payloads(db)
        for unreadable in self._check:
            if unreadable:
                self.losses.append(f"{unreadable} damaged rows of {FILE} have been left out")
                self._backlog.recount(database.count_undelivered(db))
            return True
        self._check, self._checked_at = None, now.steady
        return False
