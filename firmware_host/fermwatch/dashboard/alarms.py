"""The rows of an alarm list."""

from typing import Any

from fermwatch.client.fleet import SILENCED, STANDING, WAITING
from fermwatch.client.place import Place
from fermwatch.contract.messages import Alarm, AlarmState
from fermwatch.dashboard.cards import address
from fermwatch.dashboard.plain import plain
from fermwatch.dashboard.tree import (
    Sentence,
    Tree,
    badge,
    direct_button,
    el,
    form_button,
    may_act,
    target,
    when,
)
from fermwatch.dashboard.trouble import is_silenced
from fermwatch.dashboard.wording import ALARM_STATE
from fermwatch.scale import Scale
from fermwatch.spelling import title

Found = list[tuple[Place, Alarm]]
BY_A_PERSON = (AlarmState.ACKED, *SILENCED)  # in other states, `user` only released the alarm


def subject(place: Place, alarm: Alarm) -> str:
    """As a page from the notifier names it."""
    return f"{place.node.name}/{place.topic(f'alarm/{alarm.alarm}')}"


def alarm_rows(alarms: Found, scale: Scale, located: bool = True) -> dict[str, Tree]:
    return {subject(place, alarm): _row(place, alarm, scale, located) for place, alarm in alarms}


def acknowledge_all(alarms: Found) -> Tree | None:
    """It names those on the screen, so one that arrives during the click stays new."""
    targets = [_as_seen(p, a) for p, a in alarms if a.state in WAITING and _open_to_commands(p)]
    several = direct_button(f"Acknowledge these {len(targets)}", "ack", targets, "main")
    return several if len(targets) > 1 else None


def _open_to_commands(place: Place) -> bool:
    return place.node.online and may_act(place)


def _as_seen(place: Place, alarm: Alarm) -> dict[str, Any]:
    return target(place, alarm=alarm.alarm, seen=alarm.ts)


def _row(place: Place, alarm: Alarm, scale: Scale, located: bool) -> Tree:
    state, present = alarm.state, alarm.state in STANDING or is_silenced(alarm)
    look = alarm.priority if present else ""
    where = " · ".join(filter(None, (place.name, place.node.name)))
    link = el("a", where, href=address(place)) if located else None
    text = el(
        "",
        el("header", badge(look, alarm.priority.capitalize()), el("h2", title(alarm.alarm)), link),
        el("p", *plain(alarm.message, place, scale)),
        el("p.action", alarm.action) if alarm.action and present else None,
        _history(alarm),
    )
    buttons = _buttons(place, alarm) if place.node.online else badge("stale", "Last known state")
    return el(f".card.alarm.{look}.{state.lower()}", text, buttons, **{"data-alarm": alarm.alarm})


def _history(alarm: Alarm) -> Tree:
    by = f" by {alarm.user}" if alarm.user and alarm.state in BY_A_PERSON else ""
    parts: Sentence = [f"{ALARM_STATE[alarm.state]}{by} at ", when(alarm.since or alarm.ts)]
    if alarm.shelved_until:
        parts += [", until ", when(alarm.shelved_until)]
    if alarm.state in SILENCED:
        parts.append(" · Active now" if alarm.active else " · Not active now")
    return el("p.quiet.state", *parts)


def _buttons(place: Place, alarm: Alarm) -> Tree | None:
    if not may_act(place):
        return None
    state, targets = alarm.state, [_as_seen(place, alarm)]
    buttons: list[Tree | None] = []
    if state in WAITING:
        buttons.append(direct_button("Acknowledge", "ack", targets, "main"))
    if state in STANDING:
        buttons.append(form_button("Shelve", "shelve", place, alarm=alarm.alarm))
    if state is AlarmState.SHLVD:
        buttons.append(direct_button("Unshelve", "unshelve", targets))
    if state is AlarmState.OOSRV:
        buttons.append(direct_button("Put back in service", "restore", targets))
    return el(".buttons", *buttons)
