"""95 % intervals from held-out errors, and the bounds that no output may pass."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from fermwatch_device.samples import Floats
from fermwatch_export.spectra.intervals import COVERAGE
from fermwatch_export.spectra.statistics import rmse

WIDENING = 0.5  # of the usual half-width, at the limit of the distance from the data
GROWING_SHARES = (0, 0.25, 0.5, 0.75)  # of the usual error, that may grow with the value
ENOUGH = 20  # conditions, to tell whether errors grow with the value


@dataclass(frozen=True)
class TableInterval:
    """The half-width is `constant + growth * value + widening * distance score`."""

    constant: float
    growth: float
    widening: float
    low: float
    high: float

    def width(self, value: float) -> float:
        """At a condition that was measured."""
        half = self.constant + self.growth * value
        return min(value + half, self.high) - max(value - half, self.low)

    def weights(self) -> Floats:
        """Of value, score and 1 (rows) in the value, the lower and the upper bound (columns)."""
        half = np.array([self.growth, self.widening, self.constant])
        value = np.array([1.0, 0, 0])
        return np.column_stack([value, value - half, value + half])

    def limits(self) -> Floats:
        """The least and the most of each column. A value at a bound keeps one side's width."""
        top = max(self.high - self.constant, self.low)
        return np.array(
            [[self.low, self.low, self.low + self.constant], [self.high, top, self.high]]
        )


def bounds(measured: Floats, unit: str) -> tuple[float, float]:
    """What was never measured below zero stays above it, and a share stays within 100 %."""
    if measured.min() < 0:
        return -np.inf, np.inf
    return 0.0, 100.0 if unit == "%" and measured.max() <= 100 else np.inf


def fit_table_interval(
    measured: Floats, held_out: Floats, conditions: int, low: float, high: float
) -> TableInterval:
    """The wider of Student's interval and the errors' own quantile, which sees heavy tails."""
    errors = held_out - measured
    level = max(float(held_out.mean()), 1e-12)

    def scale(share: float) -> Floats:
        return 1 - share + share * held_out / level

    def deviance(share: float) -> float:
        return float(np.log(rmse(errors / scale(share)) + 1e-300) + np.log(scale(share)).mean())

    share = min(GROWING_SHARES, key=deviance) if low == 0 and conditions >= ENOUGH else 0
    scaled = np.abs(errors / scale(share))
    quantile = np.quantile(scaled, min(1, COVERAGE * (1 + 1 / conditions)))
    half = float(max(stdtrit(conditions, (1 + COVERAGE) / 2) * rmse(scaled), quantile))
    growth = min(half * share / level, 1.0)  # or the lower bound would fall as the value rises
    return TableInterval(half - growth * level, growth, half * WIDENING, low, high)
