"""A finished calibration: its blend, its domain, and an interval sized on held-out errors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx

from fermwatch_device.samples import Floats
from fermwatch_export.graph import Graph, Kinks
from fermwatch_export.spectra.domain import Domain
from fermwatch_export.spectra.folds import Mask
from fermwatch_export.spectra.intervals import Interval, Predictions, fit_interval
from fermwatch_export.spectra.limits import fit_domain
from fermwatch_export.spectra.methods import Method
from fermwatch_export.spectra.nesting import Nested, Progress, cross_validate
from fermwatch_export.spectra.statistics import Statistics, rmse, statistics
from fermwatch_export.spectra.training_set import TrainingSet, check


@dataclass(frozen=True)
class Calibration:
    method: str
    seed: int
    training: TrainingSet
    nested: Nested
    domain: Domain
    tested: Predictions  # held out: as measured, then under each change of ageing
    counted: Mask  # the rows behind the figures: those whose fold's model would give a value
    interval: Interval

    @np.errstate(divide="ignore", invalid="ignore")  # a flat spectrum gives NaN, as in the graph
    def predict(self, x: Floats) -> Floats:
        """Value, lower and upper bound, T² and Q: the columns of the graph's output."""
        values, variances = self.nested.blend.predict(x)
        distances = self.domain.distances(x[:, : self.training.layout.points], values)
        half = self.interval.half_widths(Predictions(values, variances, distances))
        return np.column_stack([values, values - half, values + half, distances])

    def graph(self) -> onnx.ModelProto:
        layout = self.training.layout
        graph = Graph(layout.points + layout.probes)
        value, variance = self.nested.blend.graph(graph.x)
        of_value = Kinks(value, [*self.domain.knots, self.interval.middle])
        spectrum = graph.x.columns(np.arange(layout.points)) if layout.probes else graph.x
        distances = self.domain.graph(spectrum, of_value)
        bounds = self.interval.graph(value, of_value, variance, distances)
        return graph.finish(bounds.beside(distances))

    @property
    def held_out(self) -> Floats:
        """Each row's prediction by the model that was built without its fold."""
        values: Floats = self.tested.values[0]
        return values

    @property
    def distances(self) -> Floats:
        """The held-out T² and Q of the training rows."""
        distances: Floats = self.tested.distances[0]
        return distances

    @property
    def half_widths(self) -> Floats:
        """Of the held-out predictions' intervals."""
        halves: Floats = self.interval.half_widths(self.tested)[0]
        return halves

    @property
    def error(self) -> float:
        """The root mean square of the held-out errors that count."""
        y = self.training.y
        return max(rmse((self.held_out - y)[self.counted]), 1e-9 * float(y.std()))

    @property
    def statistics(self) -> Statistics:
        return statistics(self.training.y[self.counted], self.held_out[self.counted])

    @property
    def aged_error(self) -> float:
        """The error under the most harmful change of ageing."""
        return max(rmse((aged - self.training.y)[self.counted]) for aged in self.tested.values[1:])

    @property
    def width(self) -> float:
        """The mean over the spectra that get no warning."""
        distances = self.distances.max(1)
        return float(2 * self.half_widths[distances <= max(1, distances.min())].mean())

    @cached_property
    def covered(self) -> Mask:
        """Whether each held-out interval holds its lab value, when sized on the other folds."""
        y, groups = self.training.y, self.training.groups
        inside = np.empty(len(y), bool)
        for fold in self.nested.folds:
            others = self.counted & ~fold
            interval = fit_interval(
                y[others], self.tested.rows(others), groups[others], self.training.ends
            )
            half = interval.half_widths(self.tested.rows(fold))[0]
            inside[fold] = np.abs(self.held_out - y)[fold] <= half
        return inside


def calibrate(
    training: TrainingSet, method: Method, seed: int, progress: Progress = iter
) -> Calibration:
    """Of several ways to group the rows, the one with the largest error holds.

    Raises InputError for unusable data.
    """
    check(training)
    tried = (_calibrate(grouped, method, seed, progress) for grouped in training.groupings())
    return max(tried, key=lambda calibration: calibration.error)


def _calibrate(training: TrainingSet, method: Method, seed: int, progress: Progress) -> Calibration:
    nested = cross_validate(method, training, seed, progress)
    domain, distances, refused = fit_domain(training, nested.folds)
    tested, counted = Predictions(nested.values, nested.variances, distances), ~refused
    interval = fit_interval(
        training.y[counted], tested.rows(counted), training.groups[counted], training.ends
    )
    return Calibration(method.name, seed, training, nested, domain, tested, counted, interval)
