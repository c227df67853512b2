"""A finished calibration: its blend, its domain, and an interval sized on held-out errors."""

from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
import onnx
from scipy.special import stdtrit

from fermwatch_device.errors import InputError
from fermwatch_device.samples import Floats
from fermwatch_export.graph import Graph, Tensor
from fermwatch_export.spectra.domain import Domain, fit_domain
from fermwatch_export.spectra.folds import Integers, Mask
from fermwatch_export.spectra.methods import Method
from fermwatch_export.spectra.nesting import Blend, Nested, Progress, cross_validate
from fermwatch_export.spectra.statistics import rmse

MIN_SAMPLES, MIN_POINTS = 12, 5
MAX_ROWS, MAX_VALUES = 20_000, 40_000_000
WIDENING = np.ones((2, 1))  # the variance doubles at either warning limit
COVERAGE = 0.95


@dataclass(frozen=True)
class Calibration:
    method: str
    seed: int
    nested: Nested
    domain: Domain
    distances: Floats  # out-of-fold T² and Q of the training rows
    spreads: Floats  # of the held-out predictions, right but for `factor`
    factor: float
    error: float  # the root mean square of the held-out errors

    @np.errstate(divide="ignore", invalid="ignore")  # a flat spectrum gives NaN, as in the graph
    def predict(self, x: Floats) -> Floats:
        """Value, lower and upper bound, T² and Q: the columns of the graph's output."""
        values, variances = self.nested.blend.predict(x)
        distances = self.domain.distances(x)
        half = self.factor * _spreads(variances + self.error**2, distances)
        return np.column_stack([values, values - half, values + half, distances])

    @property
    def width(self) -> float:
        """The mean width of the held-out intervals."""
        return float(2 * self.factor * self.spreads.mean())

    def covered(self, y: Floats) -> Mask:
        """Whether each held-out interval holds its lab value, when sized on the other folds."""
        scaled = np.abs(self.nested.held_out - y) / self.spreads
        inside = np.empty(len(y), bool)
        for fold in self.nested.folds:
            inside[fold] = scaled[fold] <= interval_factor(scaled[~fold])
        return inside

    def graph(self) -> onnx.ModelProto:
        graph = Graph(len(self.domain.centre))
        value, variance = _blend_graph(self.nested.blend, graph.x)
        distances = self.domain.graph(graph.x)
        widening = distances.affine(WIDENING, [1])
        spread = (widening * (variance + self.error**2 if variance else self.error**2)).op("Sqrt")
        bounds = spread.op("Gemm", self.factor * np.array([[0.0, -1, 1]]), value)
        return graph.finish(bounds.op("Concat", distances, axis=1))


def calibrate(
    x: Floats, y: Floats, groups: Integers, method: Method, seed: int, progress: Progress = iter
) -> Calibration:
    """`groups` labels the rows that must share a fold. Raises InputError for unusable data."""
    check_training_set(x, y, groups)
    nested = cross_validate(method, x, y, groups, seed, progress)
    domain, distances = fit_domain(x, groups, nested.folds)
    # A GMR's own variance comes from its training rows, and alone is often far too small.
    error = max(rmse(nested.held_out - y), 1e-9 * float(y.std()))
    spreads = _spreads(nested.variances + error**2, distances)
    factor = interval_factor((nested.held_out - y) / spreads)
    return Calibration(method.name, seed, nested, domain, distances, spreads, factor, error)


def check_training_set(x: Floats, y: Floats, groups: Integers) -> None:
    rows, points = x.shape
    sizes = np.unique(groups, return_counts=True)[1]
    faults = {
        f"{rows} usable samples are too few: a calibration needs {MIN_SAMPLES}": rows < MIN_SAMPLES,
        f"a spectrum needs at least {MIN_POINTS} points, not {points}": points < MIN_POINTS,
        f"{rows} spectra of {points} points are too many: the limits are {MAX_ROWS} spectra and "
        f"{MAX_VALUES} values": rows > MAX_ROWS or x.size > MAX_VALUES,
        "the target is the same in every sample": len(np.unique(y)) == 1,
        "a spectrum is flat": (x == x[:, :1]).all(1).any(),
        "all spectra are the same": (x == x[:1]).all(),
        "the groups are too few or too small to hold one out: at least 5 samples must lie "
        "outside the largest": rows - sizes.max(initial=0) < 5,
    }
    for cause, found in faults.items():
        if found:
            raise InputError(cause)


def interval_factor(scaled_errors: Floats) -> float:
    """The conformal quantile. A few dozen errors place it poorly, so Student's is a floor."""
    sizes, count = np.abs(scaled_errors), len(scaled_errors)
    conformal = np.quantile(sizes, COVERAGE, method="weibull")
    usual = np.sqrt(np.mean(np.minimum(sizes, conformal) ** 2))
    return float(max(conformal, usual * stdtrit(count, (1 + COVERAGE) / 2)))


def _spreads(variances: Floats, distances: Floats) -> Floats:
    spreads: Floats = np.sqrt(variances * (1 + (distances @ WIDENING)[:, 0]))
    return spreads


def _blend_graph(blend: Blend, x: Tensor) -> tuple[Tensor, Tensor | None]:
    """The value and, for a lone GMR, its variance."""
    if lone := blend.lone_mixture:
        member, mixture = lone
        return mixture.moments_graph(member.scatter.graph(x).affine(member.weights, member.offset))
    scatters = {member.scatter.kind: member.scatter for member in blend.members.values()}
    corrected = cache(lambda kind: scatters[kind].graph(x))
    terms: list[Tensor] = []
    lines: dict[str, Floats] = {}  # all linear members of one correction fold into one vector
    for name, member in blend.members.items():
        weight, kind = blend.weights[name], member.scatter.kind
        if member.curve:
            scores = corrected(kind).affine(member.weights, member.offset)
            terms.append(member.curve.graph(scores) * weight)
        else:
            lines[kind] = lines.get(kind, 0) + weight * np.vstack([member.weights, member.offset])
    terms += [corrected(kind).affine(line[:-1], line[-1]) for kind, line in lines.items()]
    return reduce(Tensor.__add__, terms), None
