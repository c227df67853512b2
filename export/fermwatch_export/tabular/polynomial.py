"""Linear and quadratic models, and the choice between them and a more flexible one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Literal

import numpy as np

from fermwatch.models.card import Category
from fermwatch_device.errors import InputError
from fermwatch_device.samples import Floats
from fermwatch_export.graph import Tensor
from fermwatch_export.spectra.folds import Mask
from fermwatch_export.spectra.statistics import rmse
from fermwatch_export.tabular.experiment import Experiment, Factor
from fermwatch_export.tabular.features import Features
from fermwatch_export.tabular.trained import Trained

Kind = Literal["linear", "quadratic"]
KINDS: tuple[Kind, ...] = ("linear", "quadratic")
FOLDS, MAX_TERMS = 10, 300
MAX_SHOWN = 30  # terms of a formula
CLEARLY = 0.95  # of the linear model's error: what a quadratic one must get under
EXACT = 1e-9  # of the deviation of the values: errors below it are rounding


@dataclass(frozen=True)
class Terms:
    """Each is the product of two of the features, where the last feature is the constant 1."""

    names: list[str]
    left: Floats  # picks each term's first feature
    right: Floats

    @classmethod
    def of(cls, inputs: Sequence[Factor], kind: Kind) -> "Terms":
        features = [
            (factor, name)
            for factor in inputs
            for name in (
                [f"[{factor.name} is {each}]" for each in factor.categories]
                if isinstance(factor, Category)
                else [factor.name]
            )
        ]
        one = len(features)
        pairs = [(i, one) for i in range(one)]
        if kind == "quadratic":
            pairs += [
                (i, j)
                for i, j in combinations_with_replacement(range(one), 2)
                if not (features[i][0] is features[j][0] and isinstance(features[i][0], Category))
            ]
        names = [" × ".join(features[i][1] for i in pair if i != one) for pair in pairs]
        return cls(names, *(np.eye(one + 1)[:, side] for side in np.transpose(pairs)))

    def __call__(self, features: Floats) -> Floats:
        terms: Floats = (features @ self.left[:-1]) * (features @ self.right[:-1] + self.right[-1])
        return terms

    def trace(self, features: Tensor) -> Tensor:
        return features.affine(self.left[:-1]) * features.affine(self.right[:-1], self.right[-1])


def train(data: Experiment, kind: Kind, folds: Mask | None = None, seed: int = 0) -> Trained:
    """Raises InputError if the table has too few conditions for it."""
    encode, terms = Features(data.inputs), Terms.of(data.inputs, kind)
    if len(terms.names) > MAX_TERMS:
        raise InputError(f"a {kind} model would have over {MAX_TERMS} terms: use fewer inputs")
    design = terms(encode(data.x))
    data.require(int(np.linalg.matrix_rank(design - design.mean(axis=0))) + 2)
    folds = data.folds(FOLDS, seed) if folds is None else folds
    weights, offset = _least_squares(design, data.y)
    return Trained(
        experiment=data,
        family="polynomial",
        method=kind,
        predict=lambda x: terms(encode(x)) @ weights + offset,
        trace=lambda _, encoded: terms.trace(encoded).affine(weights, offset),
        folds=folds,
        held_out=held_out(design, data.y, folds),
        readable=tuple(
            _formula(output.name, terms.names, weights[:, i], offset[i])
            for i, output in enumerate(data.outputs)
        ),
    )


def held_out(design: Floats, y: Floats, folds: Mask) -> Floats:
    predicted = np.full_like(y, np.nan)
    for test in folds:
        weights, offset = _least_squares(design[~test], y[~test])
        predicted[test] = design[test] @ weights + offset
    return predicted


def best(data: Experiment, folds: Mask | None = None, seed: int = 0) -> Trained:
    """For each output, the linear model unless the quadratic one validates better."""
    linear = train(data, "linear", folds, seed)
    try:
        quadratic = train(data, "quadratic", linear.folds)
    except InputError:
        return linear
    floor = EXACT * data.y.std(axis=0)
    return _mixed(linear, quadratic, _errors(quadratic) < CLEARLY * _errors(linear) - floor)


def or_simpler(flexible: Trained, called: str) -> Trained:
    """For each output, a polynomial takes its place if it does as well on the same folds."""
    data = flexible.experiment
    try:
        simple = best(data, flexible.folds)
    except InputError:
        return flexible
    ours, theirs = _errors(simple), _errors(flexible)
    notes = [
        f"For {output.name}, {called} adds nothing: its held-out RMSE is {theirs[i]:.3g}, against "
        f"{ours[i]:.3g} for a {simple.method_of(i)} model. So this file holds that one."
        for i, output in enumerate(data.outputs)
        if ours[i] <= theirs[i]
    ]
    if not notes:
        return flexible
    chosen = _mixed(flexible, simple, ours <= theirs)
    formulas = [line for line, wins in zip(simple.readable, ours <= theirs, strict=True) if wins]
    if chosen is simple:
        return replace(chosen, notes=tuple(notes))
    return replace(
        chosen, notes=(*notes, *flexible.notes), readable=(*formulas, *flexible.readable)
    )


def _least_squares(design: Floats, y: Floats) -> tuple[Floats, Floats]:
    """What the rows leave open, such as an interaction on a cross, gets the smallest weights."""
    centre, mean = design.mean(axis=0), y.mean(axis=0)
    weights: Floats = np.linalg.lstsq(design - centre, y - mean, rcond=1e-8)[0]
    return weights, mean - centre @ weights


def _errors(trained: Trained) -> Floats:
    measured, predicted = trained.tested
    return np.array([rmse(errors) for errors in (predicted - measured).T])


def _mixed(first: Trained, second: Trained, take_second: Mask) -> Trained:
    """Output by output."""
    if take_second.all() or not take_second.any():
        return second if take_second.all() else first
    share = take_second.astype(float)
    kinds = ((second if taken else first).method_of(i) for i, taken in enumerate(take_second))
    lines = zip(first.readable, second.readable, take_second, strict=False)
    return replace(
        first,
        method=", ".join(kinds),
        predict=lambda x: np.where(take_second, second.predict(x), first.predict(x)),
        trace=lambda x, f: first.trace(x, f) * (1 - share) + second.trace(x, f) * share,
        held_out=np.where(take_second, second.held_out, first.held_out),
        readable=tuple(theirs if taken else ours for ours, theirs, taken in lines),
    )


def _formula(name: str, terms: Sequence[str], weights: Floats, offset: float) -> str:
    sizes = np.abs(weights)
    matter = np.flatnonzero(sizes > 1e-6 * sizes.max())
    shown = np.sort(matter[np.argsort(-sizes[matter])[:MAX_SHOWN]])
    parts = [f"{'+' if weights[i] > 0 else '−'} {sizes[i]:.4g} × {terms[i]}" for i in shown]
    if len(matter) > len(shown):
        parts.append(f"and {len(matter) - len(shown)} smaller terms")
    return f"{name} = {offset:.4g} {' '.join(parts)}, with each input scaled to run from 0 to 1"
