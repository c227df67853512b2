"""Decides between lag, growth and the stationary phase."""

import math
from statistics import median

import numpy as np

from fermwatch.config.growth import GrowthSettings
from fermwatch.core.growth.curve import Array, LogCurve
from fermwatch.core.growth.state import GrowthState, Phase

_SETTING_IN = 1.3  # the factor by which values have surely risen in the second half of a lag
_RECENT_SHARES = 0.15, 0.25, 0.35, 0.5  # of the time that growth has lasted: spans for a slope
_LITTLE = 0.2  # the gain in log biomass, in as long again, under which growth has stopped
_CLEAR = 2.5  # times a probe's usual fall from one point to the next, by which growth must rise


def next_phase(state: GrowthState, settings: GrowthSettings, curve: LogCurve) -> Phase | None:
    """Growth ends on the rate and begins again on the level, so the two cannot flicker."""
    phase, hours, logs = state.growth.phase, curve.hours, curve.logs
    rise = math.log1p(settings.min_rise)
    if phase == "growth":
        if not _has_stopped(curve, state.began, state.doubted):
            return phase
        state.plateau = median(state.values[-3:])
        return "stationary"
    level = float(np.min(logs[-2:] - 2 * curve.noise[-2:]))
    if phase == "stationary":
        grows = level > math.log(state.plateau * state.scale) + rise and not _has_stopped(
            curve, state.began
        )
        return "growth" if grows else phase
    # Growth starts from the first level, or from a lower one that two points agree on.
    ceilings = logs + curve.noise
    start = min(np.maximum(ceilings[:-1], ceilings[1:]).min(), ceilings[0])
    if level > start + rise and math.exp(level) - math.exp(start) > _CLEAR * _jitter(state, logs):
        state.began = float(hours[ceilings <= start + rise / 2][-1])
        return "growth"
    slope, error = curve.slope(math.inf)
    return "lag" if phase or (hours[-1] - hours[0] >= 1 and slope < 2 * error) else None


def is_rising(curve: LogCurve) -> bool:
    """Whether growth is setting in, though it has yet to rise clear of the noise."""
    span = (curve.hours[-1] - curve.hours[0]) / 2
    slope, error = curve.slope(span)
    return bool((slope - 2 * error) * span > math.log(_SETTING_IN))


def _jitter(state: GrowthState, logs: Array) -> float:
    """Near zero, noise alone doubles a value. Its size shows in the falls between points."""
    steps = np.diff(np.exp(logs))
    falls = (-steps[steps < 0]).tolist()
    if state.blank is not None:
        falls.append(state.blank * state.scale + float(np.exp(logs).min()))
    return median(falls) if len(falls) >= 2 or state.blank is not None else 0.0


def _has_stopped(curve: LogCurve, began: float, doubted: float | None = None) -> bool:
    """Whether, going on as now for as long again, it would surely gain little.

    Only the points after the hour `doubted` can show that.
    """
    lasted = curve.hours[-1] - began
    if doubted is not None and doubted >= curve.hours[-3]:
        return False
    sound = math.inf if doubted is None else curve.hours[-1] - doubted
    gained = curve.logs.max() - np.interp(began, curve.hours, curve.logs)
    slopes = (curve.slope(s * lasted) for s in _RECENT_SHARES if s * lasted < sound)
    # Growth in a straight line would gain 1 by this measure, and exponential growth `gained`.
    little = _LITTLE * min(gained, 1) / lasted
    return any(slope < little and slope + 2 * error < 4 * little for slope, error in slopes)
