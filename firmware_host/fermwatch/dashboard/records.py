"""The log and the batches on a vessel's page, each a list that pages back."""

import time
from typing import Any

import msgspec
from msgspec.structs import replace

from fermwatch.client.place import Place
from fermwatch.contract.messages import Batch, Event
from fermwatch.dashboard.downloads import batch_links
from fermwatch.dashboard.past import RETRY, VesselPast
from fermwatch.dashboard.plain import plain
from fermwatch.dashboard.tree import Sections, Sentence, Tree, el, form_button, when
from fermwatch.dashboard.wording import amount, lab_result
from fermwatch.scale import Scale
from fermwatch_device.errors import InputError


def as_target(message: Batch | Event) -> dict[str, Any]:
    """For a button to hand back. The rest of the message is no concern of a form."""
    trimmed = replace(message, ancestry="") if isinstance(message, Batch) else message
    return dict(msgspec.to_builtins(replace(trimmed, epoch="", seq=0)))


class PagedList:
    """It asks the node again after each event in the vessel, and goes back to the newest."""

    heading: str
    empty: str
    size: int

    def __init__(self, past: VesselPast, scale: Scale) -> None:
        self._past, self._scale = past, scale
        self._skip, self._events, self._retry_at = 0, 0, 0.0
        self._asked: object = None
        self._rows: list[Tree] = []
        self.names = [self.heading.lower()]
        self.sections: Sections = {}

    def choose(self, choice: str) -> None:
        """How many of the newest to skip."""
        if choice.isdecimal():
            self._skip = int(choice)

    async def rows(self, place: Place, skip: int) -> tuple[list[Tree], bool]:
        """Those of one page, and whether there are older ones."""
        raise NotImplementedError

    async def refresh(self) -> None:
        place = self._past.place
        if place is None or time.monotonic() < self._retry_at:
            return
        if self._events != place.events:
            self._events, self._skip = place.events, 0
        asked = (skip := self._skip), place.events, place.get("batch", Batch), place.node.online
        if asked == self._asked:
            return
        problem, older = None, False
        try:
            self._rows, older = await self.rows(place, skip)
            self._asked = asked
        except InputError as error:
            problem, self._retry_at = el("p.badge.stale", error.cause), time.monotonic() + RETRY
        turns = {"Newer": skip - self.size} if skip else {}
        if older:
            turns["Older"] = skip + self.size
        [name] = self.names
        buttons = (el("button", text, key=text, choose=f"{name}={n}") for text, n in turns.items())
        bar = el(".bar", el("h2", self.heading), el(".buttons", *buttons))
        body = el("ul.card.rows", *self._rows) if self._rows else el("p.quiet", self.empty)
        shown = el("", bar, problem, None if problem and not self._rows else body)
        self.sections = {name: {"list": shown}}


class Log(PagedList):
    """In order of entry, so that what was just entered or mended is on top, whatever its date."""

    heading, empty, size = "Log", "Nothing has been logged.", 15

    async def rows(self, place: Place, skip: int) -> tuple[list[Tree], bool]:
        found = await self._past.log(skip, self.size)
        return [self._row(place, event) for event in found.events], found.more

    def _row(self, place: Place, event: Event) -> Tree:
        by: Sentence = [event.user or ""]
        if event.mended:
            by += [f" · mended by {event.mended_by} at ", when(event.mended)]
        buttons = [
            form_button(text, do, place, entry=as_target(event))
            for do, text in (("mend", "Mend"), ("withdraw", "Withdraw"))
            if event.id
        ]
        text = el("p", el("span.text", *self._text(place, event)), el("small", *by))
        key = f"{event.id} {event.entered} {event.seq}"
        return el("li", when(event.ts), text, el(".buttons", *buttons), key=key)

    def _text(self, place: Place, event: Event) -> Sentence:
        if event.kind == "note":
            return [event.message]
        if event.kind != "lab" or event.quantity is None:
            return plain(event.message, place, self._scale)
        text = f"Lab result: {lab_result(place, event, self._scale)}"
        if event.predicted is not None:
            text += (
                f", against {amount(place, event.quantity, event.predicted, self._scale)} inline"
            )
        return [text]


class BatchList(PagedList):
    heading, empty, size = "Batches", "No batch has been started.", 5

    async def rows(self, place: Place, skip: int) -> tuple[list[Tree], bool]:
        newest_first = (await self._past.batches())[::-1]
        page = newest_first[skip : skip + self.size]
        rows = [self._row(place, batch, batch is newest_first[0]) for batch in page]
        return rows, len(newest_first) > skip + self.size

    def _row(self, place: Place, batch: Batch, latest: bool) -> Tree:
        generation = None if batch.generation is None else f"generation {batch.generation}"
        facts = (batch.strain, generation, "marked good" if batch.good else None)
        span: Sentence = [
            when(batch.started or batch.ts),
            " to ",
            when(batch.ended) if batch.ended else "now",
        ]
        about = el("small", *span, *(f" · {fact}" for fact in facts if fact))
        offered = {"mend_batch": "Mend", "withdraw_batch": "Withdraw"}
        if latest and batch.ended and place.state == "empty":
            offered["resume_batch"] = "Resume"
        if batch.top_up_from:
            offered["undo_top_up"] = "Undo top-up"
        seen = as_target(batch)
        buttons = (form_button(text, do, place, batch=seen) for do, text in offered.items())
        return el(
            "li",
            el("p", el("b.text", batch.batch), about),
            el(".buttons", *batch_links(place, batch), *buttons),
            key=f"{batch.id} {batch.started}",
        )
