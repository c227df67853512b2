"""Whether a hydrometer that stands still shows a finished beer.

It also stands still when it hangs in dried foam, or when a bridge repeats its last message.
"""

from collections.abc import Sequence
from itertools import pairwise

from fermwatch.config.gravity import GravitySettings
from fermwatch.core.gravity.course import Point, Progress, level_at
from fermwatch_device.durations import DAY, HOUR

LEAST_FALL = 2.0  # °P that the probe must have followed
LAST_STRETCH = 0.9, 0.15  # °P above the final gravity: three steps of a common hydrometer
TAPERED = 0.4  # of the pace in the middle half of the fall: the most, in the last stretch
LONGEST_STEP = 3 * HOUR  # of a gap between points, only this much counts as seen
REPEATING = DAY  # with no change in any of an instrument's values
AGREES, DIFFERS = 0.5, 1.0  # °P between a gravity by hand and the probe's
CONFIRMS_AFTER = DAY  # from when the probe came to rest: a falling beer has left it by then


def doubt_on_finish(
    points: Sequence[Point], progress: Progress, settings: GravitySettings, unchanged: float
) -> str | None:
    """The first piece of evidence that is missing, in words.

    `unchanged` is the seconds for which all values of the probe's instrument have repeated.
    """
    fall = level_at(points, points[0][0]) - progress.gravity
    attenuation, most = progress.attenuation, settings.attenuation + settings.tolerance
    if unchanged >= REPEATING:
        return "all of its values have only repeated for a day or more"
    if attenuation is not None and attenuation > most:
        return f"that would be {attenuation:.0f} % attenuation"
    if fall < LEAST_FALL:
        return "it has not seen the gravity fall"
    if not _has_tapered(points, progress.gravity, fall):
        return "it stopped suddenly, and a fermentation slows down first"
    return None


def check_by_hand(
    by_probe: Sequence[Point], by_lab: Sequence[Point], gravity: float
) -> tuple[float, bool]:
    """For a probe that rests at `gravity`, and the latest gravity by hand from that time.

    Gives the °P between the two, or 0 if there is none, and whether it confirms the probe.
    """
    resting_since = _reached(by_probe, gravity + LAST_STRETCH[1])
    if not by_lab or by_lab[-1][0] < resting_since:
        return 0.0, False
    age, value = by_lab[-1]
    difference = abs(value - gravity)
    return difference, difference <= AGREES and age - resting_since >= CONFIRMS_AFTER


def _has_tapered(points: Sequence[Point], final: float, fall: float) -> bool:
    middle = _reached(points, final + fall / 4) - _reached(points, final + 3 * fall / 4)
    start, end = (_reached(points, final + left) for left in LAST_STRETCH)
    ages = [age for age, _ in points if start <= age <= end]
    last = sum(min(later - age, LONGEST_STEP) for age, later in pairwise(ages))
    if not middle or not last:
        return False
    return (LAST_STRETCH[0] - LAST_STRETCH[1]) / last <= TAPERED * fall / 2 / middle


def _reached(points: Sequence[Point], gravity: float) -> float:
    """The age at which it first was this low."""
    ages = (age for age, value in points if value <= gravity and level_at(points, age) <= gravity)
    return next(ages, points[-1][0])
