"""From a trained predictor to a model file: validation figures, intervals, card and graph."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from fermwatch.models.card import Card, Output
from fermwatch.models.runner import Model
from fermwatch_device.samples import Floats
from fermwatch_export.export import export
from fermwatch_export.graph import Graph, Tensor
from fermwatch_export.spectra.folds import Mask
from fermwatch_export.spectra.statistics import rmse
from fermwatch_export.tabular.domain import FAR, Domain
from fermwatch_export.tabular.experiment import Experiment
from fermwatch_export.tabular.features import Features
from fermwatch_export.tabular.intervals import Interval, bounds, calibrate


@dataclass(frozen=True, eq=False, kw_only=True)
class Trained:
    experiment: Experiment
    family: str
    method: str
    predict: Callable[[Floats], Floats]  # from `x`, a column an output
    trace: Callable[[Tensor, Tensor], Tensor]  # the same in a graph, from `x` or its features
    folds: Mask  # the rows that each round of validation held out
    held_out: Floats  # what was predicted for them then; NaN for any other row
    notes: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()
    parameters: bytes = b"{}"

    @cached_property
    def bounds(self) -> Floats:
        """The least and the most of each output, a row each."""
        pairs = zip(self.experiment.y.T, self.experiment.outputs, strict=True)
        return np.transpose([bounds(measured, output.unit) for measured, output in pairs])

    @cached_property
    def tested(self) -> tuple[Floats, Floats]:
        """Measured and predicted, for the rows that were held out."""
        rows = self.folds.any(axis=0)
        return self.experiment.y[rows], self.held_out[rows].clip(*self.bounds)


def save(trained: Trained, path: Path) -> Model:
    data = trained.experiment
    features = Features(data.inputs)
    domain = Domain(features(data.x), features.numeric)
    weights, offset, least, most = _spreading(trained)

    graph = Graph(len(data.inputs))
    encoded = features.trace(graph.x)
    parts = trained.trace(graph.x, encoded).op("Concat", *domain.trace(encoded), axis=1)
    by_term = weights[-1] / domain.reach**2
    y = parts.affine(np.vstack([weights[:-1], by_term, by_term]), offset)
    y = y.op("Max", least) if np.isfinite(least).any() else y
    y = y.op("Min", most) if np.isfinite(most).any() else y

    own = np.hstack([trained.predict(data.x), domain.score(features(data.x))])
    expected = (own @ weights + offset).clip(least, most)
    return export(graph.finish(y), _card(trained), data.x, expected, path)


def relative_errors(measured: Floats, predicted: Floats) -> Floats:
    """In % of the measured value, where that is not zero."""
    errors: Floats = 100 * np.abs(predicted[measured != 0] / measured[measured != 0] - 1)
    return errors if errors.size else np.zeros(1)


def _spreading(trained: Trained) -> tuple[Floats, Floats, Floats, Floats]:
    """Weights, offset and limits that turn the values and the distance score into `y`."""
    conditions = len(np.unique(trained.experiment.conditions[trained.folds.any(axis=0)]))
    measured, predicted = trained.tested
    intervals: list[Interval] = [
        calibrate(measured[:, i], predicted[:, i], conditions, low, high)
        for i, (low, high) in enumerate(trained.bounds.T)
    ]
    count = len(intervals)
    weights = np.zeros((count + 2, 3 * count + 1))
    for i, interval in enumerate(intervals):
        weights[[i, count, count + 1], 3 * i : 3 * i + 3] = interval.weights()
    weights[count, -1] = 1
    least, most = np.hstack([*(interval.limits() for interval in intervals), [[-np.inf], [np.inf]]])
    return weights[:-1], weights[-1], least, most


def _card(trained: Trained) -> Card:
    data = trained.experiment
    outputs = tuple(_validated(trained))
    return Card(
        family=trained.family,
        method=trained.method,
        data="simulated" if data.simulated else "measured",
        data_hash=data.digest,
        inputs=data.inputs,
        outputs=outputs,
        checks=(FAR,),
        conditions=data.validity,
        notes=(*trained.notes, *filter(None, map(_caution, outputs, trained.tested[0].T))),
        readable=trained.readable,
        parameters=msgspec.Raw(trained.parameters),
    )


def _validated(trained: Trained) -> list[Output]:
    data = trained.experiment
    measured, predicted = trained.tested
    fitted = trained.predict(data.x).clip(*trained.bounds)
    linear = _linear_baseline(trained).clip(*trained.bounds)
    outputs = []
    for i, output in enumerate(data.outputs):
        misfit = relative_errors(data.y[:, i], fitted[:, i])
        figures = {
            "rmse": rmse(predicted[:, i] - measured[:, i]),
            "mre_percent": relative_errors(measured[:, i], predicted[:, i]).mean(),
            "linear_rmse": rmse(linear[:, i] - measured[:, i]),
            "linear_mre_percent": relative_errors(measured[:, i], linear[:, i]).mean(),
            "fit_rmse": rmse(fitted[:, i] - data.y[:, i]),
            "fit_mre_percent": misfit.mean(),
            "fit_worst_percent": misfit.max(),
            "samples": len(data.y),
            "held_out_samples": len(measured),
        }
        validation = {name: float(figure) for name, figure in figures.items()}
        outputs.append(msgspec.structs.replace(output, validation=validation))
    return outputs


def _linear_baseline(trained: Trained) -> Floats:
    """Least squares on the same features, held out on the same folds."""
    data = trained.experiment
    features = Features(data.inputs)(data.x)
    predicted = np.empty_like(data.y)
    for test in trained.folds:
        centred, mean = features - features[~test].mean(axis=0), data.y[~test].mean(axis=0)
        slopes = np.linalg.lstsq(centred[~test], data.y[~test] - mean, rcond=1e-8)[0]
        predicted[test] = mean + centred[test] @ slopes
    return predicted[trained.folds.any(axis=0)]


def _caution(output: Output, measured: Floats) -> str | None:
    error = output.validation["rmse"]
    if error > 0.9 * measured.std():
        return f"On held-out rows, {output.name} is predicted hardly better than by its mean."
    if error > 0.95 * output.validation["linear_rmse"]:
        return f"For {output.name} this model adds nothing: a linear one does about as well."
    return None
