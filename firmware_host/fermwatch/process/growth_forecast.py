"""Forecasts growth by weighing thousands of possible curves against the batch so far.

No one growth law suits a sugar-limited yeast and a light-limited alga, and early in a batch the
data cannot tell them apart. So each curve has its own lag, exponential phase, linear phase and
plateau, and the spread of those that fit is the interval. Time runs from 0 at the first point to
1 at the last, so that the same curves serve a batch of hours and one of weeks.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from fermwatch.process.growth_curve import Array, Curve, LogCurve

Estimate = tuple[float, float, float]  # the value, and the bounds of its 95 % interval

_PAST = np.linspace(0, 1, 41)
_AHEAD = np.concatenate([[0], np.geomspace(0.01, 15, 47)])
_TIMES = np.concatenate([_PAST, 1 + _AHEAD])
_CURVES, _PER_GOOD_BATCH, _DRAWS = 6000, 100, 400
_STRETCH = 0.2  # how much each curve's height may be scaled, as a standard deviation
_WAVER = (0.04, 0.1, 0.22)  # how far a real batch's rate departs from any smooth curve's
_PACE = 0.15  # the same for the latest points alone
_SURPRISE = 0.2  # and for the time that is still to come
_PLATEAU = 0.05  # growing by less than this share in the next third of the batch's age


class Forecast:
    """Equally likely continuations of a batch."""

    def __init__(self, curve: LogCurve, good: Sequence[Curve]) -> None:
        self._span = curve.hours[-1] - curve.hours[0]
        times = (curve.hours - curve.hours[0]) / self._span
        shapes, prior = _library(), np.full(_CURVES, -np.log(_CURVES))
        if repeats := [_repeats(batch, curve) for batch in good if len(batch.hours) >= 3]:
            count = len(repeats) * _PER_GOOD_BATCH  # together thrice as likely as the rest
            shapes = np.concatenate([shapes, *repeats])
            prior = np.concatenate([prior, np.full(count, np.log(3 / count))])
        fits = [_fit(shapes[:, : len(_PAST)], times, curve, waver) for waver in _WAVER]
        evidence, scale, scale_error, level, level_error = np.concatenate(fits, axis=1)
        evidence += np.tile(prior, len(_WAVER))
        weights = np.cumsum(np.exp(evidence - evidence.max()))
        drawn = np.searchsorted(weights, (np.arange(_DRAWS) + 0.5) / _DRAWS * weights[-1])

        normal = _normals()
        scales = scale[drawn] + scale_error[drawn] * normal[0]
        chosen = scales[:, None] * shapes[drawn % len(shapes)]
        pace = _recent_pace(chosen[:, : len(_PAST)], times, curve, normal[4])
        self._levels = level[drawn] + level_error[drawn] * normal[1]
        self._gains = pace[:, None] * chosen[:, len(_PAST) :]
        self._waver = np.exp(np.take(_WAVER, drawn // len(shapes)) * normal[2])
        self._surprise = np.exp(_SURPRISE * normal[3]) / self._waver

    def rate(self) -> Estimate:
        return _estimate(self._gains[:, 1] / (_AHEAD[1] * self._span) * self._waver)

    def time_to(self, target: float) -> Estimate | None:
        """Supposing that it gets there at all; None if that has become unlikely."""
        hours = self._hours_until(self._levels[:, None] + self._gains - np.log(target))
        return _estimate(hours) if len(hours) >= _DRAWS / 5 else None

    def time_to_plateau(self) -> Estimate | None:
        """None until the slowing shows: before that, any answer would be a guess."""
        later = np.minimum(np.searchsorted(_AHEAD, _AHEAD + 0.3), len(_AHEAD) - 1)
        to_come = self._gains[:, later] - self._gains
        hours = _estimate(self._hours_until(_PLATEAU - to_come))
        return hours if hours[2] < 3 * self._span else None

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


def _fit(shapes: Array, times: Array, curve: LogCurve, waver: float) -> Array:
    """Generalised least squares of the logs on each shape, with a free offset.

    The rows are the log evidence, the shape's scale and its error, and the present level and
    its error. Besides their noise the logs may wander from the shape, the more as they grow.
    """
    wander = np.cumsum((waver * np.diff(curve.logs)) ** 2 * np.maximum(0.2 / np.diff(times), 1))
    wander = np.concatenate([[0], wander])
    covariance = np.minimum.outer(wander, wander) + np.diag(curve.noise**2) + 100
    precision = np.linalg.inv(covariance)
    logs = curve.logs - curve.logs[-1]
    sample = _sampler(times)
    weighted = precision @ sample
    power = np.einsum("ij,ij->i", shapes @ (sample.T @ weighted), shapes)
    match = shapes @ (logs @ weighted)
    information = power + _STRETCH**-2
    scale = (match + _STRETCH**-2) / information
    misfit = logs @ precision @ logs - scale**2 * information
    evidence = -(misfit + np.log(information) + np.linalg.slogdet(covariance)[1]) / 2
    variance = curve.noise[-1] ** 2
    level = curve.logs[-1] - variance * (precision[-1] @ logs - scale * (shapes @ weighted[-1]))
    level_error = np.sqrt(max(variance - variance**2 * precision[-1, -1], 0))
    return np.array([evidence, scale, information**-0.5, level, np.full_like(level, level_error)])


def _recent_pace(shapes: Array, times: Array, curve: LogCurve, normal: Array) -> Array:
    """How much faster than each shape the batch has lately grown, as far as the noise tells."""
    first = min(int(np.searchsorted(times, 0.9)), len(times) - 3)
    centred = times[first:] - times[first:].mean()
    expected = np.maximum(shapes @ (centred @ _sampler(times[first:])), 1e-12)
    seen, error = centred @ curve.logs[first:], np.linalg.norm(centred * curve.noise[first:])
    trust = 1 / (1 + (error / (_PACE * expected)) ** 2)
    pace: Array = 1 + trust * (seen + error * normal - expected) / expected
    return np.clip(pace, 0.5, 2)


def _sampler(times: Array) -> Array:
    """The matrix that interpolates from `_PAST` to `times`."""
    weights: Array = np.maximum(1 - abs(times[:, None] - _PAST) / _PAST[1], 0)
    return weights


@cache
def _library() -> Array:
    """Log biomass at `_TIMES`, a curve a row, each zero at the present."""
    draw = np.random.default_rng(0).random((6, _CURVES, 1))

    def between(low: float, high: float, share: Array) -> Array:
        return low * np.exp(np.log(high / low) * share)

    lag = 1.5 * np.maximum(draw[0] - 0.4, 0)  # two in five have none
    rate = between(0.2, 25, draw[1]) / (1 - lag)
    # One in five stays exponential until its plateau.
    bend = np.where(draw[5] < 0.2, _TIMES[-1], lag + (1 - lag) * between(0.04, 1, draw[2]))
    end = lag + (1 - lag) * between(0.3, 20, draw[3])
    sharpness = between(1, 24, draw[4])

    def unbounded(times: Array) -> Array:
        """Exponential after the lag, and linear after the bend."""
        grown = rate * (times - lag)
        past_bend = np.where(lag > 0, np.logaddexp(0, 3 * grown) / 3, grown) - rate * (bend - lag)
        linear = np.log(np.logaddexp(0, np.maximum(past_bend, -20)))
        return np.where(past_bend < -20, past_bend, linear)

    logs = -np.logaddexp(-sharpness * unbounded(_TIMES), -sharpness * unbounded(end)) / sharpness
    shapes: Array = logs - logs[:, len(_PAST), None]
    return shapes


def _repeats(batch: Curve, curve: LogCurve) -> Array:
    """A good batch, run a little faster or slower, and earlier or later."""
    past = LogCurve(batch)
    span = curve.hours[-1] - curve.hours[0]
    pace, delay = _normals()[:2, :_PER_GOOD_BATCH, None]
    times = (curve.hours[0] + (_TIMES + 0.05 * delay) * span) * np.exp(0.1 * pace)
    # One that was harvested while still growing says nothing of a plateau.
    slope = max(past.slope(0.15 * past.hours[-1])[0], 0)
    logs = np.interp(times, past.hours, np.maximum.accumulate(past.logs))
    logs += np.log1p(slope * np.maximum(times - past.hours[-1], 0))
    shapes: Array = logs - logs[:, len(_PAST), None]
    return shapes


@cache
def _normals() -> Array:
    """The same at every fit, so that forecasts move only when the data do."""
    half = np.random.default_rng(1).normal(size=(5, _DRAWS // 2))
    return np.stack([half, -half], axis=2).reshape(5, _DRAWS)


def _estimate(draws: Array) -> Estimate:
    ordered = np.sort(draws)
    value, lower, upper = (float(ordered[int(q * len(ordered))]) for q in (0.5, 0.025, 0.975))
    return value, lower, upper
