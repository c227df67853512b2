"""A vessel's values, and its card on the overview."""

from urllib.parse import quote

from fermwatch.client.fleet import URGENCY, Fleet
from fermwatch.client.place import Place
from fermwatch.contract.alarms import alarm_quantity
from fermwatch.contract.messages import Alarm, AlarmState, Reading
from fermwatch.dashboard.answers import short_answer
from fermwatch.dashboard.plain import plain
from fermwatch.dashboard.tree import Tree, badge, el, when
from fermwatch.dashboard.trouble import Trouble, absence, node_troubles, vessel_troubles
from fermwatch.dashboard.wording import interval, number, status_word
from fermwatch.scale import CELSIUS, Scale
from fermwatch.spelling import title
from fermwatch_device.status import Status

MOST_VALUES, MOST_BADGES = 6, 4  # on a card


def address(place: Place) -> str:
    return f"/vessel/{place.node.name}/{quote(place.name, '')}" if place.name else "/nodes"


def value_tile(vessel: Place, reading: Reading, now: float, scale: Scale = CELSIUS) -> Tree:
    """A stale number is never shown where a live one would be."""
    value, unit = "—", ""
    if reading.value is not None:
        value, unit = number(scale.value(reading.value, reading.unit)), scale.unit(reading.unit)
    look, shown, note = "", el("b", value, el("i", unit)), el("small", interval(reading, scale))
    if reading.correction is not None:
        note = el("small", interval(reading, scale), ", corrected")
    if not vessel.current(f"reading/{reading.quantity}", now):
        was = "No value" if reading.value is None else f"Was {value} {unit}"
        look, shown, note = "stale", el("b", "Stale"), el("small", f"{was} at ", when(reading.ts))
    elif reading.status is not Status.NORMAL:
        # A model's reason is long and often shared, so it stands with the question of trust.
        why = None if reading.quantity in vessel.predicted else reading.reason
        because = el("span", ": ", *plain(why, vessel, scale)) if why else None
        look, note = "doubtful", el("small", status_word(reading), because)
    if look != "stale" and (alarm := _alarm_on(vessel, reading)):
        look = f"{look}.in-alarm.{alarm.priority}"
        note = el("small", el("em", "In alarm"), *note[2])
    name = el("span", title(reading.quantity))
    return el(f".value.{look}", name, shown, note, **{"data-quantity": reading.quantity})


def _alarm_on(vessel: Place, reading: Reading) -> Alarm | None:
    active = (a for a in vessel.all(Alarm) if a.active and a.state is not AlarmState.DSUPR)
    own = (alarm for alarm in active if alarm_quantity(alarm.alarm) == reading.quantity)
    return max(own, key=lambda alarm: URGENCY[alarm.priority], default=None)


def describe(vessel: Place) -> str:
    batch, info = vessel.batch, vessel.info
    parts = [
        vessel.node.name,
        batch.batch if batch else {"in_use": "no batch"}.get(vessel.state, vessel.state),
        batch.strain if batch else None,
        "simulated data" if info and info.simulated else None,
    ]
    return " · ".join(filter(None, parts))


def badges(troubles: list[Trouble]) -> Tree | None:
    shown = [badge(trouble.look, trouble.text) for trouble in troubles[:MOST_BADGES]]
    if len(troubles) > MOST_BADGES:
        shown.append(el("span.quiet", f"and {len(troubles) - MOST_BADGES} more"))
    return el(".badges", *shown) if shown else None


def overview_cards(
    fleet: Fleet, now: float, scale: Scale = CELSIUS
) -> tuple[dict[str, Tree], list[Trouble]]:
    """The cards, worst first, and the worst trouble of each that has any."""
    cards: list[tuple[list[Trouble], Place, list[Tree | None]]] = []
    for node in fleet.nodes.values():
        troubles = node_troubles(node, now)
        told_by_its_vessels = absence(node, now) and len(troubles) == 1 and node.vessels
        if troubles and not told_by_its_vessels:
            cards.append((troubles, node.own, []))
    for vessel in fleet.vessels():
        tiles = (value_tile(vessel, r, now, scale) for r in vessel.readings[:MOST_VALUES])
        body = [el(".values", *tiles), short_answer(vessel, now)]
        cards.append((vessel_troubles(vessel, now), vessel, body))
    cards.sort(key=lambda c: (-c[0][0].rank if c[0] else 0, c[1].node.name, c[1].name or ""))
    parts = {
        f"{place.node.name}/{place.name}": el(
            f"a.card.{troubles[0].look if troubles else ''}",
            el("h2", place.name or place.node.name),
            el("p.quiet", describe(place) if place.name else "node"),
            badges(troubles),
            *body,
            href=address(place),
        )
        for troubles, place, body in cards
    }
    return parts, [troubles[0] for troubles, _, _ in cards if troubles]
