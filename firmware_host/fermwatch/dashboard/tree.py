"""Page content as plain data. `markup` escapes every text and attribute, so text stays text.

A fleet's overview has thousands of elements. As tuples they are built and compared in
milliseconds. These attributes are for static/page.js, and get the prefix `data-`:

    key        Tells an element from its siblings when the page changes
    same       The element that has this key stays as it is
    do, act    A click sends `act` to actions.py. With `direct`, no form comes between
    choose     A click sends this choice to live.py
    cookie     A click sets this cookie, and loads the page again
    zoned      The browser's time zone is added to the link's query
    otherwise  The text to show while the browser hears nothing from the dashboard
"""

from html import escape
from typing import Any

import msgspec

from fermwatch.client.place import Place
from fermwatch.contract.messages import epoch_seconds, timestamp
from fermwatch.contract.topics import COMMAND, CONTROL
from fermwatch.report.page import Html

Tree = tuple[str, dict[str, Any], tuple[Any, ...]]
Sentence = list[Tree | str]
"""Texts, and times made by `when`."""

Sections = dict[str, dict[str, Tree]]
"""The parts of each section of a page by their keys, under the section's class in style.css."""

FOR_THE_SCRIPT = {
    name: f"data-{name}"
    for name in ("key", "same", "do", "act", "direct", "choose", "cookie", "zoned", "otherwise")
}


def el(selector: str, *children: Tree | str | None, **attributes: Any) -> Tree:
    """`selector` is "tag.class.class". Empty children are left out."""
    tag, _, classes = selector.partition(".")
    if classes:
        attributes["class"] = classes.replace(".", " ").strip()
    return tag or "div", attributes, tuple(filter(None, children))


def markup(tree: Tree | str) -> str:
    """The HTML. An attribute that is not a text is written as JSON."""
    if isinstance(tree, str):
        return tree if isinstance(tree, Html) else escape(tree, quote=False)
    tag, attributes, children = tree
    opening = tag
    for name, value in attributes.items():
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        opening += f' {FOR_THE_SCRIPT.get(name, name)}="{escape(text)}"'
    return f"<{opening}>{''.join(map(markup, children))}</{tag}>"


def when(time: str | float) -> Tree:
    """The browser writes it out, in its own zone."""
    return el("time", datetime=timestamp(epoch_seconds(time) if isinstance(time, str) else time))


def badge(look: str, text: str) -> Tree:
    return el(f"span.badge.{look}", text)


def may_act(place: Place) -> bool:
    """Under MQTT 3.1.1 a broker does not say, and then all is offered."""
    return place.node.in_contact and place.node.may.get(COMMAND, True)


def target(place: Place, **about: Any) -> dict[str, Any]:
    """The fields of a `Target`."""
    return {"node": place.node.name, "vessel": place.name, **about}


def form_button(text: str, do: str, place: Place, **about: Any) -> Tree | None:
    """Opens the form `do`. There is none where the user, or an offline node, cannot act."""
    if not (may_act(place) and (place.node.online or do == "retire")):
        return None
    return el("button", text, do=do, act={"do": do, "targets": [target(place, **about)]})


def control_button(text: str, do: str, place: Place, **about: Any) -> Tree | None:
    """For what needs the role `controller`."""
    return form_button(text, do, place, **about) if place.node.may.get(CONTROL, True) else None


def direct_button(text: str, do: str, targets: list[dict[str, Any]], look: str = "") -> Tree:
    return el(f"button.{look}", text, do=do, act={"do": do, "targets": targets}, direct=True)
