"""A correction: what one batch's lab results support, and what it does to a value."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from msgspec.structs import replace

from fermwatch.core.lab.chart import T_LIMIT, Chart, Correction, Point, is_biased
from fermwatch.core.values import worsened
from fermwatch.models.estimate import Estimate
from fermwatch_device.status import Status

LEAST_IN_BATCH = 3  # lab results
UNEXPLAINED = 0.25  # of an offset. Its cause is not known, so it may change by this much
REACH = 0.1  # of the range of the supporting results, by which it holds beyond them


def offer(chart: Chart, started: float, expected: float) -> Correction | None:
    """A new one for the batch that began at this wall time. `expected` is the model's RMSE."""
    own = chart.points(started)
    found = _supported_by(own, expected)
    if found is None or (chart.correction and found.offset == chart.correction.offset):
        return None
    return reviewed(found, own, expected)


def present_errors(chart: Chart, started: float, expected: float) -> list[float]:
    """Those that say how good the present values are.

    They are the running batch's, if it has a correction or a bias of its own. Otherwise all.
    """
    own = chart.distinct_errors(started)
    if correction := chart.correction:
        outside = {p.at for p in chart.points() if not correction.holds_for(p.predicted)}
        return [error + (0 if at in outside else correction.offset) for at, error in own.items()]
    if is_biased(list(own.values()), expected):
        return list(own.values())
    return list(chart.distinct_errors().values())


def _supported_by(points: Sequence[Point], expected: float) -> Correction | None:
    if len(points) < LEAST_IN_BATCH:
        return None
    errors, count = [point.error for point in points], len(points)
    offset = -fmean(errors)
    uncertain = T_LIMIT[count - 1] * stdev(errors) / math.sqrt(count)
    if abs(offset) <= uncertain:
        return None
    scatter = uncertain * math.sqrt(count + 1)  # of one more result
    return Correction(offset, math.hypot(scatter, UNEXPLAINED * offset), *_range(points, expected))


def reviewed(correction: Correction, points: Sequence[Point], expected: float) -> Correction | None:
    """Its range follows the batch's results that agree with it. None if too few still do."""
    if correction.low is None:
        return correction
    allowed = math.hypot(correction.doubt, 2 * expected)
    # A result that needed no correction is no support for one.
    agreeing = [
        point
        for point in points
        if abs(point.error + correction.offset) <= min(allowed, abs(point.error))
    ]
    if len(agreeing) < LEAST_IN_BATCH:
        return None
    low, high = _range(agreeing, expected)
    return replace(correction, low=low, high=high)


def corrected(estimate: Estimate, correction: Correction, floor: float) -> Estimate:
    assert estimate.value is not None
    raw, value = estimate.value, max(estimate.value + correction.offset, floor)
    lower = upper = None
    if estimate.lower is not None and estimate.upper is not None:
        lower = max(value - math.hypot(raw - estimate.lower, correction.doubt), floor)
        upper = value + math.hypot(estimate.upper - raw, correction.doubt)
    return replace(estimate, value=value, lower=lower, upper=upper, correction=value - raw)


def unsupported(estimate: Estimate, correction: Correction, floor: float) -> Estimate:
    """Outside a correction's range the model's own value stands, but the bias may be there too."""
    if estimate.lower is not None and estimate.upper is not None:
        lower = max(estimate.lower + min(correction.offset, 0.0), floor)
        estimate = replace(
            estimate, lower=lower, upper=estimate.upper + max(correction.offset, 0.0)
        )
    reason = (
        f"It is not corrected: the correction of {correction.offset:+.3g} holds only "
        f"{where(correction)}. Take a grab sample"
    )
    estimate = replace(estimate, untested_offset=correction.offset)
    return worsened(estimate, Status.MAINTENANCE_REQUIRED, reason)


def where(correction: Correction) -> str:
    """In corrected values, which are the ones that the lab gave."""
    if correction.low is None or correction.high is None:
        return "for this batch"
    low, high = correction.low + correction.offset, correction.high + correction.offset
    return f"from {low:.3g} to {high:.3g}, in this batch"


def _range(points: Sequence[Point], expected: float) -> tuple[float, float]:
    levels = [point.predicted for point in points]
    margin = max(expected, REACH * (max(levels) - min(levels)))
    return min(levels) - margin, max(levels) + margin
