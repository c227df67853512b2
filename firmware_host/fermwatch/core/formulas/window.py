"""The mean, the median or the rate of a value over a span, and how much of that was measured."""

import math
from bisect import bisect_left, bisect_right
from operator import attrgetter
from statistics import median

from msgspec import Struct

from fermwatch.core.now import Downtime
from fermwatch.models.estimate import Estimate
from fermwatch_device.durations import HOUR, spoken
from fermwatch_device.status import SEVERITY, Status

MAX_POINTS = 120  # in a span. Values that come closer together are averaged into one point
WHOLE = 0.9  # the share of its span that must have been measured, for a NORMAL result
LEAST_FOR_RATE = 0.5  # over less, a rate is mostly noise, and would raise false alarms


class Point(Struct, array_like=True):
    """The mean of the values that came from `first` to `last`. Times are steady seconds."""

    first: float
    last: float
    t: float
    value: float
    measured: float  # seconds since the point before, less any gap
    count: int = 1
    status: Status = Status.NORMAL


class Window(Struct):
    points: list[Point] = []
    holds_until: float = 0.0  # a value that comes later than this ends a gap
    basis: str = ""  # the properties and other formulas that its values come from

    def set_basis(self, basis: str) -> None:
        """A step from one basis to another would pass for a change in the vessel."""
        if basis != self.basis:
            self.basis, self.points = basis, []

    def add(self, estimate: Estimate, t: float, expires: float, span: float) -> None:
        points, value = self.points, estimate.value
        if value is None:
            self.holds_until = min(self.holds_until, points[-1].last if points else t)
            return
        measured = t - points[-1].last if points and t <= self.holds_until else 0.0
        self.holds_until = expires
        if points and t - points[-1].first < span / MAX_POINTS:
            point = points[-1]
            point.count += 1
            point.t += (t - point.t) / point.count
            point.value += (value - point.value) / point.count
            point.last, point.measured = t, point.measured + measured
            point.status = max(point.status, estimate.status, key=SEVERITY.__getitem__)
        else:
            points.append(Point(t, t, t, value, measured, 1, estimate.status))
        while len(points) > 2 and points[0].last <= t - span:
            del points[0]

    def result(self, function: str, now: Estimate, span: float, start: float) -> Estimate:
        """`now` is the present value. Nothing from before `start`, the batch's, counts."""
        if now.value is None:
            return now
        of_batch = self.points[bisect_left(self.points, start, key=attrgetter("first")) :]
        if not of_batch:
            return _too_early(function)
        since = of_batch[-1].last - span
        points = of_batch[bisect_right(of_batch, since, key=attrgetter("last")) :]
        # Only the first can reach back to before the span or the batch.
        measured = min(points[0].measured, points[0].last - max(since, start))
        measured += sum([point.measured for point in points[1:]])
        if function == "rate":
            if measured < LEAST_FOR_RATE * span or len(of_batch) < 2:
                return _too_early(function)
            points = points if len(points) > 1 else of_batch[-2:]  # slower than the span
            value = _slope(points) * HOUR
        else:
            value = median([p.value for p in points]) if function == "median" else _mean(points)
        findings = [(now.status, now.reason)]
        worst = max({point.status for point in points}, key=SEVERITY.__getitem__)
        if worst is not Status.NORMAL:
            findings.append((worst, f"Its {function} takes in doubtful values"))
        if measured < WHOLE * span:
            cause = f"Its {function} has values for only {spoken(measured)} of {spoken(span)}"
            findings.append((Status.OFF_SPEC, cause))
        return Estimate(value, None, None, *max(findings, key=lambda each: SEVERITY[each[0]]))

    def add_downtime(self, downtime: Downtime) -> None:
        if self.points and self.points[-1].last < downtime.boot:
            self.holds_until -= downtime.seconds
        for point in self.points:
            if point.last < downtime.boot:
                point.first -= downtime.seconds
                point.last -= downtime.seconds
                point.t -= downtime.seconds


def _mean(points: list[Point]) -> float:
    return math.fsum([p.value * p.count for p in points]) / sum([p.count for p in points])


def _slope(points: list[Point]) -> float:
    """By least squares, for each second."""
    middle = math.fsum([p.t * p.count for p in points]) / sum([p.count for p in points])
    level, spread, joint = _mean(points), 0.0, 0.0
    for point in points:
        offset = point.t - middle
        spread += point.count * offset * offset
        joint += point.count * offset * (point.value - level)
    return joint / spread


def _too_early(function: str) -> Estimate:
    reason = f"Too few values yet for its {function}"
    return Estimate(None, None, None, Status.CHECK_FUNCTION, reason)
