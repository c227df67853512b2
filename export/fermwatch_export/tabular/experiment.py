"""A table of conditions and what was measured under them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fermwatch.models.card import Category, Condition, Number, Output
from fermwatch_device.errors import InputError
from fermwatch_device.files import Table
from fermwatch_device.files.numbers import MISSING, readings
from fermwatch_device.resampling import ABSURD
from fermwatch_device.samples import Floats
from fermwatch_export.naming import name_columns, one_spelling
from fermwatch_export.spectra.folds import Integers, Mask
from fermwatch_export.spectra.rows import sift

Factor = Number | Category
MAX_ROWS = 20_000
MAX_COLUMNS = 32  # of inputs, and of targets
MAX_CATEGORIES = 30
MAX_LEVELS = 30
LEAST_GROUPS = 3
# Readings of one level span at most these shares of the gap between levels, and of the range.
SCATTER_OF_GAP, SCATTER_OF_RANGE = 0.25, 0.1


@dataclass(frozen=True, eq=False)
class Experiment:
    inputs: tuple[Factor, ...]
    outputs: tuple[Output, ...]  # with no validation figures yet
    x: Floats  # as a graph takes it: a category is its index
    y: Floats  # a column an output
    digest: str
    simulated: bool = False
    validity: tuple[Condition, ...] = ()
    batches: Integers | None = None
    notes: tuple[str, ...] = ()

    @cached_property
    def settings(self) -> Floats:
        """As `x`, but inputs that were measured, such as pH 4.98 and 5.02, are at their level."""
        return np.column_stack([_levelled(column) for column in self.x.T])

    @cached_property
    def conditions(self) -> Integers:
        """A number for each row, which its replicates share."""
        return np.unique(self.settings, axis=0, return_inverse=True)[1]

    def folds(self, count: int, seed: int) -> Mask:
        """The rows that each fold holds out. Replicates, and rows of one batch, stay together."""
        return deal(self.conditions if self.batches is None else self.batches, count, seed)

    def require(self, conditions: int) -> None:
        if (found := self.conditions.max() + 1) < conditions:
            cause = f"it has {found} different conditions, and this method needs {conditions}"
            raise InputError(cause)


def deal(groups: Integers, count: int, seed: int) -> Mask:
    """Deals the groups into `count` folds, or one each if they are fewer. A mask for each fold."""
    names, group = np.unique(groups, return_inverse=True)
    fold = np.random.default_rng(seed).permutation(len(names)) % count
    masks: Mask = fold[group] == np.arange(min(count, len(names)))[:, None]
    return masks


def select(
    table: Table,
    inputs: Sequence[str],
    targets: Sequence[str],
    *,
    renames: Sequence[str] = (),
    categorical: Sequence[str] = (),
    group: str | None = None,
    simulated: bool = False,
    validity: Sequence[Condition] = (),
) -> Experiment:
    """Raises InputError, with no file name, for a table or an option that cannot be used."""
    columns = [table.find(name) or name for name in (*inputs, *targets)]
    named = {table.find(name) or name for name in categorical}
    _check_request(table, columns, len(inputs), named)
    categories = [c for c in columns[: len(inputs)] if c in named or _holds_names(table.text(c))]
    cells = {
        c: np.array(table.text(c)) if c in categories else table.numbers(c)
        for c in columns[: len(inputs)]
    } | {c: table.lab_values(c) for c in columns[len(inputs) :]}
    faults = {f"no {c}": cells[c] == "" if c in categories else np.isnan(cells[c]) for c in columns}
    if group:
        faults[f"no {group}"] = np.array(table.text(group)) == ""
    rows, notes = sift(table, faults)
    if not rows.size:
        raise InputError(f"no row can be used. {' '.join(notes)[:200]}")

    factors: list[Factor] = []
    values = []
    names = name_columns(table, columns, list(renames))
    for column, (name, unit) in zip(columns, names, strict=True):
        used = cells[column][rows]
        if column in categories:
            known, used = _categorise(used.tolist(), column)
            factors.append(Category(name, known, column))
            for code in np.flatnonzero(np.bincount(used.astype(int)) == 1):
                place = table.place(rows[used == code][0])
                notes.append(f"Only {place} has the {name} {known[code]!r}: is it a slip?")
        else:
            factors.append(Number(name, unit, float(used.min()), float(used.max()), column))
        _check_values(used, column)
        values.append(used)
    return Experiment(
        inputs=tuple(factors[: len(inputs)]),
        outputs=tuple(Output(*names[i], {}, columns[i]) for i in range(len(inputs), len(names))),
        x=np.column_stack(values[: len(inputs)]),
        y=np.column_stack(values[len(inputs) :]),
        digest=table.digest,
        simulated=simulated or _says_simulated(table),
        validity=tuple(validity),
        batches=_batches(np.array(one_spelling(table.text(group)))[rows], group) if group else None,
        notes=(*table.notes, *notes),
    )


def _levelled(column: Floats) -> Floats:
    """If the values gather in tight clusters, each becomes its cluster's mean."""
    values, index = np.unique(column, return_inverse=True)
    gaps = np.diff(values)
    for gap in np.sort(gaps)[::-1][: MAX_LEVELS - 1]:
        level = np.r_[0, np.cumsum(gaps >= gap)]
        sizes = np.bincount(level)
        ends = np.cumsum(sizes)
        widths = values[ends - 1] - values[ends - sizes]
        is_tight = widths.max() <= min(SCATTER_OF_GAP * gap, SCATTER_OF_RANGE * np.ptp(values))
        # Of doses such as 0, 0.1, 1 and 10, only the lowest lie together.
        if is_tight and np.mean(sizes > 1) > 0.5:
            means: Floats = (np.bincount(level, values) / sizes)[level[index]]
            return means
    return column


def _check_request(table: Table, columns: list[str], inputs: int, categorical: set[str]) -> None:
    if not 0 < len(table) <= MAX_ROWS:
        raise InputError(f"it has {len(table)} rows; training takes 1 to {MAX_ROWS}")
    if not (0 < inputs <= MAX_COLUMNS and 0 < len(columns) - inputs <= MAX_COLUMNS):
        raise InputError(f"name 1 to {MAX_COLUMNS} columns in each of --inputs and --target")
    if twice := [column for column in columns if columns.count(column) > 1]:
        raise InputError(f"column {twice[0]!r} is named twice in --inputs and --target")
    if stray := categorical.difference(columns[:inputs]):
        raise InputError(f"--categorical {min(stray)} is not one of --inputs")


def _holds_names(cells: list[str]) -> bool:
    """Not so if most cells are numbers: the others are then slips, which the reader points out."""
    filled = [cell for cell in cells if cell.casefold() not in MISSING]
    return 2 * sum(cell[0].isdigit() or bool(readings(cell)) for cell in filled) < len(filled)


def _categorise(cells: list[str], column: str) -> tuple[tuple[str, ...], Floats]:
    """Case and spacing make no difference. A category keeps its first spelling."""
    cells = [" ".join(cell.split()) for cell in cells]
    keys = [cell.casefold() for cell in cells]
    _, first, indices = np.unique(keys, return_index=True, return_inverse=True)
    if len(first) > MAX_CATEGORIES:
        cause = f"column {column!r} has {len(first)} categories, and the most is {MAX_CATEGORIES}"
        raise InputError(cause)
    return tuple(cells[row] for row in first), indices.astype(float)


def _check_values(values: Floats, column: str) -> None:
    if np.abs(values).max() > ABSURD:
        raise InputError(f"column {column!r} holds {np.abs(values).max():g}: use a larger unit")
    if not np.ptp(values):
        raise InputError(
            f"column {column!r} is the same in every row, so nothing can be learnt from it. "
            "A condition that was held constant belongs in --valid"
        )


def _batches(labels: np.ndarray, column: str) -> Integers:
    names, batches = np.unique(labels, return_inverse=True)
    if len(names) < LEAST_GROUPS:
        cause = f"--group {column} has {len(names)} groups, and validation needs {LEAST_GROUPS}"
        raise InputError(cause)
    return batches


def _says_simulated(table: Table) -> bool:
    """So that the example stays simulated if the option is forgotten."""
    column = table.find("data")
    return column is not None and "simulated" in map(str.casefold, table.text(column))
