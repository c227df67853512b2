"""How each node is, and what can be done about one that is out of reach."""

from fermwatch.client.fleet import Fleet
from fermwatch.client.node import NodeView
from fermwatch.contract.messages import Health
from fermwatch.dashboard.cards import badges
from fermwatch.dashboard.tree import (
    Tree,
    badge,
    direct_button,
    el,
    form_button,
    may_act,
    target,
    when,
)
from fermwatch.dashboard.trouble import absence, node_troubles
from fermwatch.dashboard.wording import status_word
from fermwatch.spelling import title
from fermwatch_device.durations import spoken
from fermwatch_device.status import Status

MB_PER_GB = 1000


def node_cards(fleet: Fleet, now: float) -> dict[str, Tree]:
    def worst_first(node: NodeView) -> tuple[int, int, str]:
        worst = max((trouble.rank for trouble in node_troubles(node, now)), default=0)
        return -worst, -(node.health.instruments_failed if node.health else 0), node.name

    return {node.name: _card(node, now) for node in sorted(fleet.nodes.values(), key=worst_first)}


def absence_rows(fleet: Fleet, now: float) -> dict[str, Tree]:
    """For the list of alarms."""
    return {
        name: el(
            ".card.alarm.stale",
            el(
                "",
                el("header", badge("stale", absent), el("h2", name)),
                el("p", "It raises no alarms until it is back."),
                _last_heard(node),
            ),
            _absence_buttons(node, now),
        )
        for name, node in sorted(fleet.nodes.items())
        if node.in_contact and (absent := absence(node, now))
    }


def new_absence_rows(fleet: Fleet, now: float) -> dict[str, Tree]:
    """For the overview: the outages that still page, each on one line."""
    return {
        name: el(
            ".card.alarm.stale.outage",
            el("header", badge("stale", absent), el("h2", name)),
            el(".buttons", _acknowledge(node)),
        )
        for name, node in sorted(fleet.nodes.items())
        if node.in_contact and not node.absence_note and (absent := absence(node, now))
    }


def _card(node: NodeView, now: float) -> Tree:
    troubles, health = node_troubles(node, now), node.health
    if absence(node, now):
        body = [_last_heard(node), _absence_buttons(node, now)]
    elif health is None:
        body = [el("p.quiet", "No word of its health")]
    else:
        service = el(".buttons", form_button("Alarm out of service", "out_of_service", node.own))
        body = [*_health(health), _absence_buttons(node, now) if health.refused else service]
    look = troubles[0].look if troubles else ""
    head = el("h2", node.name), badges(troubles)
    return el(f".card.node.{look}", *head, *body, **{"data-node": node.name})


def _last_heard(node: NodeView) -> Tree:
    heard = ["Last heard at ", when(node.last_heard)] if node.last_heard else ["Never heard"]
    if signed := node.absence_note:
        heard += [f" · Acknowledged by {signed.user} at ", when(signed.note.ts)]
    return el("p.quiet", *heard)


def _absence_buttons(node: NodeView, now: float) -> Tree | None:
    if not may_act(node.own):
        return None
    retire = form_button("Retire", "retire", node.own) if absence(node, now) else None
    return el(".buttons", _acknowledge(node), retire)


def _acknowledge(node: NodeView) -> Tree | None:
    if node.absence_note or not may_act(node.own):
        return None
    return direct_button("Acknowledge", "ack_absence", [target(node.own)], "main")


def _health(health: Health) -> list[Tree]:
    facts = (
        f"Version {health.version} · up {spoken(health.uptime_s)} · "
        f"{health.disk_free_mb / MB_PER_GB:.1f} GB free · {health.backlog} undelivered"
    )
    rows = (
        el(
            "li",
            el("span", f"{one.vessel} · {title(one.instrument)}"),
            el("span.quiet", "working")
            if one.status is Status.NORMAL
            else badge("medium", ": ".join(filter(None, (status_word(one), one.reason)))),
        )
        for one in sorted(health.instruments, key=lambda one: one.status is Status.NORMAL)
    )
    return [el("p.quiet", facts, " · as of ", when(health.ts)), el("ul.rows", *rows)]
