"""Tells the pager what has changed in the fleet."""

import logging
from collections.abc import Iterator

from fermwatch.client.link import PolledFeed
from fermwatch.client.node import NodeView
from fermwatch.contract.messages import Alarm
from fermwatch.notify.page import PagingRecord
from fermwatch.notify.paging import Pager
from fermwatch.spelling import sentence

LEAVES = ("health", "alarm/+", "+/info", "+/alarm/+")

log = logging.getLogger(__name__)


class AlarmFeed(PolledFeed):
    announcing = ("health", "alarm/+")  # so that a node is found even if its status is refused


class FleetChanges:
    def __init__(self, feed: PolledFeed, pager: Pager, record: PagingRecord) -> None:
        self._feed, self._pager, self._record = feed, pager, record
        self._connection = 0  # the feed's count when the pager was last told of one
        self._trouble = ""
        self._presence: dict[str, tuple[bool, float | None]] = {}
        self._changes: dict[str, int] = {}
        self._alarms: dict[str, dict[str, Alarm]] = {}  # by node and subject

    def changed_alarms(self) -> Iterator[tuple[str, Alarm | None]]:
        """Each with its subject. None stands for one that is gone, as with a retired node."""
        feed = self._feed
        if feed.state != "live":
            return
        for name in {*feed.fleet.nodes, *self._alarms}:
            node = feed.fleet.nodes.get(name)
            if node and self._changes.get(name) == node.changes:
                continue
            before, messages = self._alarms.pop(name, {}), node.messages() if node else {}
            present = {f"{name}/{t}": m for t, m in messages.items() if isinstance(m, Alarm)}
            self._changes.pop(name, None)
            if node:
                self._changes[name], self._alarms[name] = node.changes, present
            for subject in sorted({*before, *present}):
                if before.get(subject) is not present.get(subject):
                    yield subject, present.get(subject)

    def tell_outages(self, now: float) -> None:
        feed, outages = self._feed, self._pager.outages
        if feed.state != "live":
            if feed.cause and feed.cause != self._trouble:
                log.warning("%s", sentence(feed.cause))
                self._trouble = feed.cause
            if feed.state in ("lost", "refused"):
                outages.disconnected(sentence(self._trouble), now)
            return
        if self._connection != feed.connections:
            log.info("Connected to the broker")
            self._connection, self._trouble, self._presence = feed.connections, "", {}
            outages.connected(now)
        for name in self._record.nodes & {*feed.erased, *feed.fleet.retired}:
            log.info("Node %s is retired", name)
            self._presence.pop(name, None)
            outages.forget(name)
        for node in feed.fleet.nodes.values():
            self._tell_of(node, now)

    def _tell_of(self, node: NodeView, now: float) -> None:
        outages = self._pager.outages
        if node.name not in self._record.nodes:
            log.info("Watching node %s", node.name)
        if self._presence.get(node.name) != (node.online, node.spoke):
            self._presence[node.name] = node.online, node.spoke
            if node.spoke is not None and node.status is not False:
                outages.alive(node.name, now)
            else:
                outages.status(node.name, node.online, now)
        if node.online and node.health:
            outages.blocked(node.name, _blockage(node), now)
        if node.absence_note:
            outages.acknowledge(node.name)


def _blockage(node: NodeView) -> str | None:
    if node.health and node.health.refused:
        return "The broker refuses some of its messages."
    if node.unreadable:
        return f"Its message on {min(node.unreadable)} cannot be read: is it a newer version?"
    absent = [topic for topic in node.missing() if "alarm/" in topic or topic.endswith("/info")]
    return f"The broker does not pass on {absent[0]}." if absent else None
