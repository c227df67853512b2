"""Gaussian process regression on a few scores, with a length scale for each."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from fermwatch_device.samples import Floats
from fermwatch_export.graph import Tensor
from fermwatch_export.spectra.bands import inverse_root

MAX_TUNING_ROWS, MAX_CENTRES = 200, 400  # the cost grows with their cubes
EVALUATIONS = 20


@dataclass(frozen=True)
class Process:
    """A plane, plus a Gaussian bump at each centre. Far from all centres the plane remains."""

    scales: Floats  # inverse length scales
    centres: Floats  # scaled
    heights: Floats
    slopes: Floats
    intercept: float

    def predict(self, z: Floats) -> Floats:
        curved = bumps(z * self.scales, self.centres) @ self.heights
        return curved + z @ self.slopes + self.intercept

    def graph(self, z: Tensor) -> Tensor:
        lengths = (z * z) @ (self.scales[:, None] ** 2 / -2)
        exponents = z.op("Gemm", (self.centres * self.scales).T, lengths)
        curved = exponents.op("Sub", np.vecdot(self.centres, self.centres) / 2).op("Exp")
        plane = z.affine(self.slopes[:, None], [self.intercept])
        return curved.op("Gemm", self.heights[:, None], plane)


def fit_process(z: Floats, y: Floats, rng: np.random.Generator) -> Process:
    """Scales, amplitudes and noise maximise the marginal likelihood, under weak priors."""
    mean, size = y.mean(), y.std() + 1e-100
    target = (y - mean) / size
    order = rng.permutation(len(y))
    tuning, width = order[:MAX_TUNING_ROWS], z.shape[1]
    start = np.r_[np.full(width, np.log(0.5 / np.sqrt(z.var(0).sum() + 1e-3))), 0, -1, -2]
    logs = minimize(
        _cost,
        start,
        (z[tuning], target[tuning], start, np.r_[np.ones(width), 3, 3, 3]),
        "L-BFGS-B",
        jac=True,
        bounds=[(-7, 3)] * width + [(-5, 3), (-5, 3), (-6, 1)],
        options={"maxfun": EVALUATIONS, "ftol": 1e-4},
    ).x
    scales, (bump, plane, noise) = np.exp(logs[:width]), np.exp(logs[width:])
    centres = z[order[:MAX_CENTRES]] * scales
    whiten = bump * kernel_basis(centres)
    features = np.hstack([bumps(z * scales, centres) @ whiten, z * plane])
    root = inverse_root(features.T @ features, noise**2)
    weights = size * (root @ (target @ features)) @ root
    return Process(scales, centres, whiten @ weights[:-width], weights[-width:] * plane, mean)


def bumps(z: Floats, centres: Floats) -> Floats:
    exponents = z @ centres.T
    exponents -= np.vecdot(z, z)[:, None] / 2
    exponents -= np.vecdot(centres, centres) / 2
    return np.exp(exponents.clip(-200, 0, out=exponents), out=exponents)


def kernel_basis(centres: Floats) -> Floats:
    """Bumps times this are features whose dot products are the kernel (Nyström's method)."""
    return inverse_root(bumps(centres, centres), 1e-8).T


def _cost(
    logs: Floats, z: Floats, y: Floats, start: Floats, spreads: Floats
) -> tuple[float, Floats]:
    """Minus the log posterior and its gradient (Rasmussen and Williams 2006, equation 5.9)."""
    width = z.shape[1]
    scaled, (bump, plane, noise) = z * np.exp(logs[:width]), np.exp(2 * logs[width:])
    curved, flat = bump * bumps(scaled, scaled), plane * z @ z.T
    root = inverse_root(curved + flat, noise)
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
