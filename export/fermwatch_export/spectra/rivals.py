"""The GMR paper's rivals, for `compare`: kernel PLS, support vectors, extreme learning machine.

Each works on the principal components of the spectra, and is tuned inside the folds as ours are.
"""

import warnings
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVR

from fermwatch_device.samples import Floats
from fermwatch_export.spectra.gp import MAX_CENTRES, bumps, kernel_basis
from fermwatch_export.spectra.members import Name
from fermwatch_export.spectra.methods import Method
from fermwatch_export.spectra.pca import principal_axes
from fermwatch_export.spectra.pls import simpls
from fermwatch_export.spectra.pretreatment import FIRST, MSC, RAW, SNV
from fermwatch_export.spectra.regressors import Candidates
from fermwatch_export.spectra.treated import Treated

COMPONENTS = 25
SCALES = (0.05, 0.2, 0.8)  # inverse kernel widths, for scores whose total variance is one


@dataclass(frozen=True)
class Expansion:
    scale: float
    centres: Floats
    heights: Floats
    intercept: float

    def predict(self, z: Floats) -> Floats:
        predicted: Floats = bumps(z * self.scale, self.centres) @ self.heights + self.intercept
        return predicted


@dataclass(frozen=True)
class HiddenLayer:
    weights: Floats
    biases: Floats
    heights: Floats
    intercept: float

    def predict(self, z: Floats) -> Floats:
        hidden: Floats = expit(z @ self.weights + self.biases)
        predicted: Floats = hidden @ self.heights + self.intercept
        return predicted


def kernel_pls(data: Treated) -> Candidates:
    weights, z = _scores(data)
    knots = data.rng.permutation(len(z))[:MAX_CENTRES]
    for scale in SCALES:
        centres = scale * z[knots]
        basis = kernel_basis(centres)
        features = bumps(scale * z, centres) @ basis
        for count, slopes in enumerate(simpls(features, data.y, data.components).coefficients(), 1):
            intercept = data.y.mean() - features.mean(0) @ slopes
            name = Name("Kernel PLS", data.name, f"scale {scale}, {count} components")
            yield name, data.member(weights, Expansion(scale, centres, basis @ slopes, intercept))


def support_vectors(data: Treated) -> Candidates:
    weights, z = _scores(data)
    size = data.y.std() + 1e-100
    for scale, cost in product(SCALES, (3, 50, 1000)):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fit = SVR(gamma=0.5, C=cost, epsilon=0.03, tol=0.01, max_iter=200 * len(z))
            fit.fit(scale * z, (data.y - data.y.mean()) / size)
        intercept = data.y.mean() + size * fit.intercept_[0]
        curve = Expansion(scale, fit.support_vectors_, size * fit.dual_coef_[0], intercept)
        yield Name("SVR", data.name, f"scale {scale}, C {cost}"), data.member(weights, curve)


def extreme_learning(data: Treated) -> Candidates:
    """A random hidden layer, and ridge regression on it."""
    weights, z = _scores(data)
    for nodes, gain in product((20, 100), (0.5, 2)):
        inward, biases = np.vsplit(data.rng.uniform(-1, 1, (z.shape[1] + 1, nodes)), [-1])
        hidden = expit(z @ inward * gain + biases)
        left, spreads, right = np.linalg.svd(hidden - hidden.mean(0), full_matrices=False)
        for ridge in (1e-8, 1e-6, 1e-4, 1e-2):
            heights = ((data.y - data.y.mean()) @ left * spreads / (spreads**2 + ridge)) @ right
            layer = HiddenLayer(
                inward * gain, biases[0], heights, data.y.mean() - hidden.mean(0) @ heights
            )
            name = Name("ELM", data.name, f"{nodes} nodes, gain {gain}, ridge {ridge:g}")
            yield name, data.member(weights, layer)


def _scores(data: Treated) -> tuple[Floats, Floats]:
    axes, variances = principal_axes(data.x, COMPONENTS)
    weights = axes / np.sqrt(variances.sum() + 1e-100)
    return weights, data.x @ weights


RIVALS = [
    Method(name, {regressor: (RAW, SNV, MSC, FIRST)})
    for name, regressor in {
        "kpls": kernel_pls,
        "svr": support_vectors,
        "elm": extreme_learning,
    }.items()
]
