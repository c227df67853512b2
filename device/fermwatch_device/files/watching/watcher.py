"""The new spectra in a folder that an analyser saves into. It only ever reads there."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from fermwatch_device.durations import DAY, spoken
from fermwatch_device.errors import InputError
from fermwatch_device.files.watching.arrivals import Arrivals, Moment
from fermwatch_device.files.watching.clock import SLACK
from fermwatch_device.files.watching.listing import Stamp, Watch, list_files, stamp_of
from fermwatch_device.files.watching.progress import Progress, load_progress, mark
from fermwatch_device.files.watching.saved import SavedFile, SavedSpectrum, read_saved
from fermwatch_device.samples import Axis, Fault, Spectrum

log = logging.getLogger(__name__)

PATIENCE = 5  # times `settle`, for a file that looks incomplete
_WAIT_FOR_LINE_END = 3  # times `every`
_SHORTEST = 0.02  # seconds between two looks
_JUST_SAVED = 3 * SLACK  # seconds before the first look, in which a file still counts as new
_CLOCKS_APART = 2 * DAY  # no time zone explains as much
_IDLE = 300  # times as long as a look takes, so that a folder of many files leaves the node idle


class Watcher:
    def __init__(self, watch: Watch, progress_file: Path) -> None:
        self.watch, self._progress_file = watch, progress_file
        self.last_file: str | None = None
        self.interval = 0.0  # until the next look is due
        self.progress = Progress("", 0)
        self._arrivals = Arrivals(watch, self.progress)
        self._offered: str | None = None  # the file of a spectrum that has not been taken yet
        self._unfinished: tuple[str, Stamp] | None = None  # need not be read until it changes
        self._delivered = -math.inf
        self._axis: Axis | None = None

    def look(self) -> Iterator[Spectrum | Fault]:
        """Each new spectrum, the oldest first.

        One counts as taken once the next is asked for. Otherwise it comes again, with the same id.
        """
        started, watch = time.thread_time(), self.watch
        listing = list_files(watch)
        if not self.progress.folder:
            self.progress = self._load_progress(listing)
            self._arrivals = Arrivals(watch, self.progress)
        arrivals, now = self._arrivals, Moment(time.time(), time.monotonic())
        if self._offered:
            arrivals.postpone_unstored(self._offered)
            self._offered = None
        arrivals.update(listing, now, self.interval)
        effort = _IDLE * (time.thread_time() - started)
        self.interval = max(min(effort, watch.every / 4), min(watch.settle / 2, 1), _SHORTEST)
        if arrivals.unsaved:
            self._save()
        for name in sorted(arrivals.waiting, key=lambda name: (listing[name][1], name)):
            if (still := now.steady - arrivals.waiting[name]) >= watch.settle:
                yield from self._take(name, listing[name], still)
        if arrivals.waiting:
            self.interval = min(self.interval, max(watch.settle, _SHORTEST))

    def _load_progress(self, listing: dict[str, Stamp]) -> Progress:
        folder = str(self.watch.folder.absolute())
        if progress := load_progress(self._progress_file, folder):
            return progress
        # What is there at the very first start is history, but for the last few seconds.
        name, (size, latest) = max(listing.items(), key=lambda f: f[1][1], default=("", (0, 0)))
        since = time.time() - _JUST_SAVED
        just_saved = since < latest < time.time() + SLACK
        progress = Progress(folder, since, since if just_saved else latest + 1e-3)
        with suppress(InputError, OSError, ModuleNotFoundError):  # the analyser may add to it
            marks = [one.mark for one in read_saved(Path(name), size).spectra]
            progress.handed_on(name, marks).update(marks[:-1] if just_saved else marks)
        progress.save(self._progress_file)
        return progress

    def _take(self, name: str, stamp: Stamp, still: float) -> Iterator[Spectrum | Fault]:
        """Reads a file that has not changed for `still` seconds, unless it may be unfinished."""
        progress = self.progress
        waits_longer = still < PATIENCE * self.watch.settle
        waits_for_line_end = still < _WAIT_FOR_LINE_END * self.watch.every
        if waits_for_line_end and self._unfinished == (name, stamp):
            return
        try:
            file = read_saved(Path(name), stamp[0])
        except (InputError, OSError) as error:  # on Windows, its writer may still hold it
            if not waits_longer:
                yield from self._give_up(name, str(error))
            return
        except ModuleNotFoundError:
            yield from self._give_up(name, f"{name}: it needs Fermwatch's extra `formats`")
            return
        # Text does not declare its length, so it is compared with the file before, if there is one.
        is_first = file.is_text and not progress.points and still < self.watch.every
        is_short = file.is_text and file.points < progress.points
        may_grow = is_first or is_short or (file.open_ended and not progress.open_ended)
        if stamp_of(Path(name)) != stamp or (waits_longer and may_grow):
            return
        if waits_for_line_end and self._ends_too_soon(file):
            if len(file.spectra) > 1:
                yield from self._offer(name, stamp[1], file.spectra[:-1])
                self._save()
            self._unfinished = (name, stamp)
            return
        if file.spectra and not progress.has_file(name, stamp, file.digest):
            progress.points, progress.open_ended = file.points, file.open_ended
            if is_short:
                cause = f"{name}: it has fewer points than the last file"
                yield from self._give_up(name, cause)
                return
            yield from self._offer(name, stamp[1], file.spectra)
        progress.add_file(name, stamp, file.digest)
        self._finish(name)

    def _ends_too_soon(self, file: SavedFile) -> bool:
        """A writer may hold the rest of a line in its buffer until it has the next spectrum."""
        if not file.open_ended or not file.spectra:
            return False
        others_end_lines = self.progress.points > 0 and not self.progress.open_ended
        first, last = (np.isnan(file.spectra[row].spectrum.values).sum() for row in (0, -1))
        return others_end_lines or bool(last > first)

    def _offer(self, name: str, saved: float, spectra: list[SavedSpectrum]) -> Iterator[Spectrum]:
        """Each spectrum that is new. `saved` is the file's time, which is that of its last one."""
        handed_on = self.progress.handed_on(name, [one.mark for one in spectra])
        new = [one for one in spectra if one.mark not in handed_on]
        last = spectra[-1].measured
        if last is not None and last < saved - _CLOCKS_APART:
            saved = last  # an old measurement that was saved again
        for spectrum, measured, own in new:
            earlier = 0 if last is None or measured is None else last - measured
            age = max(self.progress.clock.age(saved, time.time()), 0) + max(earlier, 0)
            if age > self.watch.every + PATIENCE * self.watch.settle:
                log.info("A spectrum in %s is %s old, so it is not live", name, spoken(age))
            self.last_file, self._delivered = Path(name).name, time.monotonic()
            self._offered, number = name, int(mark((name, own)), 16) or 1
            yield replace(spectrum, axis=self._shared(spectrum.axis), age=age, id=number)
            self._offered = None
            handed_on.add(own)
            if own != new[-1].mark:
                self._save()

    def _shared(self, axis: Axis | None) -> Axis | None:
        """The same object for the same points, since what is derived from an axis is cached."""
        last = self._axis
        if axis and last and last.unit == axis.unit and np.array_equal(last.points, axis.points):
            return last
        self._axis = axis
        return axis

    def _give_up(self, name: str, reason: str) -> Iterator[Fault]:
        """Skips a file. That is a fault only if no other file has given a spectrum lately."""
        log.warning("%s", reason)
        self._finish(name)
        if time.monotonic() - self._delivered > 2 * self.watch.every:
            yield Fault(reason)

    def _finish(self, name: str) -> None:
        self._arrivals.finish(name)
        self._save()

    def _save(self) -> None:
        self._arrivals.unsaved = False
        self.progress.save(self._progress_file)
