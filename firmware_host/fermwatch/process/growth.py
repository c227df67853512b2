"""Growth rate, phase and forecasts from any measure of biomass."""

import math
from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np

from fermwatch_device.durations import HOUR

Estimate = tuple[float, float, float]  # the value, and the bounds of its 95 % interval
Phase = Literal["lag", "growth", "stationary"]


class GrowthSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    quantity: str
    target: float | None = None

    def __post_init__(self) -> None:
        if self.target is not None and not 0 < self.target < math.inf:
            raise ValueError("target must be above zero")


class Growth(msgspec.Struct, frozen=True):
    rate: Estimate | None = None  # per hour
    doubling_time: Estimate | None = None  # this and the next two in hours
    time_to_target: Estimate | None = None
    time_to_plateau: Estimate | None = None
    phase: Phase | None = None
    stalled: str | None = None
    strayed: str | None = None


class Curve(msgspec.Struct, frozen=True):
    hours: list[float]
    values: list[float]


class GrowthState(msgspec.Struct):
    hours: list[float] = []
    values: list[float] = []
    growth: Growth = Growth()


def follow(
    state: GrowthState, settings: GrowthSettings, t: float, value: float, good: Sequence[Curve]
) -> Growth:
    """Take in a value at `t` seconds into the batch, and return what is now known."""
    if value > 0 and (not state.hours or t / HOUR > state.hours[-1] + 0.25):
        state.hours, state.values = [*state.hours[-199:], t / HOUR], [*state.values[-199:], value]
        if len(state.hours) >= 8:
            fit, cov = np.polyfit(state.hours[-8:], np.log(state.values[-8:]), 1, cov=True)
            rate, margin = float(fit[0]), 2.45 * math.sqrt(cov[0, 0])
            state.growth = Growth(rate=(rate, rate - margin, rate + margin))
    return state.growth


def curve(state: GrowthState) -> Curve:
    return Curve(list(state.hours), list(state.values))
