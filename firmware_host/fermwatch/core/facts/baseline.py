"""The level at which a batch began, from which `rise` and `rise_high` count."""

import math
from statistics import median

from msgspec import Struct

from fermwatch.config.vessel import Limits
from fermwatch.core.facts.trace import Band
from fermwatch_device.durations import DAY, HOUR, MINUTE

Bounds = dict[str, float]
"""The limits in force, by the suffix of their alarms."""

ENOUGH = 5  # values, so that no single bad reading sets it
LEARNING = 30 * MINUTE  # it is the median of this long
STEP = 2 * MINUTE  # between the values that are kept for that
MIXING = 2 * HOUR  # for which what was in the vessel may still be mixing with the batch
RISEN = 10 * MINUTE  # past `rise`, after which that is no passing mixture
LEAP = 2  # times `rise`: a change that slurry does not make in minutes
WAY_BACK = 0.25  # from acid to the baseline, at which the probe is in slurry again


class Baseline(Struct):
    """Its times are ages of the batch, in seconds."""

    value: float | None = None
    given: bool = False  # by the user, as the pH of the beer
    first: float | None = None  # the age at the first value of any kind
    entered: float | None = None  # the age at the first value that can be of the batch itself
    values: list[float] = []  # since then
    lower: int = 0  # values in a row that are well under it
    lower_since: float = 0.0
    higher: int = 0  # values in a row that are a leap above it
    last_near: float = 0.0  # the age at the last value that had not risen from it
    in_acid: bool = False  # at the last value
    risen_since: float | None = None  # the age since which it has been past `rise`
    has_risen: bool = False  # so it is never learnt again, which would clear the bad news

    def take(self, limits: Limits, age: float, value: float) -> None:
        if self.first is None:
            self.first = age
        self.in_acid = value < lowest_credible(limits, self.value, self.in_acid)
        self._notice_rise(limits, age, value)
        if self.in_acid or not can_be_baseline(limits, value):
            return
        if self.entered is None:
            if self.value is not None and age > self.first and value >= self.value + _rise(limits):
                return  # rinse water is still mixing with the slurry
            self.entered = age
        if self.given:
            return
        if self._was_elsewhere(limits, age, age - self.entered, value):
            self.entered, self.values, self.lower = age, [], 0
        elif self._was_in_acid(limits, age, value):
            self.entered, self.values, self.value, self.higher = age, [], value, 0
        count = len(self.values)
        if count < ENOUGH or count * STEP <= age - self.entered < LEARNING:
            self.values.append(value)
            if count + 1 >= ENOUGH:
                self.value = median(self.values)

    def is_settled(self, age: float) -> bool:
        return self.value is not None and self.entered is not None and age > self.entered + DAY

    def _notice_rise(self, limits: Limits, age: float, value: float) -> None:
        """Slurry takes its time to pass `rise`, where rinse water leaps over it."""
        if self.value is None or not 0 <= value - self.value - _rise(limits) < _rise(limits):
            self.risen_since = None
        elif self.risen_since is None:
            self.risen_since = age
        elif age - self.risen_since >= RISEN and age - (self.entered or 0.0) >= MIXING:
            self.has_risen = True

    def _was_elsewhere(self, limits: Limits, age: float, known_for: float, value: float) -> bool:
        """Whether it has fallen too far, and too soon or too fast, to be the dip of day one."""
        if self.value is None or limits.baseline_high is None or age >= DAY or self.has_risen:
            return False
        step = _rise(limits) / 3
        under = self.value - value - step - _rise(limits) * age / DAY
        if not self.lower:
            self.lower_since = age
        self.lower = self.lower + 1 if under > 0 else 0
        abrupt = under > step and (self.lower == ENOUGH or age - self.lower_since <= LEARNING)
        return self.lower >= ENOUGH and (known_for < MIXING or abrupt)

    def _was_in_acid(self, limits: Limits, age: float, value: float) -> bool:
        """Whether it has leapt up from a level that a weak sanitiser has too."""
        if self.value is None or not may_be_acid(limits, self.value):
            return False
        if value < self.value + _rise(limits) / 3:
            self.last_near = age
        sudden = self.higher > 0 or age - self.last_near <= LEARNING
        leapt = sudden and value >= self.value + LEAP * _rise(limits)
        self.higher = self.higher + 1 if leapt else 0
        return self.higher > 1  # no lone spike, and yet before a limit alarm's delay is over


def _rise(limits: Limits) -> float:
    return limits.rise or limits.rise_high or 0.0


def can_be_baseline(limits: Limits, value: float) -> bool:
    above = limits.baseline_low is None or value >= limits.baseline_low
    return above and (limits.baseline_high is None or value <= limits.baseline_high)


def may_be_acid(limits: Limits, value: float) -> bool:
    """Whether it is so low that only a sour beer or a weak sanitiser has it."""
    return value < _weakest_acid(limits)


def _weakest_acid(limits: Limits) -> float:
    return -math.inf if limits.baseline_low is None else limits.baseline_low + LEAP * _rise(limits)


def lowest_credible(limits: Limits, baseline: float | None, in_acid: bool = False) -> float:
    """Under this, the probe is in acid, and not in the batch that began at `baseline`.

    A probe that is `in_acid` must come a part of the way back, so that noise does not end that.
    """
    if limits.baseline_low is None:
        return -math.inf
    if baseline is None:
        return limits.baseline_low
    lowest = max(limits.baseline_low, min(baseline - _rise(limits), _weakest_acid(limits)))
    return round(lowest + WAY_BACK * (baseline - lowest) if in_acid else lowest, 9)


def bounds_of(limits: Limits, baseline: float | None) -> Bounds:
    given = {
        "low_low": limits.low_low,
        "low": limits.low,
        "high": limits.high,
        "high_high": limits.high_high,
    }
    bounds = {suffix: bound for suffix, bound in given.items() if bound is not None}
    for suffix, rise in (("high", limits.rise), ("high_high", limits.rise_high)):
        if rise is None:
            continue
        if baseline is not None:
            bound = round(baseline + rise, 9)
        elif limits.baseline_high is not None:
            # With no baseline, a value that cannot be one is suspect, and the outer limit counts
            # from the highest that can.
            bound = limits.baseline_high + (rise if suffix == "high_high" else 0.0)
        else:
            continue
        bounds[suffix] = min(bounds.get(suffix, math.inf), bound)
    return bounds


def inside_all(bounds: Bounds) -> Band:
    """The nearest limit on each side."""
    lows = (bound for suffix, bound in bounds.items() if "low" in suffix)
    highs = (bound for suffix, bound in bounds.items() if "high" in suffix)
    return max(lows, default=-math.inf), min(highs, default=math.inf)


def is_beyond(suffix: str, value: float, bound: float) -> bool:
    return value >= bound if "high" in suffix else value <= bound
