"""Builds `builtin:beta-glucosidase`.

The figures are from "A Neuro-Fuzzy Technique for the Modeling of β-Glucosidase Activity from
Agaricus bisporus", Tables 1 and 2. The activities were measured by Ašić et al. (2015).
"""

import hashlib
from pathlib import Path

import numpy as np

from fermwatch.models.card import Number, Output
from fermwatch_export.fis.rules import Rules
from fermwatch_export.fis.training import Recipe, describe, train
from fermwatch_export.tabular.experiment import Experiment
from fermwatch_export.tabular.model_file import relative_errors, save

POINTS = np.array(  # pH, °C, U
    [
        [3.5, 37, 0.829],
        [4.5, 37, 1.51],
        [5.5, 37, 0.8],
        [6.5, 37, 0.6],
        [7.5, 37, 0.42],
        [5.5, 30, 0.83],
        [5.5, 40, 0.99],
        [5.5, 50, 2.15],
        [5.5, 60, 2.1],
        [5.5, 70, 1.29],
    ]
)
SINGLETONS = np.array([0.12, 0.5, 1.25, 2.25, 2.75])
TABLE = np.array(  # which singleton, from 1: temperature down, pH across
    [[2, 3, 1, 1, 1], [3, 4, 2, 2, 1], [4, 5, 2, 2, 2], [3, 4, 2, 1, 1], [2, 3, 1, 1, 1]]
)
SPANS = {"ph": (3.0, 12.0), "temperature": (25.0, 85.0)}  # of the curves that the rules describe


def build(path: Path) -> None:
    x, y = POINTS[:, :2], POINTS[:, 2:]
    inputs = Number("ph", "", 3.5, 7.5), Number("temperature", "°C", 30.0, 70.0)
    digest = hashlib.sha256(POINTS.astype("<f8").tobytes()).hexdigest()
    data = Experiment(inputs, (Output("enzyme_activity", "U", {}),), x, y, digest)
    rules = Rules((5, 5), SINGLETONS[TABLE.T - 1].reshape(-1, 1))
    system, trained = train(data, Recipe(rules=rules, spans=SPANS, loose=True))
    fit, left_out = relative_errors(y, trained.predict(x)), relative_errors(*trained.tested)
    notes = (
        "It rests on ten published points from one mushroom enzyme, the β-glucosidase of Agaricus "
        "bisporus (Ašić et al. 2015). Another enzyme needs its own model.",
        f"It fits them to {fit.mean():.1f} % on average and {fit.max():.1f} % at worst. That is a "
        f"fit, not a validation: leaving out one point at a time, it is {left_out.mean():.0f} % "
        "off on average, and the interval rests on that.",
        *trained.notes,
    )
    save(describe(system, data, trained.method, trained.folds, trained.held_out, notes), path)
