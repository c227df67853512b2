"""Growth rate, phase, forecasts and alarms, from any measure of biomass."""

import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import msgspec
import numpy as np

from fermwatch.config.growth import GrowthSettings
from fermwatch.core.growth.curve import Curve, Interval, LogCurve
from fermwatch.core.growth.expected import short_of, straying
from fermwatch.core.growth.forecast import Continuations
from fermwatch.core.growth.phases import is_rising, next_phase
from fermwatch.core.growth.state import GrowthFinding, GrowthState
from fermwatch_device.durations import HOUR, MINUTE, spoken

_MOST_POINTS, _READINGS_PER_POINT = 72, 15
_REAL_GROWTH = 0.1  # of the level that the batch should reach
_POINTS_IN_AGE = 40  # a point stands for this part of the batch's age, within the next two
_SHORTEST_POINT, _LONGEST_POINT = 5 * MINUTE, HOUR
_LATELY = 0.15  # of the time since growth began: the span of the rate, outside the growth phase
_SIGMAS = 1.96  # in half of a 95 % interval
_VAGUE_RATE = 20  # no doubling time is given if the rate may be this many times lower
_ARRIVED = (0.0, 0.0, 0.0)


class Reliability(NamedTuple):
    """How far a value can be relied on."""

    suspect: bool = False  # beyond its model's range, say. It cannot show that growth has ended
    provisional: bool = False  # it shows a trend, but supports no forecast
    scale: float = 1.0  # from the value to the corrected one


SOUND = Reliability()


def follow(
    state: GrowthState,
    settings: GrowthSettings,
    t: float,
    value: float,
    good: Sequence[Curve],
    reliability: Reliability = SOUND,
) -> GrowthFinding:
    """Take in a value at `t` seconds into the batch. The answer is the same object until news.

    The value is without its correction, so that applying one puts no step in the curve.
    """
    if _gather(state, t, value, reliability.suspect) and len(state.hours) >= 3:
        state.scale = reliability.scale
        found = _assess(state, settings, t / HOUR, good)
        state.growth = _earned(found, state, reliability)
    return state.growth


def curve(state: GrowthState) -> Curve:
    return Curve(list(state.hours), [value * state.scale for value in state.values])


def rescale(state: GrowthState, factor: float) -> None:
    """For when another model or probe takes over, and reads higher by this factor."""
    state.values = [value * factor for value in state.values]
    state.readings = [(t, value * factor) for t, value in state.readings]
    state.plateau *= factor


def _earned(found: GrowthFinding, state: GrowthState, reliability: Reliability) -> GrowthFinding:
    """Leaves out what the values are too doubtful to support."""
    before = state.growth
    if state.doubted is not None and state.doubted >= state.hours[-2]:
        arrived = found.time_to_target if found.time_to_target == _ARRIVED else None
        stalled = before.stalled or found.stalled
        return GrowthFinding(None, None, arrived, None, found.phase, stalled, before.strayed)
    if reliability.provisional:
        return msgspec.structs.replace(found, time_to_target=None, time_to_plateau=None)
    return found


def _gather(state: GrowthState, t: float, value: float, suspect: bool) -> bool:
    """Whether this value completes a point."""
    width = min(max(t / _POINTS_IN_AGE, _SHORTEST_POINT), _LONGEST_POINT)
    gap = math.inf if state.last_point is None else t - state.last_point
    if gap < width:
        if gap * _READINGS_PER_POINT >= width * len(state.readings):
            state.readings.append((t, value))
            state.suspects += suspect
        return False
    readings = [*state.readings, (t, value)] if gap < 2 * width else [(t, value)]
    when, level = (median(column) for column in zip(*readings, strict=True))
    if len(state.hours) == 1 and len(readings) >= 3 and abs(t - gap - state.hours[0] * HOUR) < 1:
        state.hours, state.values = [], []  # a probe's lone first reading is often wrong
    if 2 * (suspect + (state.suspects if len(readings) > 1 else 0)) >= len(readings):
        state.doubted = round(when / HOUR, 4)
    state.last_point, state.readings, state.suspects = t, [], 0
    if level <= 0:  # too little biomass to measure
        state.blank = -level if state.blank is None else (state.blank - level) / 2
        return False
    state.hours.append(round(when / HOUR, 4))
    state.values.append(float(f"{level:.5g}"))
    if len(state.hours) > _MOST_POINTS:  # merge the closest two, sparing the latest
        hours, values = state.hours, state.values
        i = int(np.diff(hours[: -_MOST_POINTS // 6]).argmin())
        hours[i : i + 2] = [round((hours[i] + hours[i + 1]) / 2, 4)]
        values[i : i + 2] = [float(f"{math.sqrt(values[i]) * math.sqrt(values[i + 1]):.5g}")]
    return True


def _assess(
    state: GrowthState, settings: GrowthSettings, now: float, good: Sequence[Curve]
) -> GrowthFinding:
    batch = curve(state)
    logs = LogCurve(batch)
    phase = next_phase(state, settings, logs)
    rate = doubling = to_target = to_plateau = None
    if phase == "growth":
        forecast, late = Continuations(logs, good), now - state.hours[-1]
        rate = forecast.rate()
        if rate[1] > rate[0] / _VAGUE_RATE:
            doubling = math.log(2) / rate[0], math.log(2) / rate[2], math.log(2) / rate[1]
        to_plateau = _sooner(forecast.time_to_plateau(), late)
        if settings.target:
            to_target = _sooner(forecast.time_to(settings.target), late)
    elif phase:
        slope, error = logs.slope(_LATELY * (now - state.began))
        rate = slope, slope - _SIGMAS * error, slope + _SIGMAS * error
        to_plateau = _ARRIVED if phase == "stationary" else None
    if settings.target and min(batch.values[-2:]) >= settings.target:
        to_target = _ARRIVED
    quantity, tolerance, stalled = settings.quantity, settings.tolerance, None
    if phase != "growth" and (aim := short_of(batch, settings.target, good, tolerance)):
        waited, level = (batch.hours[-1] - batch.hours[0]) * HOUR, median(batch.values[-3:])
        # A small rise that ends within the lag is the vessel filling, or the probe settling.
        first = batch.values[0]
        has_grown = level - first > max(first, _REAL_GROWTH * aim.level)
        if phase == "stationary" and (has_grown or waited >= settings.max_lag):
            stalled = f"Growth has stopped at {quantity} {level:.3g}, short of {aim.words}"
        elif phase == "lag" and waited >= settings.max_lag and not is_rising(logs):
            stalled = f"No growth after {spoken(waited)}: {quantity} is still {level:.3g}"
    strayed = straying(logs, quantity, good, tolerance, already=bool(state.growth.strayed))
    return GrowthFinding(rate, doubling, to_target, to_plateau, phase, stalled, strayed)


def _sooner(hours: Interval | None, by: float) -> Interval | None:
    return hours and (max(hours[0] - by, 0), max(hours[1] - by, 0), max(hours[2] - by, 0))
