"""The regressors. Each turns pre-treated training spectra into candidate members."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fermwatch_device.samples import Floats
from fermwatch_export.spectra.cars import Selection, cars
from fermwatch_export.spectra.folds import Mask
from fermwatch_export.spectra.gmr import fit_mixture
from fermwatch_export.spectra.members import Curve, Member, Name
from fermwatch_export.spectra.pls import Pls, simpls
from fermwatch_export.spectra.pretreatment import Pretreatment, fit_scatter

MAX_COMPONENTS = 20
Candidates = Iterator[tuple[Name, Member]]


class Treated:
    """Training rows under one pre-treatment, centred, and what its regressors share."""

    def __init__(
        self, treatment: Pretreatment, x: Floats, y: Floats, folds: Mask, rng: np.random.Generator
    ) -> None:
        self.name, self.y, self.folds, self.rng = str(treatment), y, folds, rng
        self.scatter = fit_scatter(treatment.correction, x)
        self.filter = treatment.filter(x.shape[1])
        corrected = self.scatter(x)
        self.centre = corrected.mean(0)
        self.x: Floats = np.ascontiguousarray((corrected - self.centre) @ self.filter)
        self.components = max(1, min(MAX_COMPONENTS, len(y) // 2, x.shape[1]))

    @cached_property
    def pls(self) -> Pls:
        return simpls(self.x, self.y, self.components)

    def scores(self, count: int) -> tuple[Floats, Floats]:
        """The weights and scores of the first PLS components, scaled to unit variance."""
        scale = np.sqrt(len(self.y))
        return scale * self.pls.weights[0, :count].T, scale * self.pls.scores[0, :count].T

    def select(self, components: int) -> Selection:
        return cars(self.x, self.y, self.folds, min(components, self.components), self.rng)

    def member(
        self, weights: Floats, curve: Curve | None = None, selection: Selection | None = None
    ) -> Member:
        """From weights on the treated spectra. With no curve, they are a regression vector."""
        folded = self.filter @ weights.reshape(len(weights), -1)
        offset = (0 if curve else self.y.mean()) - self.centre @ folded
        return Member(self.scatter, folded, offset, curve, selection)


def pls(data: Treated) -> Candidates:
    for count, coefficients in enumerate(data.pls.coefficients(), 1):
        yield Name("PLS", data.name, f"{count} components"), data.member(coefficients)


def cars_pls(data: Treated) -> Candidates:
    selection = data.select(10)
    coefficients = np.zeros(data.x.shape[1])
    fit = simpls(data.x[:, selection.chosen], data.y, selection.components)
    coefficients[selection.chosen] = fit.coefficients()[-1]
    yield Name("CARS-PLS", data.name), data.member(coefficients, selection=selection)


def gmr(data: Treated) -> Candidates:
    for count in sorted({min(count, data.components) for count in (2, 4, 7, 10, 15)}):
        weights, scores = data.scores(count)
        for gaussians in (2, 4):
            name = Name("GMR", data.name, f"{gaussians} Gaussians on {count} PLS scores")
            yield name, data.member(weights, fit_mixture(scores, data.y, gaussians))


def cars_gmr(data: Treated) -> Candidates:
    """The paper's settings: CARS with at most 5 components, then 4 Gaussians."""
    selection = data.select(5)
    # More wavelengths than a third of the rows cannot fill a covariance: keep their main axes.
    _, spreads, axes = np.linalg.svd(data.x[:, selection.chosen], full_matrices=False)
    count = min(max(2, len(data.y) // 3), 60, int((spreads > 1e-7 * spreads[0]).sum()))
    weights = np.zeros((data.x.shape[1], count))
    weights[selection.chosen] = axes[:count].T * np.sqrt(len(data.y)) / spreads[:count]
    mixture = fit_mixture(data.x @ weights, data.y, 4)
    yield Name("CARS-GMR", data.name, "4 Gaussians"), data.member(weights, mixture, selection)
