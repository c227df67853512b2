"""The methods that a user picks from: their candidates, and how they choose among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fermwatch_device.samples import Floats
from fermwatch_export.spectra import regressors
from fermwatch_export.spectra.folds import Integers, split
from fermwatch_export.spectra.members import Member, Name
from fermwatch_export.spectra.pretreatment import PRETREATMENTS, SNV, Pretreatment
from fermwatch_export.spectra.regressors import Candidates, Treated

Regressor = Callable[[Treated], Candidates]
Weights = dict[Name, float]


def best(residuals: dict[Name, Floats]) -> Weights:
    return {min(residuals, key=lambda name: float(residuals[name] @ residuals[name])): 1.0}


@dataclass(frozen=True)
class Method:
    recipe: dict[Regressor, Sequence[Pretreatment]]
    choose: Callable[[dict[Name, Floats]], Weights] = best  # from out-of-fold residuals

    def fit(self, x: Floats, y: Floats, groups: Integers, seed: int) -> dict[Name, Member]:
        rng = np.random.default_rng(seed)
        folds = split(groups if np.ptp(groups) else np.arange(len(y)), rng)
        candidates: dict[Name, Member] = {}
        for treatment in dict.fromkeys(t for used in self.recipe.values() for t in used):
            data = Treated(treatment, x, y, folds, rng)
            for regressor, used in self.recipe.items():
                if treatment in used:
                    candidates.update(regressor(data))
        return candidates


METHODS = {
    "auto": Method({regressors.pls: PRETREATMENTS}),
    "paper": Method({regressors.cars_gmr: [SNV]}),
    "gmr": Method({regressors.gmr: PRETREATMENTS}),
    "pls": Method({regressors.pls: PRETREATMENTS}),
    "cars-pls": Method({regressors.cars_pls: PRETREATMENTS}),
}
