"""Keeps a model's values, and their status, steady from one prediction to the next."""

import math
from collections.abc import Sequence

from fermwatch.core.model import Values
from fermwatch.core.predictions.smoothing import Smoother
from fermwatch.models.card import Category, Number, Output
from fermwatch.models.estimate import Cause, Doubt, Estimate
from fermwatch.models.judging import OutputJudge

SIGMAS = 1.96  # in half of a 95 % interval
RETURN = 0.1  # of the calibrated range: the most by which a value must come back inside it
INPUT_RETURN = 0.02  # of an input's range: by which it must
_OF_THE_VALUE = (Cause.ABOVE_RANGE, Cause.BELOW_RANGE, Cause.PROVISIONAL)
JUMPED = Doubt(Cause.INPUT, "The latest scan jumped: the next ones show if it was a bubble")


class SteadyOutput:
    def __init__(self, output: Output, filtered: bool | None) -> None:
        """With `filtered` None, values are filtered if the scans come on a timer."""
        self._judge = judge = OutputJudge(output)
        self._smoother = None if filtered is False else Smoother(only_if_timed=not filtered)
        span = output.validation.get("highest", math.inf) - output.validation.get("lowest", 0.0)
        self._way_back = min(2 * output.validation["rmse"], RETURN * span)
        self._beyond: Cause | None = None
        self._edges = {Cause.ABOVE_RANGE: judge.above, Cause.BELOW_RANGE: judge.below}

    def take(self, estimate: Estimate, time: float) -> Estimate:
        if estimate.value is None:
            return estimate
        if self._smoother:
            estimate = self._filtered(self._smoother, estimate, time)
        return self._held_beyond(estimate) if estimate.doubts or self._beyond else estimate

    def _filtered(self, smoother: Smoother, scan: Estimate, time: float) -> Estimate:
        """The interval takes in the scan's own, since the filter lags behind a small step."""
        value, lower, upper, doubts = scan.value, scan.lower, scan.upper, scan.doubts
        assert value is not None and lower is not None and upper is not None
        above, below = upper - value, value - lower
        if lower <= self._judge.floor:  # which has cut that side short
            below = max(below, above)
        level = smoother.take(time, value, max(above, below) / SIGMAS)
        if level == value:
            return scan
        if doubts:
            doubts = tuple(doubt for doubt in doubts if doubt.cause not in _OF_THE_VALUE)
        if smoother.held and not lower <= level <= upper:
            doubts += (JUMPED,)
        if level < value:
            return self._judge.estimate(level, level - below, upper, doubts)
        return self._judge.estimate(level, lower, level + above, doubts)

    def _held_beyond(self, estimate: Estimate) -> Estimate:
        """A value that has left the range stays flagged until it is well inside again."""
        for cause in self._edges:
            if estimate.has(cause):
                self._beyond = cause
                return estimate
        if self._beyond is None:
            return estimate
        value, lower, upper = estimate.value, estimate.lower, estimate.upper
        assert value is not None and lower is not None and upper is not None
        if self._beyond is Cause.ABOVE_RANGE:
            inside = self._judge.room_above(value, upper)
        else:
            inside = self._judge.room_below(value, lower, upper)
        if inside < self._way_back:
            return estimate.with_doubts([self._edges[self._beyond], *estimate.doubts])
        self._beyond = None
        return estimate


class SteadyInputs:
    """An input that has left the model's range stays flagged until it is well inside again."""

    def __init__(self, inputs: Sequence[Number | Category]) -> None:
        self._numbers = [(i, each) for i, each in enumerate(inputs) if isinstance(each, Number)]
        self._left: dict[int, float] = {}  # the end of the range at which each went out

    def doubts(self, values: Values) -> list[Doubt]:
        """For those that are back in the range, but only just."""
        doubts = []
        for index, wanted in self._numbers:
            value = values[index]
            if isinstance(value, str):
                continue
            if not wanted.low <= value <= wanted.high:
                self._left[index] = wanted.low if value < wanted.low else wanted.high
            elif index in self._left:
                end = self._left[index]
                if abs(value - end) < INPUT_RETURN * (wanted.high - wanted.low):
                    reason = f"{wanted.name} is at the end of the model's range, {end:g}"
                    doubts.append(Doubt(Cause.INPUT_RANGE, f"{reason} {wanted.unit}".rstrip()))
                else:
                    del self._left[index]
        return doubts
