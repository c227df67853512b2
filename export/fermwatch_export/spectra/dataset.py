"""The usable rows of a table of spectra and lab values, and why the others were left out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fermwatch.models.card import Output, Spectral
from fermwatch_device.errors import InputError
from fermwatch_device.files import Table
from fermwatch_device.samples import Axis, Floats
from fermwatch_export.naming import name_columns
from fermwatch_export.spectra.folds import Integers, Mask


@dataclass(frozen=True)
class Dataset:
    x: Floats
    y: Floats
    groups: Integers  # rows with one label share a fold
    batches: Sequence[str] | None  # each row's group by name, if the user gave groups
    rows: Sequence[str]  # how to find each row in its source
    spectral: Spectral
    output: Output  # with no validation figures yet
    digest: str
    left_out: Sequence[str] = ()


def select(
    table: Table, target: str, group: str | None, span: str | None, renames: list[str]
) -> Dataset:
    """Raises InputError, with no file name, for a table or an option that cannot be used."""
    spectra, axis = spectra_of(table)
    inside = _inside(axis.points, span)
    x, y = spectra[:, inside], table.numbers(target)
    column = table.find(target) or target
    labels = np.array(table.text(group) if group else table.sample)
    faults = {f"no {column}": ~np.isfinite(y)} | spectrum_faults(x)
    if group:
        faults[f"no {group}"] = labels == ""
    usable, left_out = sift(table, faults)
    if not usable.size:
        raise InputError(f"no row can be used. {left_out[0][:200]}")
    [(quantity, unit)] = name_columns(table, [column], renames)
    return Dataset(
        x=np.ascontiguousarray(x[usable]),
        y=y[usable],
        groups=label_scans(labels[usable].tolist(), x[usable]),
        batches=labels[usable].tolist() if group else None,
        rows=[describe_row(table, row) for row in usable],
        spectral=Spectral(tuple(axis.points[inside].tolist()), axis.unit, table.y_unit),
        output=Output(quantity, unit, {}, column),
        digest=table.digest,
        left_out=[*table.notes, *left_out],
    )


def spectra_of(table: Table) -> tuple[Floats, Axis]:
    if table.axis is None or table.spectra is None:
        raise InputError("it holds no spectra: their columns need numbers as headers", table.path)
    return table.spectra, table.axis


def spectrum_faults(x: Floats) -> dict[str, Mask]:
    return {
        "missing values in the spectrum": ~np.isfinite(x).all(1),
        "a flat spectrum": (x == x[:, :1]).all(1),
    }


def sift(table: Table, faults: dict[str, Mask]) -> tuple[Integers, list[str]]:
    """The rows without a fault, and for each fault a line that names its rows."""
    found = defaultdict(list)
    bad = np.any(list(faults.values()), axis=0)
    for row in np.flatnonzero(bad).tolist():
        found[next(cause for cause in faults if faults[cause][row])].append(
            describe_row(table, row)
        )
    lines = [
        f"Left out {len(rows)} with {cause}: {', '.join(rows)}" for cause, rows in found.items()
    ]
    return np.flatnonzero(~bad), lines


def describe_row(table: Table, row: int) -> str:
    name, place = table.ids[row], table.place(row)
    return place if name == str(row + 1) or name in place else f"{place} ({name})"


def label_scans(names: Sequence[str], x: Floats) -> Integers:
    """Rows of one name share a label. A row that is a copy of an earlier one takes that one's."""
    named: dict[str | int, int] = {}
    seen: dict[int, int] = {}
    labels = [named.setdefault(name or row, row) for row, name in enumerate(names)]
    return np.array(
        [seen.setdefault(hash(x[row].tobytes()), label) for row, label in enumerate(labels)]
    )


def _inside(axis: Floats, span: str | None) -> slice:
    if span is None:
        return slice(None)
    try:
        low, high = sorted(map(float, span.split(":")))
    except ValueError:
        raise InputError("write it as LO:HI, as in 950:1550", place=f"--range {span}") from None
    inside = np.flatnonzero((low <= axis) & (axis <= high))
    if not inside.size:
        raise InputError(
            f"the spectra run from {axis[0]:g} to {axis[-1]:g}", place=f"--range {span}"
        )
    return slice(inside[0], inside[-1] + 1)
