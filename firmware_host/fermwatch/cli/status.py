"""`fermwatch status`."""

import time
from collections.abc import Iterator
from typing import Annotated

import msgspec
import typer

from fermwatch.cli.remote import remote
from fermwatch.client.link import Link
from fermwatch.client.node import NodeView
from fermwatch.client.place import Place
from fermwatch.contract.alarms import STATE_WORDS
from fermwatch.contract.messages import (
    Alarm,
    AlarmState,
    Batch,
    Bias,
    Fermentation,
    Forecast,
    Growth,
    Health,
    Loop,
    Message,
    ProfileStep,
    Reading,
    Verdict,
    epoch_seconds,
)
from fermwatch.contract.yeast import progress_in_words
from fermwatch.spelling import awaits_first_reading, printable
from fermwatch_device.durations import HOUR, spoken
from fermwatch_device.status import Status

Line = tuple[str, str]  # a label and its text
ORDER = (
    Batch,
    Alarm,
    Reading,
    Loop,
    Verdict,
    Growth,
    ProfileStep,
    Fermentation,
    Forecast,
    Bias,
    Health,
)
MOST_NAMED = 5  # missing topics


@remote
def status(
    link: Link,
    as_json: Annotated[bool, typer.Option("--json", help="Print the messages themselves.")] = False,
) -> None:
    """Show vessels, alarms, instruments and the backlog."""
    for node in link.views():
        if as_json:
            messages = [message for _, message in sorted(node.messages().items())]
            head = {"node": node.name, "online": node.online, "missing": node.missing()}
            print(msgspec.json.encode(head | {"messages": messages}).decode())
        else:
            _print_node(node, time.time())


def _print_node(node: NodeView, now: float) -> None:
    if not node.online:
        print(f"Node {node.name} is OFFLINE: all below is its last word")
    elif node.silent(now):
        print(f"Node {node.name} is SILENT: all below is its last word")
    else:
        print(f"Node {node.name} is online")
    if absent := sorted({*node.missing(), *node.unreadable}):
        more = ", and more" if len(absent) > MOST_NAMED else ""
        print(f"INCOMPLETE: nothing usable came on {', '.join(absent[:MOST_NAMED])}{more}")
    for place in (*(vessel for _, vessel in sorted(node.vessels.items())), node.own):
        if place.latest:
            simulated = any(message.simulated for message in place.latest.values())
            print(f"\n{place.name or 'The node'}{' (simulated)' if simulated else ''}")
            for label, text in _place_lines(place, now):
                print(f"  {label:26} {printable(text)}")


def _place_lines(place: Place, now: float) -> Iterator[Line]:
    for kind in ORDER:
        for leaf, message in sorted(place.latest.items()):
            if not isinstance(message, kind):
                continue
            if kind in (Reading, Verdict) and not place.current(leaf, now):
                yield leaf.removeprefix("reading/"), "STALE"
            else:
                yield from _lines(message, place, now)
        if kind is Reading:
            absent = (q for q in place.quantities if f"reading/{q.quantity}" not in place.latest)
            yield from ((about.quantity, "no value yet") for about in absent)


def _lines(message: Message, place: Place, now: float) -> Iterator[Line]:
    match message:
        case Batch(started=str(started), ended=None):
            age = spoken(max(0, now - epoch_seconds(started)))
            generation = None if message.generation is None else f"generation {message.generation}"
            parts = message.batch, message.strain, generation, f"started {age} ago"
            yield "batch", ", ".join(filter(None, parts))
        case Batch():
            yield "state", message.state.replace("in_use", "in use, with no batch started")
        case Alarm() if message.state not in (AlarmState.NORM, AlarmState.DSUPR):
            yield f"! {message.alarm}", f"{STATE_WORDS[message.state]}, {message.priority} priority"
            yield "", f"{message.message}. {message.action}"
        case Reading():
            yield message.quantity, _reading(message)
        case Loop():
            yield f"{message.quantity} control", _loop(message, now)
        case Verdict():
            yield "verdict", f"{message.verdict.replace('_', ' ').upper()}: {message.reasons}"
        case Growth():
            yield from _growth(message, place, now)
        case ProfileStep(step=str(step), since=str(since)):
            age = spoken(max(0, now - epoch_seconds(since)))
            yield "step", f"{step} of {message.profile}, for {age}; it ends {message.ends}"
            if message.set_points and place.overrides:
                yield "", f"it asks for {message.set_points}, but {place.overrides}"
            elif message.changing:
                yield "", f"{message.changing} on the way to {message.set_points}"
        case Fermentation(gravity=float()):
            yield "fermentation", progress_in_words(message, now)
        case Forecast():
            yield f"{message.quantity} forecast", message.message
        case Bias() if message.samples or message.offset or message.provisional:
            text = message.message
            if message.correction:
                text += f". `fermwatch correct` would add {message.correction:.3g}"
            yield f"{message.quantity} against the lab", text
        case Health():
            yield from _health(message)


def _reading(reading: Reading) -> str:
    text = "no value" if reading.value is None else f"{reading.value:.4g} {reading.unit}"
    if reading.lower is not None and reading.upper is not None:
        text = f"{text.rstrip()} ({reading.lower:.3g} to {reading.upper:.3g})"
    if reading.correction is not None:
        text += f", corrected by {reading.correction:+.3g}"
    return f"{text}  {_status(reading.status, reading.reason)}" if reading.reason else text


def _status(status: Status, reason: str | None) -> str:
    word = "NOT KNOWN YET" if awaits_first_reading(reason) else status
    return f"{word}: {reason}" if reason else word


def _loop(loop: Loop, now: float) -> str:
    text: str = loop.mode
    if loop.manual_until:
        text += f" for {spoken(max(0, epoch_seconds(loop.manual_until) - now))} more"
    if loop.set_point_from:
        text += f", set point from {'a' if loop.set_point_from == 'user' else 'the'} "
        text += loop.set_point_from
    if loop.user:
        text += f", last changed by {loop.user}"
    if loop.reason and loop.mode != "off":
        text += f". {loop.reason}" if loop.working else f". NOT WORKING: {loop.reason}"
    return text


def _growth(growth: Growth, place: Place, now: float) -> Iterator[Line]:
    leaf = f"reading/{growth.quantity}"
    reading = place.get(leaf, Reading) if place.current(leaf, now) else None
    if growth.phase and (reading is None or reading.value is None):
        yield "growth", f"not known: {growth.quantity} has no present value"
        return
    times = {
        "doubles in": growth.doubling_time,
        "target in": growth.time_to_target,
        "plateau in": growth.time_to_plateau,
    }
    parts = [f"{growth.phase} phase"] if growth.phase else []
    parts += [f"{what} {spoken(hours * HOUR)}" for what, hours in times.items() if hours]
    if parts:
        yield "growth", ", ".join(parts)


def _health(health: Health) -> Iterator[Line]:
    for each in health.instruments:
        yield f"{each.vessel} {each.instrument}", _status(each.status, each.reason)
    backlog = f"{health.backlog} ({health.refused} refused, {health.dropped} dropped)"
    if health.hours_left is not None:
        backlog += f"; room for {spoken(health.hours_left * HOUR)} more"
    yield "backlog", backlog
    yield "history", f"{health.history_mb:g} MB, with {health.disk_free_mb:.0f} MB of the disk free"
    yield "clock", "set" if health.clock_ok else "NOT SET"
