"""The notifier's loop: the broker in, pages out, and its state on disk between the two."""

import logging
import time
from datetime import datetime
from pathlib import Path
from threading import Event
from typing import Literal
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from fermwatch import systemd
from fermwatch.client.known import KnownNodes
from fermwatch.client.link import PolledFeed
from fermwatch.client.state_file import StateFile
from fermwatch.notify.deliveries import Deliveries, Waiting
from fermwatch.notify.destinations import Destination
from fermwatch.notify.following import FleetChanges
from fermwatch.notify.heartbeat import Heartbeat
from fermwatch.notify.page import Page, PagingRecord
from fermwatch.notify.paging import Pager
from fermwatch.notify.routing import Listing
from fermwatch.notify.settings import NotifySettings
from fermwatch.scale import Scale

TICK = 0.25  # seconds

log = logging.getLogger(__name__)


class NotifierState(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal[1] = 1
    record: PagingRecord = msgspec.field(default_factory=PagingRecord, name="memory")
    waiting: Waiting = {}


class Notifier:
    """Back-filled alarms are never read: each stays on its live topic until acknowledged."""

    def __init__(
        self,
        settings: NotifySettings,
        destinations: list[Destination],
        path: Path,
        feed: PolledFeed,
    ) -> None:
        self._settings, self._feed = settings, feed
        self._clock_offset = time.time() - time.monotonic()
        self._file = StateFile(path, "a restart may page again")
        state = self._file.read(NotifierState) or NotifierState()
        self._record = state.record
        if feed.only:
            self._record.nodes = {feed.only}
        self._known = KnownNodes(path.with_name(f"{path.stem}-nodes.json"))
        for name in self._record.nodes:
            feed.follow(name)
            if name in self._known.nodes:
                self._known.nodes[name].recall(feed, name)
        self._pager = Pager(
            self._record,
            settings.repeat,
            settings.offline_after,
            settings.offline_priority,
            self._now(),
            settings.escalation.after if settings.escalation else None,
        )
        self._changes = FleetChanges(feed, self._pager, self._record)
        self._deliveries = Deliveries(destinations, state.waiting)
        self._heartbeat = Heartbeat(settings.heartbeat) if settings.heartbeat else None
        self._routed_vessels: set[str] = set()  # that the routes were last checked against
        self._stray_patterns: set[str] = set()

    def run(self, stop: Event, acknowledge: Event) -> None:
        """`acknowledge` is set to acknowledge every outage, which a lost broker cannot carry."""
        systemd.notify("READY=1")
        next_tick = 0.0
        while not stop.is_set():
            self._feed.serve(TICK)
            self._pager.schedule.quiet = self._settings.is_quiet(datetime.now().time())
            self._take_alarms(now := self._now())
            if acknowledge.is_set():
                acknowledge.clear()
                self._pager.outages.acknowledge(None)
            if now >= next_tick:
                next_tick = now + TICK
                self._tick(now)
        self._feed.close(wait=1)
        self._deliveries.close(self._now())
        self._save()

    def _now(self) -> float:
        return time.monotonic() + self._clock_offset

    def _take_alarms(self, now: float) -> None:
        for subject, alarm in self._changes.changed_alarms():
            shown = alarm and Scale(self._settings.fahrenheit).reworded(alarm)
            for page in self._pager.alarm(subject, shown, now):
                self._deliveries.add(self._addressed(page))
            if not self._pager.unacknowledged(subject):
                self._deliveries.withdraw(subject)

    def _tick(self, now: float) -> None:
        self._changes.tell_outages(now)
        self._check_routes()
        for subject in self._pager.outages.dealt_with():
            self._deliveries.withdraw(subject)
        for page in self._pager.due(now):
            self._deliveries.add(self._addressed(page))
        self._deliveries.step(now)
        if self._heartbeat and self._feed.state == "live" and not self._deliveries.failing:
            self._heartbeat.beat(now)
        self._save()
        systemd.notify("WATCHDOG=1")

    def _check_routes(self) -> None:
        """Warns once of each name in a route that fits no vessel, since it may be mistyped."""
        nodes = self._feed.fleet.nodes.values()
        vessels = {f"{node.name}/{vessel}" for node in nodes for vessel in node.vessels}
        if self._feed.state != "live" or vessels == self._routed_vessels:
            return
        patterns = {pattern for route in self._settings.route for pattern in route.vessels}
        stray = {each for each in patterns if not any(map(Listing("low", (each,)).covers, vessels))}
        for pattern in sorted(stray - self._stray_patterns):
            log.warning("A route names %r, but no node seen so far has such a vessel", pattern)
        self._routed_vessels, self._stray_patterns = vessels, stray

    def _addressed(self, page: Page) -> Page:
        """Adds the vessels that the page concerns, and its link."""
        name, *below = page.subject.split("/")
        node, is_alarm = self._feed.fleet.find(name), "alarm" in below
        vessels = below[:1] if is_alarm and below[0] != "alarm" else node.vessels if node else []
        concerned = tuple(f"{name}/{vessel}" for vessel in vessels)
        page = replace(page, vessels=concerned, outage=not is_alarm)
        if not self._settings.dashboard or page.good_news:
            return page
        path = f"/alarms?show={quote(page.subject)}" if is_alarm else "/nodes"
        return replace(page, body=f"{page.body}\n{self._settings.dashboard.rstrip('/')}{path}")

    def _save(self) -> None:
        self._file.write(NotifierState(record=self._record, waiting=self._deliveries.waiting))
        self._known.note(self._feed)
        self._known.save()
