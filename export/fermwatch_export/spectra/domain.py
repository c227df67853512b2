"""Is a spectrum like the training set? Hotelling's T² and the Q residual of a PCA."""

from dataclasses import dataclass

import numpy as np

from fermwatch_device.samples import Floats
from fermwatch_export.graph import Kinks, Tensor
from fermwatch_export.spectra.ageing import changes, some_rows
from fermwatch_export.spectra.layout import Layout
from fermwatch_export.spectra.pca import principal_axes

REJECT = 3.0  # times the warning limit
MAX_COMPONENTS, AGEING_COMPONENTS = 8, 8
AGEING_DEVIATIONS = 2.0  # how far out each change of ageing lies, for T²
REACH = 2.0  # spans of the lab values beyond their range, over which the analyte is followed
EASING = 1.0  # for each such span, the limits grow by this share


@dataclass(frozen=True)
class Domain:
    centre: Floats
    weights: Floats  # of each point
    axes: Floats  # orthonormal columns
    variances: Floats  # along each axis
    limits: Floats  # at which T² and Q give a warning
    analyte: Floats  # what one unit more of the analyte adds to a spectrum
    ends: tuple[float, float]  # the lowest and the highest lab value

    @property
    def knots(self) -> Floats:
        """The values at which following the analyte begins and ends."""
        lowest, highest = self.ends
        reach = REACH * (highest - lowest)
        return np.array([lowest - reach, lowest, highest, highest + reach])

    def distances(self, x: Floats, values: Floats | None = None) -> Floats:
        """A row of T² and Q for each spectrum, as multiples of their warning limits.

        More of the analyte is nothing strange. So a spectrum whose value lies beyond the range
        is first moved back to its edge, along the analyte's own direction. That direction
        is an estimate, and the true path may curve, so the limits grow with the distance.
        """
        column = np.reshape(self.ends[0] if values is None else values, (-1, 1))
        centred = (x - self.centre - self._followed(column) * self.analyte) * self.weights
        scores = centred @ self.axes
        rest = centred - scores @ self.axes.T
        both = np.column_stack([scores**2 @ (1 / self.variances), np.vecdot(rest, rest)])
        distances: Floats = both / self.limits / self._easing(column)
        return distances

    def graph(self, x: Tensor, of_value: Kinks) -> Tensor:
        """The analyte's direction joins the axes, so that moving a spectrum moves only its scores.

        Both products use one matrix, so the second finds it in the cache.
        """
        analyte, count = self.analyte * self.weights, len(self.variances)
        axes = np.linalg.qr(np.column_stack([self.axes, analyte])).Q
        shares = np.zeros((axes.shape[1], 2))  # of each squared score, in T² and in Q
        shares[:count, 0], shares[count:, 1] = 1 / self.variances, 1

        matrix = x.graph.constant(axes.T)
        centred = (x - self.centre) * self.weights
        scores = centred.op("Gemm", matrix, transB=1)
        rest = scores.op("Gemm", matrix, centred, alpha=-1.0)
        q = rest.squared().affine(np.full((len(axes), 1), 1 / self.limits[1]))
        moved = of_value(self._followed).affine_onto([-analyte @ axes], scores)
        both = moved.squared().beside(q).affine(np.vstack([shares / self.limits, [0, 1]]))
        return both / of_value(self._easing)

    def _followed(self, values: Floats) -> Floats:
        """How far each value lies beyond the range, up to the reach."""
        followed: Floats = values.clip(self.knots[0], self.knots[-1]) - values.clip(*self.ends)
        return followed

    def _easing(self, values: Floats) -> Floats:
        span = self.ends[1] - self.ends[0] + 1e-300
        return 1 + EASING * np.abs(self._followed(values)) / span


def fit_axes(x: Floats, y: Floats, weights: Floats, layout: Layout, components: int) -> Domain:
    """The first principal axes, and those along which an instrument ages. Its limits are 1."""
    centred = (x - x.mean(0)) * weights
    some = some_rows(x)
    aged = np.vstack([*changes(some, layout)]) * weights / (AGEING_DEVIATIONS * np.sqrt(len(some)))
    usual = principal_axes(centred, components)[0]
    more = principal_axes(aged - aged @ usual @ usual.T, AGEING_COMPONENTS)[0]
    basis = np.linalg.qr(np.hstack([usual, more])).Q
    scores = np.vstack([centred @ basis / np.sqrt(max(len(x) - 1, 1)), aged @ basis])
    _, spreads, turns = np.linalg.svd(scores, full_matrices=False)
    level = y - y.mean()
    return Domain(
        centre=x.mean(0),
        weights=weights,
        axes=basis @ turns.T,
        variances=spreads**2 + 1e-12 * spreads[0] ** 2 + 1e-100,
        limits=np.ones(2),
        analyte=level @ x / (level @ level + 1e-300),
        ends=(y.min(), y.max()),
    )


def noise_weights(x: Floats, layout: Layout) -> Floats:
    """Damps noisy regions, such as saturated water bands, which would hide all else from Q."""
    roughness = np.concatenate([_roughness(x[:, part]) for part in layout.slices])
    window = np.ones(max(3, x.shape[1] // 50))
    noise = np.convolve(roughness, window, "same") + 1e-100
    quiet = np.quantile(noise[noise > 1e-12 * noise.max()], 0.25)
    weights: Floats = np.sqrt(quiet / np.maximum(noise, quiet))
    return weights


def _roughness(x: Floats) -> Floats:
    """The variance of each point's fourth difference, where there are points enough for one."""
    if x.shape[1] <= 4:
        return np.zeros(x.shape[1])
    return np.pad(np.diff(x, 4).var(0), 2, "edge")
