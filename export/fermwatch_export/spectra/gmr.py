"""Gaussian mixture regression: a mixture over inputs and target, conditioned on the inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from fermwatch_device.samples import Floats
from fermwatch_export.graph import Tensor

ITERATIONS = 15


@dataclass(frozen=True)
class Mixture:
    """The target is the last dimension."""

    priors: Floats
    means: Floats
    covariances: Floats

    @cached_property
    def conditioned(self) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """For each Gaussian: input whitener, log weight, slopes, intercept, residual variance."""
        lower = np.linalg.cholesky(self.covariances)
        whiten = np.linalg.inv(lower[:, :-1, :-1]).mT
        log_weights = np.log(self.priors) + np.log(np.diagonal(whiten, 0, 1, 2)).sum(1)
        slopes = np.vecdot(whiten, lower[:, None, -1, :-1])
        intercepts = self.means[:, -1] - np.vecdot(slopes, self.means[:, :-1])
        return whiten, log_weights, slopes, intercepts, lower[:, -1, -1] ** 2

    def predict(self, z: Floats) -> Floats:
        return self.moments(z)[0]

    def moments(self, z: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of the target."""
        whiten, log_weights, slopes, intercepts, variances = self.conditioned
        white = (z - self.means[:, None, :-1]) @ whiten
        shares = _softmax(log_weights[:, None] - np.vecdot(white, white) / 2).T
        local = z @ slopes.T + intercepts
        mean = np.vecdot(shares, local)
        return mean, np.vecdot(shares, variances + (local - mean[:, None]) ** 2)


def mixtures_graph(mixtures: Sequence[Mixture], z: Tensor) -> tuple[Tensor, Tensor]:
    """Means and variances, a column for each mixture. All have the same number of Gaussians.

    `z` holds their scores side by side, and block-diagonal matrices keep them apart.
    """
    whiteners, log_weights, slopes, intercepts, variances = zip(
        *(one.conditioned for one in mixtures), strict=True
    )
    count = len(mixtures[0].priors)
    centres = [
        (one.means[:, None, :-1] @ whiten).ravel()
        for one, whiten in zip(mixtures, whiteners, strict=True)
    ]
    white = z.affine(block_diag(*map(np.hstack, whiteners)), -np.hstack(centres))
    halves = [np.full((len(one), 1), -0.5) for whiten in whiteners for one in whiten]
    logs = white.squared().affine(block_diag(*halves), np.hstack(log_weights))
    if len(mixtures) == 1:
        shares = logs.op("Softmax")
    else:
        shares = logs.op("Reshape", (-1, count)).op("Softmax")
        shares = shares.op("Reshape", (-1, count * len(mixtures)))
    local = z.affine(block_diag(*(one.T for one in slopes)), np.hstack(intercepts))
    sums, weighted = np.repeat(np.eye(len(mixtures)), count, axis=0), shares * local
    means = weighted.affine(sums)
    apart = local - (means if len(mixtures) == 1 else means.affine(sums.T))
    spread = apart * weighted  # it has the same sum as `shares` times the square of `apart`
    own = shares.beside(spread).affine(np.vstack([np.hstack(variances)[:, None] * sums, sums]))
    return means, own


def fit_mixture(z: Floats, y: Floats, gaussians: int) -> Mixture:
    """Expectation maximisation, started from equal slices of the target's range of ranks.

    Each covariance is shrunk towards that of all rows, as if it had seen one more row for each
    dimension. So none is singular, and a Gaussian with few rows falls back on the overall slopes.
    """
    data = np.column_stack([z, y])
    rows, width = data.shape
    overall = np.cov(data.T)
    overall += np.diag(1e-8 * np.diag(overall) + 1e-30)
    prior = width * overall / gaussians ** (2 / width)
    ranks = np.argsort(np.argsort(y, kind="stable"))
    shares = (ranks * gaussians // rows == np.arange(gaussians)[:, None]).astype(float)
    for _ in range(ITERATIONS):
        shares += 1e-10
        counts = shares.sum(1)
        means = shares @ data / counts[:, None]
        centred = data - means[:, None]
        scatter = (centred * shares[..., None]).mT @ centred
        covariances = (scatter + prior) / (counts + width)[:, None, None]
        whiten = np.linalg.inv(np.linalg.cholesky(covariances))
        white = centred @ whiten.mT
        log_weights = np.log(counts) + np.log(np.diagonal(whiten, 0, 1, 2)).sum(1)
        shares = _softmax(log_weights[:, None] - np.vecdot(white, white) / 2)
    return Mixture(counts / counts.sum(), means, covariances)


def _softmax(logs: Floats) -> Floats:
    """Down the first axis. In log space, so that a point far from every Gaussian gives no NaN."""
    weights = np.exp(logs - logs.max(0))
    shares: Floats = weights / weights.sum(0)
    return shares
