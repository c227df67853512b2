"""Is a spectrum like the training set? Hotelling's T² and the Q residual of a PCA."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from fermwatch_device.samples import Floats
from fermwatch_export.graph import Tensor
from fermwatch_export.spectra.folds import Integers, Mask, blocks

FALSE_WARNINGS = 0.001
REJECT = 3.0  # times the warning limit
MAX_COMPONENTS = 8
SPOILED, MAX_SPOILED = 10 * REJECT, 2  # more such rows in one group are a kind of process


@dataclass(frozen=True)
class Domain:
    centre: Floats
    weights: Floats  # of each point
    axes: Floats  # orthonormal columns
    variances: Floats  # along each axis
    limits: Floats  # at which T² and Q give a warning

    def distances(self, x: Floats) -> Floats:
        """A row of T² and Q for each spectrum, as multiples of their warning limits."""
        centred = (x - self.centre) * self.weights
        scores = centred @ self.axes
        rest = centred - scores @ self.axes.T
        both = np.column_stack([scores**2 @ (1 / self.variances), np.vecdot(rest, rest)])
        return both / self.limits

    def graph(self, x: Tensor) -> Tensor:
        """Q is the squared length less the squared scores, which spares a second large product."""
        centred = (x - self.centre) * self.weights
        scores = centred @ self.axes
        sums = np.column_stack([1 / self.variances, -np.ones(len(self.variances))])
        squares = (scores * scores).op("Concat", centred.op("ReduceSumSquare", (1,)), axis=1)
        return squares.op("MatMul", np.vstack([sums, [0, 1]]) / self.limits)


def fit_domain(x: Floats, groups: Integers, folds: Mask) -> tuple[Domain, Floats]:
    """Also gives each row's out-of-fold distances.

    A spoiled spectrum would become an axis of its own, and teach the checks to let its like pass.
    """
    domain, distances = _fit(x, groups, folds, np.ones(len(x), bool))
    far = distances.max(1) > SPOILED
    spoiled = far & (np.bincount(groups, far)[groups] <= MAX_SPOILED)
    return _fit(x, groups, folds, ~spoiled) if spoiled.any() else (domain, distances)


def _fit(x: Floats, groups: Integers, folds: Mask, sound: Mask) -> tuple[Domain, Floats]:
    """Held-out distances set the limits, since those of rows within a PCA are too small.

    Instruments and media drift, so stretches of consecutive rows are held out as well, and the
    wider limit holds.
    """
    components = int(np.clip(min(len(x) // 6, x.shape[1] // 3), 1, MAX_COMPONENTS))
    weights = _noise_weights(x[sound])
    held_out = np.empty((2, len(x), 2))
    for distances, masks in zip(held_out, (folds, blocks(groups)), strict=True):
        for fold in masks:
            distances[fold] = _pca(x[sound & ~fold], weights, components).distances(x[fold])
    domain = _pca(x[sound], weights, components)
    floors = [1.0, 1e-9 * domain.variances[0]]  # without noise, Q is rounding error
    limits = np.maximum(np.apply_along_axis(warning_limit, 1, held_out[:, sound]).max(0), floors)
    return replace(domain, limits=limits), held_out[0] / limits


def warning_limit(scores: Floats) -> float:
    """From the scaled chi-squared with the same mean and variance (Nomikos and MacGregor 1995).

    Gross outliers are set aside first, or one spoiled spectrum would switch the check off.
    """
    usual = scores[scores <= 10 * np.quantile(scores, 0.9, method="lower")] + 1e-100
    freedom = 2 / max(usual.var() / usual.mean() ** 2, 1e-2)
    return float(usual.mean() * chdtri(freedom, FALSE_WARNINGS) / freedom)


def principal_axes(centred: Floats, count: int) -> tuple[Floats, Floats]:
    """The first axes as columns, with their variances, by subspace iteration: linear in size."""
    basis = np.random.default_rng(0).standard_normal((len(centred), min(count + 8, *centred.shape)))
    for _ in range(2):
        basis = np.linalg.qr(centred @ np.linalg.qr(centred.T @ basis).Q).Q
    axes, spreads, _ = np.linalg.svd(centred.T @ basis, full_matrices=False)
    return axes[:, :count], spreads[:count] ** 2 / max(len(centred) - 1, 1)


def _noise_weights(x: Floats) -> Floats:
    """Damps noisy regions, such as saturated water bands, which would hide all else from Q."""
    roughness = np.pad(np.diff(x, 4).var(0), 2, "edge")
    window = np.ones(max(3, x.shape[1] // 50))
    noise = np.convolve(roughness, window, "same") + 1e-100
    quiet = np.quantile(noise[noise > 1e-12 * noise.max()], 0.25)
    weights: Floats = np.sqrt(quiet / np.maximum(noise, quiet))
    return weights


def _pca(x: Floats, weights: Floats, components: int) -> Domain:
    centre = x.mean(0)
    axes, variances = principal_axes((x - centre) * weights, components)
    return Domain(centre, weights, axes, variances + 1e-12 * variances[0] + 1e-100, np.ones(2))
