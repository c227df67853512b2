"""A model against lab values that it has not seen."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import shorten

import numpy as np
from msgspec.structs import replace
from scipy.special import bdtr

from fermwatch.models.card import FORMAT, Card, Output
from fermwatch.models.estimate import Cause, Estimate
from fermwatch.models.runner import Model
from fermwatch.models.table_rows import predict_table
from fermwatch.models.trust import POOR_R2
from fermwatch_device.errors import InputError
from fermwatch_device.files import Table, quantity_name
from fermwatch_device.units import same_unit
from fermwatch_export.spectra.intervals import COVERAGE
from fermwatch_export.spectra.novelty import seen_rows, seen_spectra, why_not_new
from fermwatch_export.spectra.rows import describe_row, sift
from fermwatch_export.spectra.statistics import Statistics, statistics

MIN_SAMPLES, ADVISED_SAMPLES = 3, 20
SIGNIFICANCE = 0.05
FAR = 2.0  # half-widths of the interval
MAX_MISTYPED = 0.25  # of the lab values: if more lie far out, that is the model's fault
MIN_COVERED, MAX_REJECTED = 0.85, 0.1  # for a validation to bear out a provisional model
MAX_BIAS = 2  # times the card's error, likewise


@dataclass(frozen=True)
class Validation:
    quantity: str
    statistics: Statistics
    sep_limit: float
    covered: float  # the share of lab values within their intervals
    warned: int
    rejected: int
    seen: int  # spectra that the model was trained on
    not_new: str | None  # why the rows say little of a provisional model, though not seen
    promised: float  # the error on the card
    findings: list[str]
    left_out: list[str]


def validate(model: Model, table: Table, target: str | None) -> list[Validation]:
    """One for each output that the table has lab values of, from what a node would publish."""
    outputs = model.card.outputs
    if target and len(outputs) > 1:
        raise InputError("the model has several outputs: name each column after its quantity")
    columns = [target or _lab_column(table, output) for output in outputs]
    if not any(columns):
        names = " or ".join(repr(output.column or output.name) for output in outputs)
        raise InputError(f"no column {names}: name the lab values with --target")
    by_output = zip(*predict_table(model, table), strict=True)
    return [
        _validate(model, output, table, column, estimates)
        for output, column, estimates in zip(outputs, columns, by_output, strict=True)
        if column
    ]


def objections(result: Validation) -> list[str]:
    """Why a validation does not bear out a provisional model. Nothing, if it does."""
    found, reasons = result.statistics, []
    if result.seen:
        reasons.append(f"the model was trained on {result.seen} of these rows")
    elif result.not_new:
        reasons.append(result.not_new)
    if found.bias_t > found.bias_limit and abs(found.bias) > MAX_BIAS * result.promised:
        reasons.append(f"its bias, {found.bias:.3g}, is over twice the error on its card")
    if found.samples < ADVISED_SAMPLES:
        reasons.append(f"{found.samples} samples are fewer than {ADVISED_SAMPLES}")
    if not found.r2 >= POOR_R2:
        reasons.append(f"R² is {found.r2:.2f}, less than {POOR_R2}")
    if result.covered < MIN_COVERED:
        reasons.append(f"the intervals hold only {result.covered:.0%} of the lab values")
    if result.rejected > MAX_REJECTED * found.samples:
        reasons.append(f"{result.rejected} rows got no value")
    return reasons


def confirmed(card: Card, results: Sequence[Validation]) -> Card:
    """The card with these outputs no longer provisional. Raises InputError unless all pass."""
    outputs, notes = {output.name: output for output in card.outputs}, list(card.notes)
    for result in results:
        name, found = result.quantity, result.statistics
        if not outputs[name].provisional:
            continue
        if reasons := objections(result):
            raise InputError(f"not written: {name} stays provisional, since {'; '.join(reasons)}")
        figures = {**outputs[name].validation, "rmse": max(result.promised, found.rmsep)}
        outputs[name] = replace(outputs[name], provisional=(), validation=figures)
        notes.append(
            f"{name} was provisional, and was borne out by {found.samples} new samples: RMSEP "
            f"{found.rmsep:.3g}, R² {found.r2:.2f}, {result.covered:.0%} within their intervals."
        )
    if len(notes) == len(card.notes):
        raise InputError("not written: nothing that this table tests is provisional")
    return replace(card, format=FORMAT, outputs=tuple(outputs.values()), notes=tuple(notes))


def _lab_column(table: Table, output: Output) -> str | None:
    tidied = (header for header in table.columns if quantity_name(header) == output.name)
    return table.find_any((output.column, output.name, *tidied))


def _validate(
    model: Model, output: Output, table: Table, column: str, estimates: Sequence[Estimate]
) -> Validation:
    """Repeated scans of a sample count as one."""
    y = table.lab_values(column)
    if table.find(column) != output.column and not same_unit(table.unit(column), output.unit):
        raise InputError(
            f"column {column!r} is in {table.unit(column)}, but the model gives {output.unit}"
        )
    reasons = np.array([str(one.reason) if one.value is None else "" for one in estimates])
    faults = {f"no {column}": ~np.isfinite(y)}
    faults |= {f"no value ({reason})": reasons == reason for reason in np.unique(reasons) if reason}
    usable, left_out = sift(table, faults)
    scans = defaultdict(list)
    for row in usable:
        found = estimates[row]
        scans[table.sample[row], y[row]].append((y[row], found.value, found.lower, found.upper))
    if len(scans) < MIN_SAMPLES:
        cause = f"{len(scans)} samples have both a lab value and a prediction"
        causes = [f"{cause}; it takes {MIN_SAMPLES}", *(shorten(line, 300) for line in left_out)]
        raise InputError(". ".join(causes))
    lab, value, lower, upper = np.array([np.mean(rows, axis=0) for rows in scans.values()]).T
    figures, promised = statistics(lab, value), output.validation
    result = Validation(
        quantity=output.name,
        statistics=figures,
        sep_limit=figures.sep_limit(promised["rmse"], promised["samples"] - 1),
        covered=float(np.mean((lower <= lab) & (lab <= upper))),
        warned=sum(_is_warned(estimates[row]) for row in usable),
        rejected=int(np.count_nonzero((reasons != "") & np.isfinite(y))),
        seen=seen_spectra(model, table, usable) or seen_rows(model.card, estimates, y, usable),
        not_new=why_not_new(model, output, table, y, usable),
        promised=promised["rmse"],
        findings=[],
        left_out=[*table.notes, *left_out],
    )
    far = [
        f"{describe_row(table, row)}, lab {y[row]:.4g}, predicted {estimates[row].value:.4g}"
        for row in usable
        if _is_far(estimates[row], y[row])
    ]
    mistyped = far if len(far) <= MAX_MISTYPED * len(usable) else []
    result.findings.extend(_findings(result, mistyped, model.card))
    return result


def _findings(result: Validation, mistyped: list[str], card: Card) -> list[str]:
    found, lines = result.statistics, []
    if result.seen:
        lines.append(
            f"{result.seen} of these rows are from the training table, so the figures flatter. "
            "Validate on new batches."
        )
    if found.bias_t > found.bias_limit:
        lines.append(
            f"The bias is significant: the model reads {abs(found.bias):.3g} too "
            f"{'high' if found.bias > 0 else 'low'}. Check the lab method, or add these samples to "
            "the calibration."
        )
    if found.slope_t > found.slope_limit:
        lines.append("The slope differs significantly from 1: the error depends on the level.")
    if found.sep > result.sep_limit:
        lines.append("The SEP is significantly larger than the model's card promises.")
    if bdtr(round(result.covered * found.samples), found.samples, COVERAGE) < SIGNIFICANCE:
        lines.append(
            f"The 95 % intervals hold only {result.covered:.0%} of the lab values, which is "
            "significantly less."
        )
    if mistyped:
        listed = "; ".join(mistyped)
        lines.append(f"Check these lab values, which lie far outside their intervals: {listed}.")
    if result.rejected:
        lines.append(
            f"The model gave no value for {result.rejected} rows, which the figures leave out."
        )
    if found.samples < ADVISED_SAMPLES:
        lines.append(f"Only {found.samples} samples: the tests are weak below {ADVISED_SAMPLES}.")
    if card.data == "simulated":
        lines.append("The model was trained on simulated data.")
    return lines


def _is_warned(estimate: Estimate) -> bool:
    return any(doubt.cause is not Cause.PROVISIONAL for doubt in estimate.doubts)


def _is_far(estimate: Estimate, lab: float) -> bool:
    assert estimate.value is not None
    assert estimate.upper is not None
    return abs(lab - estimate.value) > FAR * (estimate.upper - estimate.value)
