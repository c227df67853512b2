"""Chooses the way to learn a fuzzy system from an experiment, and validates all of that way."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod

import msgspec
import numpy as np

from fermwatch.models.card import Number
from fermwatch_device.errors import InputError
from fermwatch_device.samples import Floats
from fermwatch_export.fis import anfis
from fermwatch_export.fis.cross import Cross, find_cross
from fermwatch_export.fis.partition import Partition
from fermwatch_export.fis.rules import Rules, in_words
from fermwatch_export.fis.stored import Stored
from fermwatch_export.fis.sugeno import Counts, Sugeno
from fermwatch_export.spectra.folds import Mask
from fermwatch_export.tabular import polynomial
from fermwatch_export.tabular.experiment import Experiment
from fermwatch_export.tabular.trained import Trained

MAX_INPUTS = 4
MAX_CONDITIONS = 5000
FOLDS = 10
ASSAY_NOISE, CURVE_NOISE = 0.01, 0.15  # how closely given rules follow the points, and the curves
OFF_CROSS = "The data forms a cross. Away from it the values rest on the rules alone, untested."
OFF_CROSS_WITHOUT_RULES = "The data forms a cross. Away from it the values are untested."
NOT_IN_USE = "The fuzzy system below is not in use. `--method anfis` uses it."
GIVEN = (
    "The rules were given, so no row could be held out from them. If they were written with this "
    "data in view, the held-out error is too low and the interval too narrow."
)

Learner = Callable[[Floats, Floats], Sugeno]


@dataclass(frozen=True)
class Recipe:
    order: int = 0
    counts: Counts | None = None
    two_stage: bool | None = None  # None: if the data forms a cross
    rules: Rules | None = None
    spans: Mapping[str, Sequence[float]] = field(default_factory=dict)  # of the rules' labels
    loose: bool = False
    seed: int = 0


def train(data: Experiment, recipe: Recipe) -> tuple[Sugeno, Trained]:
    """Each fold repeats every choice, so the held-out error owes nothing to the rows it is from."""
    method, notes, learn = learner(data, recipe)
    few = data.conditions.max() < 2 * FOLDS
    folds = data.folds(2 * FOLDS if few else FOLDS, recipe.seed)
    held_out = np.empty_like(data.y)
    for test in folds:
        held_out[test, 0] = learn(data.x[~test], data.y[~test, 0]).predict(data.x[test])
    system = learn(data.x, data.y[:, 0])
    return system, describe(system, data, method, folds, held_out, notes)


def or_simpler(fuzzy: Trained) -> Trained:
    """A polynomial, if it validates as well. The rules stay on its card, to be read and edited."""
    chosen = polynomial.or_simpler(fuzzy, "the fuzzy system")
    if chosen is fuzzy:
        return fuzzy
    notes = (*chosen.notes, *([OFF_CROSS_WITHOUT_RULES] if OFF_CROSS in fuzzy.notes else []))
    readable = (*chosen.readable, NOT_IN_USE, *fuzzy.readable)
    return replace(chosen, notes=notes, readable=readable, parameters=fuzzy.parameters)


def describe(
    system: Sugeno,
    data: Experiment,
    method: str,
    folds: Mask,
    held_out: Floats,
    notes: tuple[str, ...],
) -> Trained:
    return Trained(
        experiment=data,
        family="fis",
        method=method,
        predict=lambda x: system.predict(x)[:, None],
        trace=lambda x, _: system.trace(x),
        folds=folds,
        held_out=held_out,
        notes=notes,
        readable=tuple(in_words(system, data.inputs, data.outputs[0])),
        parameters=msgspec.json.encode(Stored.of(system, data, folds, held_out, notes)),
    )


def learner(data: Experiment, recipe: Recipe) -> tuple[str, tuple[str, ...], Learner]:
    """The method's name, what users must know of it, and the function that fits any rows by it."""
    _check(data, recipe)
    levels = [np.unique(column) for column in data.x.T]
    cross = find_cross(data.x) if recipe.two_stage is not False and not recipe.order else None
    if recipe.two_stage and not cross:
        raise InputError(
            "--two-stage needs order 0 and a cross: two inputs, each varied over "
            "four values or more while the other was held at one value"
        )

    def learn(x: Floats, y: Floats) -> Sugeno:
        x, condition = np.unique(x, axis=0, return_inverse=True)
        y = np.bincount(condition, y) / np.bincount(condition)
        if recipe.rules:
            return _follow_rules(x, y, data, recipe, recipe.rules, cross)
        if cross:
            return cross.join(cross.curves(x, y, levels, recipe.counts), y)
        return anfis.fit(x, y, levels, recipe.order, recipe.counts)

    method = "two-stage ANFIS" if cross else "ANFIS"
    method += " with given rules" if recipe.rules else f" of order {recipe.order}"
    notes = (*([OFF_CROSS] if find_cross(data.x) else []), *([GIVEN] if recipe.rules else []))
    return method, notes, learn


def _follow_rules(
    x: Floats, y: Floats, data: Experiment, recipe: Recipe, rules: Rules, cross: Cross | None
) -> Sugeno:
    levels = [np.unique(column) for column in data.x.T]
    noise = np.full(len(y), ASSAY_NOISE)
    if cross:  # the curves keep the surface from bending between the points just to meet them
        between, values = cross.along(cross.curves(x, y, levels, None), levels)
        x, y = np.vstack([x, between]), np.concatenate([y, values])
        noise = np.concatenate([noise, np.full(len(values), CURVE_NOISE)])
    noise *= np.maximum(np.abs(y), np.abs(y).mean() / 3 or 1)
    spans = [
        np.array(recipe.spans.get(f.name, own)) for f, own in zip(data.inputs, levels, strict=True)
    ]
    partition = Partition(spans, rules.counts, recipe.loose)
    return anfis.fit_functions(x, y, noise, rules.consequents, partition, recipe.seed)


def _check(data: Experiment, recipe: Recipe) -> None:
    names = [factor.name for factor in data.inputs]
    if len(names) > MAX_INPUTS or len(data.outputs) != 1:
        raise InputError(f"fis takes one target and up to {MAX_INPUTS} inputs; ann takes more")
    for factor in data.inputs:
        if not isinstance(factor, Number):
            cause = f"column {factor.column!r} holds names, and fis takes numbers; ann takes both"
            raise InputError(cause)
    data.require(2 * len(names) + 2)
    if data.conditions.max() >= MAX_CONDITIONS:
        raise InputError(f"fis takes up to {MAX_CONDITIONS} different conditions; ann takes more")
    if recipe.rules and (recipe.counts or recipe.order):
        raise InputError("--rules fixes the functions' number and the order: leave those out")
    if not recipe.rules and (recipe.spans or recipe.loose):
        raise InputError("--span and --loose go with --rules")
    if stray := set(recipe.spans).difference(names):
        raise InputError(f"--span {min(stray)}: the inputs are {', '.join(names)}")
    counts = recipe.counts or (2,) * len(names)
    if len(counts) != len(names) or not all(2 <= n <= anfis.MAX_FUNCTIONS for n in counts):
        raise InputError(f"--functions takes 2 to {anfis.MAX_FUNCTIONS}, once or for each input")
    if prod(counts) * (1 + recipe.order * len(names)) > anfis.MAX_CONSEQUENTS:
        raise InputError(f"these rules would hold over {anfis.MAX_CONSEQUENTS} numbers: use fewer")
