"""What keeps a value following the truth as it leaves the calibrated range."""

from dataclasses import dataclass

import numpy as np

from fermwatch.models.trust import edges
from fermwatch_device.samples import Floats
from fermwatch_export.graph import Kinks, Tensor
from fermwatch_export.spectra.members import Member, Name
from fermwatch_export.spectra.statistics import rmse

SLACK = 3.0  # times the usual held-out difference between the blend and its guide
OUTSIDE, INSIDE = 0.5, 3.0  # the slopes of a guide's bounds, beyond the range and within it
BEGIN, END = 0.8, 1.2  # of a stretch's ramp, as shares of the way from the mean to an end
MIN_SLOPE = 0.5  # a model that follows less of the truth than this is stretched no further


@dataclass(frozen=True)
class Stretch:
    """Undoes, towards the ends of the range, a regression's pull towards the mean.

    That pull lowers the error of samples like the training set, and only harms those beyond it.
    """

    mean: float
    gain: float
    ends: Floats  # each less the mean

    def __call__(self, values: Floats) -> Floats:
        return values + self.gain * (values - self.mean) * self._ramp(values)

    def graph(self, value: Tensor) -> Tensor:
        ramp = Kinks(value, self.mean + np.outer([BEGIN, END], self.ends))(self._ramp)
        return value + value.affine([[self.gain]], -self.gain * self.mean) * ramp

    def _ramp(self, values: Floats) -> Floats:
        way = ((values[:, None] - self.mean) / self.ends).max(1)
        ramp: Floats = ((way - BEGIN) / (END - BEGIN)).clip(0, 1)
        return ramp


def fit_stretch(y: Floats, residuals: Floats) -> Stretch | None:
    """From held-out residuals. Where the lab values reach zero, nothing lies beyond that end."""
    if np.ptp(y) == 0:
        return None
    level = y - y.mean()
    slope = np.clip(1 + level @ residuals / (level @ level), MIN_SLOPE, 1)
    ends = [level.max(), level.min()] if is_open_below(y, rmse(residuals)) else [level.max()]
    return Stretch(y.mean(), 1 / slope - 1, np.array(ends))


def is_open_below(y: Floats, error: float) -> bool:
    """Whether a sample may lie below these lab values, by the runner's own rule."""
    return edges({"lowest": y.min(), "highest": y.max(), "rmse": error}).low > -np.inf


@dataclass(frozen=True)
class Guide:
    """Where this linear model leaves the range, the value must follow it at least half way.

    A curve knows nothing of what lies beyond its data, and may turn back there. Within the range
    the bounds fall away quickly, and so leave the curve alone.
    """

    name: Name
    member: Member
    low: float
    high: float
    slack: float

    def hold(self, values: Floats, linear: Floats) -> Floats:
        """`linear` is one column, of this model's values."""
        return values.clip(self._least(linear[:, 0]), self._most(linear[:, 0]))

    def graph(self, value: Tensor, linear: Tensor) -> Tensor:
        of_linear = Kinks(linear, [self.low, self.high])
        return value.op("Max", of_linear(self._least)).op("Min", of_linear(self._most))

    def _least(self, linear: Floats) -> Floats:
        above = linear - self.high
        return self.high - self.slack + np.where(above > 0, OUTSIDE, INSIDE) * above

    def _most(self, linear: Floats) -> Floats:
        below = self.low - linear
        return self.low + self.slack - np.where(below > 0, OUTSIDE, INSIDE) * below
