"""Decides whether a quantity has left its usual range, and since when.

The latest points are compared with the day before a possible onset. Two things must have risen.
One is the *held* level, the lowest of the latest points: a spike, a defrost or an open door does
not lift that. The other is the mean: a compressor that cycles in a new way does not lift that.

Everything here looks for a rise. For a fall, the points are turned upside down.
docs/methods/drift.md explains the method, and how its constants were chosen.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np

from fermwatch.core.alarms.drift.series import Array, median_low, running_min, smoothed
from fermwatch_device.durations import DAY, HOUR

POINTS_PER_HOLD = 6
DAY_POINTS = 150  # a little over a day, at the default hold

# Lengths of time, in holds.
SPANS = (1.0, 1.5, 2.5)  # over which a level is held. The longer ones cover longer cycles
MIN_PAST = 3  # before an onset
MIN_PAST_SETTLING = 8  # the same, in the direction in which a batch settles
MIN_TREND = 5  # over which the movement before an onset is measured
YOUNG = 12  # a past that is shorter than this has not shown all that is usual

YOUNG_MARGIN = 5.0  # times `change`, at first. It shrinks to nothing as the past grows
TREND_REACH = 4  # the movement before an onset is measured over this many times the time since
TREND_MARGIN = 2.0  # times the movement, so that settling at the same pace is no drift
CYCLE_LEAK = 0.45  # of a cycle's largest move between points, this much can stay in a short mean
SPARSE_NOISE = 0.7  # of the usual move between points, if a hold has only half its points
DITHER = 3.0  # points that move by a third of a sensor's step resolve what is within that step
RISING_POINTS = 3  # the last point must be the highest of its span, and of this many before it


@dataclass(frozen=True)
class Allowance:
    """How far a healthy quantity may move."""

    change: float
    rate: float  # per hour
    daily_swing: float
    step: float  # of the sensor
    settling: bool  # whether it may still be on its way to its first steady level
    hold: float  # seconds


@dataclass(frozen=True)
class Onset:
    points_ago: int
    usual: float  # the mean level before it, times the sign


def rising_spans(points: list[float], sign: int, hold: int) -> list[int]:
    """The spans, in points, over which the last point is the furthest. Only those can be drift.

    `sign` is 1 to look for a rise, and -1 for a fall. `hold` counts points.
    """
    furthest, spans = max if sign > 0 else min, []
    for factor in SPANS:
        span = round(hold * factor)
        if points[-1] != furthest(points[-span - RISING_POINTS :]):
            break
        spans.append(span)
    return spans


def find_onset(
    gaps: list[int],
    points: list[float],
    sign: int,
    spans: list[int],
    hold: int,
    allowance: Allowance,
) -> Onset | None:
    """`gaps` are the seconds from the point before to each point."""
    search = _Search(gaps, sign * np.array(points), hold, allowance)
    return next(filter(None, map(search.onset, spans)), None)


class _Search:
    def __init__(self, gaps: list[int], points: Array, hold: int, allowance: Allowance) -> None:
        self.gaps, self.points, self.hold, self.allowance = gaps, points, hold, allowance
        self.smooth = smoothed(self.points, hold)

    @cached_property
    def times(self) -> Array:
        return np.array(self.gaps, dtype=float).cumsum()

    def onset(self, span: int) -> Onset | None:
        """The latest onset since which the last `span` points stand out, if there is one."""
        points, allowance = self.points, self.allowance
        mean = fmean(points[-max(span // 2, 2) :].tolist())
        for onset in self._possible_onsets(span):
            if mean - self.smooth[onset] <= allowance.change:
                continue  # a quick way to a result that the tests below would also give
            past = self._day_before(onset)
            if (risen := mean - self.smooth[past].max()) <= allowance.change:
                continue  # and another
            allowed = self._allowed_rise(past, onset)
            margin = allowance.change + allowed + self._error_of_mean(past, span)
            if risen > margin and self._held_above(past, span, allowed):
                return self._dated(onset, span)
        return None

    def _dated(self, earliest: int, span: int) -> Onset:
        """The onsets that are tried lie far apart. The true one is where it was last usual."""
        usual = float(self.points[self._trend(earliest)].mean())
        still_usual = np.flatnonzero(self.smooth[earliest:] <= usual + self.allowance.change / 2)
        lag = self.hold - 1  # of the smoothed points behind the points
        onset = earliest + max(int(still_usual.max(initial=0)) - lag, 0)
        return Onset(max(len(self.points) - 1 - onset, span + 1), usual)

    def _possible_onsets(self, span: int) -> Iterator[int]:
        """The index of the last healthy point: just before the span, then ever further back."""
        holds = MIN_PAST_SETTLING if self.allowance.settling else MIN_PAST
        fewest = max(holds * self.hold, 2 * span)
        ago = span + 1
        while ago <= DAY_POINTS and len(self.points) - ago >= fewest:
            yield len(self.points) - 1 - ago
            ago *= 2

    def _day_before(self, onset: int) -> slice:
        """Without the start of a batch, such as a cool-down, until it first reached its median."""
        end = onset + 1
        if end > DAY_POINTS:
            return slice(end - DAY_POINTS, end)
        side = np.sign(self.smooth[:end] - median_low(self.smooth[:end]))
        return slice(int(np.argmax(side * side[0] <= 0)), end)

    def _trend(self, onset: int) -> slice:
        """The points just before the onset."""
        count = max(TREND_REACH * (len(self.points) - 1 - onset), MIN_TREND * self.hold)
        return slice(max(onset + 1 - min(count, DAY_POINTS), self.hold - 1), onset + 1)

    def _allowed_rise(self, past: slice, onset: int) -> float:
        """How far a healthy quantity could have risen above its past, since the onset."""
        times, allowance = self.times, self.allowance
        since, seen = times[-1] - times[onset], times[onset] - times[past.start]
        youth = max(1 - (times[onset] - times[0]) / (YOUNG * allowance.hold), 0)
        allowed = (
            allowance.change * YOUNG_MARGIN * youth
            + allowance.rate * since / HOUR
            + allowance.daily_swing * _unseen_share_of_swing(since, seen)
        )
        if allowance.settling:
            trend = self._trend(onset)
            moved = self.smooth[trend].max() - median_low(self.smooth[trend])
            allowed += TREND_MARGIN * moved * since / (times[onset] - times[trend.start])
        return float(allowed)

    def _error_of_mean(self, past: slice, span: int) -> float:
        """What a part of a cycle, noise and the rounding of a coarse sensor can add to the mean."""
        moves = np.abs(np.diff(self.points))
        cycle = CYCLE_LEAK * moves[-span:].max() * self.hold / span
        usual_move = moves[max(past.start - 1, 0) : past.stop - 1].mean()
        noise = SPARSE_NOISE * usual_move * (POINTS_PER_HOLD / self.hold - 1)
        rounding = max(self.allowance.step - DITHER * usual_move, 0)
        return float(cycle + noise + rounding)

    def _held_above(self, past: slice, span: int, allowed: float) -> bool:
        held = running_min(self.points, span)
        if held[-1] - held[past].max() <= allowed:
            return False
        # A defrost that fills in one trough of the cycle holds a usual level for twice as long.
        return bool(held[-1] > running_min(self.points, (span + 1) // 2)[past].max())


def _unseen_share_of_swing(since: float, seen: float) -> float:
    """How much of its whole swing a daily sine can rise above the highest that was seen of it.

    `seen` seconds of it were seen, and `since` seconds have passed after that.
    """
    in_that_time = math.sin(math.pi * min(since / DAY, 0.5))
    in_the_rest_of_the_day = math.cos(math.pi / 2 * min(seen / DAY, 1)) ** 2
    return min(in_that_time, in_the_rest_of_the_day)
