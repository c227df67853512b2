"""Forecasts growth by weighing thousands of possible curves against the batch so far.

No one growth law suits a sugar-limited yeast and a light-limited alga, and early in a batch the
data cannot tell them apart. So each curve has its own lag, exponential phase, linear phase and
plateau, and the spread of those that fit is the interval. Time runs from 0 at the first point to
1 at the last, so that the same curves serve a batch of hours and one of weeks.
"""

from collections.abc import Sequence
from functools import cache
from random import Random

import numpy as np
from numpy.typing import NDArray

from fermwatch.core.growth import checks
from fermwatch.core.growth.curve import Array, Curve, Interval, LogCurve

_PAST = np.linspace(0, 1, 21)
_AHEAD = np.concatenate([[0], np.geomspace(0.01, 15, 47)])
_TIMES = np.concatenate([_PAST, 1 + _AHEAD])
_CURVES, _PER_GOOD_BATCH, _DRAWS = 4000, 100, 400
_AT_ONCE = 200  # curves that are worked out together: all at once would take 15 MB
_STRETCH = 0.15  # how much each curve's height may be scaled, as a standard deviation
_WAVER = (0.04, 0.1, 0.22)  # how far a real batch's rate departs from any smooth curve's
_PACE = 0.15  # the same for the latest points alone
_SURPRISE = 0.2  # and for the time that is still to come
_SETBACK = 0.08  # skews that time, since a culture can fall further behind than it can get ahead
_TRUST = 10  # the odds, before the fit, on a repeat of a good batch at the very same level
_ALIKE = 0.08  # how much the levels of like batches differ at the same stage
_VAGUE = 15  # an interval whose bounds differ by more than this factor is no forecast
_FEW = 8  # points, below which the curves forecast no better than a straight line
_PLATEAU, _PLATEAU_AHEAD = 0.05, 0.3  # growing by less than this, in this share of the batch's age


class Continuations:
    """Equally likely continuations of a batch."""

    def __init__(self, curve: LogCurve, good: Sequence[Curve]) -> None:
        self._curve, self._span = curve, curve.hours[-1] - curve.hours[0]
        times = (curve.hours - curve.hours[0]) / self._span
        (past, ahead), prior = _library(), np.zeros(_CURVES)
        if repeats := [_repeats(batch, curve) for batch in good if len(batch.hours) >= 3]:
            shapes = np.concatenate(repeats)
            present = shapes[:, len(_PAST)]
            # The medium sets the plateau, so a repeat counts only as far as its level agrees.
            apart = ((present - curve.logs[-1]) / (_ALIKE + curve.noise[-1])) ** 2 / 2
            prior = np.append(prior, np.log(_TRUST * _CURVES / len(shapes)) - apart)
            shapes = shapes - present[:, None]
            past = np.hstack([past, shapes[:, : len(_PAST)].T])
        sample, logs = _sampler(times), curve.logs - curve.logs[-1]
        precisions = _precisions(times, curve)
        evidence, scale, information = _fit(past, sample, logs, precisions)
        evidence += prior
        weights = np.cumsum(np.exp(np.maximum(evidence - evidence.max(), -50)))
        drawn = np.searchsorted(weights, (np.arange(_DRAWS) + 0.5) / _DRAWS * weights[-1])
        waver, shape = np.divmod(drawn, len(prior))
        repeating = shape >= _CURVES
        self._repeating = repeating.mean() > 1 / 2
        self._can_forecast = self._repeating or len(curve.hours) >= _FEW

        normal, variance = _normals(), curve.noise[-1] ** 2
        scales = scale[waver, shape] + information[waver, shape] ** -0.5 * normal[0]
        fitted = (scales * past[:, shape]).T @ sample.T
        # The latest value, less the part of its residual that is likely to be noise.
        pull = variance * precisions[waver, -1]
        error = np.sqrt(variance * np.maximum(1 - pull[:, -1], 0)) * normal[1]
        self._levels = curve.logs[-1] - np.einsum("ij,ij->i", pull, logs - fitted) + error
        pace = _recent_pace(fitted, times, curve, normal[4])
        self._gains: Array = ahead[np.minimum(shape, _CURVES - 1)].astype(np.float64)
        if repeats:
            self._gains[repeating] = shapes[shape[repeating] - _CURVES, len(_PAST) :]
        self._gains *= (pace * scales)[:, None]
        self._waver = np.exp(np.take(_WAVER, waver) * normal[2])
        surprise = _SURPRISE * normal[3] + _SETBACK * np.maximum(normal[3], 0) ** 2
        self._surprise = np.exp(surprise) / self._waver

    def rate(self) -> Interval:
        rate = _interval(self._gains[:, 1] / (_AHEAD[1] * self._span) * self._waver)
        return checks.with_latest_slope(rate, self._curve)

    def time_to(self, target: float) -> Interval | None:
        """Supposing that it gets there at all; None if that is unlikely, or the time is vague."""
        hours = self._hours_until(self._levels[:, None] + self._gains - np.log(target))
        if not self._can_forecast or len(hours) < _DRAWS / 3:
            return None
        value, lower, upper = _interval(hours)
        # Close to the target the lower bound nears zero, though little is in doubt.
        if upper >= _VAGUE * max(lower, self._span / 20):
            return None
        if self._repeating:
            return value, lower, upper
        return checks.with_change_of_substrate((value, lower, upper))

    def time_to_plateau(self) -> Interval | None:
        """Supposing that one is near; None until slowing or a good batch shows that it is."""
        if not self._can_forecast:
            return None
        later = np.minimum(np.searchsorted(_AHEAD, _AHEAD + _PLATEAU_AHEAD), len(_AHEAD) - 1)
        to_come = self._gains[:, later] - self._gains
        hours = self._hours_until(_PLATEAU - to_come)
        hours = hours[hours < self._span * (3 if self._repeating else 1.5)]
        if len(hours) < 2 / 3 * _DRAWS or np.mean(hours == 0) > 1 / 4:
            return None
        return checks.with_abrupt_stop(_interval(hours))

    def _hours_until(self, excess: Array) -> Array:
        """Until each row of `excess` reaches zero, for those that ever do."""
        reached = excess >= 0
        rows = np.flatnonzero(reached.any(axis=1))
        after = np.maximum(reached[rows].argmax(axis=1), 1)
        below, above = excess[rows, after - 1], excess[rows, after]
        share = np.clip(-below / np.maximum(above - below, 1e-12), 0, 1)
        ahead = _AHEAD[after - 1] + share * (_AHEAD[after] - _AHEAD[after - 1])
        hours: Array = ahead * self._span * self._surprise[rows]
        return hours


def _precisions(times: Array, curve: LogCurve) -> Array:
    """The inverse covariance of the logs, for each of `_WAVER`, with a free offset.

    Besides their noise the logs may wander from any shape, the more as they grow. Early
    points of a dense record wander more, or their detail would rule out all shapes but a few.
    """
    steps = np.diff(curve.logs) * (1 + len(times) / 12 * (1 - times[1:]) ** 2)
    wander = np.zeros(len(times))
    wander[1:] = np.cumsum(steps**2 * np.maximum(0.2 / np.diff(times), 1))
    covariances = np.multiply.outer(np.square(_WAVER), np.minimum.outer(wander, wander))
    precisions: Array = np.linalg.inv(covariances + (np.diag(curve.noise**2) + 100))
    return precisions


def _fit(past: Array, sample: Array, logs: Array, precisions: Array) -> tuple[Array, Array, Array]:
    """Generalised least squares of the logs on each shape, a row for each of `precisions`.

    Gives the log evidence, the shape's scale, and the inverse of that scale's variance.
    """
    weighted = precisions @ sample
    information = np.array([np.einsum("ij,ij->j", w @ past, past) for w in sample.T @ weighted])
    information += _STRETCH**-2
    scale = (logs @ weighted @ past + _STRETCH**-2) / information
    common = precisions @ logs @ logs - np.linalg.slogdet(precisions)[1]
    evidence = (scale**2 * information - np.log(information) - common[:, None]) / 2
    return evidence, scale, information


def _recent_pace(fitted: Array, times: Array, curve: LogCurve, normal: Array) -> Array:
    """How much faster than each fit the batch has lately grown, as far as the noise tells."""
    first = min(int(np.searchsorted(times, 0.9)), len(times) - 3)
    centred = times[first:] - times[first:].mean()
    expected = np.maximum(fitted[:, first:] @ centred, 1e-12)
    seen, error = centred @ curve.logs[first:], np.linalg.norm(centred * curve.noise[first:])
    trust = 1 / (1 + (error / (_PACE * expected)) ** 2)
    pace: Array = 1 + trust * (seen + error * normal - expected) / expected
    return np.clip(pace, 0.5, 2)


def _sampler(times: Array) -> Array:
    """The matrix that interpolates from `_PAST` to `times`."""
    weights: Array = np.maximum(1 - abs(times[:, None] - _PAST) / _PAST[1], 0)
    return weights


@cache
def _library() -> tuple[Array, NDArray[np.float32]]:
    """Log biomass, zero at the present: at `_PAST` a curve a column, and `_AHEAD` a curve a row."""
    past, ahead = np.empty((len(_PAST), _CURVES)), np.empty((_CURVES, len(_AHEAD)), np.float32)
    for first in range(0, _CURVES, _AT_ONCE):
        rows = slice(first, first + _AT_ONCE)
        logs = _curves(np.arange(_CURVES, dtype=np.float64)[rows])
        past[:, rows], ahead[rows] = logs[:, : len(_PAST)].T, logs[:, len(_PAST) :]
    return past, ahead


def _curves(numbers: Array) -> Array:
    """A row of logs at `_TIMES` for each number."""
    # Multiples of irrational numbers fill the space more evenly than random ones.
    roots: Array = np.sqrt([2, 3, 5, 7, 11, 17])
    draw = roots[:, None, None] * numbers[:, None] % 1

    def between(low: float, high: float, share: Array) -> Array:
        spread: Array = low * np.exp(np.log(high / low) * share)
        return spread

    lag = np.maximum(draw[0] - 0.2, 0)  # one in five has none
    rate = between(0.2, 25, draw[1]) / (1 - lag)
    richards = draw[5] < 0.3  # these have no linear phase, like Gompertz's and the logistic curve
    bend = np.where(richards, _TIMES[-1], lag + (1 - lag) * between(0.04, 1, draw[2]))
    end = lag + (1 - lag) * between(0.3, 20, draw[3])
    sharpness = np.where(richards, between(0.4, 10, draw[4]), between(1.5, 24, draw[4]))

    def unbounded(times: Array) -> Array:
        """Exponential after the lag, and linear after the bend."""
        grown = rate * (times - lag)
        past_bend = np.where(lag > 0, np.logaddexp(0, 3 * grown) / 3, grown) - rate * (bend - lag)
        linear = np.log(np.logaddexp(0, np.maximum(past_bend, -20)))
        logs: Array = np.where(past_bend < -20, past_bend, linear)
        return logs

    logs: Array = (
        -np.logaddexp(-sharpness * unbounded(_TIMES), -sharpness * unbounded(end)) / sharpness
    )
    logs -= logs[:, len(_PAST), None]
    return logs


def _repeats(batch: Curve, curve: LogCurve) -> Array:
    """A good batch, run a little faster or slower, and earlier or later."""
    past = LogCurve(batch)
    span = curve.hours[-1] - curve.hours[0]
    pace, delay = _normals()[:2, :_PER_GOOD_BATCH, None]
    times = (curve.hours[0] + (_TIMES + 0.1 * delay) * span) * np.exp(0.1 * pace)
    logs: Array = np.interp(times, past.hours, np.maximum.accumulate(past.logs))
    # One that was harvested while still growing goes on. One that had levelled off must not, or
    # it would creep up to any target in the end.
    slope = past.slope(0.15 * past.hours[-1])[0]
    if slope * past.hours[-1] > 0.5:
        logs += np.log1p(slope * np.maximum(times - past.hours[-1], 0))
    return logs


@cache
def _normals() -> Array:
    """The same at every fit, so that forecasts move only when the data do."""
    normal = Random(1).gauss  # numpy.random would take 3 MB of a node's memory
    half = np.array([normal() for _ in range(5 * _DRAWS // 2)]).reshape(5, -1)
    return np.stack([half, -half], axis=2).reshape(5, _DRAWS)


def _interval(draws: Array) -> Interval:
    ordered = np.sort(draws)
    value, lower, upper = (float(ordered[int(q * len(ordered))]) for q in (0.5, 0.025, 0.975))
    return value, lower, upper
