"""Pre-treatments: a scatter correction, then a Savitzky-Golay filter."""

from dataclasses import dataclass
from functools import lru_cache
from math import factorial, sqrt
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from fermwatch_device.samples import Floats
from fermwatch_export.graph import Tensor

Correction = Literal["", "SNV", "MSC"]


@dataclass(frozen=True, eq=False)
class Scatter:
    """SNV divides a centred spectrum by its deviation, MSC by its slope on the mean spectrum."""

    kind: Correction
    slope: Floats | None = None

    def __call__(self, x: Floats) -> Floats:
        if not self.kind:
            return x
        centred = x - x.mean(1, keepdims=True)
        size = centred.std(1) if self.slope is None else centred @ self.slope
        corrected: Floats = centred / size[:, None]
        return corrected

    def graph(self, x: Tensor) -> Tensor:
        if not self.kind:
            return x
        centred = x - x.op("ReduceMean", (1,))
        if self.slope is not None:
            return centred / (centred @ self.slope[:, None])
        return centred * (x.graph.constant(sqrt(x.graph.width)) / centred.op("ReduceL2", (1,)))


def fit_scatter(kind: Correction, x: Floats) -> Scatter:
    if kind != "MSC":
        return Scatter(kind)
    reference = x.mean(0) - x.mean()
    return Scatter(kind, reference / (reference @ reference))


@dataclass(frozen=True)
class Pretreatment:
    correction: Correction = ""
    derivative: int = 0
    window: int = 1

    def __str__(self) -> str:
        steps = [self.correction, ("", "1st derivative", "2nd derivative")[self.derivative]]
        return " + ".join(filter(None, steps)) or "raw"

    def filter(self, points: int) -> csr_array:
        """Spectra times this matrix are filtered; it folds into a model's weights."""
        return savitzky_golay(points, min(self.window, points - 1 + points % 2), self.derivative)


RAW, SNV, MSC = Pretreatment(), Pretreatment("SNV"), Pretreatment("MSC")
FIRST, SECOND = Pretreatment("", 1, 11), Pretreatment("", 2, 15)
SNV_FIRST = Pretreatment("SNV", 1, 11)
PRETREATMENTS = (RAW, SNV, MSC, FIRST, SNV_FIRST, SECOND)


@lru_cache(maxsize=16)
def savitzky_golay(points: int, window: int, derivative: int) -> csr_array:
    """Fits a parabola in each window. At the ends, the outermost whole window serves."""
    centres = np.arange(points)
    starts = np.clip(centres - window // 2, 0, points - window)
    offsets = np.arange(window)
    powers = (offsets - offsets[:, None])[..., None] ** np.arange(3.0)
    taps = np.linalg.pinv(powers)[:, derivative] * factorial(derivative)
    sources = (starts[:, None] + offsets).ravel()
    entries = (taps[centres - starts].ravel(), (sources, centres.repeat(window)))
    return csr_array(entries, shape=(points, points))
