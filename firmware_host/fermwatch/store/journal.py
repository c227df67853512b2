"""Writes the journal. A commit is one append, which survives a kill; a thread does the syncing."""

import math
import os
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from fermwatch.store import segments, spectra
from fermwatch.store.folder import leave_note, sync_folder
from fermwatch.store.schema import DURABLE, Row
from fermwatch.store.segments import HEADER_SIZE, AxisEntry, Commit, Entry, Opening
from fermwatch_device.samples import Axis, Spectrum

MAX_ITEMS = 2000  # records and marks in a segment, which is filed in one piece
# Bytes. One reading shrinks too little for the delay, and a state or a spectrum not at all.
WORTH_PACKING = 600
Measured = tuple[float, int, str, Spectrum]
"""A spectrum, after its wall time, steady time and topic."""


@dataclass
class _OpenSegment:
    number: int
    path: Path
    fd: int
    length: int = 0
    synced: int = 0
    items: int = 0
    vouch: bool = True  # whether the next sync goes into the header, which costs the card a page
    state: bytes = b""  # the last that it holds
    axes: dict[Axis, int] = field(default_factory=dict)

    def append(self, data: bytes) -> None:
        """What a failed call leaves is written over by the next."""
        done = os.pwrite(self.fd, data, self.length)
        while done < len(data):
            done += os.pwrite(self.fd, data[done:], self.length + done)
        self.length += done

    def spectrum_row(self, number: int, measured: Measured) -> Row:
        """Writes its axis first, if that is new to the segment."""
        ts, steady, topic, spectrum = measured
        if (axis := spectrum.axis) and axis not in self.axes:
            entry = AxisEntry(len(self.axes), axis.unit, axis.points.astype("<f8").tobytes())
            self.append(segments.frame(entry))
            self.axes[axis] = entry.number
        payload = spectra.write_plain(spectrum, self.axes[axis] if axis else None)
        return Row(number, ts, steady, topic, 0, payload)

    def in_place(self) -> bool:
        """False once it has been deleted or moved, by itself or with its folder."""
        return os.fstat(self.fd).st_nlink > 0 and self.path.exists()

    def intact(self) -> bool:
        return self.in_place() and os.fstat(self.fd).st_size >= self.length


class Journal:
    """Safe from any thread. A write that fails raises OSError, and leaves no trace."""

    def __init__(
        self, folder: Path, number: int, opening: Opening, state: bytes | None, max_bytes: int
    ) -> None:
        """`number` is that of the last segment so far."""
        self.folder, self.number, self.max_bytes = folder, number, max_bytes
        self.last_id, self.boot_id = opening.last_id, opening.boot_id
        self.sync_error: OSError | None = None
        self.sealed = 0  # segments up to this one are complete, and the next is on disk
        self._boot, self._state = opening.boot, state
        self._open: list[_OpenSegment] = []  # the last is written to; others await their sync
        self._lock = threading.Lock()
        self._syncing = threading.Condition()
        self._wanted = self._synced = 0  # counts of requests
        self._sync_began, self._sync_took = math.inf, 0.0
        self._closing = False
        threading.Thread(target=self._sync_on_request, name="sync", daemon=True).start()

    @property
    def sync_seconds(self) -> float:
        """How long the last sync took, or the present one has taken if that is longer."""
        return max(self._sync_took, time.monotonic() - self._sync_began)

    def commit(
        self, rows: list[Row], state: bytes | None = None, spectrum: Measured | None = None
    ) -> None:
        """The rows' ids must follow `last_id`, so only one thread at a time may commit."""
        with self._lock:
            if state is not None:  # what a user is told is stored must not go into a lost file
                self._leave_if_harmed()
            segment, changes = self._writable(), None
            if spectrum:
                rows = [*rows, segment.spectrum_row(self.last_id + len(rows) + 1, spectrum)]
            if state is not None:
                changes = segments.state_changes(segment.state, state)
            size = sum([len(row.payload) for row in rows])
            packed = size > WORTH_PACKING and state is None and spectrum is None
            segment.append(segments.frame(Commit(rows, changes, segment.synced), packed))
            segment.items += len(rows)
            self.last_id += len(rows)
            segment.vouch |= any(row.rank & DURABLE for row in rows) or bool(spectrum and changes)
            if state is not None:
                self._state = segment.state = state

    def note(self, entry: Entry, items: int = 1) -> None:
        with self._lock:
            segment = self._writable()
            segment.append(segments.frame(entry))
            segment.items += items

    def check(self) -> None:
        """Goes on in a new file if the one in use has been deleted or cut."""
        with self._lock:
            self._leave_if_harmed()

    def seal(self) -> None:
        """Ends the segment, so that it can be filed once the next one is on disk."""
        with self._lock:
            self._begin_segment()

    def sync(self, wait: float = 0.0) -> bool:
        """Asks for a sync. Gives whether it was over within `wait` seconds."""
        with self._syncing:
            self._wanted = wanted = self._wanted + 1
            self._syncing.notify_all()
            return self._syncing.wait_for(lambda: self._synced >= wanted, wait)

    def close(self, wait: float) -> None:
        self.sync(wait)
        with self._syncing:
            self._closing = True
            self._syncing.notify_all()

    def _leave_if_harmed(self) -> None:
        if self._open and not self._open[-1].intact():
            self._begin_segment()
            with suppress(OSError):
                leave_note(self.folder, "The journal was deleted or cut while the daemon ran")

    def _writable(self) -> _OpenSegment:
        last = self._open[-1] if self._open else None
        if not last or last.items >= MAX_ITEMS or (last.length >= self.max_bytes and last.items):
            self._begin_segment()
        return self._open[-1]

    def _begin_segment(self) -> None:
        """It starts with the whole state, so that it needs no earlier one."""
        if self._open and not (last := self._open[-1]).in_place():
            self.folder.mkdir(exist_ok=True)
            last.path.write_bytes(os.pread(last.fd, last.length, 0))
        path = segments.segment_path(self.folder, self.number + 1)
        fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o644)
        segment = _OpenSegment(self.number + 1, path, fd, state=self._state or b"")
        start = segments.header(HEADER_SIZE)
        start += segments.frame(Opening(self.last_id, self._boot, self.boot_id))
        if self._state is not None:
            start += segments.frame(Commit([], segments.state_changes(b"", self._state)))
        try:
            segment.append(start)
        except OSError:
            os.close(fd)
            path.unlink()
            raise
        self.number = segment.number
        self._open.append(segment)
        self.sync()

    def _sync_on_request(self) -> None:
        while True:
            with self._syncing:
                self._syncing.wait_for(lambda: self._wanted > self._synced or self._closing)
                if (wanted := self._wanted) == self._synced:
                    break
            self._sync_began = time.monotonic()
            try:
                self._sync_files()
                self.sync_error = None
            except OSError as error:
                self.sync_error = error
            self._sync_took, self._sync_began = time.monotonic() - self._sync_began, math.inf
            with self._syncing:
                self._synced = wanted
                self._syncing.notify_all()
        with self._lock:
            while self._open:
                os.close(self._open.pop().fd)

    def _sync_files(self) -> None:
        with self._lock:
            lengths = [(segment, segment.length) for segment in self._open]
            vouching = [segment.number for segment in self._open if segment.vouch]
            for segment in self._open:
                segment.vouch = False
        for segment, length in lengths:
            if length > segment.synced:
                os.fdatasync(segment.fd)
                if not segment.synced:
                    sync_folder(self.folder)
                segment.synced = length
                if segment.number in vouching:
                    with suppress(OSError):  # an older claim is still true
                        os.pwrite(segment.fd, segments.header(length), 0)
        with self._lock:
            for _ in lengths[:-1]:
                os.close(self._open.pop(0).fd)
        if lengths:
            self.sealed = lengths[-1][0].number - 1
