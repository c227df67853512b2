"""A finished calibration: its blend, its domain, and an interval sized on held-out errors."""

from dataclasses import dataclass

import numpy as np
import onnx

from fermwatch_device.errors import InputError
from fermwatch_device.samples import Floats
from fermwatch_export.graph import Graph
from fermwatch_export.spectra.domain import Domain, fit_domain
from fermwatch_export.spectra.folds import Integers, Mask
from fermwatch_export.spectra.intervals import Interval, fit_interval
from fermwatch_export.spectra.methods import Method
from fermwatch_export.spectra.nesting import Nested, Progress, cross_validate
from fermwatch_export.spectra.statistics import rmse

MIN_SAMPLES, MIN_POINTS = 12, 5
MAX_ROWS, MAX_VALUES = 20_000, 40_000_000


@dataclass(frozen=True)
class Calibration:
    method: str
    seed: int
    nested: Nested
    domain: Domain
    distances: Floats  # out-of-fold T² and Q of the training rows
    interval: Interval
    error: float  # the root mean square of the held-out errors

    @np.errstate(divide="ignore", invalid="ignore")  # a flat spectrum gives NaN, as in the graph
    def predict(self, x: Floats) -> Floats:
        """Value, lower and upper bound, T² and Q: the columns of the graph's output."""
        values, doubts = self.nested.blend.predict(x)
        distances = self.domain.distances(x)
        half = self.interval.half_widths(values, doubts, distances)
        return np.column_stack([values, values - half, values + half, distances])

    def graph(self) -> onnx.ModelProto:
        graph = Graph(len(self.domain.centre))
        distances = self.domain.graph(graph.x)
        bounds = self.interval.graph(*self.nested.blend.graph(graph.x), distances)
        return graph.finish(bounds.op("Concat", distances, axis=1))

    @property
    def half_widths(self) -> Floats:
        """Of the held-out predictions' intervals."""
        return self.interval.half_widths(self.nested.held_out, self.nested.doubts, self.distances)

    @property
    def width(self) -> float:
        """The mean over the spectra that get no warning."""
        return float(2 * self.half_widths[self.distances.max(1) <= 1].mean())

    def covered(self, y: Floats) -> Mask:
        """Whether each held-out interval holds its lab value, when sized on the other folds."""
        parts = (self.nested.held_out, self.nested.doubts, self.distances)
        inside = np.empty(len(y), bool)
        for fold in self.nested.folds:
            interval = fit_interval(y[~fold], *(part[~fold] for part in parts))
            half = interval.half_widths(*(part[fold] for part in parts))
            inside[fold] = np.abs(self.nested.held_out - y)[fold] <= half
        return inside


def calibrate(
    x: Floats, y: Floats, groups: Integers, method: Method, seed: int, progress: Progress = iter
) -> Calibration:
    """`groups` labels the rows that must share a fold. Raises InputError for unusable data."""
    check_training_set(x, y, groups)
    nested = cross_validate(method, x, y, groups, seed, progress)
    domain, distances = fit_domain(x, groups, nested.folds)
    interval = fit_interval(y, nested.held_out, nested.doubts, distances)
    error = max(rmse(nested.held_out - y), 1e-9 * float(y.std()))
    return Calibration(method.name, seed, nested, domain, distances, interval, error)


def check_training_set(x: Floats, y: Floats, groups: Integers) -> None:
    rows, points = x.shape
    sizes = np.unique(groups, return_counts=True)[1]
    distinct = len({hash(spectrum.tobytes()) for spectrum in x})
    faults = {
        f"{rows} usable samples are too few: a calibration needs {MIN_SAMPLES}": rows < MIN_SAMPLES,
        f"a spectrum needs at least {MIN_POINTS} points, not {points}": points < MIN_POINTS,
        f"{rows} spectra of {points} points are too many: the limits are {MAX_ROWS} spectra and "
        f"{MAX_VALUES} values": rows > MAX_ROWS or x.size > MAX_VALUES,
        "the target is the same in every sample": len(np.unique(y)) == 1,
        "a spectrum is flat": (x == x[:, :1]).all(1).any(),
        f"only {distinct} spectra differ; the others are copies": distinct < MIN_SAMPLES,
        "all samples are of one group, so none can be held out: add batches, or for a first look "
        "leave out --group": len(sizes) == 1,
        "the groups are too few or too small to hold one out: at least 5 samples must lie "
        "outside the largest": rows - sizes.max(initial=0) < 5,
    }
    for cause, found in faults.items():
        if found:
            raise InputError(cause)
