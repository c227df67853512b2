"""Compares a batch with what was expected of it: its target, and earlier batches marked good."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fermwatch.core.growth.curve import Curve, LogCurve
from fermwatch_device.durations import HOUR, spoken

_NEAR_TARGET = 0.95  # of the target: a batch that stops here has not stalled
_PAST_END = 1.1  # of a good batch's length, up to which it is compared with


class Aim(NamedTuple):
    level: float
    words: str


def short_of(
    batch: Curve, target: float | None, good: Sequence[Curve], tolerance: float
) -> Aim | None:
    """What the batch has yet to reach. Once it has, a later decline is no shortfall."""
    if target:
        enough, aim = _NEAR_TARGET * target, f"the target of {target:g}"
    elif peaks := [_peak(other) for other in good if len(other.values) > 1]:
        enough, aim = min(peaks) * (1 - tolerance), f"the {min(peaks):.3g} of good batches"
    else:
        return None
    return Aim(enough, aim) if _peak(batch) < enough else None


def _peak(batch: Curve) -> float:
    """The highest level that two points agree on."""
    return max(map(min, batch.values, batch.values[1:]))


def straying(
    batch: LogCurve, quantity: str, good: Sequence[Curve], tolerance: float, already: bool
) -> str | None:
    """A message if it lies outside all good batches, even had they run a little fast or slow."""
    now = batch.hours[-1]
    good = [
        each for each in good if each.hours and each.hours[0] <= now <= _PAST_END * each.hours[-1]
    ]
    if not good:
        return None
    # Two points must be clearly outside to raise the alarm, and two well inside to end it.
    tolerance, noises, agreed = (tolerance / 2, 0, any) if already else (tolerance, 2, all)
    times = batch.hours[-2:, None] * (1 + tolerance / 2 * np.array([-1, 0, 1]))
    theirs = np.array([np.interp(times, each.hours, np.log(each.values)) for each in good])
    margin = math.log1p(tolerance) + noises * batch.noise[-2:]
    if agreed(batch.logs[-2:] < theirs.min(axis=(0, 2)) - margin):
        side = "Behind"
    elif agreed(batch.logs[-2:] > theirs.max(axis=(0, 2)) + margin):
        side = "Ahead of"
    else:
        return None
    least, most = (f"{math.exp(pick(theirs[:, -1, 1])):.3g}" for pick in (min, max))
    return (
        f"{side} the good batches: {quantity} is {math.exp(batch.logs[-1]):.3g} after "
        f"{spoken(now * HOUR)}, where they had {least if least == most else f'{least} to {most}'}"
    )
