"""Finds a quantity that has left its steady level."""

from typing import Any

import msgspec
import numpy as np

from fermwatch_device.durations import HOUR, Duration

STORAGE_DRIFT: dict[str, dict[str, Any]] = {
    "temperature": {"min_change": 0.25},
    "ph": {"min_change": 0.03, "direction": "rising"},
    "dead_cells": {"min_change": 1.0, "direction": "rising"},
}


class DriftSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    direction: str = "both"
    min_change: float = 0.0
    window: Duration = Duration(2 * HOUR)


class DriftState(msgspec.Struct):
    times: list[float] = []
    values: list[float] = []


class Drifting(msgspec.Struct, frozen=True):
    level: float
    rate: float  # per hour
    limit: float | None  # the one that it is heading for
    seconds_left: float | None


def track(
    state: DriftState,
    settings: DriftSettings,
    t: float,
    value: float,
    low: float | None,
    high: float | None,
) -> Drifting | None:
    """Take in a reading, and return the present finding."""
    if not state.times or t - state.times[-1] >= settings.window / 12:
        state.times, state.values = [*state.times[-71:], t], [*state.values[-71:], value]
    if len(state.values) < 72:
        return None
    before, level = np.array(state.values[:-12]), float(np.median(state.values[-12:]))
    change = level - float(np.median(before))
    if abs(change) <= max(settings.min_change, 3 * before.std()):
        return None
    if settings.direction == ("falling" if change > 0 else "rising"):
        return None
    rate = float(np.polyfit(np.array(state.times[-24:]) - t, state.values[-24:], 1)[0])
    limit = high if change > 0 else low
    left = (limit - level) / rate if limit is not None and rate else 0.0
    return Drifting(level, rate * HOUR, limit, left if left > 0 else None)
