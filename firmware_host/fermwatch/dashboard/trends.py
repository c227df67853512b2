"""The charts of a vessel's page."""

import time
from collections.abc import Mapping

from fermwatch.client.place import Place
from fermwatch.contract.messages import Batch, Event, QuantityInfo, Spectrum, epoch_seconds
from fermwatch.contract.queries import TrendResult
from fermwatch.dashboard.past import POINTS, RETRY, VesselPast
from fermwatch.dashboard.tree import Sections, Tree, el, when
from fermwatch.report.axes import Span
from fermwatch.report.chart import DASHES, Curve, spectrum_chart, trend_chart
from fermwatch.report.page import Html
from fermwatch.report.times import Zone
from fermwatch.report.trends import held, in_scale, lead_in
from fermwatch.scale import Scale
from fermwatch.spelling import title
from fermwatch_device.durations import DAY, HOUR, MINUTE
from fermwatch_device.errors import InputError

SPANS = {"Batch": DAY, "1 h": HOUR, "Day": DAY, "Week": 7 * DAY, "Month": 30 * DAY}
SHORTEST = 10.0  # seconds that a chart spans
SOONEST, LATEST = 2.0, MINUTE  # until the node is asked again
# The room to the right of now, as a share of the span: more shows where earlier batches went.
MARGIN, MARGIN_FOR_EARLIER = 0.01, 0.25


class Trends:
    names = ("trends", "charts")

    def __init__(self, past: VesselPast, scale: Scale, zone: Zone) -> None:
        self.sections: Sections = {}
        self._past, self._scale, self._zone = past, scale, zone
        self._span = "Batch"
        self._charts: dict[str, Tree] = {}
        self._labs: list[Event] = []
        self._compared: list[Batch] = []
        self._earlier: dict[str, list[tuple[Batch, Curve]]] = {}  # by quantity
        self._asked: object = None
        self._spectrum: Spectrum | None = None
        self._due = self._retry_at = 0.0

    def choose(self, choice: str) -> None:
        if choice in SPANS:
            self._span = choice

    async def refresh(self) -> None:
        """Asks the node again once a chart has moved on by a point, or something has happened."""
        vessel, now, span = self._past.place, time.time(), self._span
        if vessel is None or vessel.info is None or now < self._retry_at:
            return
        asked = (span, vessel.batch, vessel.info, vessel.events, vessel.node.online)
        heading = {"bar": _bar(span)}
        if asked != self._asked or now >= self._due:
            batch = vessel.batch if span == "Batch" else None
            started = epoch_seconds(batch.started) if batch and batch.started else None
            start = min(started or now - SPANS[span], now - SHORTEST)
            try:
                if asked != self._asked:
                    self._labs = await self._past.lab_results(start)
                    await self._find_earlier(vessel, batch)
                quantities = vessel.quantities
                self._charts = {q.quantity: await self._card(q, start, now) for q in quantities}
            except InputError as error:
                heading["problem"] = el("p.badge.stale", f"No trends. {error.cause}")
                self._asked, self._retry_at = None, now + RETRY
            else:
                self._asked, self._spectrum = asked, None
                self._due = now + min(max((now - start) / POINTS, SOONEST), LATEST)
        if (spectrum := vessel.get("spectrum", Spectrum)) and spectrum is not self._spectrum:
            self._spectrum = spectrum
            self._charts = self._charts | {"/spectrum": _spectrum_card(spectrum)}
        self.sections = {"trends": heading, "charts": self._charts}

    async def _find_earlier(self, vessel: Place, batch: Batch | None) -> None:
        """The batches to compare this one with: the newest that were marked good, then others."""
        ended = [other for other in await self._past.batches() if other.ended] if batch else []
        others = sorted(ended, key=lambda other: other.good)[-len(DASHES) :]
        compared = [batch, *others] if batch else []
        earlier: dict[str, list[tuple[Batch, Curve]]] = {q.quantity: [] for q in vessel.quantities}
        if compared == self._compared and earlier.keys() == self._earlier.keys():
            return
        for other in others:
            assert batch and batch.started and other.started and other.ended
            start, end = epoch_seconds(other.started), epoch_seconds(other.ended)
            shift = epoch_seconds(batch.started) - start
            for about in vessel.quantities:
                trend = await self._trend(about, start, end)
                curve = [(t + shift, mean) for t, mean in zip(trend.t, trend.mean, strict=True)]
                earlier.setdefault(about.quantity, []).append((other, curve))
        self._compared, self._earlier = compared, earlier

    async def _trend(self, about: QuantityInfo, start: float, end: float) -> TrendResult:
        trend = await self._past.trend(about.quantity, start - lead_in(about), end)
        return in_scale(held(trend, about, (start, end)), about.unit, self._scale)

    async def _card(self, about: QuantityInfo, start: float, now: float) -> Tree:
        scale, earlier = self._scale, self._earlier.get(about.quantity, [])
        span = start, now + (now - start) * (MARGIN_FOR_EARLIER if earlier else MARGIN)
        trend = await self._trend(about, start, now)
        labs = [
            (epoch_seconds(lab.ts), scale.value(lab.value, about.unit))
            for lab in self._labs
            if lab.quantity == about.quantity and lab.value is not None
            if epoch_seconds(lab.ts) >= start
        ]
        series: dict[str, Curve] = {"Value": list(zip(trend.t, trend.mean, strict=True))}
        key, curves = [], []
        for number, (batch, curve) in enumerate(earlier):
            name = f"{batch.batch} (good)" if batch.good else str(batch.batch)
            swatch, started = el(f"i.swatch.earlier-{number}"), when(batch.started or batch.ts)
            key.append(el("span", swatch, f"{name}, from ", started))
            curves.append([point for point in curve if point[0] <= span[1]])
            series[f"Batch {name}"] = curves[-1]
        if about.predicted:
            key.append(el("span", "band: 95 % interval"))
        if labs:
            key.append(el("span", "○ lab"))
        name = ", ".join(filter(None, (title(about.quantity), scale.unit(about.unit))))
        drawn = trend_chart(about, trend, span, self._zone, scale, labs=labs, earlier=curves)
        plot = _with_readout(drawn, span, None, series | {"Lab": labs})
        if not any(y is not None for curve in (labs, *series.values()) for _, y in curve):
            plot = el("p.quiet", "No values in this time.")
        caption = el("header", el("h3", name), el("small.key", *key))
        return el(".card.chart", caption, plot, **{"data-chart": about.quantity})


def _bar(chosen: str) -> Tree:
    buttons = (
        el("button", span, choose=f"trends={span}", **{"aria-pressed": span == chosen})
        for span in SPANS
    )
    return el(".bar", el("h2", "Trends"), el(".spans", *buttons))


def _spectrum_card(spectrum: Spectrum) -> Tree:
    axis_unit = spectrum.axis_unit.replace("-1", "⁻¹")
    units = " over ".join(filter(None, (spectrum.y_unit, axis_unit)))
    key = el("small", units, " at ", when(spectrum.ts))
    curve = list(zip(spectrum.axis, spectrum.values, strict=False))
    span = min(spectrum.axis, default=0), max(spectrum.axis, default=0)
    if spectrum.axis_unit == "cm-1":  # as spectroscopists draw it
        span = span[::-1]
    plot = _with_readout(spectrum_chart(curve, span), span, axis_unit, {"Value": curve})
    caption = el("header", el("h3", "Latest spectrum"), key)
    return el(".card.chart", caption, plot, **{"data-chart": "spectrum"})


def _with_readout(chart: Html, span: Span, unit: str | None, series: Mapping[str, Curve]) -> Tree:
    """For static/readout.js. `unit` is that of the span, or None for a time."""

    def rounded(curve: Curve) -> Curve:
        return [(round(x, 2), y if y is None else float(f"{y:.4g}")) for x, y in curve]

    readout = {"span": span, "unit": unit, "series": [(n, rounded(c)) for n, c in series.items()]}
    return el("", chart, **{"data-readout": readout})
