"""Serves a page whole, and then keeps it current over a websocket at the same address.

Each message to the browser is the page's HTML, less the parts that have not changed. So all
sections change together, and none contradicts another. The message also shows that the
dashboard is alive: a page that fails to draw falls silent, and static/page.js then says so.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.websockets import WebSocket, WebSocketDisconnect

from fermwatch.contract.freshness import PAGE_SILENCE
from fermwatch.dashboard.assets import HEAD, SCRIPT
from fermwatch.dashboard.frame import footer, header
from fermwatch.dashboard.tree import Sections, Tree, el, markup
from fermwatch.dashboard.visit import Visit

DRAW_EVERY, LOOK_EVERY = 0.5, 0.2  # seconds; a look tells whether the node must be asked again
FAILED = el("p.badge.stale", "This part cannot be shown. The dashboard's log says why.")

Content = dict[str, dict[str, Tree] | None]
"""As `Sections`, with None for one that has not been fetched yet."""

log = logging.getLogger(__name__)


class HistoryPart(Protocol):
    """A part of a page that comes from a node's history, and so is not there at once."""

    sections: Sections

    @property
    def names(self) -> Sequence[str]:
        """Of its sections. Its buttons send the first name, "=" and a choice."""

    async def refresh(self) -> None: ...
    def choose(self, choice: str) -> None: ...


@dataclass(frozen=True)
class WebPage:
    view: Callable[[Visit, float], Sections]  # it is given the time
    history: Callable[[Visit], Sequence[HistoryPart]] = lambda _: ()

    async def serve_html(self, request: Request) -> HTMLResponse:
        body = changes({}, self.sections(Visit(request), ()))
        return HTMLResponse(
            f'<!doctype html><html lang="en-GB" class="unstarted">{HEAD}'
            f'<script type="module" src="{SCRIPT}"></script>'
            f'<main data-silence="{PAGE_SILENCE}">{body}</main></html>',
            headers={"Cache-Control": "no-store"},
        )

    async def serve_changes(self, socket: WebSocket) -> None:
        await socket.accept()
        await OpenPage(self, socket).serve()

    def sections(self, visit: Visit, history: Sequence[HistoryPart]) -> Content:
        visit.session.seen = time.monotonic()
        fetched = {name: part.sections.get(name) for part in history for name in part.names}
        present = self.view(visit, time.time())
        return {"frame": header(visit), **present, **fetched, "end": footer(visit)}


class OpenPage:
    """A page in one browser tab, until that closes or its session ends."""

    def __init__(self, page: WebPage, socket: WebSocket) -> None:
        self._page, self._socket, self._visit = page, socket, Visit(socket)
        self._history = page.history(self._visit)
        self._chosen = {part.names[0]: asyncio.Event() for part in self._history}
        self._fetched = asyncio.Event()

    async def serve(self) -> None:
        jobs = self._draw(), self._take_choices(), *map(self._keep_fetching, self._history)
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            with suppress(WebSocketDisconnect):
                await next(asyncio.as_completed(tasks))
        finally:
            for task in tasks:
                task.cancel()

    async def _draw(self) -> None:
        shown: Content = {}
        while self._visit.session.valid:
            before, shown = shown, self._page.sections(self._visit, self._history)
            await self._socket.send_text(changes(before, shown))
            await _pause(DRAW_EVERY, self._fetched)
        await self._socket.close()

    async def _take_choices(self) -> None:
        async for text in self._socket.iter_text():
            name, _, choice = text.partition("=")
            for part in self._history:
                if part.names[0] == name:
                    part.choose(choice)
                    self._chosen[name].set()

    async def _keep_fetching(self, part: HistoryPart) -> None:
        """A part fails alone: the alarms above it stay current."""
        name = part.names[0]
        while True:
            before = part.sections
            try:
                await part.refresh()
            except Exception:
                log.exception("A page's %s cannot be shown", name)
                part.sections = {each: {} for each in part.names} | {name: {"failed": FAILED}}
                await asyncio.sleep(PAGE_SILENCE)
            if part.sections != before:
                self._fetched.set()
            await _pause(LOOK_EVERY, self._chosen[name])


def changes(before: Content, after: Content) -> str:
    """The HTML of `after`. An empty element stands for each section or part that is as before."""
    sections = []
    for name, parts in after.items():
        old = before.get(name)
        if parts is None or (old is not None and list(parts.items()) == list(old.items())):
            sections.append(_same(name))
        else:
            drawn = (
                _same(key) if old and old.get(key) == part else _keyed(key, part)
                for key, part in parts.items()
            )
            sections.append(el(f".{name}", *drawn, key=name))
    return "".join(map(markup, sections))


def _same(key: str) -> Tree:
    return el("", key=key, same=True)


def _keyed(key: str, part: Tree) -> Tree:
    tag, attributes, children = part
    return tag, attributes | {"key": key}, children


async def _pause(seconds: float, unless: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await unless.wait()
    unless.clear()
