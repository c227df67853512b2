"""The usable rows of tables of spectra and lab values, and why the others were left out."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import shorten
from typing import NamedTuple

import numpy as np

from fermwatch.models.card import Number, Output, Spectral
from fermwatch_device.errors import InputError
from fermwatch_device.files import Table, quantity_name
from fermwatch_device.samples import Floats
from fermwatch_device.units import same_unit
from fermwatch_export.naming import name_columns, one_spelling
from fermwatch_export.spectra.layout import layout_of
from fermwatch_export.spectra.merging import common_spectra
from fermwatch_export.spectra.rows import describe_row, sift, spectrum_faults
from fermwatch_export.spectra.training_set import TrainingSet, training_set

# Shares of a probe reading's span in training:
PROBE_TOLERANCE = 0.05  # this far outside it, the reading still counts as inside
PROBE_MARGIN = 0.25  # this much further, the value is OFF_SPEC; past that there is none


class Column(NamedTuple):
    header: str
    quantity: str
    unit: str


@dataclass(frozen=True)
class Choice:
    """What the user asked for, by the names of columns."""

    targets: Sequence[str]
    group: str | None = None
    spans: Sequence[str] = ()
    probes: Sequence[str] = ()
    renames: Sequence[str] = ()


@dataclass(frozen=True)
class Dataset:
    """All that is known of one analyte before its calibration."""

    training: TrainingSet
    rows: Sequence[str]  # how to find each row in its source
    spectral: Spectral
    probes: Sequence[Column]
    output: Output  # with no validation figures yet
    digest: str
    sources: Sequence[str] = ()  # the tables' names
    left_out: Sequence[str] = ()


def select(tables: Sequence[Table], choice: Choice) -> list[Dataset]:
    """A dataset for each target. Raises InputError for a table or option that cannot be used."""
    spectral, spectra = common_spectra(tables, choice.spans)
    columns = _name(tables, [*choice.targets, *choice.probes], choice.renames)
    targets, probes = columns[: len(choice.targets)], columns[len(choice.targets) :]
    return [_gather(tables, spectra, spectral, one, probes, choice.group) for one in targets]


def probe_inputs(datasets: Sequence[Dataset]) -> list[Number]:
    """The card's entry for each probe reading, whose range is that which all analytes share."""
    readings = [one.training.x[:, one.training.layout.points :] for one in datasets]
    lows = np.max([values.min(0) for values in readings], axis=0).tolist()
    highs = np.min([values.max(0) for values in readings], axis=0).tolist()
    inputs = []
    for (header, quantity, unit), low, high in zip(datasets[0].probes, lows, highs, strict=True):
        if low >= high:
            raise InputError(f"the targets share no range of {header}: train them one by one")
        room, margin = PROBE_TOLERANCE * (high - low), PROBE_MARGIN * (high - low)
        inputs.append(Number(quantity, unit, low - room, high + room, header, margin))
    return inputs


def batch_column(tables: Sequence[Table]) -> str | None:
    """With no `--group`, a column called `batch` serves, if it is filled in."""
    columns = [table.text("batch") for table in tables if table.find("batch")]
    return "batch" if columns and all(all(cells) for cells in columns) else None


def _name(tables: Sequence[Table], names: Sequence[str], renames: Sequence[str]) -> list[Column]:
    """Each column takes its name and unit from the first table that has it."""
    holders = [next((t for t in tables if t.find(name)), tables[0]) for name in names]
    headers = [table.header(name) for table, name in zip(holders, names, strict=True)]
    if len(set(headers)) < len(headers):
        raise InputError("a column is named twice among the targets and inputs")
    cells = tuple(table.column(header) for table, header in zip(holders, headers, strict=True))
    chosen = Table(tables[0].path, [], tuple(headers), cells)
    named = name_columns(chosen, headers, list(renames))
    return [Column(header, *meaning) for header, meaning in zip(headers, named, strict=True)]


def _find(table: Table, column: Column) -> str | None:
    """By its header, or by its quantity's name, which `fermwatch samples` writes."""
    if column.header in table.columns:
        return column.header
    tidied = (header for header in table.columns if quantity_name(header) == column.quantity)
    header = table.find_any((column.header, column.quantity, *tidied))
    if header and not same_unit(table.unit(header), column.unit):
        cause = f"column {header!r} is in {table.unit(header)}, but the first is in {column.unit}"
        raise InputError(cause, table.path)
    return header


def _gather(
    tables: Sequence[Table],
    spectra: Sequence[Floats],
    spectral: Spectral,
    target: Column,
    probes: Sequence[Column],
    group: str | None,
) -> Dataset:
    if group and not any(table.find(group) for table in tables):
        tables[0].header(group)
    xs, ys, batches, names, rows, left_out = [], [], [], [], [], []
    for number, (table, x) in enumerate(zip(tables, spectra, strict=True)):
        prefix = f"{table.path.name}: " if len(tables) > 1 else ""
        if (header := _find(table, target)) is None:
            left_out.append(f"{prefix}Left out whole, since it has no {target.header}")
            continue
        y = table.lab_values(header)
        readings = {one.header: table.numbers(_find(table, one) or one.header) for one in probes}
        faults = {f"no {header}": ~np.isfinite(y)} | spectrum_faults(x)
        faults |= {f"no {name}": ~np.isfinite(values) for name, values in readings.items()}
        # A table with no such column is one batch.
        labels = table.text(group) if group and table.find(group) else [str(table.path)] * len(y)
        faults[f"no {group}"] = np.array(labels) == ""
        usable, reasons = sift(table, faults)
        xs.append(np.column_stack([x, *readings.values()])[usable])
        ys.append(y[usable])
        batches += [labels[row] for row in usable]
        names += [f"{number} {table.sample[row]}" for row in usable]
        rows += [prefix + describe_row(table, row) for row in usable]
        left_out += [prefix + line for line in (*table.notes, *reasons)]
    if not rows:
        raise InputError(f"no row can be used. {shorten(left_out[-1], 200)}")
    layout = layout_of(np.array(spectral.axis), len(probes))
    named = one_spelling(batches) if group else None
    return Dataset(
        training=training_set(np.vstack(xs), np.concatenate(ys), layout, named, names),
        rows=rows,
        spectral=spectral,
        probes=probes,
        output=Output(target.quantity, target.unit, {}, target.header),
        digest=_digest(tables),
        sources=[table.path.name for table in tables],
        left_out=left_out,
    )


def _digest(tables: Sequence[Table]) -> str:
    if len(tables) == 1:
        return tables[0].digest
    return hashlib.sha256("".join(table.digest for table in tables).encode()).hexdigest()
