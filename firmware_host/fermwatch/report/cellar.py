"""The report of the whole cellar over a shift or a week, from the records of each of its nodes."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from statistics import median

from msgspec.structs import replace

from fermwatch.contract.alarms import PRIORITIES
from fermwatch.contract.messages import Alarm, Message, epoch_seconds
from fermwatch.contract.queries import PeriodResult
from fermwatch.report import parts
from fermwatch.report.episodes import Episode, episodes
from fermwatch.report.page import page, tag
from fermwatch.report.parts import Row, section, stamp
from fermwatch.report.times import Zone, local_time, zone_name
from fermwatch.scale import CELSIUS, Scale
from fermwatch.spelling import FITNESS
from fermwatch_device.durations import spoken
from fermwatch_device.errors import InputError

NOISIEST, MOST_LISTED = 10, 300
WHOLE = 0.98  # of the span with values, from which a vessel counts as watched throughout
GAPS_REMARK = "No limit was checked in these times, which are approximate."
Where = Callable[[Message], str]


def cellar_report(
    nodes: Mapping[str, PeriodResult | str],
    start: float,
    end: float,
    zone: Zone,
    scale: Scale = CELSIUS,
) -> str:
    """A node whose records could not be had is given as the sentence that says why."""
    found = {
        name: _reworded(result, scale)
        for name, result in nodes.items()
        if not isinstance(result, str)
    }
    if not found:  # "no alarms" would be a claim
        raise InputError(" ".join(["There is nothing to report from.", *_reservations(nodes)]))

    def where(message: Message) -> str:
        if message.vessel is None:
            return f"node {message.node}"
        return f"{message.vessel} on {message.node}" if len(nodes) > 1 else message.vessel

    standing = [episode for result in found.values() for episode in _episodes(result.alarms)]
    standing = sorted((e for e in standing if (e.ended or end) >= start), key=lambda e: e.raised)
    raised = [episode for episode in standing if episode.raised >= start]
    high = sum(episode.alarm.priority == "high" for episode in raised)
    summary = {
        "From": f"{local_time(start, zone)} (times are local: {zone_name(start, zone)})",
        "To": local_time(end, zone),
        "Nodes": ", ".join(found),
        "Alarms raised": f"{len(raised)}, of which {high} of high priority" if raised else "None",
        "Standing from before": len(standing) - len(raised) or None,
        "Active at the end": sum(episode.ended is None for episode in standing),
    }
    cut = f"The last {MOST_LISTED} of {len(standing)}." if len(standing) > MOST_LISTED else ""
    return page(
        "The cellar",
        *(tag("aside", tag("p", text)) for text in _reservations(nodes)),
        parts.facts(summary),
        section("Gaps in the values", _gaps(found, zone, len(nodes) > 1), GAPS_REMARK),
        section("Time to acknowledge", _response(raised)),
        section("The noisiest alarms", _noisiest(raised, end, where)),
        section("Verdicts", _verdicts(list(found.values()), zone, where)),
        section("Alarms", _alarms(standing[-MOST_LISTED:], zone, where), cut),
        section("Who changed what", _changes(list(found.values()), zone, where)),
        parts.signature(zone),
    )


def _reworded(result: PeriodResult, scale: Scale) -> PeriodResult:
    return replace(
        result,
        alarms=[scale.reworded(alarm) for alarm in result.alarms],
        events=[scale.reworded(event) for event in result.events],
        verdicts=[scale.reworded(verdict) for verdict in result.verdicts],
    )


def _reservations(nodes: Mapping[str, PeriodResult | str]) -> list[str]:
    """No alarm is good news only where something was watching."""
    texts, simulated, gaps = [], [], []
    for name, result in nodes.items():
        if isinstance(result, str):
            texts.append(f"Node {name} is missing from this report. {result}")
            continue
        simulated += result.simulated
        gaps += [f"{v} {share:.0%}" for v, share in result.watched.items() if share < WHOLE]
    if gaps:
        texts.append(f"These vessels have values for only a part of the time: {', '.join(gaps)}.")
    if simulated:
        texts.append(f"These vessels are simulated, and not measured: {', '.join(simulated)}.")
    return texts


def _gaps(found: Mapping[str, PeriodResult], zone: Zone, name_nodes: bool) -> list[Row]:
    """The longest first."""
    gaps = [
        (epoch_seconds(first), epoch_seconds(last), f"{vessel} on {node}" if name_nodes else vessel)
        for node, result in found.items()
        for vessel, own in result.gaps.items()
        for first, last in own
    ]
    return [
        {"Where": place, "From": stamp(a, zone), "To": stamp(b, zone), "Lasted": spoken(b - a)}
        for a, b, place in sorted(gaps, key=lambda gap: gap[0] - gap[1])[:MOST_LISTED]
    ]


def _episodes(alarms: Sequence[Alarm]) -> list[Episode]:
    by_vessel = groupby(sorted(alarms, key=lambda a: a.vessel or ""), lambda a: a.vessel)
    return [e for _, own in by_vessel for e in episodes((epoch_seconds(a.ts), a) for a in own)]


def _response(raised: Sequence[Episode]) -> list[Row]:
    """Shelving counts as an answer. An alarm that was raised while shelved called nobody."""
    rows: list[Row] = []
    for priority in reversed(PRIORITIES):
        own = [e for e in raised if e.alarm.priority == priority and e.announced]
        waits = [e.answered - e.raised for e in own if e.answered is not None]
        if own:
            rows.append(
                {
                    "Priority": priority,
                    "Alarms": len(own),
                    "Median": spoken(median(waits)) if waits else "—",
                    "Longest": spoken(max(waits)) if waits else "—",
                    "Not acknowledged": len(own) - len(waits),
                }
            )
    return rows


def _noisiest(raised: Sequence[Episode], end: float, where: Where) -> list[Row]:
    by_alarm = defaultdict[tuple[str, str], list[Episode]](list)
    for episode in raised:
        by_alarm[where(episode.alarm), episode.alarm.alarm].append(episode)
    return [
        {
            "Where": place,
            "Alarm": name,
            "Times raised": len(own),
            "Share": f"{len(own) / len(raised):.0%}",
            "Active for": spoken(sum((each.ended or end) - each.raised for each in own)),
        }
        for (place, name), own in sorted(by_alarm.items(), key=lambda p: -len(p[1]))[:NOISIEST]
    ]


def _verdicts(results: Sequence[PeriodResult], zone: Zone, where: Where) -> list[Row]:
    return [
        {
            "Where": where(verdict),
            "Batch": verdict.batch,
            "From": stamp(epoch_seconds(verdict.ts), zone),
            "Verdict": FITNESS[verdict.verdict],
            "Reasons": verdict.reasons,
        }
        for result in results
        for verdict in result.verdicts
    ]


def _alarms(standing: Sequence[Episode], zone: Zone, where: Where) -> list[Row]:
    return [
        {
            "Raised": stamp(each.raised, zone),
            "Where": where(each.alarm),
            "Alarm": f"{each.alarm.alarm} ({each.alarm.priority}): {each.alarm.message}",
            "Lasted": "Still active" if each.ended is None else spoken(each.ended - each.raised),
            "Handled": parts.handling(each, zone),
        }
        for each in standing
    ]


def _changes(results: Sequence[PeriodResult], zone: Zone, where: Where) -> list[Row]:
    """In order of entry. Acknowledgements stand with their alarms."""
    every = (event for result in results for event in result.events)
    # A move is logged in both of its vessels.
    events = {
        (e.node, e.entered, e.message) if e.kind == "move" else id(e): e for e in every
    }.values()
    return [
        {
            "Entered": stamp(epoch_seconds(event.entered), zone),
            "Where": where(event),
            "By": event.user,
            "What": ("Note: " if event.kind == "note" else "") + parts.event_text(event, zone),
            "As mended": parts.mended_by(event, zone),
        }
        for event in sorted(events, key=lambda event: event.entered)
        if event.kind != "phase"
        and not (event.kind == "command" and event.message.startswith("Acknowledged "))
    ]
