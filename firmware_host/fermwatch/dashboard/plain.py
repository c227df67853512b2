"""Rewords a node's message for the page: plain names, the browser's time zone, and °C or °F."""

import re
from contextlib import suppress

from fermwatch.client.place import Place
from fermwatch.client.requests import NotAllowedError
from fermwatch.contract.quantities import QUANTITIES
from fermwatch.contract.requests import REPEATED
from fermwatch.dashboard.tree import Sentence, when
from fermwatch.scale import Scale
from fermwatch.spelling import sentence, words
from fermwatch_device.errors import InputError

_TIME = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d(?::\d\d(?:\.\d+)?)?Z)")
_NAME_OR_QUOTE = re.compile(r'"[^"]*"|(?<![\w/.-])[a-z][\w-]*(?![\w/-])')
_COMMAND_LINE = {  # advice that is meant for a terminal, and what it is on a page
    r" with --override": " under Override",
    r"use mend-batch --kg": "mend its batch",
    r"give its end with end-batch --ended": "end it first",
    r"--reuse-name": 'a tick at "Use the name again"',
    r"use mend-batch --resume": "resume it, under Batches",
    r" \(mend-batch --withdraw\)": "",
    r"\. `fermwatch entries .*": "",
}


def plain(text: str, place: Place, scale: Scale) -> Sentence:
    names = {"in_use", *QUANTITIES, *(about.quantity for about in place.quantities)}
    names.update(leaf.removeprefix("alarm/") for leaf in place.latest if leaf.startswith("alarm/"))
    text = _NAME_OR_QUOTE.sub(lambda m: words(m[0]) if m[0] in names else m[0], scale.text(text))
    parts: Sentence = list(_TIME.split(text))
    for index in range(1, len(parts), 2):
        with suppress(ValueError):  # it only looks like a time
            parts[index] = when(str(parts[index]))
    return [part for part in parts if part]


def explain(error: InputError, place: Place, scale: Scale) -> Sentence:
    if isinstance(error, NotAllowedError):
        return ["Your login may not do this."]
    if error.cause == REPEATED:
        return ["The node got your earlier try. Close this form, and see in the log what it did."]
    text = error.cause
    for pattern, replacement in _COMMAND_LINE.items():
        text = re.sub(pattern, replacement, text)
    if not text.startswith(tuple(place.node.vessels)):
        text = sentence(text)
    return plain(text, place, scale)
