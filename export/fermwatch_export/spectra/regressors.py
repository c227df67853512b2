"""The regressors. Each turns pre-treated training spectra into candidate members."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

import numpy as np
from scipy.sparse import csr_array

from fermwatch_device.samples import Floats
from fermwatch_export.spectra.bands import binning, relevance
from fermwatch_export.spectra.cars import Selection, cars
from fermwatch_export.spectra.domain import principal_axes
from fermwatch_export.spectra.folds import Mask
from fermwatch_export.spectra.gmr import fit_mixture
from fermwatch_export.spectra.gp import fit_process
from fermwatch_export.spectra.members import Curve, Member, Name
from fermwatch_export.spectra.pls import Pls, simpls
from fermwatch_export.spectra.pretreatment import Pretreatment, fit_scatter

MAX_COMPONENTS, MAX_SCORES = 20, 16
BANDS = {"narrow": 0.02, "broad": 0.05}  # widths, as shares of the axis
STOPS = (3, 8, 20)  # iterations of the band search; stopping early keeps more bands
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

    @cached_property
    def binned(self) -> tuple[csr_array, Floats]:
        """The matrix that bins the spectra, and the binned spectra."""
        bins = binning(self.x.shape[1])
        return bins, np.ascontiguousarray(self.x @ bins)

    @cached_property
    def searches(self) -> dict[str, list[tuple[Floats, Floats]]]:
        return {
            name: list(islice(relevance(self.binned[1], self.y, width), max(STOPS)))
            for name, width in BANDS.items()
        }

    def axes(self, emphasis: Floats | float = 1.0) -> tuple[Floats, Floats]:
        """The weights and scores of a PCA, with each bin scaled by `emphasis`.

        Scores are half whitened: minor ones get a say, but not that of the first.
        """
        bins, x = self.binned
        axes, variances = principal_axes(x * emphasis, min(MAX_SCORES, len(x) - 1))
        variances += 1e-12 * variances[0] + 1e-100
        weights = (axes.T * emphasis).T / (variances * variances[0]) ** 0.25
        return bins @ weights, x @ weights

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


def gmr(
    data: Treated, counts: Sequence[int] = (2, 4, 7, 10, 15), mixtures: Sequence[int] = (2, 4)
) -> Candidates:
    for count in sorted({min(count, data.components) for count in counts}):
        weights, scores = data.scores(count)
        for gaussians in mixtures:
            name = Name("GMR", data.name, f"{gaussians} Gaussians on {count} PLS scores")
            yield name, data.member(weights, fit_mixture(scores, data.y, gaussians))


def gaussian_process(data: Treated) -> Candidates:
    weights, scores = data.axes()
    process = fit_process(scores, data.y, data.rng)
    yield Name("Gaussian process", data.name), data.member(weights, process)


def bands(data: Treated) -> Candidates:
    for width, search in data.searches.items():
        for stop in STOPS:
            name = Name(f"Regression on {width} bands", data.name, f"{stop} iterations")
            yield name, data.member(data.binned[0] @ search[stop - 1][0])


def curves_on_bands(data: Treated) -> Candidates:
    """The non-linear regressors, on scores in which the relevant bands dominate."""
    weights, scores = data.axes(data.searches["narrow"][STOPS[1] - 1][1])
    process = fit_process(scores, data.y, data.rng)
    yield Name("Gaussian process on bands", data.name), data.member(weights, process)
    for count in (4, 8):
        name = Name("GMR on bands", data.name, f"3 Gaussians on {count} scores")
        yield name, data.member(weights[:, :count], fit_mixture(scores[:, :count], data.y, 3))


def cars_gmr(data: Treated) -> Candidates:
    """The paper's settings: CARS with at most 5 components, then 4 Gaussians."""
    selection = data.select(5)
    # More wavelengths than a third of the rows cannot fill a covariance: keep their main axes.
    _, spreads, axes = np.linalg.svd(data.x[:, selection.chosen], full_matrices=False)
    spreads += 1e-100
    count = min(max(2, len(data.y) // 3), 60, int((spreads > 1e-7 * spreads[0]).sum()))
    weights = np.zeros((data.x.shape[1], count))
    weights[selection.chosen] = axes[:count].T * np.sqrt(len(data.y)) / spreads[:count]
    mixture = fit_mixture(data.x @ weights, data.y, 4)
    yield Name("CARS-GMR", data.name, "4 Gaussians"), data.member(weights, mixture, selection)
