"""A loop's card on its vessel's page."""

from fermwatch.client.place import Place
from fermwatch.contract.messages import Loop, Reading
from fermwatch.contract.quantities import set_point_of
from fermwatch.dashboard.plain import plain
from fermwatch.dashboard.tree import Tree, control_button, el, when
from fermwatch.scale import Scale
from fermwatch.spelling import title

ORIGINS = {"config": "the config", "profile": "the profile", "user": "a user"}


def loop_card(vessel: Place, loop: Loop, now: float, scale: Scale) -> Tree:
    heading = el("h3", f"{title(loop.quantity)} control")
    leaf = f"reading/{set_point_of(loop.quantity)}"
    set_point = vessel.get(leaf, Reading)
    if set_point is None or not vessel.current(leaf, now):
        return el(".card.answer.stale", heading, el("strong", "Unknown"))
    look, text, lines = "", loop.mode.capitalize(), []
    if loop.mode != "off" and not loop.working:
        look, text = "medium" if vessel.state == "in_use" else "", f"{text}, but not working"
    if loop.manual_until:
        lines.append(el("p", "Until ", when(loop.manual_until)))
    if set_point.value is not None and loop.set_point_from:
        said = f"Set to {set_point.value:g} {set_point.unit}".rstrip()
        lines.append(el("p", scale.text(f"{said}, by {ORIGINS[loop.set_point_from]}")))
    if loop.reason and loop.mode != "off":
        lines.append(el("p", *plain(loop.reason, vessel, scale)))
    if loop.user:
        lines.append(el("p.quiet", f"Last changed by {loop.user}"))
    forms = {"set_point": "Set point", "set_mode": "Auto or off", "manual": "Manual"}
    if loop.set_point_from == "user":
        forms["release"] = "Release"
    buttons = (
        control_button(name, do, vessel, quantity=loop.quantity) for do, name in forms.items()
    )
    verdict = el("strong", text, otherwise="Unknown")
    return el(f".card.answer.{look}", heading, verdict, *lines, el(".buttons", *buttons))
