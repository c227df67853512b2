"""A batch's biomass against time, and what can be read from it without a model."""

import math

import msgspec
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Interval = tuple[float, float, float]  # the value, and the bounds of its 95 % interval

_USUAL_NOISE = 0.04  # of a cell count or a dry weight, until the batch shows its own
_FOR_NOISE, _FOR_FIXED_NOISE = 8, 12  # points that show it, and that show a probe's fixed error
_SPIKE = 4  # times the noise
_SLIP = 3  # a value that is this many times above or below both neighbours was mistyped
_SIGMA_PER_MEDIAN = 1.4826  # of the size of normal errors


class Curve(msgspec.Struct, frozen=True):
    hours: list[float]  # since the batch's start
    values: list[float]


class LogCurve:
    """The logarithms of a curve's values, which are above zero, and their standard errors."""

    def __init__(self, curve: Curve) -> None:
        self.hours, values = np.array(curve.hours), np.array(curve.values)
        self.logs = np.log(values)
        self._mend_worst(math.log(_SLIP))  # among few points, it would pass for their noise
        self.noise = np.full(len(values), _USUAL_NOISE)
        if len(values) >= _FOR_NOISE:
            recent = _scatter(self.hours, self.logs)[len(values) // 3 :]
            relative = (3 * _USUAL_NOISE + len(recent) * _sigma(recent)) / (3 + len(recent))
            self.noise[:] = relative
        if len(values) >= _FOR_FIXED_NOISE:  # a probe's error does not shrink with its reading
            absolute = _sigma(_scatter(self.hours, values)[: len(values) // 3])
            self.noise = np.maximum(self.noise, absolute / np.maximum(_despiked(values), absolute))
        # Only what is far out is replaced, or the errors of neighbours would be correlated.
        for _ in values:
            if not self._mend_worst(_SPIKE * self.noise):
                break

    def _mend_worst(self, limits: Array | float) -> bool:
        """Replaces the point that lies furthest past its limit from both neighbours, if any does.

        On a rising curve a spike makes its neighbour look like one too, so the worst goes first.
        It is replaced by the course of the two points before it, kept between its neighbours.
        """
        hours, logs, smooth = self.hours, self.logs, _despiked(self.logs)
        excess = abs(logs - smooth) / limits
        at = int(excess.argmax())
        if excess[at] <= 1:
            return False
        logs[at] = smooth[at]
        if at >= 2:
            slope = (logs[at - 1] - logs[at - 2]) / (hours[at - 1] - hours[at - 2])
            course = logs[at - 1] + slope * (hours[at] - hours[at - 1])
            logs[at] = sorted([logs[at - 1], course, logs[at + 1]])[1]
        return True

    def slope(self, span: float) -> tuple[float, float]:
        """The specific rate over the last `span` hours or three points, and its standard error."""
        first = min(int(np.searchsorted(self.hours, self.hours[-1] - span)), len(self.hours) - 3)
        weights = self.noise[first:] ** -2
        hours = self.hours[first:] - weights @ self.hours[first:] / weights.sum()
        information = weights @ hours**2
        return float(weights * hours @ self.logs[first:] / information), float(information**-0.5)


def _scatter(hours: Array, values: Array) -> Array:
    """How far each value lies from the line through its neighbours, scaled to one value's error."""
    share = (hours[1:-1] - hours[:-2]) / (hours[2:] - hours[:-2])
    between = values[:-2] + share * (values[2:] - values[:-2])
    scatter: Array = abs(values[1:-1] - between) / np.sqrt(1 + share**2 + (1 - share) ** 2)
    return scatter


def _sigma(scatter: Array) -> float:
    return _SIGMA_PER_MEDIAN * float(np.sort(scatter)[len(scatter) // 2])


def _despiked(values: Array) -> Array:
    """A running median of three, which leaves a rising curve as it is."""
    smooth = values.copy()
    smooth[1:-1] = np.sort([values[:-2], values[1:-1], values[2:]], axis=0)[1]
    return smooth
