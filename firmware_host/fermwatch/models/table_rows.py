"""A model's estimates for each row of a table."""

import math

from fermwatch.models.card import Category, Number
from fermwatch.models.estimate import Estimate
from fermwatch.models.runner import Model
from fermwatch_device.errors import InputError
from fermwatch_device.files import Table, quantity_name
from fermwatch_device.files.headers import split_unit
from fermwatch_device.status import Status
from fermwatch_device.units import same_unit


def predict_table(model: Model, table: Table) -> list[list[Estimate]]:
    """Raises InputError if the table lacks an input, or has it in another unit."""
    if model.align and table.spectra is None:
        cause = (
            "there is no spectrum in it: the model needs columns headed by wavelengths or "
            "wavenumbers, or two columns of axis and value (--layout columns)"
        )
        raise InputError(cause, table.path)
    columns = input_columns(model, table)
    rows = list(zip(*columns, strict=True))
    if model.align and table.spectra is not None:
        estimates = model.predict_spectra(table.spectra, table.axis, table.y_unit, rows)
    else:
        estimates = model.predict_rows(rows)
    for wanted, values in zip(model.scalar_inputs, columns, strict=True):
        missing = model.withhold(Status.FAILURE, f"{wanted.name} is missing")
        for row, value in enumerate(values):
            if value == "" or (isinstance(value, float) and math.isnan(value)):
                estimates[row] = missing
    return estimates


def input_columns(model: Model, table: Table) -> list[list[float] | list[str]]:
    return [_column(table, wanted) for wanted in model.scalar_inputs]


def _column(table: Table, wanted: Number | Category) -> list[float] | list[str]:
    """Found by its header in the training table, or by its name, as in `temperature_c`."""
    unit = wanted.unit if isinstance(wanted, Number) else ""
    tidied = (header for header in table.columns if quantity_name(header) == wanted.name)
    names = (wanted.column, wanted.name, f"{wanted.name} {unit}", *tidied)
    column = table.find_any(names) or wanted.name
    if isinstance(wanted, Category):
        return table.text(column)
    stated = table.unit(column)
    # The trainer may have given the model another unit than the header of its table had.
    if not same_unit(stated, unit) and stated != split_unit(wanted.column)[1]:
        cause = f"column {column!r} is in {stated}, but the model needs {unit}"
        raise InputError(cause, table.path)
    values: list[float] = table.numbers(column).tolist()
    return values
