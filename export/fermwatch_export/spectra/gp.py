"""Gaussian process regression on a few scores, with a length scale for each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from fermwatch_device.samples import Floats
from fermwatch_export.graph import Tensor
from fermwatch_export.spectra.bands import inverse_root
from fermwatch_export.spectra.folds import Integers

MAX_TUNING_ROWS, MAX_CENTRES = 200, 400  # the cost grows with their cubes
EVALUATIONS = 20
# Logarithms of the amplitudes of bumps, plane and noise, for a target of unit variance.
FIRST_AMPLITUDES, AMPLITUDE_BOUNDS = (-0.5, -0.7, -2.0), [(-7, 3), (-7, 4), (-6, 1)]
SCALE_BOUNDS = (-7, 3)
SCALE_SPREAD, AMPLITUDE_SPREAD = 1.0, 3.0  # of the priors on those logarithms


@dataclass(frozen=True)
class Process:
    """The last score, plus a Gaussian bump in the others at each centre.

    Far from all centres that last score remains, and it is linear in the spectrum.
    """

    scales: Floats  # inverse length scales
    centres: Floats  # scaled
    heights: Floats
    intercept: float

    def predict(self, z: Floats) -> Floats:
        curved = bumps(z[:, :-1] * self.scales, self.centres) @ self.heights
        predicted: Floats = curved + z[:, -1] + self.intercept
        return predicted


def bumps_graph(processes: Sequence[Process], scores: Tensor, columns: Integers) -> Tensor:
    """The sum of each process's bumps, as a column. A row of `columns` picks its scores."""
    scales = np.array([one.scales for one in processes])
    centres = np.array([one.centres for one in processes])
    heights = np.array([one.heights[:, None] for one in processes])
    # By process and then by row, so that many rows take one product for each process.
    z = scores.op("Gather", columns, axis=1).op("Transpose", perm=(1, 0, 2))
    exponents: Tensor = z @ (centres * scales[:, None]).mT
    exponents += z.squared() @ (scales[..., None] ** 2 / -2)
    exponents += np.vecdot(centres, centres)[:, None] / -2
    sums: Tensor = exponents.op("Exp") @ heights
    return sums.op("Transpose", perm=(1, 0, 2)).op("Reshape", (-1, len(processes)))


def fit_process(
    z: Floats, linear: Floats, y: Floats, rng: np.random.Generator
) -> tuple[Process, Floats]:
    """Curved in `z`, and flat in the many columns of `linear`, whose slopes it also gives.

    Scales, amplitudes and noise maximise the marginal likelihood, under weak priors.
    """
    mean, size = y.mean(), y.std() + 1e-100
    target = (y - mean) / size
    length = np.sqrt(np.vecdot(linear, linear).mean()) + 1e-100
    order = rng.permutation(len(y))
    tuning, width = order[:MAX_TUNING_ROWS], z.shape[1]
    flat = linear[tuning] / length
    start = np.r_[np.full(width, np.log(0.5 / np.sqrt(z.var(0).sum() + 1e-3))), FIRST_AMPLITUDES]
    spreads = np.r_[np.full(width, SCALE_SPREAD), np.full(3, AMPLITUDE_SPREAD)]
    logs = minimize(
        _cost,
        start,
        (z[tuning], flat @ flat.T, target[tuning], start, spreads),
        "L-BFGS-B",
        jac=True,
        bounds=[SCALE_BOUNDS] * width + AMPLITUDE_BOUNDS,
        options={"maxfun": EVALUATIONS, "ftol": 1e-4},
    ).x
    scales, (bump, plane, noise) = np.exp(logs[:width]), np.exp(logs[width:])
    centres = z[order[:MAX_CENTRES]] * scales
    whiten = bump * kernel_basis(centres)
    curved = bumps(z * scales, centres) @ whiten
    features = np.column_stack([curved, linear * (plane / length), np.ones(len(y))])
    heights, slopes, [level] = np.split(size * _ridge(features, target, noise), [len(centres), -1])
    return Process(scales, centres, whiten @ heights, mean + level), slopes * (plane / length)


def _ridge(features: Floats, y: Floats, noise: float) -> Floats:
    """Solved over the rows or over the features, whichever are fewer."""
    if len(features) < features.shape[1]:
        root = inverse_root(features @ features.T, noise**2)
        by_samples: Floats = (root @ y) @ root @ features
        return by_samples
    root = inverse_root(features.T @ features, noise**2)
    by_features: Floats = (root @ (y @ features)) @ root
    return by_features


def bumps(z: Floats, centres: Floats) -> Floats:
    exponents = z @ centres.T
    exponents -= np.vecdot(z, z)[:, None] / 2
    exponents -= np.vecdot(centres, centres) / 2
    heights: Floats = np.exp(exponents.clip(-200, 0, out=exponents), out=exponents)
    return heights


def kernel_basis(centres: Floats) -> Floats:
    """Bumps times this are features whose dot products are the kernel (Nyström's method)."""
    return inverse_root(bumps(centres, centres), 1e-8).T


def _cost(
    logs: Floats, z: Floats, gram: Floats, y: Floats, start: Floats, spreads: Floats
) -> tuple[float, Floats]:
    """Minus the log posterior and its gradient (Rasmussen and Williams 2006, equation 5.9)."""
    width = z.shape[1]
    scaled, (bump, plane, noise) = z * np.exp(logs[:width]), np.exp(2 * logs[width:])
    curved, flat = bump * bumps(scaled, scaled), plane * gram
    root = inverse_root(curved + flat + 1, noise)  # the 1 is a free level
    slack = root.T @ root
    alpha = slack @ y
    slack -= alpha[:, None] * alpha
    curved *= slack
    sums = curved.sum(1)
    by_scale = (scaled * (curved @ scaled - sums[:, None] * scaled)).sum(0)
    gradient = np.append(by_scale, [sums.sum(), np.vdot(slack, flat), noise * slack.trace()])
    away = (logs - start) / spreads
    cost = y @ alpha / 2 - np.log(root.diagonal()).sum() + away @ away / 2
    return cost / len(y), (gradient + away / spreads) / len(y)
