"""Follows one quantity, and reports it from when it leaves its usual range until it is steady."""

from itertools import pairwise
from statistics import fmean, median, median_low

import msgspec

from fermwatch.config.drift import DriftSettings
from fermwatch.core.alarms.drift.excursion import Drifting, Excursion
from fermwatch.core.alarms.drift.search import (
    DAY_POINTS,
    POINTS_PER_HOLD,
    Allowance,
    find_onset,
    rising_spans,
)

READINGS_PER_POINT = 20  # at most. Faster readings are thinned out
ON_TIME = 0.98  # of a point's width: readings on the dot come a little early as often as late
MIN_HOLD_POINTS = 3  # however slow the readings are, a change must last for this many
PACE_POINTS = 9  # the pace of the points is the median of this many
STEP_MEMORY = 10  # points, over which the sensor's step is averaged
LARGE = 8  # times the smallest change that counts
REFILL_PAST = 7  # holds. A refill is a large change from all of this time
REFILL_RAMP = 3  # points that a refill may take

# Without a `min_change`, the smallest change that counts is one of these.
SHARE_OF_ROOM = 0.15  # of the mean distance to the limits
SHARE_OF_LEVEL = 0.02  # where there are no limits
NOISE_SAMPLES = 12  # pairs of points, from which the noise is estimated

_SIGNS = {"rising": (1,), "falling": (-1,), "both": (1, -1), None: ()}


class DriftState(msgspec.Struct):
    points: list[float] = []  # each the trimmed mean of the readings in a sixth of the hold
    gaps: list[int] = []  # seconds from the point before
    last_point: float | None = None  # its time
    readings: list[float] = []  # for the next point
    excursion: Excursion | None = None
    finding: Drifting | None = None
    last_reading: float | None = None  # of the last point
    step: float = 0.0  # the usual size of the smallest change between readings


def track(
    state: DriftState,
    settings: DriftSettings,
    t: float,
    value: float,
    low: float | None,
    high: float | None,
) -> Drifting | None:
    """Take in a reading, and return the present finding."""
    if state.last_point is None:  # a probe's first reading is often wrong
        state.last_point = t
        return None
    gap, width = t - state.last_point, settings.hold / POINTS_PER_HOLD
    if gap < ON_TIME * width:
        if gap * READINGS_PER_POINT >= width * len(state.readings):
            state.readings.append(value)
        return state.finding

    readings = [*state.readings, value] if gap < 2 * width else [value]  # none from before a gap
    _learn_step(state, readings)
    state.points.append(float(f"{_trimmed_mean(readings):.6g}"))
    state.gaps.append(round(gap))
    state.last_point, state.readings = t, []
    _keep_last(state, 2 * DAY_POINTS)

    hold = round(settings.hold / median_low(state.gaps[-PACE_POINTS:]))
    hold = min(max(hold, MIN_HOLD_POINTS), POINTS_PER_HOLD)
    if state.excursion:
        _follow(state, state.excursion, hold)
    elif len(state.points) > hold + REFILL_RAMP:
        change = settings.min_change or _default_change(state.points, low, high)
        state.excursion = _find_excursion(state, settings, hold, change)
        if not state.excursion and _past_is_no_guide(state.points, hold, change, low, high):
            _keep_last(state, hold)

    state.finding = None
    if excursion := state.excursion:
        limit = high if excursion.sign > 0 else low
        state.finding = excursion.describe(state.points, state.gaps, hold, limit)
    return state.finding


def _trimmed_mean(readings: list[float]) -> float:
    """Without the highest and lowest fifth. A median would beat against a compressor's cycle."""
    cut = round(len(readings) / 5)
    kept = sorted(readings)[cut : len(readings) - cut]
    return sum(kept) / len(kept)


def _learn_step(state: DriftState, readings: list[float]) -> None:
    before = [] if state.last_reading is None else [state.last_reading]
    state.last_reading = readings[-1]
    if changes := [abs(b - a) for a, b in pairwise(before + readings) if a != b]:
        smallest = min(changes)
        state.step += (smallest - state.step) / STEP_MEMORY if state.step else smallest


def _default_change(points: list[float], low: float | None, high: float | None) -> float:
    stride = len(points) // NOISE_SAMPLES + 1
    sample = points[::stride]
    noise = median(abs(b - a) for a, b in zip(sample, points[1::stride], strict=False))
    level = median(sample)
    if rooms := [abs(limit - level) for limit in (low, high) if limit is not None]:
        return max(SHARE_OF_ROOM * fmean(rooms), noise)
    return max(SHARE_OF_LEVEL * abs(level), noise)


def _find_excursion(
    state: DriftState, settings: DriftSettings, hold: int, change: float
) -> Excursion | None:
    for sign in _SIGNS[settings.direction]:
        if not (spans := rising_spans(state.points, sign, hold)):
            continue
        allowance = Allowance(
            change=change,
            rate=settings.min_rate,
            daily_swing=settings.daily_swing,
            step=min(state.step, LARGE * change),  # a large change counts, even if it is the first
            settling=sign in _SIGNS[settings.settles],
            hold=settings.hold,
        )
        if onset := find_onset(state.gaps, state.points, sign, spans, hold, allowance):
            level = sign * fmean(state.points[-hold:])
            return Excursion(sign, onset.usual, change, onset.points_ago, level, level)
    return None


def _past_is_no_guide(
    points: list[float], hold: int, change: float, low: float | None, high: float | None
) -> bool:
    """Neither time beyond the limits nor the time before a refill says what is usual."""
    lowest, highest = min(points[-hold:]), max(points[-hold:])
    if (high is not None and lowest > high) or (low is not None and highest < low):
        return True
    # A refill is a large change that is already on its way back.
    earlier = points[-REFILL_PAST * hold : -hold - REFILL_RAMP]
    if points[-1] < highest - change and lowest > max(earlier) + LARGE * change:
        return True
    return points[-1] > lowest + change and highest < min(earlier) - LARGE * change


def _follow(state: DriftState, excursion: Excursion, hold: int) -> None:
    """End the excursion once the level is back, or has come to rest somewhere else."""
    excursion.follow(state.points, hold)
    if excursion.is_back(state.points, hold):
        # A small excursion that mended itself shows what is usual. A large one would hide the next.
        if excursion.peak > excursion.usual + LARGE * excursion.change:
            del state.points[-excursion.points : -hold], state.gaps[-excursion.points : -hold]
        state.excursion = None
    elif excursion.has_settled(hold):
        _keep_last(state, excursion.resting)
        state.excursion = None


def _keep_last(state: DriftState, count: int) -> None:
    del state.points[:-count], state.gaps[:-count]
