"""Which of a watched folder's files are new, by an analyser's clock that may be wrong."""

import logging
import math
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fermwatch_device.files.watching.clock import LIKELY_ERROR, SLACK
from fermwatch_device.files.watching.listing import Stamp, Watch
from fermwatch_device.files.watching.progress import Postponed, Progress, mark

log = logging.getLogger(__name__)

_WAIT_FOR_NEXT = 3  # times `every`, for the file that shows whether the clock is slow
_LEAST_WAIT = 20.0  # seconds: two files must be some way apart to show that
_RETRY = 10.0  # seconds until a spectrum that was not stored is offered again
_SETTLED = 1.01  # times `settle`: just enough, whatever the rounding
_MAX_DOUBTFUL = 1_000  # files


class Moment(NamedTuple):
    wall: float  # seconds since 1970
    steady: float  # by a clock that is never set


class Arrivals:
    def __init__(self, watch: Watch, progress: Progress) -> None:
        self.watch, self.progress = watch, progress
        self.listing: dict[str, Stamp] = {}
        self.waiting: dict[str, float] = {}  # the files to read, and since when each is unchanged
        self.unsaved = False  # whether a file was postponed since the progress was saved
        self._postponed: dict[str, str] = {}  # the name that goes with each mark
        self._now = Moment(0, -math.inf)

    def update(self, listing: dict[str, Stamp], now: Moment, interval: float) -> None:
        """`interval` is how long ago the last look should have been."""
        if self.listing and not listing:  # perhaps a share that has gone, and will return
            for name in self.waiting:
                self.listing[name] = (-1, 0)  # so that it is found again
            self.waiting = {}
            return
        since, self._now = now.steady - self._now.steady, now
        self.waiting = {name: at for name, at in self.waiting.items() if name in listing}
        changed = [name for name, stamp in listing.items() if self.listing.get(name) != stamp]
        self.listing = listing
        # After a pause, such as a restart, a changed file may have come at any time within it.
        seen_to_arrive = since < 2 * interval + SLACK
        if changed and seen_to_arrive:
            self._learn_clock(changed, since)
        for name in changed:
            self._sort_in(name, seen_to_arrive)
        self._review_postponed()

    def postpone_unstored(self, name: str) -> None:
        """While the history fails, new spectra must not wait behind those that are owed to it."""
        postponed = self.progress.postponed
        owed = [one for key, one in self._postponed.items() if postponed[key].arrived is None]
        for one in (*owed, name):
            self._postpone(one, None, _RETRY, is_owed=True)

    def finish(self, name: str) -> None:
        progress = self.progress
        del self.waiting[name]
        self._forget_postponed(mark(name))
        their_now = self._now.wall - progress.clock.behind + SLACK  # their clock may have gone back
        progress.newest = min(max(progress.newest, self.listing[name][1]), their_now)

    def _learn_clock(self, changed: list[str], since: float) -> None:
        """From the newest of the files that have just appeared."""
        progress, now = self.progress, self._now.wall
        saved, name = max((self.listing[name][1], name) for name in changed)
        is_first = not progress.points and len(changed) == 1 and saved >= progress.newest
        is_new = is_first and now - saved < LIKELY_ERROR
        # A copy keeps its old date, but its folder gets the present one of the same computer.
        with suppress(OSError):
            folder = Path(name).parent.stat()
            is_new |= max(abs(folder.st_mtime - saved), abs(folder.st_ctime - saved)) < SLACK
        progress.clock.learn(saved, now, since, is_new)

    def _sort_in(self, name: str, seen_to_arrive: bool) -> None:
        """A file that has changed is taken, postponed or left aside."""
        progress, now, saved = self.progress, self._now.wall, self.listing[name][1]
        age = progress.clock.age(saved, now)
        is_newest = saved >= progress.newest
        was_missed = is_newest and -SLACK < age < now - progress.since
        is_due = age < self.watch.every if seen_to_arrive else was_missed
        is_doubtful = not is_due and (seen_to_arrive or (is_newest and age > 0))
        if not seen_to_arrive and (key := mark(name)) in progress.postponed:
            self._postponed[key] = name
        elif is_doubtful and len(self._postponed) < _MAX_DOUBTFUL:
            wait = max(_WAIT_FOR_NEXT * self.watch.every, _LEAST_WAIT)
            self._postpone(name, now if seen_to_arrive else progress.since, wait, was_missed)
        elif is_due or was_missed:
            self.waiting[name] = self._now.steady

    def _postpone(self, name: str, arrived: float | None, seconds: float, is_owed: bool) -> None:
        self.waiting.pop(name, None)
        self._postponed[mark(name)] = name
        self.progress.postponed[mark(name)] = Postponed(arrived, self._now.wall + seconds, is_owed)
        self.unsaved = True

    def _review_postponed(self) -> None:
        for key, postponed in list(self.progress.postponed.items()):
            name = self._postponed.get(key, "")
            if name in self.listing and name not in self.waiting:
                self._review(name, postponed)
            elif self.listing and name not in self.listing:
                self._forget_postponed(key)

    def _review(self, name: str, postponed: Postponed) -> None:
        saved, arrived = self.listing[name][1], postponed.arrived
        was_new = arrived and self.progress.clock.age(saved, arrived) < self.watch.every
        is_over = self._now.wall >= postponed.until
        if was_new or (is_over and postponed.is_owed):
            self.waiting[name] = self._now.steady - _SETTLED * self.watch.settle
        elif is_over:
            log.info("%s is left aside: it is older than the last spectrum", name)
            self._forget_postponed(mark(name))

    def _forget_postponed(self, key: str) -> None:
        self._postponed.pop(key, None)
        self.progress.postponed.pop(key, None)
