"""The methods that a user picks from: their candidates, and how they choose among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import nnls

from fermwatch_device.samples import Floats
from fermwatch_export.spectra import regressors
from fermwatch_export.spectra.folds import Integers, split
from fermwatch_export.spectra.members import Member, Name, Weights
from fermwatch_export.spectra.pretreatment import MSC, PRETREATMENTS, SNV, Pretreatment
from fermwatch_export.spectra.regressors import Candidates, Treated

Regressor = Callable[[Treated], Candidates]
OWN_ERROR = 0.3
MAX_MEMBERS, MIN_WEIGHT = 10, 0.02  # each member costs time on the node
BLENDED = [treatment for treatment in PRETREATMENTS if treatment != MSC]  # MSC is much like SNV


def best(residuals: dict[Name, Floats]) -> Weights:
    return {min(residuals, key=lambda name: float(residuals[name] @ residuals[name])): 1.0}


def blend(residuals: dict[Name, Floats]) -> Weights:
    """Non-negative weights that sum to one, over the best size of each kind of candidate.

    Part of each one's error is counted as its own alone. That spreads the weight, and keeps two
    poor members from winning because their errors happened to cancel.
    """
    kinds: dict[tuple[str, str], Name] = {}
    for name in sorted(residuals, key=lambda name: float(residuals[name] @ residuals[name])):
        kinds.setdefault((name.regressor, name.pretreatment), name)
    names = list(kinds.values())
    while True:
        errors = np.column_stack([residuals[name] for name in names])
        sizes = np.linalg.norm(errors, axis=0) + 1e-100
        system = np.vstack([errors, np.diag(sizes * np.sqrt(OWN_ERROR))]) / sizes.min()
        weights = nnls(np.vstack([system, np.ones(len(names))]), np.r_[np.zeros(len(system)), 1])[0]
        weights /= weights.sum()
        kept = [i for i in np.argsort(-weights)[:MAX_MEMBERS] if weights[i] >= MIN_WEIGHT]
        if len(kept) == len(names):
            return {names[i]: float(weights[i]) for i in kept}
        names = [names[i] for i in kept]


@dataclass(frozen=True)
class Method:
    name: str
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


AUTO = Method(
    "auto",
    {
        regressors.pls: PRETREATMENTS,
        partial(regressors.gmr, counts=(4, 8), mixtures=(3,)): BLENDED,
        regressors.gaussian_process: BLENDED,
        regressors.bands: BLENDED,
        regressors.curves_on_bands: BLENDED,
    },
    blend,
)
METHODS = {
    method.name: method
    for method in (
        AUTO,
        Method("paper", {regressors.cars_gmr: [SNV]}),
        Method("gmr", {regressors.gmr: PRETREATMENTS}),
        Method("pls", {regressors.pls: PRETREATMENTS}),
        Method("cars-pls", {regressors.cars_pls: PRETREATMENTS}),
    )
}
