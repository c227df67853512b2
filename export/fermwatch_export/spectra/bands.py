"""Bayesian linear regression that learns which bands of the spectrum matter.

Each coefficient has a prior variance of its own, as in sparse Bayesian learning (Tipping 2001).
MacKay's update of those variances is pooled over neighbouring points, because absorption bands
are broad: a point that correlates with the target by chance cannot win alone.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from fermwatch_device.samples import Floats

MAX_BINS = 400


def binning(points: int) -> csr_array:
    """Spectra times this matrix have their neighbours summed, down to `MAX_BINS` points."""
    bins = np.arange(points) // -(-points // MAX_BINS)
    return csr_array((np.ones(points), (np.arange(points), bins)))


def relevance(x: Floats, y: Floats, width: float) -> Iterator[tuple[Floats, Floats]]:
    """The coefficients and their prior deviations, for one iteration after another.

    `x` is centred, and `width` is a share of the axis. Each iteration is sparser than the last.
    """
    rows, points = x.shape
    size = y.std() + 1e-100
    priors = 10 / points / (x.var(0) + 1e-6 * x.var(0).mean() + 1e-100)
    x, target = _fewest_rows(x, (y - y.mean()) / size)
    places = np.linspace(0, 1 / width, points)
    pooling = np.exp(-np.minimum((places - places[:, None]) ** 2 / 2, 50))
    noise = 0.05
    while True:
        deviations = np.sqrt(priors)
        z = x * deviations
        root = inverse_root(z @ z.T, noise)
        white, white_target = root @ z, root @ target
        weights = white_target @ white
        yield size * weights * deviations, deviations
        determined = np.einsum("ij,ij->j", white, white)
        priors = priors * (pooling @ weights**2 + 1e-12) / (pooling @ determined + 1e-12)
        residuals = noise * white_target @ root
        freedom = max(rows - 1 - determined.sum(), 1e-9)
        noise = max(float(residuals @ residuals / freedom), 1e-6)


def inverse_root(gram: Floats, ridge: float) -> Floats:
    """The inverse of the Cholesky factor of `gram` plus `ridge` on its diagonal, which it adds."""
    gram.flat[:: len(gram) + 1] += ridge + 1e-14 * gram.trace()
    upper = lapack.dpotrf(gram.T, overwrite_a=True)[0]
    root: Floats = lapack.dtrtri(upper, overwrite_c=True)[0].T
    return root


def _fewest_rows(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Rotates centred rows so that those which hold nothing can go: the mean, and any surplus."""
    both = np.column_stack([x, y])
    if len(both) > both.shape[1]:
        both = np.asarray(np.linalg.qr(both, mode="r"))
    else:
        both = both[1:] - both[0] / (np.sqrt(len(both)) + 1)
    return both[:, :-1], both[:, -1]
