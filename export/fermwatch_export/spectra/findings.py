"""A calibration's figures, and what its user must know of them."""

import numpy as np

from fermwatch.models.trust import POOR_R2, shortcomings
from fermwatch_export.spectra.calibration import Calibration
from fermwatch_export.spectra.dataset import Dataset
from fermwatch_export.spectra.training_set import TrainingSet

GRADES = (  # by R²: the deviation of the lab values is 5, 3 and 2 times the error
    (1 - 1 / 5**2, "Very good"),
    (1 - 1 / 3**2, "Good"),
    (POOR_R2, "Rough: use it for trends only"),
    (-np.inf, "Poor: do not rely on it"),
)
SUSPECT = 4.0  # standard deviations, judged from the 90 % quantile of the errors
NORMAL_90 = 1.645  # that quantile of a standard normal error's size
MUCH_AGEING = 3  # times the error; past it, the interval is far wider than the error suggests
FEW_BATCHES, FEW_SAMPLES = 5, 40
ROWS_PER_MEAN = 3  # fewer cannot fill a mixture's covariances
ONE_RUN = "it knows only one run"
UNGROUPED = (
    "Without groups, samples of one batch fall on both sides of the validation, so the error may "
    "flatter. Name the batch column with --group."
)
RESCANNED = (
    "The same samples seem to have been scanned in several batches. So the model was validated "
    "twice, by batch and with the scans of each sample kept together. The figures are the worse "
    "of the two."
)
SERIES = (
    "The rows follow each other as those of one run do, so stretches of them were held out. If "
    "they are several batches or independent samples, name that column with --group."
)


def figures(calibration: Calibration) -> dict[str, float]:
    """All from predictions by models that had seen neither the sample nor its group."""
    training = calibration.training
    found = calibration.statistics
    result = {
        "rmse": calibration.error,
        "bias": found.bias,
        "sep": found.sep,
        "r2": found.r2,
        "rpd": found.rpd,
        "aged_rmse": calibration.aged_error,
        "interval_width": calibration.width,
        "coverage": float(calibration.covered[calibration.counted].mean()),
        "samples": training.samples,
        "refused": float(np.mean(~calibration.counted)),
        "groups": 1 if training.one_run else len(np.unique(training.groups)),
        "lowest": float(training.y.min()),
        "highest": float(training.y.max()),
    }
    return {name: value for name, value in result.items() if np.isfinite(value)}


def provisional(calibration: Calibration) -> tuple[str, ...]:
    """Why the model has not yet earned trust. Nothing, if it has."""
    reasons = shortcomings(figures(calibration))
    return (ONE_RUN, *reasons) if calibration.training.one_run else tuple(reasons)


def is_useless(calibration: Calibration) -> bool:
    return bool(calibration.error**2 > calibration.training.y.var() / 2)


def verdict(calibration: Calibration, data: Dataset) -> list[str]:
    training, found = calibration.training, figures(calibration)
    grade = next(text for least, text in GRADES if found.get("r2", -np.inf) >= least)
    unseen = "batches" if training.has_batches else "samples"
    unit = f" {data.output.unit}".rstrip()
    lines = [
        f"{grade}. On {'stretches of time' if training.one_run else unseen} that it had not seen, "
        f"the model predicts {data.output.name} with an error (RMSEP) of "
        f"{calibration.error:.3g}{unit}, for lab values from {found['lowest']:.4g} to "
        f"{found['highest']:.4g}. Its 95 % interval is about ±{calibration.width / 2:.3g}{unit}."
    ]
    if calibration.aged_error > MUCH_AGEING * calibration.error:
        lines[0] += (
            " That allows for an ageing instrument, which could raise the error to "
            f"{calibration.aged_error:.3g}{unit}."
        )
    if calibration.error > calibration.width / 2:
        lines[0] += " That is less than the error, most of which comes from a few samples."
    if reasons := provisional(calibration):
        lines.append(
            f"The model is provisional: {'; '.join(reasons)}. Its values are OFF_SPEC until a "
            "validation or the node's lab results bear it out."
        )
    return lines


def grouping_cautions(training: TrainingSet) -> list[str]:
    if training.one_run:
        return [] if training.batches else [SERIES]
    if training.rescanned:
        return [RESCANNED]
    if not training.has_batches:
        return [UNGROUPED]
    if (batches := len(set(training.batches or ()))) < FEW_BATCHES:
        return [
            f"Only {batches} groups: they say little about how batches differ, so new ones may "
            "show a larger error."
        ]
    return []


def cautions(calibration: Calibration, data: Dataset) -> list[str]:
    """What a user must know before trusting the figures."""
    training = calibration.training
    notes = grouping_cautions(training)
    if training.samples < FEW_SAMPLES:
        notes.append(f"Only {training.samples} samples: the error and the intervals are rough.")
    if is_useless(calibration):
        notes.append(
            "The model explains less than half of the target's variance on held-out samples: do "
            "not use it."
        )
    if refused := np.count_nonzero(~calibration.counted):
        notes.append(
            f"When held out, {refused} of the {len(training.y)} spectra were too unlike the others "
            "to get a value, so the figures leave them out. New spectra as strange get none either."
        )
    lone = calibration.nested.blend.lone_mixture
    if lone and len(training.y) < ROWS_PER_MEAN * lone[1].means.size:
        notes.append(
            "The samples are few for the mixture's covariances, so these were regularised: shrunk "
            "towards the covariance of all samples."
        )
    if doubtful := len(suspects(calibration, data)):
        notes.append(f"Suspect training rows, which were kept: {doubtful}. The report lists them.")
    return notes


def suspects(calibration: Calibration, data: Dataset) -> list[str]:
    """Training rows to look into. They stay in the model: only the user can say they are wrong."""
    y, held_out = calibration.training.y, calibration.held_out
    scaled = np.abs(held_out - y) / calibration.half_widths
    far = scaled > SUSPECT * np.quantile(scaled, 0.9) / NORMAL_90
    odd = calibration.distances.max(1) > 1
    lines = []
    for row in np.flatnonzero(far | odd).tolist():
        causes = []
        if far[row]:
            causes.append(f"lab value {y[row]:.4g}, predicted {held_out[row]:.4g}")
        if odd[row]:
            t2, q = calibration.distances[row]
            causes.append(f"unusual spectrum (T² {t2:.1f} and Q {q:.1f} times their limits)")
        lines.append(f"{data.rows[row]}: {'; '.join(causes)}")
    return lines
