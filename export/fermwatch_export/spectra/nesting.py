"""Nested cross-validation: no choice that shapes a fold's model has seen that fold."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fermwatch_device.samples import Floats
from fermwatch_export.spectra.folds import FOLDS, Integers, Mask, blocks, split
from fermwatch_export.spectra.members import Blend, Member, Name, Weights, predict_each
from fermwatch_export.spectra.methods import Method

MIN_ROWS = 4  # for any fit
Progress = Callable[[Sequence[Mask]], Iterable[Mask]]
"""Wraps the list of fits, as `rich.progress.track` does."""


@dataclass(frozen=True)
class Nested:
    blend: Blend  # fitted to all rows
    folds: Mask
    held_out: Floats  # each row's prediction by the model that was built without its fold
    doubts: Floats


def cross_validate(
    method: Method, x: Floats, y: Floats, groups: Integers, seed: int, progress: Progress = iter
) -> Nested:
    """A fold's inner folds are the other outer folds. The fit that leaves out folds i and j then
    serves both, so five folds take 16 fits in place of 36.
    """
    folds = split(groups, np.random.default_rng(seed))
    inner = [_inner_folds(folds, index) for index in range(len(folds))]
    nothing = np.zeros(len(y), bool)
    pairs = [fold | other for fold, others in zip(folds, inner, strict=True) for other in others]
    whole = {left_out.tobytes(): left_out for left_out in [nothing, *folds]}
    members: dict[bytes, dict[Name, Member]] = {}
    errors: dict[bytes, dict[Name, Floats]] = {}
    for left_out in progress(list((whole | {pair.tobytes(): pair for pair in pairs}).values())):
        fitted = method.fit(x[~left_out], y[~left_out], groups[~left_out], seed)
        columns = np.zeros((len(fitted), len(y)))
        columns[:, left_out] = predict_each(fitted.values(), x[left_out]).T - y[left_out]
        errors[left_out.tobytes()] = dict(zip(fitted, columns, strict=True))
        if left_out.tobytes() in whole:
            members[left_out.tobytes()] = fitted

    def residuals(fold: Mask, others: Mask) -> dict[Name, Floats]:
        fits = [(errors[(fold | other).tobytes()], other) for other in others]
        return {
            name: np.concatenate([fit[name][other] for fit, other in fits])
            for name in members[fold.tobytes()]
            if all(name in fit for fit, _ in fits)
        }

    def blend(fold: Mask, weights: Weights) -> Blend:
        return Blend({name: members[fold.tobytes()][name] for name in weights}, weights)

    held_out, doubts = np.empty((2, len(y)))
    for fold, others in zip(folds, inner, strict=True):
        chosen = blend(fold, method.choose(residuals(fold, others)))
        held_out[fold], doubts[fold] = chosen.predict(x[fold])
    final = blend(nothing, method.choose(residuals(nothing, folds)))
    return Nested(final, folds, held_out, doubts)


def _inner_folds(folds: Mask, index: int) -> Mask:
    others = np.delete(folds, index, axis=0)
    if (~(others | folds[index])).sum(1).min() >= MIN_ROWS:
        return others
    # Little but one group is left to choose on. Stretches of rows keep most scans together.
    inner = np.zeros((FOLDS, len(folds[index])), bool)
    inner[:, ~folds[index]] = blocks(np.flatnonzero(~folds[index]))
    return inner
