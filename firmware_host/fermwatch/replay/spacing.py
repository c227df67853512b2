"""The order and the spacing of a log's rows."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermwatch_device.durations import DAY, HOUR, MINUTE, spoken
from fermwatch_device.files.cells import BadCell, Indices
from fermwatch_device.samples import Floats

Names = NDArray[np.object_]
GAP = 5  # times the usual step
_JITTER = 15 * MINUTE  # by which a row may come late, with no sign of anything amiss
_CLOCK_IS_SET = 978_307_200  # 2001: a clock with no battery starts in 1970 or 2000
_CLOCK_IS_TRUSTED = _CLOCK_IS_SET + 5 * 365 * DAY  # no such clock has run that long
_LEAST_MOMENTS = 4  # that show whether sensors take turns
_SHORT_BURST, _LONG_BURST = 20, 100  # rows; more than that are a run, or a working day
_LONGEST_HOLD = 12 * HOUR  # past it, a logger of changes has more likely stopped
_HOLD_STEPS = (MINUTE, 5 * MINUTE)


class Pace(NamedTuple):
    seconds: float  # that one usually waits for a reading
    in_bursts: bool = False

    def __str__(self) -> str:
        return f"{'a burst' if self.in_bursts else 'a reading'} every {spoken(self.seconds)}"


def in_time_order(times: Floats, columns: Sequence[Floats]) -> Indices | slice:
    """The rows, oldest first. Raises BadCell where two stretches of rows cover the same time."""
    if (times[1:] >= times[:-1]).all() and not np.isnan(times[0]):
        return slice(None)
    rows = np.flatnonzero(~np.isnan(times))
    steps = np.diff(times[rows])
    if (steps >= 0).all():
        return rows
    if np.sign(steps).sum() < 0:
        rows, steps = rows[::-1], -steps[::-1]
    stretch = np.r_[0, np.cumsum(steps < -_JITTER)]
    order = np.argsort(times[rows], kind="stable")
    ordered, stretch = rows[order], stretch[order]
    same_time = np.diff(times[ordered]) == 0
    same_values = np.logical_and.reduce([~(np.abs(np.diff(one[ordered])) > 0) for one in columns])
    other_stretch = np.diff(stretch) != 0
    # Exports that overlap have some rows twice, and one row out of place changes stretch thrice.
    repeated = same_time & same_values & other_stretch
    kept = np.r_[True, ~repeated]
    changes = np.count_nonzero(np.diff(stretch[kept]))
    if changes > 3 * stretch.max() or (same_time & other_stretch & ~same_values).any():
        back = int(np.argmax(steps < -_JITTER))
        raise BadCell(max(rows[back : back + 2]), _overlap(-steps[back]))
    return ordered[kept]


def without_strays(times: Floats, is_unused: NDArray[np.bool_]) -> tuple[Floats, int]:
    """NaN for the rows from a clock that was not set yet, and how many those are.

    So too for a row with no values that steps back in time, such as one that was cut off.
    """
    if is_unused[1:].any():
        steps = np.sign(np.diff(times))
        times[1:][is_unused[1:] & (steps * np.nansum(steps) < 0)] = np.nan
    unset = times < _CLOCK_IS_SET
    if not 0 < np.count_nonzero(unset) < np.count_nonzero(times > _CLOCK_IS_TRUSTED):
        return times, 0
    return np.where(unset, np.nan, times), int(unset.sum())


def takes_turns(times: Floats, values: Floats) -> bool:
    """Whether the rows of each moment are those of several sensors, though none is named."""
    moments = 1 + np.count_nonzero(times[1:] != times[:-1])
    sensors = round(len(times) / moments)
    if sensors < 2 or moments < _LEAST_MOMENTS or np.isnan(values).any():
        return False
    to_next, to_own_next = (np.abs(values[lag:] - values[:-lag]).mean() for lag in (1, sensors))
    return bool(to_next > 2 * to_own_next)


def _overlap(seconds: float) -> str:
    cause = f"the time goes back by {spoken(seconds)}, so two stretches of rows cover the same time"
    if seconds <= HOUR:
        return (
            f"{cause}, which is ambiguous. If the clocks went back, name the logger's zone, as in "
            "--zone Europe/Berlin"
        )
    return f"{cause}. If they are two sensors', pick one with --series; else split the file"


def paces(times: Floats, columns: Mapping[str, Floats], batches: Names | None) -> dict[str, Pace]:
    """Of each quantity that has readings at more than one time."""
    if batches is not None and (starts := changes(batches)).size:
        between = np.zeros_like(times)  # the time between two batches is no step
        between[starts] = times[starts] - times[starts - 1]
        times = times - np.cumsum(between)
    of_all_rows, found = usual_pace(times), {}
    for quantity, values in columns.items():
        missing = np.isnan(values)
        if pace := usual_pace(times[~missing]) if missing.any() else of_all_rows:
            found[quantity] = pace
    return found


def slowest(paces: Mapping[str, Pace], given: float | None) -> Pace:
    """The user may have `given` the seconds."""
    pace = max(paces.values(), default=Pace(MINUTE))
    return Pace(given or pace.seconds, pace.in_bursts)


def changes(batches: Names) -> Indices:
    """The rows in which another batch begins."""
    return np.flatnonzero(batches[1:] != batches[:-1]) + 1


def usual_pace(times: Floats) -> Pace | None:
    steps = np.diff(times)
    if not steps.any():
        return None
    if (shortest := steps.min()) == steps.max():
        return Pace(float(shortest))
    steps = steps[steps > 0]
    usual = float(np.median(steps))
    pauses = steps[steps > GAP * usual]
    if _are_between_bursts(pauses, steps):
        return Pace(float(np.median(pauses)), in_bursts=True)
    return Pace(usual)


def _are_between_bursts(pauses: Floats, steps: Floats) -> bool:
    """Such pauses fill most of the time, and are many or alike. Outages are few, and differ."""
    share = pauses.sum() / steps.sum()
    if len(pauses) < 2 or share < 0.5 or len(steps) > _LONG_BURST * len(pauses):
        return False
    alike = np.abs(pauses / np.median(pauses) - 1) < 0.25
    if len(pauses) == 2:
        return bool(alike.all() and len(steps) < 2 * _SHORT_BURST)
    return bool(alike.sum() >= max(3, len(pauses) / 2) or (len(pauses) >= 5 and share > 0.8))


def held_rows(times: Floats) -> tuple[Floats, Indices]:
    """For a log of changes: times with no gaps between them, and the row that holds at each."""
    usual = usual_pace(times)
    step = float(np.clip(usual.seconds if usual else 0, *_HOLD_STEPS))
    waits = np.minimum(np.diff(times, append=times[-1]), _LONGEST_HOLD)
    counts = np.maximum(np.round(waits / step), 1).astype(np.intp)
    rows = np.repeat(np.arange(len(times)), counts)
    repeats = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    return times[rows] + repeats * step, rows


def last_filled(is_empty: NDArray[np.bool_]) -> Indices:
    """For each row, the nearest at or above it that is not empty, else the first."""
    return np.maximum.accumulate(np.where(is_empty, 0, np.arange(len(is_empty))))
