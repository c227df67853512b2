"""When a fermentation will finish, by weighing thousands of possible curves against its gravity.

Each curve is a logistic fall with a slow tail, as when maltotriose goes last. Time runs from 0 at
the batch's start to 1 at its last gravity, so that the same curves serve an ale and a lager.
"""

from collections.abc import Sequence
from functools import cache
from random import Random
from statistics import NormalDist

import numpy as np

from fermwatch.core.gravity.course import Point, level_at
from fermwatch_device.samples import Floats

CURVES, DRAWS, POINTS = 6000, 400, 12
LEFT = 0.3  # °P above its final gravity, at which a batch counts as finished
EARLIEST = 20.0  # percent of attenuation, before which any curve would fit
MISFIT = 0.03  # of the original gravity: how far a real batch departs from any smooth curve
NO_FIT = 5 * MISFIT
ATTENUATION_SPREAD = 6.0  # points by which a batch's attenuation differs from the usual one
SURPRISE = 0.17  # the spread of the finish, as a share of its age, for what no curve foresees
AHEAD = 0.5, 12, 120  # the earliest and latest finish that is tried, and how many


def finishing_age(
    points: Sequence[Point], original: float, usual_attenuation: float
) -> tuple[float, float, float] | None:
    """The batch's age at its finish, with the bounds of a 95 % interval.

    None if it is too soon, or no curve fits.
    """
    span = points[-1][0]
    if len(points) < 3 or 100 * (1 - level_at(points, span) / original) < EARLIEST:
        return None
    ages = np.array([age for age, _ in points])
    picks = sorted(set(np.searchsorted(ages, np.linspace(0, span, POINTS + 1)[1:]).tolist()))
    fallen = np.array([1 - level_at(points, age) / original for age in ages[picks].tolist()])

    # Each curve's height has a normal prior, so it can be fitted and integrated out at once.
    shapes = _shapes(ages[picks] / span, _library())
    prior, usual = (ATTENUATION_SPREAD / 100) ** -2, usual_attenuation / 100
    information = (shapes**2).sum(axis=1) / MISFIT**2 + prior
    height = (shapes @ fallen / MISFIT**2 + prior * usual) / information
    evidence = (height**2 * information - np.log(information)) / 2
    best = evidence.argmax()
    if np.abs(height[best] * shapes[best] - fallen).max() > NO_FIT:
        return None
    weights = np.cumsum(np.exp(evidence - evidence.max()))
    drawn = np.searchsorted(weights, (np.arange(DRAWS) + 0.5) / DRAWS * weights[-1])

    ahead = np.geomspace(*AHEAD)
    left = original * height[drawn, None] * (1 - _shapes(ahead, _library()[:, drawn]))
    finish = ahead[np.minimum((left > LEFT).sum(axis=1), len(ahead) - 1)]
    finish = np.sort(span * finish * _surprises())
    value, lower, upper = (float(finish[int(share * DRAWS)]) for share in (0.5, 0.025, 0.975))
    return value, lower, upper


@cache
def _surprises() -> Floats:
    """Even quantiles, shuffled. Random draws would give every forecast the same small bias.

    numpy's `random`, like its `unique` and `quantile`, would cost a node some MB.
    """
    logs = [NormalDist(0, SURPRISE).inv_cdf((n + 0.5) / DRAWS) for n in range(DRAWS)]
    Random(1).shuffle(logs)
    return np.exp(logs)


def _shapes(times: Floats, library: Floats) -> Floats:
    """The share of its whole fall that each curve has made, a curve a row."""
    middle, steepness, tail, tail_time = library[:, :, None]
    logistic, at_start = (1 / (1 + np.exp(steepness * (1 - t / middle))) for t in (times, 0.0))
    main = (logistic - at_start) / (1 - at_start)
    late = 1 - np.exp(-np.maximum(times - middle, 0) / (tail_time * middle))
    shapes: Floats = (1 - tail) * main + tail * late
    return shapes


@cache
def _library() -> Floats:
    """A column for each curve: the time of its middle, its steepness, its tail's share and time."""
    # Multiples of irrational numbers fill the space more evenly than random ones.
    draw = np.sqrt([[2], [3], [5], [7]]) * np.arange(CURVES) % 1
    least, most = np.array([[0.05], [3], [0.01], [0.1]]), np.array([[3], [12], [0.3], [0.5]])
    library: Floats = least * (most / least) ** draw
    return library
