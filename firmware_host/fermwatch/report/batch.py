"""The batch report."""

import math
from collections.abc import Iterable, Iterator, Sequence

from fermwatch.contract.alarms import alarm_quantity
from fermwatch.contract.messages import Batch, Verdict, epoch_seconds
from fermwatch.report import batch_tables as tables
from fermwatch.report import parts
from fermwatch.report.axes import Span
from fermwatch.report.batch_tables import ROUNDING, Events, Infos
from fermwatch.report.chart import trend_chart
from fermwatch.report.episodes import Episode, episodes
from fermwatch.report.page import Html, page, tag
from fermwatch.report.parts import Row, section
from fermwatch.report.times import Zone, local_time, zone_name
from fermwatch.report.trends import held, in_scale, lead_in
from fermwatch.scale import CELSIUS, Scale, Worded
from fermwatch.spelling import FITNESS, title
from fermwatch.store.history import History, span
from fermwatch_device.durations import spoken

POINTS = 600
KEY = (
    "The line is the mean, and breaks where there was no value. The dark band holds every reading, "
    "and the pale one is a model's 95 % interval. Rings are lab results, and red bars are alarms. "
    "Dashed lines are the nearby limits, as last set."
)


def batch_report(
    history: History, batch: Batch, now: float, zone: Zone = None, scale: Scale = CELSIUS
) -> str:
    def reworded(records: Iterable[tuple[float, Worded]]) -> list[tuple[float, Worded]]:
        return [(t, scale.reworded(message)) for t, message in records]

    vessel = str(batch.vessel)
    start, end = span(batch)
    end = (end if batch.ended else max(history.newest(), start)) + ROUNDING
    infos, all_events = _in_force(history, vessel, start, end), reworded(history.events(vessel))
    events = [(t, event) for t, event in all_events if start - ROUNDING <= t <= end]
    corrections = tables.corrections(
        all_events, history.mended_at(vessel, start, end), batch, start, end
    )
    notes = [(t, event) for t, event in events if event.kind == "note"]
    others = [p for p in events if p[1].kind not in ("note", "lab") and p not in corrections]
    raised = [
        episode
        for episode in episodes(reworded(history.alarms(vessel, -math.inf, end)))
        if (episode.ended or math.inf) > start + ROUNDING
    ]
    # The end of a batch empties the vessel, and that verdict is not the batch's.
    judged = end - 2 * ROUNDING if batch.ended else end
    found = reworded(history.verdicts(vessel, start, judged))
    verdicts = [(t, each) for t, each in found if t > start + ROUNDING or each.batch == batch.batch]
    last = history.last_verdict(vessel, judged) or verdicts[-1][1] if verdicts else None
    modes = tables.mode_rows(reworded(history.loops(vessel, -math.inf, judged)), start, zone)
    simulated = batch.simulated or any(info.simulated for _, info in infos)
    body = [
        _summary(batch, end - start, raised, last, zone, scale),
        tag("h2", "Curves"),
        tag("p", KEY),
        *_curves(history, vessel, (start, end), infos, events, raised, zone, scale),
        section("Alarms", tables.alarm_rows(raised, end if batch.ended else math.inf, zone)),
        section("Lab results", tables.lab_rows(events, infos, zone, scale)),
        section("Notes", tables.event_rows(notes, zone)),
        section("Corrections", tables.event_rows(corrections, zone)),
        section("Models and instruments", tables.source_rows(infos, zone)),
        *([section("Control", modes)] if modes else []),
        section("Other events", tables.event_rows(others, zone)),
        parts.signature(zone, now),
    ]
    if verdicts:
        body.insert(1, section("Verdicts", tables.verdict_rows(verdicts, zone)))
    if batch.ancestry:
        steps: list[Row] = [{"Newest first": step} for step in batch.ancestry.split("; ")]
        body.insert(1, section("Ancestry", steps))
    heading = f"Batch {batch.batch} in {vessel}"
    if not simulated:
        return page(heading, *body)
    warning = tag("aside", tag("p", "This vessel is simulated: none of this was measured."))
    return page(f"{heading} (simulated)", warning, *body)


def _in_force(history: History, vessel: str, start: float, end: float) -> Infos:
    """How the vessel was set up at the start, and at each change."""
    infos = [(t, info) for t, info in history.infos(vessel) if t <= end]
    first = max(sum(t <= start for t, _ in infos) - 1, 0)
    return [(max(t, start), info) for t, info in infos[first:]]


def _summary(
    batch: Batch,
    seconds: float,
    raised: Sequence[Episode],
    verdict: Verdict | None,
    zone: Zone,
    scale: Scale,
) -> Html:
    start, high = span(batch)[0], sum(episode.alarm.priority == "high" for episode in raised)
    ended = local_time(epoch_seconds(batch.ended), zone) if batch.ended else "Still running"
    facts = {
        "Node": batch.node,
        "Started": f"{local_time(start, zone)} (times are local: {zone_name(start, zone)})",
        "Ended": f"{ended}, after {spoken(seconds)}{', marked good' if batch.good else ''}",
        "Strain": batch.strain,
        "Generation": batch.generation,
        "pH at cropping": batch.ph,
        "Amount": None if batch.kg is None else f"{batch.kg:g} kg",
        "Properties": batch.properties or None,
        "Alarms": f"{len(raised)}, of which {high} of high priority" if raised else "None",
    }
    if verdict:
        given = local_time(epoch_seconds(verdict.ts), zone)
        facts["Last verdict"] = (
            f"{FITNESS[verdict.verdict]} ({given}): {scale.text(verdict.reasons)}"
        )
        warmth = verdict.degree_hours
        facts["Degree-hours"] = (
            "Not known" if warmth is None else scale.text(f"{warmth:.1f} K h above the high limit")
        )
    return parts.facts(facts)


def _curves(
    history: History,
    vessel: str,
    times: Span,
    infos: Infos,
    events: Events,
    raised: Sequence[Episode],
    zone: Zone,
    scale: Scale,
) -> Iterator[Html]:
    """A title is inside its figure, so that no page break comes between them."""
    for name, about in tables.quantities(infos).items():
        heading = f"{title(name)} ({scale.unit(about.unit)})" if about.unit else title(name)
        trend = history.trend(vessel, name, times[0] - lead_in(about), times[1], POINTS)
        trend = in_scale(held(trend, about, times), about.unit, scale)
        results = ((t, e.value) for t, e in events if (e.kind, e.quantity) == ("lab", name))
        labs = [(t, scale.value(value, about.unit)) for t, value in results if value is not None]
        failures = (f"{name}_unavailable", f"{about.source}_failure")
        own = (
            e for e in raised if alarm_quantity(e.alarm.alarm) == name or e.alarm.alarm in failures
        )
        alarms = [(episode.raised, episode.ended or times[1]) for episode in own]
        least, most = ([v for v in side if v is not None] for side in (trend.least, trend.most))
        if least or labs:
            drawn = trend_chart(
                about, trend, times, zone, scale, labs=labs, alarms=alarms, all_limits=False
            )
            extent = f"From {min(least):.4g} to {max(most):.4g}" if least else "Lab results only"
            yield tag("figure", tag("h3", heading), drawn, tag("figcaption", extent))
        else:
            nothing = tag("p", "The history holds no value from this batch.")
            yield tag("figure", tag("h3", heading), nothing)
