"""Competitive adaptive reweighted sampling of wavelengths (Li, Liang, Xu and Cao 2009)."""

from dataclasses import dataclass

import numpy as np

from fermwatch_device.samples import Floats
from fermwatch_export.spectra.folds import Integers, Mask
from fermwatch_export.spectra.pls import simpls

RUNS = 50
SAMPLED = 0.8  # of the rows, in each run


@dataclass(frozen=True)
class Selection:
    chosen: Integers
    components: int
    counts: Integers  # of wavelengths, in each run
    errors: Floats  # RMSECV of each run; optimistic, since the selection saw these rows


def schedule(points: int, runs: int = RUNS) -> Integers:
    """How many wavelengths each run may keep: all at first, falling exponentially to two."""
    return np.rint(np.geomspace(points, 2, runs)).astype(np.intp)


def cars(
    x: Floats, y: Floats, held_out: Mask, components: int, rng: np.random.Generator
) -> Selection:
    rows, points = x.shape
    kept = np.arange(points)
    subsets, errors = [], []
    for allowed in schedule(points):
        sampled = rng.permutation(rows) < SAMPLED * rows
        fit = simpls(x[:, kept], y, min(components, len(kept)), np.vstack([sampled, ~held_out]))
        predicted = (fit.predictions()[1:] * held_out[:, None]).sum(0)
        subsets.append(kept)
        errors.append(np.sqrt(np.mean((predicted - y) ** 2, axis=1)))
        weight = np.abs(fit.slopes[0] @ fit.weights[0]) + 1e-300
        strongest = np.argsort(-weight, kind="stable")[:allowed]
        drawn = rng.multinomial(points, weight[strongest] / weight[strongest].sum()) > 0
        drawn[:2] = True
        kept = np.sort(kept[strongest[drawn]])
    least = np.array([error.min() for error in errors])
    best = int(least.argmin())
    counts = np.array([len(subset) for subset in subsets])
    return Selection(subsets[best], int(errors[best].argmin()) + 1, counts, least)
