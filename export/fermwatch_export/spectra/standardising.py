"""Makes a second instrument's spectra look like the first's, from samples measured on both."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import fdtri

from fermwatch_device.samples import Floats
from fermwatch_export.graph import Tensor
from fermwatch_export.spectra.folds import Integers
from fermwatch_export.spectra.statistics import rmse

REACHES = (0, 1, 4)  # how far the local filter looks to each side, in points; 0 is no filter
RIDGES = (np.inf, 1e-1, 1e-2, 1e-3, 1e-5)  # on the global map; infinite is no map
CHANCE = 0.05  # that any of the richer corrections passes its F-test by luck
MAX_FOLDS = 20


@dataclass(frozen=True)
class Standardisation:
    """An offset, a three-point filter that varies along the axis, and a map of low rank.

    The filter undoes gain, wavelength shift and bandwidth, as piecewise direct standardisation
    does (Wang, Veltkamp and Kowalski 1991). The map takes what is left, by ridge regression.
    """

    centre: Floats  # of the second instrument's spectra
    target: Floats  # the same of the first's
    reach: int
    taps: Floats
    into: Floats
    back: Floats

    def __call__(self, x: Floats) -> Floats:
        filtered = _filter(x - self.centre, self.reach, self.taps)
        standardised: Floats = filtered + filtered @ self.into @ self.back + self.target
        return standardised

    def graph(self, x: Tensor) -> Tensor:
        filtered = centred = x - self.centre
        if self.reach:
            left, _, right = _neighbours(len(self.centre), self.reach)
            filtered = centred * self.taps[1]
            for side, taps in ((left, self.taps[0]), (right, self.taps[2])):
                filtered += centred.op("Gather", side, axis=1) * taps
        if self.into.size:
            filtered = filtered.affine(self.into).affine_onto(self.back, filtered)
        return filtered + self.target

    def __str__(self) -> str:
        parts = ["an offset"]
        if self.reach:
            parts.append("a local filter")
        if self.into.size:
            parts.append("a global map")
        return " plus ".join(parts)


def standardise(
    first: Floats, second: Floats, predict: Callable[[Floats], Floats]
) -> tuple[Standardisation, Floats]:
    """The correction under which `predict` agrees best between the instruments.

    Also gives each of `second` as corrected by a fit that has not seen it. On few samples, one of
    so many corrections wins by luck, and then fails on new ones. So it must win clearly.
    """
    fold = np.arange(len(first)) % MAX_FOLDS
    wanted = predict(first)

    def held_out(reach: int, ridge: float) -> Floats:
        moved = np.empty_like(second)
        for held in fold == np.unique(fold)[:, None]:
            moved[held] = _fit(first[~held], second[~held], reach, ridge)(second[held])
        return moved

    freedom, rivals = len(first) - 1, len(RIDGES) * len(REACHES) - 1
    gain = np.sqrt(fdtri(freedom, freedom, CHANCE / rivals))
    chosen, least = (0, np.inf), np.inf
    for ridge, reach in product(RIDGES, REACHES):
        if (error := rmse(predict(held_out(reach, ridge)) - wanted)) < gain * least:
            chosen, least = (reach, ridge), error
    return _fit(first, second, *chosen), held_out(*chosen)


def _fit(first: Floats, second: Floats, reach: int, ridge: float) -> Standardisation:
    centre, target = second.mean(0), first.mean(0)
    source, wanted = second - centre, first - target
    taps = _fit_taps(source, wanted, reach)
    filtered = _filter(source, reach, taps)
    into, back = filtered[:0].T, filtered[:0]
    if np.isfinite(ridge):
        gram = filtered @ filtered.T
        gram += (ridge * gram.diagonal().mean() + 1e-100) * np.eye(len(gram))
        into, back = filtered.T, np.linalg.solve(gram, wanted - filtered)
    return Standardisation(centre, target, reach, taps, into, back)


def _fit_taps(source: Floats, wanted: Floats, reach: int) -> Floats:
    """Least squares at each point, pooled along the axis, since optics vary slowly along it."""
    points = source.shape[1]
    unchanged = np.outer([0.0, 1, 0], np.ones(points))
    if not reach:
        return unchanged
    near = source[:, _neighbours(points, reach)].T
    gram = gaussian_filter1d(near @ near.mT, points / 20, axis=0)
    moment = gaussian_filter1d(near @ (wanted - source).T[..., None], points / 20, axis=0)
    gram += (1e-10 * np.trace(gram, 0, 1, 2) + 1e-100)[:, None, None] * np.eye(3)
    taps: Floats = unchanged + np.linalg.solve(gram, moment)[..., 0].T
    return taps


def _neighbours(points: int, reach: int) -> Integers:
    places: Integers = np.arange(points) + np.array([[-reach], [0], [reach]])
    return places.clip(0, points - 1)


def _filter(x: Floats, reach: int, taps: Floats) -> Floats:
    filtered: Floats = (x[:, _neighbours(x.shape[1], reach)] * taps).sum(1)
    return filtered
