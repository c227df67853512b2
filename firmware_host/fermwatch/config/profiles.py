"""The `[[profiles.NAME]]` tables: the steps of a fermentation, which vessels share."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import replace

from fermwatch.contract.commands import Finite
from fermwatch.contract.requests import Line
from fermwatch_device.durations import DAY, Duration
from fermwatch_device.units import QUANTITY

MAX_STEPS = 50
LEVELS = ("low_low", "low", "high", "high_high")
FINISHED = "finished"  # as a condition: the gravity has stopped falling, and is low enough
_CONDITION = rf"({QUANTITY}) *([<>])=? *(\S.*)"

Level = Callable[[str, object], float]
"""Turns what was written for a quantity, perhaps with a unit, into a number in its own unit."""


class EndCondition(Struct, frozen=True):
    quantity: str
    rising: bool  # it holds at `level` or above; else at it or below
    level: float
    text: str

    def holds(self, value: float) -> bool:
        return value >= self.level if self.rising else value <= self.level


class Step(Struct, frozen=True, forbid_unknown_fields=True):
    """Once loaded, it has the set points and limits that carry on from earlier steps too."""

    name: Line
    set_points: dict[str, Finite] = {}
    ramp: Duration = Duration(0)  # over which the set points move from where they were
    limits: dict[str, Annotated[dict[str, Finite], Meta(min_length=1)]] = {}
    settle: Duration = Duration(DAY)  # after the ramp, by which values must be in the new limits
    lasts: Duration | None = None
    until: EndCondition | None = None
    at_most: Duration | None = None

    def __post_init__(self) -> None:
        if self.at_most is not None and self.lasts is not None and self.at_most < self.lasts:
            raise ValueError("`at_most` must not be shorter than `lasts`")
        if self.lasts is not None and self.lasts < self.ramp:
            raise ValueError("`lasts` includes the ramp, so it must not be shorter")


def read_set_points(table: Mapping[str, object], level: Level) -> dict[str, float]:
    return {quantity: level(quantity, value) for quantity, value in table.items()}


def read_limits(tables: Mapping[str, Any], level: Level) -> dict[str, dict[str, float]]:
    for quantity, table in tables.items():
        if not isinstance(table, dict) or not table or table.keys() - set(LEVELS):
            raise ValueError(f"limits.{quantity} must be a table of {', '.join(LEVELS)}")
    return {q: {key: level(q, v) for key, v in table.items()} for q, table in tables.items()}


def read_condition(text: object, level: Level) -> EndCondition | None:
    if text is None:
        return None
    if text == FINISHED:
        return EndCondition(FINISHED, True, 1, "the gravity has stopped falling")
    if not isinstance(text, str) or not (found := re.fullmatch(_CONDITION, text.strip())):
        raise ValueError(f'write `until` as "attenuation >= 60", "gravity <= 4 °P" or "{FINISHED}"')
    quantity, sign, written = found.groups()
    bare = re.fullmatch(r"-?\d+(\.\d+)?", written)
    return EndCondition(
        quantity, sign == ">", level(quantity, float(written) if bare else written), text
    )


def carried_on(steps: Sequence[Step], fixed: Mapping[str, Mapping[str, float]]) -> Iterator[Step]:
    """Each step with what it inherits. Raises ValueError if that clashes with `fixed` limits."""
    set_points: dict[str, float] = {}
    limits: dict[str, dict[str, float]] = {}
    names = [step.name for step in steps]
    for step in steps:
        if names.count(step.name) > 1:
            raise ValueError(f"two steps are called {step.name}")
        set_points = set_points | step.set_points
        limits = limits | {q: limits.get(q, {}) | own for q, own in step.limits.items()}
        for quantity in (*limits, *set_points):
            levels = {**fixed.get(quantity, {}), **limits.get(quantity, {})}
            if quantity in set_points:
                levels["the set point"] = set_points[quantity]
            order = ("low_low", "low", "the set point", "high", "high_high")
            for under, over in pairwise(key for key in order if key in levels):
                if levels[under] >= levels[over]:
                    raise ValueError(
                        f"in step {step.name}, {under} of {quantity} ({levels[under]:g}) must be "
                        f"below {over} ({levels[over]:g}): give the step limits of its own"
                    )
        yield replace(step, set_points=set_points, limits=limits)
