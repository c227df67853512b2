"""A control chart of predictions against the lab, modelled on ISO 12099."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from msgspec import Struct

from fermwatch.contract.messages import Event, Reading, epoch_seconds
from fermwatch_device.durations import MINUTE

WINDOW = 20  # lab results that a chart keeps
ENOUGH, LEAST = 10, 5  # to show a bias, and to show one that is past the warning limit
WARNING, ACTION = 2, 3  # limits, in units of the model's validation error
NEGLIGIBLE = 0.01  # a bias, in the same unit
MOST_PAST_WARNING = 0.4  # the share of results. A sound model has about one in twenty there
RUN = 9  # results in a row on one side
# Results this close in time and in value are of one sample.
REPEAT_TIME, REPEAT_SHARE = 5 * MINUTE, 0.02
# Student's t at 0.975, by degrees of freedom.
T_LIMIT = dict(
    enumerate(
        (
            *(12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228),
            *(2.201, 2.179, 2.160, 2.145, 2.131, 2.120, 2.110, 2.101, 2.093),
        ),
        1,
    )
)


class Point(NamedTuple):
    at: float  # the wall time of sampling
    error: float  # the uncorrected prediction minus the lab's value
    predicted: float  # uncorrected
    covered: bool  # the lab's value lay in the prediction's interval


class Correction(Struct, frozen=True):
    """It is added to a model's values from `low` to `high`, until the batch ends."""

    offset: float
    doubt: float  # half of its own 95 % interval
    low: float | None  # None: it is from saved state of format 1, which has no range
    high: float | None

    def holds_for(self, value: float, slack: float = 0.0) -> bool:
        if self.low is None or self.high is None:
            return True
        return self.low - slack <= value <= self.high + slack


class Chart(Struct):
    """It belongs to one model: another starts a new chart."""

    source: str
    errors: list[tuple[float, float]] = []  # time of sampling, and uncorrected prediction − lab
    # By time of sampling. Saved state of format 1 has none for its errors.
    predictions: dict[float, tuple[float, bool]] = {}
    # Corrections under format 1, each from its time on. The readings of then do not state theirs.
    offsets: list[tuple[float, float]] = []
    significant: bool = False
    correction: Correction | None = None
    imprecise: bool = False  # its errors are far larger than those of its validation
    borne_out: float | None = None  # the deviation of the lab's values, when they earned trust

    def points(self, since: float = -math.inf) -> list[Point]:
        points = [
            Point(at, error, *self.predictions[at])
            for at, error in self.errors
            if at >= since and at in self.predictions
        ]
        return one_for_each_sample(points)

    def distinct_errors(self, since: float = -math.inf) -> dict[float, float]:
        """By time of sampling."""
        repeats = self.predictions.keys() - {point.at for point in self.points(since)}
        return {at: error for at, error in self.errors if at >= since and at not in repeats}

    def unstated_offset(self, at: float) -> float:
        return next((offset for since, offset in reversed(self.offsets) if since <= at), 0.0)

    def remove(self, at: float) -> None:
        self.errors = [point for point in self.errors if point[0] != at]
        self.predictions.pop(at, None)

    def add(self, point: Point) -> None:
        self.remove(point.at)
        self.errors = sorted([*self.errors, (point.at, point.error)])[-WINDOW:]
        known = self.predictions | {point.at: (point.predicted, point.covered)}
        self.predictions = {at: known[at] for at, _ in self.errors if at in known}


def point_of(chart: Chart, then: Reading, result: Event) -> Point:
    """`then` is the prediction from when the sample was drawn."""
    assert then.value is not None and result.value is not None
    added = then.correction or chart.unstated_offset(epoch_seconds(then.ts))
    raw = then.value - added
    lower, upper = then.lower, then.upper
    covered = lower is not None and upper is not None and lower <= result.value + added <= upper
    return Point(epoch_seconds(result.ts), raw - result.value, raw, covered)


def one_for_each_sample(points: Sequence[Point]) -> list[Point]:
    """A result that is entered twice, or a sample that is analysed twice, is no more evidence."""
    kept: list[Point] = []
    for point in points:
        if not any(_is_repeat(point, earlier) for earlier in kept):
            kept.append(point)
    return kept


def _is_repeat(point: Point, earlier: Point) -> bool:
    values = (each.predicted - each.error for each in (point, earlier))
    return point.at - earlier.at < REPEAT_TIME and math.isclose(*values, rel_tol=REPEAT_SHARE)


def rms(errors: Sequence[float]) -> float:
    return math.sqrt(fmean(error * error for error in errors))


def is_biased(errors: Sequence[float], expected: float) -> bool:
    """`expected` is the model's own validation error."""
    count = len(errors)
    if count < LEAST:
        return False
    bias = abs(fmean(errors))
    return (
        (count >= ENOUGH or bias > WARNING * expected)
        and bias * math.sqrt(count) > T_LIMIT[count - 1] * stdev(errors)
        and bias > NEGLIGIBLE * expected
    )


def is_imprecise(errors: Sequence[float], expected: float) -> bool:
    """It counts the large errors, so that one mistyped result does not condemn a model."""
    large = sum(abs(error) > WARNING * expected for error in errors)
    return len(errors) >= ENOUGH and large > MOST_PAST_WARNING * len(errors)


def finding(errors: Sequence[float], expected: float) -> str:
    count = len(errors)
    if is_biased(errors, expected):
        bias = fmean(errors)
        return f"Reads {abs(bias):.3g} too {'high' if bias > 0 else 'low'} on {count} lab results"
    if is_imprecise(errors, expected):
        return f"Errs by {rms(errors):.3g} on {count} lab results, against {expected:.3g} when new"
    for sign in (1, -1):
        recent = [sign * error for error in errors[-RUN:]]
        if recent and recent[-1] > ACTION * expected:
            return "The last lab result is past the action limit: check the sample, then the optics"
        if sum(error > WARNING * expected for error in recent[-3:]) >= 2:
            return "Two of the last three lab results are past the warning limit"
        if len(recent) == RUN and min(recent) > 0:
            return "The last nine lab results all lie on one side"
    if count >= ENOUGH:
        return f"No significant bias on {count} lab results"
    return f"{count} of the {ENOUGH} lab results that a bias check needs"
