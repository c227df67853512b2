"""The usable rows of a table of spectra and lab values, and why the others were left out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import shorten

import numpy as np

from fermwatch.models.card import Output, Spectral
from fermwatch_device.errors import InputError
from fermwatch_device.files import Table
from fermwatch_device.samples import Axis, Floats
from fermwatch_export.naming import name_columns
from fermwatch_export.spectra.folds import Integers, Mask

REPEAT = 0.05  # of the spectra's deviation: two scans of one sample differ by less


@dataclass(frozen=True)
class Dataset:
    x: Floats
    y: Floats
    groups: Integers  # rows with one label share a fold
    samples: int  # repeated scans count once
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
    _refuse_gaps(x, axis.points[inside])
    faults = {f"no {column}": ~np.isfinite(y)} | spectrum_faults(x)
    names = _one_spelling(table.text(group)) if group else []
    if group:
        faults[f"no {group}"] = np.array(names) == ""
    usable, left_out = sift(table, faults)
    if not usable.size:
        raise InputError(f"no row can be used. {shorten(left_out[0], 200)}")
    x, y = np.ascontiguousarray(x[usable]), y[usable]
    batches = [names[row] for row in usable] if group else None
    scans = label_scans([table.sample[row] for row in usable], x, y)
    [(quantity, unit)] = name_columns(table, [column], renames)
    return Dataset(
        x=x,
        y=y,
        groups=label_groups(batches, x) if batches else scans,
        samples=count_samples(scans, y),
        batches=batches,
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


def label_scans(names: Sequence[str], x: Floats, y: Floats) -> Integers:
    """A label for each sample. Scans often have no name, or one each, so a row that repeats the
    lab value before it with much the same spectrum counts as that sample too.
    """
    labels, near = label_groups(names, x), REPEAT * np.linalg.norm(x.std(0))
    for row in np.flatnonzero(y[1:] == y[:-1]):
        if np.linalg.norm(x[row + 1] - x[row]) < near:
            labels[labels == labels[row + 1]] = labels[row]
    return labels


def count_samples(scans: Integers, y: Floats) -> int:
    """Names may start afresh in each batch, and then the lab value tells the samples apart."""
    return len(set(zip(scans.tolist(), y.tolist(), strict=True)))


def label_groups(names: Sequence[str], x: Floats) -> Integers:
    """Rows of one name share a label. A row that is a copy of an earlier one takes that one's."""
    named: dict[str | int, int] = {}
    seen: dict[int, int] = {}
    labels = [named.setdefault(name or row, row) for row, name in enumerate(names)]
    return np.array(
        [seen.setdefault(hash(x[row].tobytes()), label) for row, label in enumerate(labels)]
    )


def _one_spelling(names: Sequence[str]) -> list[str]:
    """Were `B 1` and `b1` two batches, one batch would lie on both sides of the validation."""
    first: dict[str, str] = {}
    return [first.setdefault("".join(name.casefold().split()), name) for name in names]


def _refuse_gaps(x: Floats, axis: Floats) -> None:
    """A gap in most spectra is a bad region, and leaving out their rows is the wrong cure."""
    missing = ~np.isfinite(x)
    measured = missing[~missing.all(1)]
    gaps = axis[2 * measured.sum(0) > len(measured)]
    if gaps.size:
        raise InputError(
            f"most spectra lack values at {gaps.size} points from {gaps[0]:g} to {gaps[-1]:g}: "
            "leave that region out with --range, or delete its columns"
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
