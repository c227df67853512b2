"""Widens intervals for the sudden turns that smooth curves cannot foresee."""

from fermwatch.core.growth.curve import Interval, LogCurve

_TIME_WIDER = 0.8, 1.5  # the factors on the bounds, by which they hold for diauxic growth too
_ABRUPT = 0.15  # of the earliest time at which smooth slowing would end growth
_LINGERING = 1.25  # of the latest
_LATELY = 0.1  # of the batch's age
_SLOPE_ERRORS = 2  # standard errors of the latest slope
_RATE_WIDER = 0.8, 1.1  # the factors on the bounds of a rate


def with_change_of_substrate(hours: Interval) -> Interval:
    """For the time to a target. A culture may pause, and then grow again on something else."""
    value, lower, upper = hours
    sooner, later = _TIME_WIDER
    return value, lower * sooner, upper * later


def with_abrupt_stop(hours: Interval) -> Interval:
    """For the time to the plateau. A substrate can run out with almost no warning."""
    value, lower, upper = hours
    return value, lower * _ABRUPT, upper * _LINGERING


def with_latest_slope(rate: Interval, curve: LogCurve) -> Interval:
    """No smooth curve follows a sudden stop or a second growth, so the bounds take in the slope."""
    value, lower, upper = rate
    slope, error = curve.slope(_LATELY * (curve.hours[-1] - curve.hours[0]))
    slower, faster = _RATE_WIDER
    margin = _SLOPE_ERRORS * error
    return value, min(slower * lower, slope - margin), max(faster * upper, slope + margin)
