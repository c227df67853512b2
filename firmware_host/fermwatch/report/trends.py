"""Makes a trend from a node's history ready for its chart."""

import math

from msgspec.structs import astuple

from fermwatch.contract.messages import QuantityInfo
from fermwatch.contract.queries import TrendResult
from fermwatch.report.axes import Span
from fermwatch.scale import Scale


def in_scale(trend: TrendResult, unit: str, scale: Scale) -> TrendResult:
    times, *columns = astuple(trend)
    shown = ([v if v is None else scale.value(v, unit) for v in column] for column in columns)
    return TrendResult(times, *shown)


def lead_in(about: QuantityInfo) -> float:
    """Seconds before a chart's start from which to fetch its trend, for `held`."""
    return 0.0 if about.role == "value" else about.valid_s


def held(trend: TrendResult, about: QuantityInfo, span: Span) -> TrendResult:
    """A set point or an output is sent as it changes, and then holds for `valid_s`.

    So it reaches both ends of the span, and a shorter pause is no gap. A trend marks each
    unusual pause with a null, halfway through it.
    """
    if about.role == "value" or not trend.t:
        return trend
    rows, times = list(zip(*astuple(trend), strict=True)), trend.t

    def is_short_pause(index: int) -> bool:
        if not 0 < index < len(rows) - 1 or trend.mean[index] is not None:
            return False
        before, at, after = times[index - 1 : index + 2]
        return after - before <= about.valid_s and math.isclose(
            at - before, after - at, abs_tol=1e-4
        )

    first = max(sum(t <= span[0] for t in times) - 1, 0)
    while is_short_pause(first):
        first -= 1
    kept = [row for index, row in enumerate(rows) if index >= first and not is_short_pause(index)]
    kept.append((min(times[-1] + about.valid_s, span[1]), *rows[-1][1:]))
    return TrendResult(*map(list, zip(*kept, strict=True)))
