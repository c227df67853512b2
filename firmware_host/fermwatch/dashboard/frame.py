"""What every page has: the menu, the banner and the footer."""

from fermwatch.client.fleet import WAITING
from fermwatch.dashboard.tree import Tree, el
from fermwatch.dashboard.visit import SCALE_COOKIE, Visit

MENU = {"/": "Overview", "/alarms": "Alarms", "/nodes": "Nodes", "/reports": "Reports"}


def header(visit: Visit) -> dict[str, Tree]:
    feed, path = visit.feed, visit.request.scope["path"]
    waiting = sum(alarm.state in WAITING for _, alarm in feed.fleet.alarms())
    count = el("span.count", str(waiting)) if waiting else None
    links = (
        el("a.here" if to == path else "a", text, count if to == "/alarms" else None, href=to)
        for to, text in MENU.items()
    )
    brand, user = el("a.brand", "Fermwatch", href="/"), el("span.quiet.user", feed.user)
    parts = {"menu": el("nav", brand, *links, user, **{"data-user": feed.user})}
    if feed.state == "loading":
        parts["broker"] = el("p.banner", "Loading. What is shown may be incomplete.", role="status")
    elif feed.state != "live":
        text = "No connection to the broker. Nothing here is current, and no alarm can arrive."
        parts["broker"] = el("p.banner.lost", text, role="alert")
    return parts


def footer(visit: Visit) -> dict[str, Tree]:
    other = "C" if visit.scale.fahrenheit else "F"
    scale = el("button", f"Show °{other}", cookie=f"{SCALE_COOKIE}={other}")
    user = el("span.quiet", visit.feed.user)
    if visit.session.logged_in:
        leave = el("button", f"Log out {visit.feed.user}")
        user = el("form", leave, method="post", action="/logout")
    return {"footer": el("footer", scale, user)}
