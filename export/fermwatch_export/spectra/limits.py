"""The warning limits of T² and Q, from spectra that were held out."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from fermwatch_device.samples import Floats
from fermwatch_export.spectra.ageing import CHANGES, states
from fermwatch_export.spectra.domain import MAX_COMPONENTS, REJECT, Domain, fit_axes, noise_weights
from fermwatch_export.spectra.folds import Mask, blocks
from fermwatch_export.spectra.training_set import TrainingSet

FALSE_WARNINGS = 0.001  # the share of usual spectra that may get a warning
SPOILED = 10 * REJECT  # times a limit
MAX_SPOILED = 2  # rows of one group; if more are that far out, the process was different
MAX_REFUSED = 0.25  # of the groups; if more are strange to the others, that is how groups differ
GROSS = 10  # times the 90 % quantile: a score above it is an outlier
ROOM = 2.0  # the limits are at least this many times the distances of sound but refused rows


class FittedDomain(NamedTuple):
    domain: Domain
    distances: Floats  # held out, by state of the instrument and by row
    refused: Mask  # rows to which the model of their fold would have given no value


def fit_domain(training: TrainingSet, folds: Mask) -> FittedDomain:
    """Held-out distances set the limits, since those of rows within a PCA are too small.

    Instruments and media drift, so stretches of consecutive rows are held out as well, and the
    wider limit holds. So does the widest under the changes of ageing. A spoiled spectrum is left
    out: it would become an axis of its own, and teach the checks to let its like pass.
    """
    groups, sound = training.groups, np.ones(len(training.y), bool)
    domain, held_out = _hold_out(training, folds, sound)
    far = _strangeness(domain, held_out, folds, sound) > SPOILED
    if (spoiled := far & (np.bincount(groups, far)[groups] <= MAX_SPOILED)).any():
        sound = ~spoiled
        domain, held_out = _hold_out(training, folds, sound)
    refused = _strangeness(domain, held_out, folds, sound) > REJECT
    if np.average(refused, weights=1 / np.bincount(groups)[groups]) > MAX_REFUSED:
        refused[:] = False
    limits = _limits(domain, held_out[:, :, sound & ~refused])
    own = domain.distances(training.spectra[sound & refused]).max(0, initial=0)
    limits = np.maximum(limits, ROOM * own)
    domain = replace(domain, limits=limits, ends=training.ends)
    return FittedDomain(domain, held_out[0] / limits, refused)


def _hold_out(training: TrainingSet, folds: Mask, sound: Mask) -> tuple[Domain, Floats]:
    """The axes of all sound rows, and the distances by kind of fold, by state and by row."""
    x, y, layout = training.spectra, training.y, training.layout
    components = int(np.clip(min(len(x) // 6, x.shape[1] // 3), 1, MAX_COMPONENTS))
    weights = noise_weights(x[sound], layout)
    held_out = np.empty((2, 1 + CHANGES, len(x), 2))
    for distances, masks in zip(held_out, (folds, blocks(training.groups)), strict=True):
        for fold in masks:
            others = fit_axes(x[sound & ~fold], y[sound & ~fold], weights, layout, components)
            distances[:, fold] = [others.distances(state) for state in states(x[fold], layout)]
    return fit_axes(x[sound], y[sound], weights, layout, components), held_out


def _strangeness(domain: Domain, held_out: Floats, folds: Mask, sound: Mask) -> Floats:
    """Each row's larger distance, as a multiple of the limits that the other folds give."""
    multiples = np.empty(len(sound))
    for fold in folds:
        limits = _limits(domain, held_out[:, :, sound & ~fold])
        multiples[fold] = (held_out[0, 0, fold] / limits).max(1)
    return multiples


def _limits(domain: Domain, held_out: Floats) -> Floats:
    floors = [1.0, 1e-9 * domain.variances[0]]  # without noise, Q is rounding error
    limits: Floats = np.maximum(np.apply_along_axis(warning_limit, 2, held_out).max((0, 1)), floors)
    return limits


def warning_limit(scores: Floats) -> float:
    """From the scaled chi-squared with the same mean and variance (Nomikos and MacGregor 1995).

    Gross outliers are set aside first, or one spoiled spectrum would switch the check off.
    """
    usual = scores[scores <= GROSS * np.quantile(scores, 0.9, method="lower")] + 1e-100
    freedom = 2 / max(usual.var() / usual.mean() ** 2, 1e-2)
    return float(usual.mean() * chdtri(freedom, FALSE_WARNINGS) / freedom)
