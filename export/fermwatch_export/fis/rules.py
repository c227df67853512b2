"""The rule table: in words, and as a file that a user can edit."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fermwatch.models.card import Output
from fermwatch_device.errors import InputError
from fermwatch_device.files import Table
from fermwatch_device.files.headers import key
from fermwatch_device.resampling import ABSURD
from fermwatch_device.samples import Floats
from fermwatch_device.saving import replacing
from fermwatch_export.fis.sugeno import Counts, Sugeno, combinations
from fermwatch_export.tabular.experiment import Factor

LABELS = {
    2: ("low", "high"),
    3: ("low", "medium", "high"),
    4: ("very low", "low", "high", "very high"),
    5: ("very low", "low", "medium", "high", "very high"),
    6: ("lowest", "very low", "low", "high", "very high", "highest"),
    7: ("lowest", "very low", "low", "medium", "high", "very high", "highest"),
}


@dataclass(frozen=True)
class Rules:
    counts: Counts
    consequents: Floats  # as in `Sugeno`


def labels(counts: Counts) -> list[list[str]]:
    """For each rule, the name of its function of each input."""
    return [
        [LABELS[count][index] for count, index in zip(counts, rule, strict=True)]
        for rule in combinations(counts)
    ]


def in_words(system: Sugeno, inputs: Sequence[Factor], output: Output) -> list[str]:
    bells, lines = system.bells, []
    for names, (constant, *factors) in zip(labels(bells.counts), system.consequents, strict=True):
        premise = " and ".join(f"{f.name} is {name}" for f, name in zip(inputs, names, strict=True))
        slopes = "".join(
            f" {'-' if factor < 0 else '+'} {abs(factor):.4g} × {wanted.name}"
            for factor, wanted in zip(factors, inputs, strict=False)
        )
        then = f"{output.name} is {constant:.4g}{slopes} {output.unit}"
        lines.append(f"If {premise}, then {then}".rstrip())
    for index, wanted in enumerate(inputs):
        part = bells.of_input(index)
        shapes = bells.centres[part], bells.widths[part], bells.slopes[part]
        lines += [
            f"{wanted.name} is {name} around {centre:.4g} ± {width:.3g} (slope {slope:.2g})"
            for name, centre, width, slope in zip(LABELS[bells.counts[index]], *shapes, strict=True)
        ]
    return lines


def write_rules(system: Sugeno, inputs: Sequence[Factor], output: Output, path: Path) -> None:
    names = [wanted.name for wanted in inputs]
    rules = zip(labels(system.bells.counts), system.consequents, strict=True)
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow([*names, output.name, *(f"per_{name}" for name in names if system.order)])
        writer.writerows([*rule, *(f"{number:.8g}" for number in row)] for rule, row in rules)


def read_rules(table: Table, inputs: Sequence[Factor], output: Output) -> Rules:
    """Rows may come in any order, but each combination of labels must have exactly one."""
    named = [_functions(table, _column(table, wanted)) for wanted in inputs]
    counts = tuple(count for count, _ in named)
    slopes = [f"per_{wanted.name}" for wanted in inputs]
    columns = [_column(table, output), *(slopes if table.find_any(slopes) else ())]
    values = np.column_stack([table.numbers(column) for column in columns])
    rows: dict[tuple[int, ...], int] = {}
    for row, rule in enumerate(zip(*(indices for _, indices in named), strict=True)):
        if (first := rows.setdefault(rule, row)) != row:
            cause = f"{table.place(first)} already has this rule"
            raise InputError(cause, table.path, table.place(row))
        if not (np.abs(values[row]) <= ABSURD).all():
            raise InputError("this rule has no usable value", table.path, table.place(row))
    for rule, names in zip(combinations(counts), labels(counts), strict=True):
        if rule not in rows:
            missing = " and ".join(f"{f.name} {n}" for f, n in zip(inputs, names, strict=True))
            raise InputError(f"it has no rule for {missing}", table.path)
    return Rules(counts, values[[rows[rule] for rule in combinations(counts)]])


def _column(table: Table, wanted: Factor | Output) -> str:
    return table.find_any((wanted.name, wanted.column)) or wanted.name


def _functions(table: Table, column: str) -> tuple[int, list[int]]:
    """How many functions the column names, and which of them in each row."""
    cells, known = table.text(column), [key(label) for label in LABELS[max(LABELS)]]
    for row, cell in enumerate(cells):
        if key(cell) not in known:
            cause = f"{cell[:40]!r} is not one of {', '.join(LABELS[max(LABELS)])}"
            raise InputError(cause, table.path, f"{table.place(row)}, column {column!r}")
    used = {key(cell) for cell in cells}
    keys = next(filter(used.issubset, (list(map(key, names)) for names in LABELS.values())))
    return len(keys), [keys.index(key(cell)) for cell in cells]
