"""Whether the rows of a validation are new to the model."""

from collections.abc import Sequence

import numpy as np

from fermwatch.models.card import Card, Number, Output
from fermwatch.models.estimate import Estimate
from fermwatch.models.runner import Model
from fermwatch.models.table_rows import input_columns
from fermwatch_device.files import Table
from fermwatch_device.samples import Floats
from fermwatch_export.spectra.folds import Integers
from fermwatch_export.spectra.grouping import is_precise
from fermwatch_export.spectra.model_file import Parameters, fingerprints
from fermwatch_export.spectra.rows import spectra_of
from fermwatch_export.tabular.domain import FAR
from fermwatch_export.tabular.model_file import CONDITIONS_AN_INPUT, row_mark

BY_CHANCE = 0.2  # of the rows
LEAST_PRECISE, MOST_SHARED = 5, 0.8  # lab values with three digits or more; the share of those
SAME_CONDITION = 0.01  # of the distance score, which is a tenth of the distance


def seen_spectra(model: Model, table: Table, rows: Integers) -> int:
    if table.digest == model.card.data_hash:
        return len(rows)
    if not model.align:
        return 0
    spectra, axis = spectra_of(table)
    aligned: Floats = model.align(spectra[rows], axis, table.y_unit)
    known = set(Parameters.of(model.card).fingerprints)
    return sum(mark in known for mark in fingerprints(aligned))


def seen_rows(card: Card, estimates: Sequence[Estimate], y: Floats, rows: Integers) -> int:
    """For a table model. A few repeats of a condition may give the same result by chance."""
    known = set(card.row_marks)
    seen = sum(row_mark(estimates[row].value or 0.0, y[row]) in known for row in rows)
    return seen if seen > BY_CHANCE * len(rows) else 0


def why_not_new(
    model: Model, output: Output, table: Table, y: Floats, rows: Integers
) -> str | None:
    """For a provisional output: the rows may be new measurements of what it was trained on."""
    if not output.provisional:
        return None
    if model.align:
        return _same_samples(model.card, output, y[rows])
    return _same_conditions(model, table, rows) if model.card.checks == (FAR,) else None


def _same_samples(card: Card, output: Output, y: Floats) -> str | None:
    """Round values prove nothing: new mixtures may be made to the same levels."""
    known = Parameters.of(card).lab_values.get(output.name, [])
    precise = {value for value in y.tolist() if is_precise(value)}
    shared = len(precise.intersection(known))
    if shared >= LEAST_PRECISE and shared > MOST_SHARED * len(precise):
        return f"{shared} lab values are those of training samples, which seem to be scanned again"
    return None


def _same_conditions(model: Model, table: Table, rows: Integers) -> str | None:
    """A flexible model meets its own conditions, however wrong it is between them."""
    needed = CONDITIONS_AN_INPUT * sum(isinstance(one, Number) for one in model.scalar_inputs)
    inputs = list(zip(*input_columns(model, table), strict=True))
    x = np.array([model.encode(inputs[row]) for row in rows])
    new = x[model.run(x)[:, -1] > SAME_CONDITION]
    if needed and 2 * len(new) < len(x):
        return f"{len(x) - len(new)} of the {len(x)} rows repeat conditions of the training table"
    if (found := len(np.unique(new, axis=0))) < needed:
        return f"there are {found} new conditions, and it takes {needed}"
    return None
