"""The frame of a chart, as inline SVG that fills any width and takes the colour of its text."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from html import escape

from fermwatch.report.page import Html
from fermwatch.report.times import Zone
from fermwatch_device.durations import DAY, HOUR, MINUTE

MOST_STEPS = 6  # between the ticks of an axis: more labels would collide on a phone
TIME_STEPS = (
    *(1, 2, 5, 15, 30),
    *(n * MINUTE for n in (1, 2, 5, 10, 15, 30)),
    *(n * HOUR for n in (1, 2, 3, 6, 12)),
    *(n * DAY for n in (1, 2, 4, 7, 14, 30, 60, 180, 365)),
)
BOX = (  # the labels stand in its padding
    "display:block;overflow:visible;box-sizing:border-box;width:100%;height:13rem;"
    "padding:18px 20px 26px 52px"
)
Point = tuple[float, float]
Span = tuple[float, float]
Tick = tuple[float, str]


@dataclass(frozen=True)
class Axes:
    """Places are in percent of the plot, from its top left corner."""

    across: Span  # from left to right
    up: Span

    def x(self, value: float) -> float:
        left, right = self.across
        return round(100 * min(max((value - left) / (right - left or 1), 0), 1), 2)

    def y(self, value: float) -> float:
        low, high = self.up
        return round(100 * (high - value) / (high - low), 1)

    def path(self, points: Iterable[Point]) -> str:
        return "M" + " ".join(f"{self.x(x)},{self.y(y)}" for x, y in points)

    def svg(
        self, title: str, ticks: Iterable[Tick], paths: Sequence[str], marks: Sequence[str] = ()
    ) -> Html:
        """`paths` are stretched with the plot. `marks`, such as texts, keep their shape."""
        grid, labels = "", []
        for value, text in value_ticks(*self.up):
            grid += f"M0,{self.y(value)}H100"
            labels.append(label(0, self.y(value), text, "end", -6, 4))
        for value, text in ticks:
            grid += f"M{self.x(value)},0V100"
            labels.append(label(self.x(value), 100, text, "middle", 0, 18))
        return Html(
            f'<svg role="img" aria-label="{escape(title)}" style="{BOX}" font-size="12" '
            'fill="currentColor"><rect class="plot" width="100%" height="100%" fill="none"/>'
            '<svg viewBox="0 0 100 100" preserveAspectRatio="none" overflow="visible">'
            f"{stroke('rules', grid, 1, opacity=0.12)}{''.join(paths)}</svg>"
            f"{''.join([*labels, *marks])}</svg>"
        )


def stroke(name: str, path: str, width: float, **attributes: object) -> str:
    """An underscore in an attribute's name stands for a hyphen."""
    style = {"fill": "none", "stroke": "currentColor", "stroke_width": width} | attributes
    more = "".join(f' {key.replace("_", "-")}="{value}"' for key, value in style.items())
    return (
        f'<path class="{name}" d="{path}"{more} stroke-linejoin="round" '
        'vector-effect="non-scaling-stroke"/>'
    )


def label(x: float, y: float, text: str, anchor: str, right: int, down: int) -> str:
    """`right` and `down` move it by pixels."""
    return (
        f'<text x="{x}%" y="{y}%" dx="{right}" dy="{down}" text-anchor="{anchor}" opacity=".8">'
        f"{escape(text)}</text>"
    )


def value_ticks(low: float, high: float) -> list[Tick]:
    rough = (high - low) / MOST_STEPS or 1
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(n * power for n in (1, 2, 5, 10) if n * power >= rough)
    values = (n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1))
    return [(value, f"{value:.6g}") for value in values]


def time_ticks(start: float, end: float, zone: Zone) -> Iterator[Tick]:
    """At round times of the local clock, which may change to summer time on the way."""
    least = (end - start) / MOST_STEPS
    step = next((step for step in TIME_STEPS if step >= least), least)
    if step < MINUTE:  # a label with seconds is longer
        step = next(step for step in TIME_STEPS if step >= 1.5 * least)
    first = datetime.fromtimestamp(start, zone)
    midnight = first.replace(hour=0, minute=0, second=0, microsecond=0)
    tick = midnight + timedelta(seconds=(first - midnight).seconds // step * step)
    while (t := tick.timestamp()) <= end:
        if t >= start:
            clock = "%H:%M:%S" if step < MINUTE else "%H:%M"
            whole_day = step >= DAY or tick.time() == midnight.time()
            yield t, tick.strftime("%d %b" if whole_day else clock)
        tick += timedelta(seconds=step)
