"""How far a present value may move before the verdict must be worked out again."""

import math
from typing import NamedTuple

from fermwatch.core.facts.baseline import is_beyond, lowest_credible
from fermwatch.core.pitching.evidence import DEAD_CELL_QUANTITIES, percent_dead
from fermwatch.core.pitching.ph import RINSE
from fermwatch.core.pitching.temperature import FREEZING
from fermwatch.core.recorder import Facts
from fermwatch.core.wiring import Wiring
from fermwatch.models.estimate import Estimate

_FIXED_THRESHOLDS = {"ph": RINSE, "temperature": FREEZING}


class StableRange(NamedTuple):
    estimate: Estimate  # as it was judged
    low: float = math.inf  # the nearest thresholds around its value
    high: float = -math.inf
    within_limits: bool = False
    dead_limit: float | None = None  # which its interval must keep on the same side of

    def holds(self, new: Estimate) -> bool:
        old, value, limit = self.estimate, new.value, self.dead_limit
        if new.status is not old.status:
            return False
        if limit is not None and _reach(new, limit) != _reach(old, limit):
            return False
        return value == old.value or (value is not None and self.low < value < self.high)


def stable_range(quantity: str, estimate: Estimate, facts: Facts, wiring: Wiring) -> StableRange:
    if (value := estimate.value) is None:
        return StableRange(estimate)
    bounds, dead_limit = facts.bounds(quantity), None
    thresholds: list[float | None] = [-math.inf, math.inf, *bounds.values()]
    if limits := wiring.limits.get(quantity):
        thresholds += [limits.baseline_low, limits.baseline_high]
        thresholds.append(lowest_credible(limits, facts.baseline(quantity)))
    thresholds.append(_FIXED_THRESHOLDS.get(quantity))
    if quantity in DEAD_CELL_QUANTITIES:
        dead_limit = percent_dead(quantity, wiring.settings.pitching.max_dead_cells)
    levels = [level for level in (*thresholds, dead_limit) if level is not None]
    return StableRange(
        estimate,
        max(level for level in levels if level <= value),
        min(level for level in levels if level >= value),
        not any(is_beyond(suffix, value, bound) for suffix, bound in bounds.items()),
        dead_limit,
    )


def _reach(estimate: Estimate, limit: float) -> list[bool]:
    return [bound is not None and bound >= limit for bound in (estimate.lower, estimate.upper)]
