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
    own doubt. T² or Q at its warning limit doubles it, and past that limit `beyond` is added.
    """

    floor: float
    intercept: float
    slope: float
    span: float  # of the lab values
    factor: float = 1.0

    def half_widths(self, values: Floats, doubts: Floats, distances: Floats) -> Floats:
        usual = self.factor**2 * self.variances(values, doubts, distances)
        halves: Floats = np.sqrt(usual + beyond(distances, self.span))
        return halves

    def variances(self, values: Floats, doubts: Floats, distances: Floats) -> Floats:
        near = self.floor + (self.intercept + self.slope * values) ** 2 + doubts
        variances: Floats = near * (1 + distances.sum(1))
        return variances

    def graph(self, value: Tensor, doubt: Tensor | None, distances: Tensor) -> Tensor:
        """The value, and its lower and upper bound."""
        level = value.affine([[self.slope]], [self.intercept])
        variance = level * level + (doubt + self.floor if doubt else self.floor)
        usual = variance * distances.affine(np.full((2, 1), self.factor**2), [self.factor**2])
        half = (usual + beyond_graph(distances, self.span)).op("Sqrt")
        return half.op("Gemm", np.array([[0.0, -1, 1]]), value)


def beyond(distances: Floats, span: float) -> Floats:
    """What T² and Q past their warning limits add to the squared half-width.

    No held-out error tells what an unknown disturbance does, and a precise model is no less
    sensitive to one, so the scale is the lab values' span. At twice a limit the interval is that
    wide. A bias grows with the disturbance, as T² and Q do with its square.
    """
    squares: Floats = (distances - 1).clip(0).sum(1) * (span / 2) ** 2
    return squares


def beyond_graph(distances: Tensor, span: float) -> Tensor:
    return (distances - 1.0).op("Max", 0.0) @ np.full((2, 1), (span / 2) ** 2)


def fit_interval(y: Floats, values: Floats, doubts: Floats, distances: Floats) -> Interval:
    """From predictions for held-out samples."""
    size = np.abs(values).max() + np.abs(y).max() + 1e-100
    errors = np.abs(values - y) + 1e-10 * size
    design = np.column_stack([np.ones(len(y)), values / size])
    line = nnls(design, errors)[0]
    intercept, slope = line * rmse(errors) / rmse(design @ line)
    shape = Interval(FLOOR * rmse(errors) ** 2, intercept, slope / size, float(np.ptp(y)))
    deviations = np.sqrt(shape.variances(values, doubts, distances))
    return replace(shape, factor=quantile(errors / deviations))


def quantile(sizes: Floats) -> float:
    """The conformal quantile. A few dozen errors place it poorly, so Student's is a floor."""
    conformal = np.quantile(sizes, COVERAGE, method="weibull")
    student = rmse(np.minimum(sizes, conformal)) * stdtrit(len(sizes), (1 + COVERAGE) / 2)
    return float(max(conformal, student))
