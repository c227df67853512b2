"""The rows of the tables in a batch's report."""

import math
import re
from collections.abc import Sequence

from fermwatch.contract.messages import (
    Batch,
    Event,
    Info,
    Loop,
    QuantityInfo,
    Verdict,
    epoch_seconds,
)
from fermwatch.contract.quantities import QUANTITIES
from fermwatch.report import parts
from fermwatch.report.episodes import Episode
from fermwatch.report.parts import Row, stamp
from fermwatch.report.times import Zone, local_time
from fermwatch.scale import Scale
from fermwatch.spelling import FITNESS, title
from fermwatch_device.durations import spoken

ROUNDING = 0.002  # seconds: a message's time is cut to the millisecond
# How a node words the events that change a model's values, or a record.
MODEL_CORRECTION = re.compile(r"(\w+) is now (corrected by|uncorrected)")
MENDING = ("Mended ", "Withdrew ")
SAME_COMMAND = 0.5  # seconds between the times that one command gives its records
Events = Sequence[tuple[float, Event]]
Infos = Sequence[tuple[float, Info]]


def corrections(
    events: Events, mended_at: Sequence[float], batch: Batch, start: float, end: float
) -> Events:
    """Of models, also those from before that were still in force; and of this batch's records."""
    in_force, found = {}, []
    for t, event in events:
        corrected = MODEL_CORRECTION.match(event.message) if event.kind == "command" else None
        mends = event.kind == "command" and event.message.startswith(MENDING)
        names_it = re.search(rf"batch {re.escape(str(batch.batch))}(?![\w-])", event.message)
        of_an_entry = mends and any(abs(t - time) < SAME_COMMAND for time in mended_at)
        if t < start and corrected:
            # Only one that the first release recorded outlasts its batch.
            carried_on = corrected[2] == "corrected by" and "this batch" not in event.message
            in_force[corrected[1]] = (t, event) if carried_on else None
        elif t < start and event.kind == "model":  # a new model starts with no correction
            in_force = {q: pair for q, pair in in_force.items() if q not in event.message}
        elif t >= start and ((corrected and t <= end) or of_an_entry or (mends and names_it)):
            found.append((t, event))
    return [*filter(None, in_force.values()), *found]


def verdict_rows(verdicts: Sequence[tuple[float, Verdict]], zone: Zone) -> list[Row]:
    return [
        {"From": stamp(t, zone), "Verdict": FITNESS[each.verdict], "Reasons": each.reasons}
        for t, each in verdicts
    ]


def mode_rows(loops: Sequence[tuple[float, Loop]], start: float, zone: Zone) -> list[Row]:
    """How each loop stood at the start, and each change of its mode or of whether it worked."""
    first = {loop.quantity: (start, loop) for t, loop in loops if t <= start}
    rows: list[Row] = []
    last: dict[str, object] = {}
    for t, loop in [*first.values(), *(pair for pair in loops if pair[0] > start)]:
        state = "Working" if loop.working else loop.reason
        if last.get(loop.quantity) != (gist := (loop.mode, loop.set_point_from, state)):
            last[loop.quantity] = gist
            row = {"From": stamp(t, zone), "Loop": title(loop.quantity), "Mode": loop.mode}
            rows.append({**row, "Set point from": loop.set_point_from, "State": state})
    return rows


def alarm_rows(raised: Sequence[Episode], batch_end: float, zone: Zone) -> list[Row]:
    def lasted(episode: Episode) -> str:
        if episode.ended is None or episode.ended >= batch_end - 2 * ROUNDING:
            return "Still active" if math.isinf(batch_end) else "To the end"
        return spoken(episode.ended - episode.raised)

    return [
        {
            "Raised": stamp(each.raised, zone),
            "Alarm": each.alarm.alarm,
            "Priority": each.alarm.priority,
            "Message": each.alarm.message,
            "Lasted": lasted(each),
            "Handled": parts.handling(each, zone),
        }
        for each in raised
    ]


def lab_rows(events: Events, infos: Infos, zone: Zone, scale: Scale) -> list[Row]:
    units = {name: known.unit for name, known in QUANTITIES.items()}
    units |= {name: about.unit for name, about in quantities(infos).items()}
    rows: list[Row] = []
    for t, event in events:
        if event.kind != "lab" or event.value is None:
            continue
        unit = units.get(event.quantity or "", "")
        lab = scale.value(event.value, unit)
        inline = None if event.predicted is None else scale.value(event.predicted, unit)
        rows.append(
            {
                "Sampled": stamp(t, zone),
                "Quantity": event.quantity,
                "Lab": f"{lab:.12g}" if lab == event.value else f"{lab:.6g}",
                "Inline": inline,
                "Inline − lab": None if inline is None else inline - lab,
                "Unit": scale.unit(unit),
                "Entered": f"by {event.user}, {local_time(epoch_seconds(event.entered), zone)}",
                "Mended": parts.mended_by(event, zone),
            }
        )
    return rows


def event_rows(events: Events, zone: Zone) -> list[Row]:
    return [
        {
            "Time": stamp(t, zone),
            "By": event.user,
            "Text": parts.event_text(event, zone),
            "Mended": parts.mended_by(event, zone),
        }
        for t, event in events
    ]


def source_rows(infos: Infos, zone: Zone) -> list[Row]:
    rows: list[Row] = []
    sources: dict[str, str] = {}
    for t, info in infos:
        rows += [
            {
                "Quantity": each.quantity,
                "From": stamp(t, zone),
                "Source": f"{'Model' if each.predicted else 'Instrument'} {each.source}",
            }
            for each in info.quantities
            if sources.get(each.quantity) != each.source
        ]
        sources = {each.quantity: each.source for each in info.quantities}
    return rows


def quantities(infos: Infos) -> dict[str, QuantityInfo]:
    return {each.quantity: each for _, info in infos for each in info.quantities}
