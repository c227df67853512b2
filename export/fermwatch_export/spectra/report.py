"""The HTML report that goes beside a spectral model."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from fermwatch.models.runner import Model
from fermwatch.report.page import Html, page, table, tag
from fermwatch_device.saving import replacing
from fermwatch_export.figures import embed
from fermwatch_export.spectra import model_file, plots
from fermwatch_export.spectra.calibration import Calibration, calibrate
from fermwatch_export.spectra.cars import Selection
from fermwatch_export.spectra.dataset import Dataset
from fermwatch_export.spectra.methods import METHODS
from fermwatch_export.spectra.pretreatment import SNV
from fermwatch_export.spectra.regressors import Treated
from fermwatch_export.spectra.statistics import rmse, statistics

GRADES = (  # by the deviation of the lab values over the RMSEP
    (5.0, "Very good"),
    (3.0, "Good"),
    (2.0, "Rough: use it for trends only"),
    (0.0, "Poor: do not rely on it"),
)


def save_with_report(calibration: Calibration, data: Dataset, path: Path, simulated: bool) -> Model:
    """Neither file is replaced unless both could be made."""
    with replacing(path.with_suffix(".html")) as draft:
        draft.write_text(render(calibration, data, simulated), encoding="utf-8")
        return model_file.save(calibration, data, path, simulated)


def verdict(calibration: Calibration, data: Dataset, simulated: bool) -> list[str]:
    grade = next(text for least, text in GRADES if data.y.std() >= least * calibration.error)
    unit = f" {data.output.unit}".rstrip()
    lines = [
        f"{grade}. On {'batches' if data.batches else 'samples'} that it had not seen, the model "
        f"predicts {data.output.name} with an error (RMSEP) of {calibration.error:.3g}{unit}, for "
        f"lab values from {data.y.min():.4g} to {data.y.max():.4g}. Its 95 % interval is about "
        f"±{calibration.width / 2:.3g}{unit}."
    ]
    return [
        "The data is simulated: these figures say nothing of a real process."
    ] * simulated + lines


def render(calibration: Calibration, data: Dataset, simulated: bool) -> str:
    pls = calibration
    if calibration.method != "pls":
        pls = calibrate(data.x, data.y, data.groups, METHODS["pls"], calibration.seed)
    summary = verdict(calibration, data, simulated)
    summary += [*_against_pls(calibration, pls), *model_file.cautions(calibration, data)]
    selection, origin = _selection(calibration, data)
    chosen = np.array(data.spectral.axis)[selection.chosen]
    covered = calibration.covered(data.y)
    warned = np.count_nonzero(calibration.distances.max(1) > 1)
    return page(
        f"Calibration of {data.output.name}{' (simulated data)' * simulated}",
        tag("aside", *(tag("p", line) for line in summary)),
        tag("h2", "Predicted against reference"),
        embed(
            plots.predictions(calibration, pls, data),
            "Each prediction comes from a model built without that sample's fold. Pre-treatment, "
            "wavelengths, components and weights were all chosen without it too.",
        ),
        tag("h2", "Residuals by batch" if data.batches else "Residuals"),
        embed(
            plots.residuals(calibration, data),
            "A batch that lies to one side of zero differs from the others in a way that the "
            "model has not learnt. More batches help then, more samples of each do not.",
        ),
        *_by_batch(calibration, data),
        tag("h2", "Spectra and wavelengths"),
        embed(
            plots.spectra(calibration, data, chosen),
            f"Above, training spectra, with a mark at each of the {len(chosen)} wavelengths that "
            f"CARS chose. {origin} Below, how much each region moves this model's prediction.",
        ),
        embed(
            plots.cars_trace(selection),
            "The CARS trace, with the best run marked. Its RMSECV flatters, since the selection "
            "saw those samples.",
        ),
        tag("h2", "T² against Q"),
        embed(
            plots.distances(calibration),
            f"Held-out spectra: {warned} of {len(data.y)} exceed a warning limit. T² is high for "
            "an extreme sample of a known kind, Q for one with features that the others lack.",
        ),
        tag("h2", "Interval coverage"),
        embed(
            plots.coverage(calibration, data),
            f"Sized on the other folds alone, the 95 % intervals hold {covered.sum()} of "
            f"{len(covered)} lab values ({covered.mean():.0%}); crosses mark the misses. The band "
            "is the final model's interval, which is sized on all folds.",
        ),
        tag("h2", "Comparison with PLS"),
        table(
            ("Method", "RMSEP", "Bias (predicted minus lab)", "SEP", "R²", "RPD", "Interval width"),
            [_figures(one, data) for one in {c.method: c for c in (calibration, pls)}.values()],
        ),
        tag("p", f"Tuned PLS, on the same folds: {next(iter(pls.nested.blend.weights))}."),
        tag("h2", "The model"),
        table(
            ("Weight", "Member"),
            [(f"{w:.0%}", n) for n, w in calibration.nested.blend.weights.items()],
        ),
        tag(
            "p",
            f"{len(data.y)} spectra of {data.x.shape[1]} points, seed {calibration.seed}. "
            f"SHA-256 of the data: {data.digest}",
        ),
        tag("h2", "Suspect rows, which were kept"),
        _bullets(model_file.suspects(calibration, data)),
        tag("h2", "Rows left out"),
        _bullets(data.left_out),
    )


def _against_pls(calibration: Calibration, pls: Calibration) -> list[str]:
    if pls is calibration:
        return []
    advice = " It does better here: consider --method pls." * (pls.error < 0.9 * calibration.error)
    return [f"Tuned PLS has an error of {pls.error:.3g} on the same folds.{advice}"]


def _selection(calibration: Calibration, data: Dataset) -> tuple[Selection, str]:
    for member in calibration.nested.blend.members.values():
        if member.selection:
            return member.selection, "The model uses these alone."
    rng = np.random.default_rng(calibration.seed)
    selection = Treated(SNV, data.x, data.y, calibration.nested.folds, rng).select(5)
    return selection, "This model does not use CARS: the run, on SNV spectra, is for comparison."


def _by_batch(calibration: Calibration, data: Dataset) -> list[Html]:
    if not data.batches:
        return []
    errors, batches = calibration.nested.held_out - data.y, np.array(data.batches)
    each = {name: errors[batches == name] for name in dict.fromkeys(data.batches)}
    rows = [(name, len(found), float(found.mean()), rmse(found)) for name, found in each.items()]
    figures = table(("Batch", "Samples", "Bias", "RMSEP"), rows)
    return [tag("details", tag("summary", "Figures for each batch"), figures)]


def _figures(calibration: Calibration, data: Dataset) -> tuple[object, ...]:
    found = statistics(data.y, calibration.nested.held_out)
    return (
        calibration.method,
        found.rmsep,
        found.bias,
        found.sep,
        found.r2,
        found.rpd,
        calibration.width,
    )


def _bullets(lines: Iterable[str]) -> Html:
    items = [tag("li", line) for line in lines]
    return tag("ul", *items) if items else tag("p", "None.")
