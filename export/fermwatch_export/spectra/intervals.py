"""95 % prediction intervals, sized on held-out errors."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls
from scipy.special import stdtrit

from fermwatch_device.samples import Floats
from fermwatch_export.graph import Kinks, Tensor
from fermwatch_export.spectra.extrapolation import is_open_below
from fermwatch_export.spectra.folds import Integers, Mask
from fermwatch_export.spectra.statistics import degrees_of_freedom, rmse

COVERAGE = 0.95
AGED_COVERAGE = 0.9  # under the most harmful change of ageing; over all of them it is `COVERAGE`
FLOOR = 0.2  # of the mean squared error
USUAL_SHARE = 0.9  # of the held-out spectra, whose T² and Q count as usual
LEAST_USUAL = 0.01  # of a warning limit; without noise, Q is rounding error
EXTRAPOLATION = 0.6  # an interval grows by this share of how far it reaches out of the range


class Predictions(NamedTuple):
    """A row for each spectrum. Axes before that one, if any, are states of the instrument."""

    values: Floats
    variances: Floats  # the model's own
    distances: Floats  # T² and Q

    def rows(self, which: Mask) -> "Predictions":
        return Predictions(*(part[:, which] for part in self))


@dataclass(frozen=True)
class Interval:
    """The variance is a floor, a part that grows with the value as lab errors do, and the model's
    own. It grows with T² and Q, and more is added past their warning limits.

    Held-out errors cannot show how far out of the range a lab value may lie, since none did. So an
    interval that reaches out of it is widened.
    """

    floor: float
    intercept: float
    slope: float
    lowest: float  # of the lab values
    highest: float
    open_below: bool  # not so if they reach zero
    factor: float = 1.0
    usual: tuple[float, ...] = (np.inf, np.inf)  # T² and Q, see `growth`

    def half_widths(self, found: Predictions) -> Floats:
        half = self.factor * np.sqrt(self.variances(found))
        widened = half + EXTRAPOLATION * (self._outside(found.values) + half).clip(0)
        span = self.highest - self.lowest
        halves: Floats = np.sqrt(widened**2 + past_limits(found.distances, span))
        return halves

    def variances(self, found: Predictions) -> Floats:
        near = self.floor + (self.intercept + self.slope * found.values) ** 2 + found.variances
        variances: Floats = near * growth(found.distances, self.usual)
        return variances

    def graph(
        self, value: Tensor, of_value: Kinks, own: Tensor | None, distances: Tensor
    ) -> Tensor:
        """The value, and its lower and upper bound."""
        level = value.affine([[self.slope]], self.intercept).squared()
        near = level + (own.affine([[1]], self.floor) if own else self.floor)
        scale = growth_graph(distances, self.usual).affine([[self.factor**2]])
        half = (near * scale).op("Sqrt")
        outside = of_value(self._outside).affine([[EXTRAPOLATION]])
        widened = half.affine_onto([[1 + EXTRAPOLATION]], outside).op("Max", half)
        squares = widened.squared() + past_limits_graph(distances, self.highest - self.lowest)
        return squares.op("Sqrt").affine_onto([[0, -1, 1]], value)

    @property
    def middle(self) -> float:
        return (self.lowest + self.highest) / 2

    def _outside(self, values: Floats) -> Floats:
        """How far each value lies past the nearer open end. It is negative within the range."""
        above = values - self.highest
        return np.maximum(above, self.lowest - values) if self.open_below else above


def growth(distances: Floats, usual: ArrayLike) -> Floats:
    """The factor on the variance. T² or Q at its warning limit adds one.

    The limits are wide, to let an ageing instrument pass, and held-out errors say little of
    spectra that are within them but stranger than usual. A bias grows with the disturbance, as T²
    and Q do with its square. So past the `usual` T² or Q, the variance grows in proportion to it.
    """
    unusual = (distances / np.asarray(usual, float) - 1).clip(0)
    factors: Floats = 1 + (distances + unusual).sum(-1)
    return factors


def growth_graph(distances: Tensor, usual: ArrayLike) -> Tensor:
    knots = np.asarray(usual, float)
    slopes = np.r_[1, 1, 1 / knots][:, None]
    return distances.beside(distances.op("Max", knots)).affine(slopes, 1 - len(knots))


def past_limits(distances: Floats, span: float) -> Floats:
    """What T² and Q past their warning limits add to the squared half-width.

    No held-out error tells what an unknown disturbance does, and a precise model is no less
    sensitive to one, so the scale is the lab values' span. At twice a limit the interval is that
    wide. A bias grows with the disturbance, as T² and Q do with its square.
    """
    squares: Floats = (distances - 1).clip(0).sum(-1) * (span / 2) ** 2
    return squares


def past_limits_graph(distances: Tensor, span: float) -> Tensor:
    weight = (span / 2) ** 2
    return distances.op("Max", 1.0).affine([[weight], [weight]], -2 * weight)


def fit_interval(
    y: Floats, found: Predictions, groups: Integers, ends: tuple[float, float]
) -> Interval:
    """From held-out samples: first as they were measured, then under each change of ageing.

    `ends` are the lowest and highest of all lab values.
    """
    values = found.values[0]
    size = np.abs(values).max() + np.abs(y).max() + 1e-100
    errors = np.abs(found.values - y) + 1e-10 * size
    design = np.column_stack([np.ones(len(y)), values / size])
    line = nnls(design, errors[0])[0]
    intercept, slope = line * rmse(errors[0]) / rmse(design @ line)
    error, (lowest, highest) = rmse(errors[0]), ends
    open_below = is_open_below(np.array(ends), error)
    shape = Interval(FLOOR * error**2, intercept, slope / size, lowest, highest, open_below)
    sizes = errors / np.sqrt(shape.variances(found))
    freedom = degrees_of_freedom(values - y, groups)
    overall = [quantile(part, COVERAGE, freedom) for part in (sizes[0], sizes[1:].ravel())]
    aged = [quantile(state, AGED_COVERAGE, freedom) for state in sizes[1:]]
    usual = np.quantile(found.distances[0], USUAL_SHARE, axis=0).clip(LEAST_USUAL)
    return replace(shape, factor=max(*overall, *aged), usual=tuple(usual.tolist()))


def quantile(sizes: Floats, coverage: float, freedom: float) -> float:
    """The conformal quantile. A few dozen errors place it poorly, so Student's is a floor."""
    conformal = np.quantile(sizes, coverage, method="weibull")
    student = stdtrit(freedom, (1 + coverage) / 2)
    return float(max(conformal, rmse(np.minimum(sizes, conformal)) * student))
