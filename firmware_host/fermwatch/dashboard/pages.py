"""The pages. Each is a function from the fleet to trees."""

from fermwatch.client.fleet import abnormal_alarms
from fermwatch.client.place import Place
from fermwatch.contract.messages import Alarm, AlarmState
from fermwatch.dashboard.alarms import Found, acknowledge_all, alarm_rows
from fermwatch.dashboard.answers import answers
from fermwatch.dashboard.cards import badges, describe, overview_cards, value_tile
from fermwatch.dashboard.downloads import download_links
from fermwatch.dashboard.headline import UNKNOWN, headline
from fermwatch.dashboard.live import HistoryPart, WebPage
from fermwatch.dashboard.nodes import absence_rows, new_absence_rows, node_cards
from fermwatch.dashboard.past import VesselPast
from fermwatch.dashboard.records import BatchList, Log, as_target
from fermwatch.dashboard.tree import Sections, Tree, el, form_button, when
from fermwatch.dashboard.trends import Trends
from fermwatch.dashboard.trouble import vessel_troubles
from fermwatch.dashboard.visit import Visit

ON_OVERVIEW = 3  # alarms: more would push the vessels off the first screen


def overview(visit: Visit, now: float) -> Sections:
    fleet = visit.feed.fleet
    cards, troubles = overview_cards(fleet, now, visit.scale)
    new = [found for found in fleet.alarms() if found[1].state is AlarmState.UNACK]
    outages = list(new_absence_rows(fleet, now).items())
    rows = dict(outages[:ON_OVERVIEW]) | alarm_rows(new[:ON_OVERVIEW], visit.scale)
    if more := len(outages) + len(new) - len(rows):
        rows["/more"] = el("a.more", f"and {more} more", href="/alarms")
    top = {"headline": headline(visit.feed, troubles, now)}
    return {"top": top, "stack brief": rows, "grid": cards}


def alarms(visit: Visit, now: float) -> Sections:
    fleet = visit.feed.fleet
    found = _listed(fleet.alarms())
    live = [pair for pair in found if pair[0].node.online]
    rows = alarm_rows(live, visit.scale) | absence_rows(fleet, now)
    rows |= alarm_rows(found[len(live) :], visit.scale)
    if not rows:
        heard = (node.fully_heard for node in fleet.nodes.values())
        known = visit.feed.state == "live" and fleet.nodes and all(heard)
        text = "There are no alarms." if known else UNKNOWN
        rows["none"] = el("p.quiet", text, otherwise=UNKNOWN)
    linked = _linked(visit, visit.request.query_params.get("show", ""))
    return {
        "top": {"bar": el(".bar", el("h1", "Alarms"), acknowledge_all(found))},
        "stack linked": linked,
        "stack": {name: row for name, row in rows.items() if name not in linked},
    }


def nodes(visit: Visit, now: float) -> Sections:
    top = {"bar": el(".bar", el("h1", "Nodes"))}
    return {"top": top, "grid": node_cards(visit.feed.fleet, now)}


def reports(visit: Visit, _now: float) -> Sections:
    top = {"bar": el(".bar", el("h1", "Reports"))}
    return {"top": top, "stack": download_links(visit.feed.fleet)}


def vessel(visit: Visit, now: float) -> Sections:
    past, scale = _past(visit), visit.scale
    if (place := past.place) is None:
        text = el("p.quiet", f"The broker has no word of this vessel on {past.node}.")
        return {"top": {"head": el(".headline", el("h1", past.vessel), text)}}
    return {
        "top": {"head": _vessel_head(place, now)},
        "stack": alarm_rows(_listed(abnormal_alarms(place)), scale, located=False),
        "card values": {r.quantity: value_tile(place, r, now, scale) for r in place.readings},
        "answers": answers(place, now, scale, visit.feed.fleet),
    }


def vessel_history(visit: Visit) -> list[HistoryPart]:
    past, scale = _past(visit), visit.scale
    return [Trends(past, scale, visit.zone), Log(past, scale), BatchList(past, scale)]


PAGES = {
    "/": WebPage(overview),
    "/alarms": WebPage(alarms),
    "/nodes": WebPage(nodes),
    "/reports": WebPage(reports),
    "/vessel/{node}/{vessel}": WebPage(vessel, vessel_history),
}


def _past(visit: Visit) -> VesselPast:
    return VesselPast(visit.feed, **visit.request.path_params)


def _listed(found: Found) -> Found:
    return [pair for pair in found if pair[1].state is not AlarmState.DSUPR]


def _linked(visit: Visit, subject: str) -> dict[str, Tree]:
    """The alarm that a page on the phone was about, even if it is over by now."""
    where, _, name = subject.rpartition("/alarm/")
    node_name, _, vessel_name = where.partition("/")
    node = visit.feed.fleet.nodes.get(node_name)
    place = node and (node.vessels.get(vessel_name) if vessel_name else node.own)
    if place and (alarm := place.get(f"alarm/{name}", Alarm)):
        return alarm_rows([(place, alarm)], visit.scale)
    return {}


def _vessel_head(place: Place, now: float) -> Tree:
    batch = place.batch
    since = el("span", " · since ", when(batch.started)) if batch and batch.started else None
    unseen = [trouble for trouble in vessel_troubles(place, now) if trouble.look == "stale"]
    head = el("", el("h1", place.name), el("p.quiet", describe(place), since), badges(unseen))
    offered = {"lab": "Lab result", "note": "Note"}
    if len(place.node.vessels) > 1 and (place.state == "in_use" or not place.stores_yeast):
        offered["move"] = "Move yeast"
    if place.stores_yeast and place.state == "in_use":
        offered["pitch_rate"] = "Kilograms to pitch"
    if batch:
        offered["end_batch"] = "End batch"
    else:
        offered |= {"start_batch": "Start batch", "set_state": "State"}
    offered["out_of_service"] = "Alarm out of service"
    seen = as_target(batch) if batch else None
    buttons = (form_button(text, do, place, batch=seen) for do, text in offered.items())
    return el(".bar", head, el(".buttons", *buttons))
