"""A quantity's trend, or a spectrum, for the reports and the dashboard."""

from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise

from fermwatch.contract.messages import QuantityInfo
from fermwatch.contract.queries import TrendResult
from fermwatch.report.axes import Axes, Point, Span, label, stroke, time_ticks, value_ticks
from fermwatch.report.page import Html
from fermwatch.report.times import Zone
from fermwatch.scale import Scale
from fermwatch.spelling import title

LIMITS = ("low_low", "low", "high", "high_high")
NEAR = 2  # times the range of the values: a limit that is further off would flatten the curve
DASHES = ("2 3", "7 4", "10 3 2 3")  # of the earlier batches, as `.swatch` in the dashboard's CSS
NEGLIGIBLE = 1e-12  # values that differ by less are drawn as a flat line
HEADROOM = 0.08  # of the range of the values, above and below them
TEXT_HEIGHT = 8  # percent of the plot
RED = "#b3261e"
ABOVE_PLOT, LEAST_BAR = -6, 0.3  # percent: where an alarm's bar is, and its least length
Curve = Sequence[tuple[float, float | None]]
"""None marks a gap, at which the line breaks."""


def trend_chart(
    about: QuantityInfo,
    trend: TrendResult,
    span: Span,
    zone: Zone,
    scale: Scale,
    *,
    labs: Sequence[Point] = (),
    alarms: Sequence[Span] = (),
    earlier: Sequence[Curve] = (),
    all_limits: bool = True,
) -> Html:
    """The values are given in `scale`. A set point or an output is drawn as steps."""
    values = [*trend.least, *trend.most, *trend.lower, *trend.upper]
    values += [value for curve in (labs, *earlier) for _, value in curve]
    limits = _limits(about, scale, None if all_limits else _range(values))
    axes = Axes(span, _padded(_range([*values, *limits.values()])))
    steps = about.role != "value"

    def runs(column: Sequence[float | None]) -> list[list[Point]]:
        return _runs(zip(trend.t, column, strict=True), steps)

    def band(under: Sequence[float | None], over: Sequence[float | None]) -> str:
        edges = zip(runs(under), runs(over), strict=False)
        return "".join(f"{axes.path(bottom + top[::-1])}Z" for bottom, top in edges)

    means = runs(trend.mean)
    lone = "".join(f"{axes.path(run)}h0" for run in means if len(run) == 1)
    extremes = band(trend.least, trend.most) if trend.least != trend.most else ""
    bars = {(axes.x(first), axes.x(last)) for first, last in alarms}
    alarm_bars = "".join(f"M{a},{ABOVE_PLOT}H{max(b, a + LEAST_BAR):g}" for a, b in sorted(bars))
    limit_lines = "".join(f"M0,{axes.y(value)}H100" for value in limits.values())
    paths = [
        stroke("alarms", alarm_bars, 7, stroke=RED),
        stroke("interval", band(trend.lower, trend.upper), 0, fill="currentColor", opacity=0.15),
        stroke("extremes", extremes, 1, fill="currentColor", opacity=0.35),
        stroke("limits", limit_lines, 1, stroke_dasharray=5, opacity=0.7),
        *(
            stroke("earlier", _line(axes, curve, steps), 1.5, stroke_dasharray=dash, opacity=0.55)
            for curve, dash in zip(earlier, DASHES, strict=False)
        ),
        stroke("mean", "".join(map(axes.path, means)), 2),
        stroke("lone", lone, 4, stroke_linecap="round"),
    ]
    marks = _limit_labels(axes, limits)
    marks += [
        f'<circle cx="{axes.x(t)}%" cy="{axes.y(value)}%" r="4.5" fill="Canvas" '
        'stroke="CanvasText" stroke-width="1.5"/>'
        for t, value in labs
    ]
    return axes.svg(title(about.quantity), time_ticks(*span, zone), paths, marks)


def spectrum_chart(curve: Curve, span: Span) -> Html:
    axes = Axes(span, _padded(_range(value for _, value in curve)))
    line = stroke("mean", _line(axes, curve, steps=False), 1.5)
    return axes.svg("Spectrum", value_ticks(*sorted(span)), [line])


def _limits(about: QuantityInfo, scale: Scale, near: Span | None) -> dict[str, float]:
    """By their names in words: all of them, or those that are near a range of values."""
    given = {name.replace("_", " "): getattr(about, name) for name in LIMITS}
    limits = {name: scale.value(v, about.unit) for name, v in given.items() if v is not None}
    if near is None:
        return limits
    reach = NEAR * _height(near)
    return {name: v for name, v in limits.items() if near[0] - reach <= v <= near[1] + reach}


def _limit_labels(axes: Axes, limits: dict[str, float]) -> list[str]:
    """Limits that are too close for a line of text each share that of the highest."""
    lines: list[tuple[float, list[str]]] = []
    for name, value in reversed(limits.items()):
        if not lines or abs(axes.y(value) - lines[-1][0]) >= TEXT_HEIGHT:
            lines.append((axes.y(value), []))
        lines[-1][1].insert(0, f"{name} {value:.4g}")
    return [label(0, y, ", ".join(texts), "start", 4, -4) for y, texts in lines]


def _range(values: Iterable[float | None]) -> Span:
    known = [value for value in values if value is not None] or [0.0]
    return min(known), max(known)


def _height(values: Span) -> float:
    """At least a hundredth of the value, so that noise on a steady one stays small."""
    low, high = values
    height = max(high - low, 0.01 * abs(high))
    return height if height > NEGLIGIBLE else 1.0


def _padded(values: Span) -> Span:
    middle, half = sum(values) / 2, (0.5 + HEADROOM) * _height(values)
    return middle - half, middle + half


def _line(axes: Axes, curve: Curve, steps: bool) -> str:
    return "".join(map(axes.path, _runs(curve, steps)))


def _runs(curve: Iterable[tuple[float, float | None]], steps: bool) -> list[list[Point]]:
    """The stretches between gaps. With `steps`, each value holds until the next."""
    stretches = (run for _, run in groupby(curve, lambda point: point[1] is None))
    runs = [[(t, value) for t, value in run if value is not None] for run in stretches]
    return [_stepped(run) if steps else run for run in runs if run]


def _stepped(run: list[Point]) -> list[Point]:
    corners = run[:1]
    for (_, held), (t, value) in pairwise(run):
        corners += [(t, held), (t, value)] if value != held else [(t, value)]
    return corners
