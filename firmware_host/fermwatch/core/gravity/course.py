"""What a batch's gravity so far says. Times are its age in seconds, and gravity is in °P."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from math import inf
from statistics import median
from typing import Literal, NamedTuple

from fermwatch.config.gravity import GravitySettings
from fermwatch_device.durations import DAY, HOUR, spoken

Point = tuple[float, float]
Phase = Literal["lag", "fermenting", "stuck", "finished"]

ORIGINAL_WITHIN = 12 * HOUR  # of the batch's start, a gravity still counts as the original one
SMOOTHING = 1.5 * HOUR  # bubbles lift a floating hydrometer for a while
THINNEST = 4.0  # °P: no wort starts lower
BEGUN = 5.0  # percent of attenuation
STOPPED = 0.2  # °P a day: less than one step of a common hydrometer in 36 hours
MOVED, MOVED_FOR = 0.5, 6 * HOUR  # °P from where it stopped: more than a probe wanders
FINISHED_AFTER, FINISHED_CHANGE = 2 * DAY, 0.26  # °P in all, over that time or longer
DRY = 3.0  # °P, at or below which no beer is stuck
SWEET = 5.0  # °P, above which a stop is stuck even if the original gravity is unknown


class Progress(NamedTuple):
    gravity: float
    original: float | None
    attenuation: float | None  # apparent, in percent
    phase: Phase | None
    trouble: str | None  # why it is stuck, in words
    stop: float | None  # the gravity at which it was found stuck or finished
    doubt: str | None = None  # why a stop that looks like the finish is not believed


def original_gravity(points: Sequence[Point]) -> float | None:
    early = [level_at(points, age) for age, _ in points if age <= ORIGINAL_WITHIN]
    return max(early) if early and max(early) >= THINNEST else None


def level_at(points: Sequence[Point], age: float) -> float:
    """The median around a point's age."""
    first = bisect_left(points, (age - SMOOTHING, -inf))
    last = bisect_right(points, (age + SMOOTHING, inf))
    return median(value for _, value in points[first:last])


def assess(
    points: Sequence[Point], original: float | None, settings: GravitySettings, stop: float | None
) -> Progress:
    """`stop` is the gravity at which it was found stuck or finished, if it has been."""
    age = points[-1][0]
    gravity = level_at(points, age)
    attenuation = None if original is None else 100 * (1 - gravity / original)
    lately = median(value for time, value in points if age - time <= MOVED_FOR)
    stop = stop if stop is not None and abs(lately - stop) < MOVED else None
    enough = settings.attenuation - settings.tolerance
    highest_end = SWEET if original is None else max(DRY, original * (1 - enough / 100))
    too_high = (gravity if stop is None else stop) > highest_end
    fall, is_flat = _daily_fall(points, settings.stuck_after), _is_flat(points)
    if stop is not None:
        fall, is_flat = 0.0, True
    phase: Phase | None = None
    trouble = None
    if attenuation is not None and attenuation < BEGUN:
        phase = "lag"
        if age >= settings.max_lag:
            trouble = f"No fermentation after {spoken(age)}: the gravity is still {gravity:.1f} °P"
    elif too_high and fall is not None and fall < STOPPED:
        trouble = f"The gravity has stopped at {gravity:.1f} °P"
        if attenuation is not None:
            trouble += f", which is only {attenuation:.0f} % attenuation"
    elif not too_high and is_flat:
        phase = "finished"
    elif attenuation is not None or (fall or 0.0) >= STOPPED:
        phase = "fermenting"
    if attenuation is None and age < settings.max_lag:
        trouble = None
    if phase == "finished" or (trouble and phase != "lag"):
        stop = gravity if stop is None else stop
    return Progress(gravity, original, attenuation, "stuck" if trouble else phase, trouble, stop)


def _daily_fall(points: Sequence[Point], span: float) -> float | None:
    """In °P a day, over the last `span` or more."""
    newest, before = points[-1][0], _age_before(points, span)
    if before is None:
        return None
    return (level_at(points, before) - level_at(points, newest)) / (newest - before) * DAY


def _is_flat(points: Sequence[Point]) -> bool:
    if (before := _age_before(points, FINISHED_AFTER)) is None:
        return False
    return abs(level_at(points, before) - level_at(points, points[-1][0])) <= FINISHED_CHANGE


def _age_before(points: Sequence[Point], span: float) -> float | None:
    """That of the last point which is at least `span` older than the newest."""
    return next((age for age, _ in reversed(points) if points[-1][0] - age >= span), None)
