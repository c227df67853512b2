"""95 % prediction intervals, sized on held-out errors."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls
from scipy.special import stdtrit

from fermwatch_device.samples import Floats
from fermwatch_export.graph import Tensor
from fermwatch_export.spectra.statistics import rmse

COVERAGE = 0.95
FLOOR = 0.2  # of the mean squared error


@dataclass(frozen=True)
class Interval:
    """The variance is a floor, a part that grows with the value as lab errors do, and the model's
    own doubt. T² or Q at its warning limit doubles it.
    """

    floor: float
    intercept: float
    slope: float
    factor: float = 1.0

    def half_widths(self, values: Floats, doubts: Floats, distances: Floats) -> Floats:
        variances = self.floor + (self.intercept + self.slope * values) ** 2 + doubts
        halves: Floats = self.factor * np.sqrt(variances * (1 + distances.sum(1)))
        return halves

    def graph(self, value: Tensor, doubt: Tensor | None, distances: Tensor) -> Tensor:
        """The value, and its lower and upper bound."""
        level = value.affine([[self.slope]], [self.intercept])
        variance = level * level + (doubt + self.floor if doubt else self.floor)
        spread = (variance * distances.affine([[1], [1]], [1])).op("Sqrt")
        return spread.op("Gemm", self.factor * np.array([[0.0, -1, 1]]), value)


def fit_interval(y: Floats, values: Floats, doubts: Floats, distances: Floats) -> Interval:
    """From predictions for held-out samples."""
    size = np.abs(values).max() + np.abs(y).max() + 1e-100
    errors = np.abs(values - y) + 1e-10 * size
    design = np.column_stack([np.ones(len(y)), values / size])
    line = nnls(design, errors)[0]
    intercept, slope = line * rmse(errors) / rmse(design @ line)
    shape = Interval(FLOOR * rmse(errors) ** 2, intercept, slope / size)
    return replace(shape, factor=quantile(errors / shape.half_widths(values, doubts, distances)))


def quantile(sizes: Floats) -> float:
    """The conformal quantile. A few dozen errors place it poorly, so Student's is a floor."""
    conformal = np.quantile(sizes, COVERAGE, method="weibull")
    student = rmse(np.minimum(sizes, conformal)) * stdtrit(len(sizes), (1 + COVERAGE) / 2)
    return float(max(conformal, student))
