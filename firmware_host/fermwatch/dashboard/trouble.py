"""What keeps a vessel or a node from being well, and how badly.

Each is a list of what must hold. Whatever is not known to hold is a trouble.
"""

from collections.abc import Iterator
from enum import IntEnum, auto
from typing import NamedTuple

from fermwatch.client.fleet import SILENCED, abnormal_alarms
from fermwatch.client.node import NodeView
from fermwatch.client.place import Place
from fermwatch.contract.messages import Alarm, AlarmState, Loop, Verdict
from fermwatch.dashboard.wording import ALARM_STATE, status_word
from fermwatch.spelling import FITNESS, title
from fermwatch_device.status import Status


class Rank(IntEnum):
    """The worst last."""

    CLEARED = auto()
    DOUBTFUL = auto()
    HANDLED_LOW = auto()
    NEW_LOW = auto()
    TEST_FIRST = auto()
    FAILURE = auto()
    STALE = auto()
    UNREADABLE = auto()
    HANDLED_MEDIUM = auto()
    NEW_MEDIUM = auto()
    OFFLINE = auto()
    HANDLED_HIGH = auto()
    DO_NOT_PITCH = auto()
    NEW_HIGH = auto()


class Trouble(NamedTuple):
    rank: Rank
    look: str  # a class of style.css
    text: str


def absence(node: NodeView, now: float) -> str | None:
    """What to call a node that is not heard from."""
    if not node.online:
        return "Offline" if node.in_contact else "No contact"
    return "Silent" if node.silent(now) else None


def vessel_troubles(vessel: Place, now: float) -> list[Trouble]:
    """The worst first. An absent node's last alarms follow its absence, whatever they are."""
    if absent := absence(vessel.node, now):
        return [Trouble(Rank.OFFLINE, "stale", absent), *_worst_first(*_alarms(vessel))]
    found = *_alarms(vessel), *_values(vessel, now), *_fitness(vessel, now), *_loops(vessel)
    return _worst_first(*found)


def node_troubles(node: NodeView, now: float) -> list[Trouble]:
    if absent := absence(node, now):
        return [Trouble(Rank.OFFLINE, "stale", absent), *_worst_first(*_alarms(node.own))]
    found, health = list(_alarms(node.own)), node.health
    if node.unreadable:
        text = f"Cannot read {min(node.unreadable)}: is the node newer than this dashboard?"
        found.append(Trouble(Rank.UNREADABLE, "medium", text))
    if node.missing():
        found.append(Trouble(Rank.STALE, "stale", "Not all of its messages have come"))
    if health and health.refused:
        found.append(Trouble(Rank.UNREADABLE, "medium", "The broker refuses some of its messages"))
    if health and not health.clock_ok:
        found.append(Trouble(Rank.DOUBTFUL, "low", "Clock not set"))
    return _worst_first(*found)


def is_silenced(alarm: Alarm) -> bool:
    """Its condition is present, but someone has shelved it or taken it out of service."""
    return alarm.active and alarm.state in SILENCED


def _worst_first(*troubles: Trouble) -> list[Trouble]:
    worst_of_each = {trouble.text: trouble for trouble in sorted(troubles)}
    return sorted(worst_of_each.values(), reverse=True)


def _alarms(place: Place) -> Iterator[Trouble]:
    for _, alarm in abnormal_alarms(place):
        name, handled = title(alarm.alarm), Rank[f"HANDLED_{alarm.priority.upper()}"]
        if alarm.state is AlarmState.UNACK:
            yield Trouble(Rank[f"NEW_{alarm.priority.upper()}"], alarm.priority, name)
        elif alarm.state is AlarmState.ACKED:
            yield Trouble(handled, alarm.priority, name)
        elif is_silenced(alarm):
            text = f"{name}: active, but {ALARM_STATE[alarm.state].lower()}"
            yield Trouble(handled, alarm.priority, text)
        elif alarm.state is AlarmState.RTNUN:
            yield Trouble(Rank.CLEARED, "low", f"{name} has cleared")


def _values(vessel: Place, now: float) -> Iterator[Trouble]:
    readings, in_use = vessel.readings, vessel.state == "in_use"
    for reading in readings:
        if not vessel.current(f"reading/{reading.quantity}", now):
            yield Trouble(Rank.STALE, "stale", "Stale values")
        elif in_use and reading.status is Status.FAILURE:
            yield Trouble(Rank.FAILURE, "medium", status_word(reading))
        elif in_use and reading.status is not Status.NORMAL:
            yield Trouble(Rank.DOUBTFUL, "low", status_word(reading))
    absent = [q.quantity for q in vessel.quantities if f"reading/{q.quantity}" not in vessel.latest]
    if in_use and not readings:
        yield Trouble(Rank.STALE, "stale", "No values yet")
    elif in_use and absent:
        yield Trouble(Rank.STALE, "stale", f"{title(absent[0])} has no value yet")


def _loops(vessel: Place) -> Iterator[Trouble]:
    for loop in vessel.all(Loop) if vessel.state == "in_use" else ():
        if loop.mode != "auto":
            yield Trouble(Rank.DOUBTFUL, "low", f"{title(loop.quantity)} control: {loop.mode}")
        elif not loop.working and loop.set_point_from:
            yield Trouble(Rank.FAILURE, "medium", f"{title(loop.quantity)} is not controlled")


def _fitness(vessel: Place, now: float) -> Iterator[Trouble]:
    """Bad news stands even when it is stale, and good news does not."""
    verdict = vessel.get("verdict", Verdict)
    if not (verdict or vessel.stores_yeast) or vessel.state != "in_use":
        return
    fitness = verdict.verdict if verdict else "unknown"
    if fitness == "do_not_pitch":
        yield Trouble(Rank.DO_NOT_PITCH, "high", FITNESS[fitness])
    elif fitness == "test_first":
        yield Trouble(Rank.TEST_FIRST, "medium", FITNESS[fitness])
    elif fitness != "fit" or not vessel.current("verdict", now):
        yield Trouble(Rank.DOUBTFUL, "low", "Fitness to pitch unknown")
