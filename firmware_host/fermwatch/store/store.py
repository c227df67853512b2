"""All that the daemon does with its state folder. It reports disk errors, and raises none.

The node appends to the journal, under its own lock. Another thread calls `tidy`.
"""

import logging
import math
import threading
import time
import zlib
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from fermwatch.config.node import HistorySettings
from fermwatch.contract.messages import Message, Reply, epoch_seconds
from fermwatch.core.now import Now
from fermwatch.store import retention
from fermwatch.store.backlog import Backlog
from fermwatch.store.folder import RESTORED, emptied_files, evidence, exclusive
from fermwatch.store.journal import Journal
from fermwatch.store.recovery import recover
from fermwatch.store.schema import DURABLE, FILE, PENDING, Row
from fermwatch.store.segments import Delivered, Entry, Keep, Redate, Rename
from fermwatch.store.upkeep import SYNC_WAIT, Upkeep
from fermwatch_device.errors import InputError
from fermwatch_device.samples import Spectrum

log = logging.getLogger(__name__)
PATIENCE = 1.0  # seconds that an alarm or an answer waits for its sync
MAX_UNFILED = 100  # segments, past which nothing more is taken
SCAN_PERIOD = 5.0  # seconds between two looks for files that tell of harm
RECORD_BYTES = 200  # that an undelivered message takes in the database, about


class Store:
    def __init__(self, folder: Path, settings: HistorySettings, boot: str = "") -> None:
        """`boot` names this boot of the machine. Raises InputError for a newer format."""
        found = recover(folder, boot)
        self.folder, self.state_lost = folder, found.state_lost
        self.written = 0  # bytes that the messages so far would take in the backlog
        self.evidence = evidence(folder)  # the files that tell of harm
        self.emptied = emptied_files(folder)  # instruments' files
        self._state, self._unstored = found.state, 0
        self._write_error: str | None = None
        self._write_took, self._scanned_at = 0.0, -math.inf
        self._tidying, self._closed = threading.Lock(), False
        self._folder_inode, self._folder_locks = folder.stat().st_ino, ExitStack()
        self._backlog = Backlog(folder / FILE, found.filed_undelivered, found.last_filed_id)
        for segment in found.unfiled:
            self._backlog.add(row for row in segment.rows if row.rank & PENDING)
            self._backlog.mark_delivered(segment.delivered)
        largest = retention.segment_bytes(settings)
        self._journal = Journal(folder, found.last_segment, found.opening, found.state, largest)
        self._upkeep = Upkeep(folder, settings, self._journal, self._backlog)
        self._upkeep.damage = found.damage
        self._upkeep.losses.extend(found.losses)

    def configure(self, settings: HistorySettings) -> None:
        self._journal.max_bytes = retention.segment_bytes(settings)
        if settings != self._upkeep.settings:
            self._upkeep.settings, self._upkeep.file_soon = settings, True

    def saved_state(self) -> bytes | None:
        """What the node had saved when this run began."""
        return self._state

    def restored_from(self) -> str | None:
        """The date of a backup that has been put back since the last run."""
        try:
            return (self.folder / RESTORED).read_text(errors="replace")
        except OSError:
            return None

    def forget_restore(self) -> None:
        with suppress(OSError):
            (self.folder / RESTORED).unlink()

    def keep_undecodable(self, state: bytes) -> Path | None:
        """Puts a saved state in a file of its own, for a later look. None if it cannot."""
        path = self.folder / f"undecodable-state-{zlib.crc32(state):08x}.json"
        try:
            path.write_bytes(state)
        except OSError:
            return None
        return path

    def add(
        self,
        sealed: Sequence[tuple[Message, str, bytes]],
        now: Now,
        state: bytes | None = None,
        spectrum: tuple[str, Spectrum] | None = None,
    ) -> int | None:
        """Commits messages, each with its topic and payload. Gives the id of the first.

        `state`, and a raw `spectrum` after its topic, are part of the same commit. With `state`,
        all is synced. An alarm, event, answer or spectrum waits for that, unless the disk is slow:
        a warm tank matters more than a power cut in those seconds.
        """
        first, steady, rows = self._journal.last_id + 1, int(now.steady), []
        for number, (message, topic, payload) in enumerate(sealed, first):
            rank = PENDING + DURABLE if message.durable else PENDING
            rows.append(Row(number, epoch_seconds(message.ts), steady, topic, rank, payload))
        self._backlog.add(rows)
        began = time.monotonic()
        try:
            self._check_room()
            measured = (now.wall - spectrum[1].age, steady, *spectrum) if spectrum else None
            self._journal.commit(rows, state, measured)
        except OSError as error:
            self._backlog.withdraw(rows)
            self._failed(error)
            return None
        self._write_took = max(self._write_took, time.monotonic() - began)
        self._write_error = None
        self.written += RECORD_BYTES * len(rows)
        if state is not None:
            urgent = any(message.durable or type(message) is Reply for message, _, _ in sealed)
            waits = (urgent or spectrum) and self._journal.sync_seconds < PATIENCE
            if self._journal.sync(PATIENCE if waits else 0.0) and self._journal.sync_error:
                return None
        return first

    def add_spectrum(self, topic: str, spectrum: Spectrum, now: Now) -> bool:
        return self.add((), now, spectrum=(topic, spectrum)) is not None

    def keep_spectrum(self, record: int) -> None:
        """Spares it, as that of a grab sample, until the size cap has taken all ordinary ones."""
        self._note(Keep(record))

    def redate(self, shift: float) -> None:
        """Shifts the times of all that was stored since the machine booted."""
        self._note(Redate(self._journal.boot_id, round(shift * 1000)))
        self.file_soon()

    def rename_vessel(self, old: str, new: str) -> None:
        """All history of `old` so far becomes that of `new`."""
        self._note(Rename(old, new))
        self.file_soon()

    def undelivered(self, after: int, count: int) -> list[tuple[int, str, bytes]]:
        """The id, topic and payload of the next few, in order."""
        return self._backlog.after(after, count)

    def mark_delivered(self, records: Sequence[int]) -> None:
        self._backlog.mark_delivered(records)
        self._note(Delivered(list(records)), len(records))

    def count_lost(self) -> None:
        """For a message that could be neither stored nor sent."""
        self._unstored += 1

    @property
    def backlog(self) -> int:
        return len(self._backlog)

    @property
    def backlog_generation(self) -> int:
        """It changes when old messages turn up, as after a salvage."""
        return self._backlog.generation

    @property
    def dropped(self) -> int:
        """Undelivered messages that have been lost since the start."""
        return self._unstored + self._upkeep.dropped

    @property
    def error(self) -> str | None:
        """Why writing fails, while it does."""
        sync_error = self._journal.sync_error
        return self._write_error or (sync_error.strerror if sync_error else self._upkeep.error)

    @property
    def space(self) -> retention.Space:
        return self._upkeep.space

    @property
    def room(self) -> int:
        """Bytes that the cap and the disk allow the history."""
        return retention.room(self.settings, self.space)

    @property
    def held_open(self) -> bool:
        """Whether another program's transaction keeps the files over the cap."""
        return (
            self._upkeep.writer.held_open and self.space.used > self.settings.max_mb * retention.MB
        )

    @property
    def settings(self) -> HistorySettings:
        return self._upkeep.settings

    @property
    def daily_bytes(self) -> float | None:
        return self._upkeep.daily_bytes

    def take_delay(self) -> float:
        """Seconds of the latest sync, or of the slowest write since the last call if longer."""
        took, self._write_took = self._write_took, 0.0
        return max(took, self._journal.sync_seconds)

    def take_news(self) -> list[str]:
        """What has happened to the history since the last call, a sentence each."""
        news = self._upkeep.news
        return [news.popleft() for _ in range(len(news))]

    def file_soon(self) -> None:
        """Has the next `tidy` file the journal."""
        self._upkeep.file_soon = True

    def tidy(self, now: Now) -> bool:
        """A bounded step of upkeep, for about every second. Gives whether more is due at once."""
        with self._tidying:
            if self._closed:
                return False
            more = self._upkeep.step(now)
            self._lock_new_folder()
            if self._upkeep.news or now.steady - self._scanned_at >= SCAN_PERIOD * now.speed:
                self.evidence = evidence(self.folder)
                self.emptied, self._scanned_at = emptied_files(self.folder), now.steady
        return more

    def close(self) -> None:
        """It ends a step of `tidy` that is under way, and later calls of that do nothing."""
        if self._closed:
            return
        self._closed = True
        self._upkeep.writer.interrupt()
        if self._journal.sync_seconds < PATIENCE and self._tidying.acquire(timeout=SYNC_WAIT):
            self._upkeep.finish()
            self._tidying.release()
        self._journal.close(SYNC_WAIT)
        self._folder_locks.close()

    def _lock_new_folder(self) -> None:
        """The daemon's lock goes with its folder, if that is deleted or moved."""
        with suppress(InputError, OSError):
            if (inode := self.folder.stat().st_ino) != self._folder_inode:
                self._folder_locks.enter_context(exclusive(self.folder))
                self._folder_inode = inode

    def _check_room(self) -> None:
        if self._journal.number - self._upkeep.filed > MAX_UNFILED:
            raise OSError(0, f"the journal cannot be moved into {FILE}")

    def _note(self, entry: Entry, items: int = 1) -> None:
        try:
            self._journal.note(entry, items)
        except OSError as error:
            self._failed(error)

    def _failed(self, error: OSError) -> None:
        if error.strerror != self._write_error:
            log.error("History: %s", error)
        self._write_error = error.strerror
