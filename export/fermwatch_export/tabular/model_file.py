"""From a trained predictor to a model file: validation figures, intervals, card and graph."""

import zlib
from pathlib import Path

import msgspec
import numpy as np

from fermwatch.models.card import Card, Number, Output
from fermwatch.models.runner import Model
from fermwatch_device.samples import Floats
from fermwatch_export.export import export
from fermwatch_export.graph import Graph
from fermwatch_export.spectra.statistics import rmse
from fermwatch_export.tabular.domain import FAR, MeasuredConditions
from fermwatch_export.tabular.features import Features
from fermwatch_export.tabular.polynomial import held_out
from fermwatch_export.tabular.trained import Trained

CONDITIONS_AN_INPUT, LEAST_ROWS = 4, 8
LEAST_R2 = 0.5  # lower than for spectra, since the noise of a count or an assay is in the error
ALIKE = 0.95  # errors whose ratio is above this are about the same


def save(trained: Trained, path: Path) -> Model:
    data = trained.experiment
    features = Features(data.inputs)
    domain = MeasuredConditions(features(data.settings), features.numeric)
    weights, offset, least, most = _output_layer(trained)

    graph = Graph(len(data.inputs))
    encoded = features.trace(graph.x)
    parts = trained.trace(graph.x, encoded).beside(*domain.trace(encoded))
    by_term = weights[-1] / domain.reach**2
    y = parts.affine(np.vstack([weights[:-1], by_term, by_term]), offset)
    y = y.op("Max", least) if np.isfinite(least).any() else y
    y = y.op("Min", most) if np.isfinite(most).any() else y

    own = np.hstack([trained.predict(data.x), domain.score(features(data.x))])
    expected = (own @ weights + offset).clip(least, most)
    return export(graph.finish(y), card_of(trained), data.x, expected, path)


def relative_errors(measured: Floats, predicted: Floats) -> Floats:
    """In % of the measured value, where that is not zero."""
    errors: Floats = 100 * np.abs(predicted[measured != 0] / measured[measured != 0] - 1)
    return errors if errors.size else np.zeros(1)


def _output_layer(trained: Trained) -> tuple[Floats, Floats, Floats, Floats]:
    """Weights, offset and limits that turn the values and the distance score into `y`."""
    intervals = trained.intervals
    count = len(intervals)
    weights = np.zeros((count + 2, 3 * count + 1))
    for i, interval in enumerate(intervals):
        weights[[i, count, count + 1], 3 * i : 3 * i + 3] = interval.weights()
    weights[count, -1] = 1
    least, most = np.hstack([*(interval.limits() for interval in intervals), [[-np.inf], [np.inf]]])
    return weights[:-1], weights[-1], least, most


def card_of(trained: Trained) -> Card:
    data = trained.experiment
    outputs = tuple(_validated(trained))
    cautions = (_caution(output, trained.method_of(i)) for i, output in enumerate(outputs))
    return Card(
        family=trained.family,
        method=trained.method,
        data="simulated" if data.simulated else "measured",
        data_hash=data.digest,
        inputs=tuple(f.with_margin() if isinstance(f, Number) else f for f in data.inputs),
        outputs=outputs,
        checks=(FAR,),
        conditions=data.validity,
        row_marks=_row_marks(trained, outputs),
        notes=(*trained.notes, *filter(None, cautions)),
        readable=trained.readable,
        parameters=msgspec.Raw(trained.parameters),
    )


def row_mark(predicted: float, measured: float) -> int:
    """By which a row is known again. Its prediction stands for its inputs."""
    return zlib.crc32(f"{predicted:.4g} {measured:.9g}".encode())


def _row_marks(trained: Trained, outputs: tuple[Output, ...]) -> tuple[int, ...]:
    provisional = [bool(output.provisional) for output in outputs]
    fitted = trained.predict(trained.experiment.x).clip(*trained.bounds)
    columns = (each[:, provisional].ravel().tolist() for each in (fitted, trained.experiment.y))
    return tuple(sorted(set(map(row_mark, *columns))))


def _validated(trained: Trained) -> list[Output]:
    data = trained.experiment
    measured, predicted = trained.tested
    fitted = trained.predict(data.x).clip(*trained.bounds)
    linear = _linear_baseline(trained).clip(*trained.bounds)
    outputs = []
    for i, output in enumerate(data.outputs):
        misfit = relative_errors(data.y[:, i], fitted[:, i])
        error = rmse(predicted[:, i] - measured[:, i])
        figures: dict[str, float | np.number] = {
            "rmse": error,
            "r2": 1 - error**2 / data.y[:, i].var(),
            "span": np.ptp(data.y[:, i]),
            "interval_width": trained.intervals[i].width(float(data.y[:, i].mean())),
            "mre_percent": relative_errors(measured[:, i], predicted[:, i]).mean(),
            "linear_rmse": rmse(linear[:, i] - measured[:, i]),
            "linear_mre_percent": relative_errors(measured[:, i], linear[:, i]).mean(),
            "fit_rmse": rmse(fitted[:, i] - data.y[:, i]),
            "fit_mre_percent": misfit.mean(),
            "fit_worst_percent": misfit.max(),
            "samples": len(data.y),
            "conditions": data.conditions.max() + 1,
            "held_out_samples": len(measured),
        }
        validation = {name: float(figure) for name, figure in figures.items()}
        provisional = (*_shortcomings(validation, len(data.inputs)), *trained.doubts)
        outputs.append(
            msgspec.structs.replace(output, validation=validation, provisional=provisional)
        )
    return outputs


def _shortcomings(figures: dict[str, float], inputs: int) -> list[str]:
    """The reasons why an output with these figures is provisional."""
    reasons, needed = [], CONDITIONS_AN_INPUT * inputs
    if figures["conditions"] < needed:
        reasons.append(f"it rests on {figures['conditions']:g} conditions, and needs {needed}")
    elif figures["samples"] < LEAST_ROWS:
        reasons.append(f"it rests on {figures['samples']:g} rows, and needs {LEAST_ROWS}")
    if figures["r2"] < LEAST_R2:
        reasons.append(f"it validated poorly (R² {figures['r2']:.2f})")
    if figures["interval_width"] > figures["span"]:
        reasons.append("its interval is wider than its range")
    return reasons


def _linear_baseline(trained: Trained) -> Floats:
    """Least squares on the same features, held out on the same folds."""
    data = trained.experiment
    predicted = held_out(Features(data.inputs)(data.x), data.y, trained.folds)
    return predicted[trained.folds.any(axis=0)]


def _caution(output: Output, method: str) -> str | None:
    error, linear = output.validation["rmse"], output.validation["linear_rmse"]
    if method == "linear" or error <= ALIKE * linear:
        return None
    if ALIKE * error <= linear:
        return f"For {output.name} this model adds nothing: a linear one does about as well."
    return (
        f"For {output.name} a linear model does better: its held-out RMSE is {linear:.3g}, "
        f"against {error:.3g}. Use --method linear."
    )
