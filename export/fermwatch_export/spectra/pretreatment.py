"""Pre-treatments: a scatter correction, then a Savitzky-Golay filter."""

import re
from dataclasses import dataclass
from functools import lru_cache
from math import factorial, sqrt
from typing import Literal

import numpy as np
from scipy.sparse import block_diag, csr_array

from fermwatch_device.samples import Floats
from fermwatch_export.graph import Tensor
from fermwatch_export.spectra.layout import Binning, Layout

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

    def graph(self, x: Tensor, points: int) -> Tensor:
        if not self.kind:
            return x
        centred = x - x.op("ReduceMean", (1,))  # LayerNormalization is four times as slow
        if self.slope is not None:
            return centred / centred.affine(self.slope[:, None])
        return centred * (x.graph.constant(sqrt(points)) / centred.op("ReduceL2", (1,)))


def fit_scatter(kind: Correction, x: Floats) -> Scatter:
    if kind != "MSC":
        return Scatter(kind)
    reference = x.mean(0) - x.mean()
    return Scatter(kind, reference / (reference @ reference))


@dataclass(frozen=True, eq=False)
class Preparation:
    """The steps that do not fold into a model's weights. Probe readings pass unchanged."""

    binning: Binning
    scatter: Scatter

    def __call__(self, x: Floats) -> Floats:
        spectra, source = self.scatter(self.binning(x)), self.binning.source
        return np.hstack([spectra, x[:, source.points :]]) if source.probes else spectra

    def graph(self, x: Tensor, binned: Tensor) -> Tensor:
        source = self.binning.source
        spectra = self.scatter.graph(binned, self.binning.result.points)
        if not source.probes:
            return spectra
        return spectra.beside(x.columns(source.points + np.arange(source.probes)))


@dataclass(frozen=True)
class Pretreatment:
    correction: Correction = ""
    derivative: int = 0
    window: int = 1

    def __str__(self) -> str:
        name = ("smoothing", "1st derivative", "2nd derivative")[self.derivative]
        steps = [self.correction, f"{name} over {self.window} points" if self.window > 1 else ""]
        return " + ".join(filter(None, steps)) or "raw"

    def filter(self, layout: Layout) -> csr_array:
        """Spectra times this matrix are filtered; it folds into a model's weights."""
        blocks = [
            savitzky_golay(points, min(self.window, points - 1 + points % 2), self.derivative)
            for points in layout.segments
        ]
        return blocks[0] if len(blocks) == 1 else csr_array(block_diag(blocks))


RAW, SNV, MSC = Pretreatment(), Pretreatment("SNV"), Pretreatment("MSC")
FIRST, SECOND = Pretreatment("", 1, 11), Pretreatment("", 2, 15)
SNV_FIRST = Pretreatment("SNV", 1, 11)
PRETREATMENTS = (RAW, SNV, MSC, FIRST, SNV_FIRST, SECOND)
_FILTERS = {"smooth": Pretreatment("", 0, 11), "d1": FIRST, "d2": SECOND}
_CORRECTIONS: dict[str | None, Correction] = {"snv": "SNV", "msc": "MSC", None: ""}
MAX_WINDOW = 201


def parse_pretreatment(text: str) -> Pretreatment:
    """From `none`, or such as `snv`, `d1` or `msc+d2:21`. Raises ValueError for any other."""
    plain = "".join(text.casefold().split())
    if plain == "none":
        return RAW
    found = re.fullmatch(r"(snv|msc)?(?:(?(1)\+)(smooth|d1|d2)(?::(\d{1,3}))?)?", plain)
    if not found or not plain:
        raise ValueError("write none, or snv or msc, or smooth, d1 or d2, or both, as in snv+d1:15")
    usual = _FILTERS.get(found[2], RAW)
    window = int(found[3] or usual.window)
    if found[3] and (window % 2 == 0 or not 3 <= window <= MAX_WINDOW):
        raise ValueError(f"a filter's window is an odd number of points, from 3 to {MAX_WINDOW}")
    return Pretreatment(_CORRECTIONS[found[1]], usual.derivative, window)


@lru_cache(maxsize=64)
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
