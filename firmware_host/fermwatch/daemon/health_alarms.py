"""The node's alarms about its disk, its history and its broker."""

import math
import os

from fermwatch.contract.messages import Priority
from fermwatch.contract.topics import CONTROL
from fermwatch.core.now import Now
from fermwatch.daemon.node import Node
from fermwatch.mqtt.publisher import Publisher
from fermwatch.store.retention import MB, RESERVE
from fermwatch.store.store import Store
from fermwatch_device.durations import MINUTE

CALM = 10 * MINUTE
CLEAR_ONCE_CALM = ("disk_slow", "data_dropped", "publish_refused")  # their causes come and go
SLOW_DISK = 5.0  # seconds for a sync or a write
TRY_DISK = 2.0  # seconds between two tries of a disk that fails
LOW_DISK, ENOUGH_DISK = 4 * RESERVE, 6 * RESERVE  # bytes free, to raise the alarm and to clear it


class HealthAlarms:
    def __init__(self, node: Node, store: Store, publisher: Publisher) -> None:
        self.node, self.store, self.publisher = node, store, publisher
        self._harm = [*store.emptied, *store.evidence]  # files
        self._tried_at, self._dropped = -math.inf, 0
        # An alarm from before a restart, too, clears only after a calm.
        self._last_seen = dict.fromkeys(CLEAR_ONCE_CALM, node.timeline.start)

    def update(self, now: Now) -> None:
        self._check_disk(now)
        self._check_history(now)
        self._check_delivery(now)
        self._check_broker(now)
        for name, seen in self._last_seen.items():
            if now.steady - seen > CALM:
                self.node.alarms.clear(name, now)

    def _set_until_calm(
        self, name: str, now: Now, priority: Priority, message: str, action: str
    ) -> None:
        self._last_seen[name] = now.steady
        self.node.alarms.set(name, now, priority, message, action)

    def _check_disk(self, now: Now) -> None:
        store, alarms = self.store, self.node.alarms
        free, cap = store.space.disk_free, store.settings.max_mb
        if store.error and now.steady - self._tried_at >= TRY_DISK * now.speed:
            self._tried_at = now.steady
            self.node.flush(now, sync=True)  # only a write can show that the disk works again
        # A folder that is gone or forbidden has no known free space. `Path.is_dir` could raise.
        is_low = free < LOW_DISK and os.path.isdir(store.folder)  # noqa: PTH112
        failure = f"History cannot be written ({store.error}). Live values still go out"
        if store.error and not is_low:
            action = "Check the state folder and its permissions, or replace the card"
            alarms.set("disk_unwritable", now, "high", failure, action)
        else:
            alarms.clear("disk_unwritable", now)
        if store.error and is_low:
            alarms.set("disk_full", now, "high", failure, "Free disk space")
        elif is_low:
            message = f"Only {free / MB:.0f} MB of the disk are free"
            alarms.set("disk_full", now, "medium", message, "Free disk space")
        elif store.held_open:
            message = f"The history is over its cap of {cap:g} MB: another program holds it open"
            alarms.set("disk_full", now, "medium", message, "Close what is reading history.db")
        elif free > ENOUGH_DISK:
            alarms.clear("disk_full", now)
        if (delay := store.take_delay()) > SLOW_DISK:
            message = f"The disk takes {delay:.0f} s or more to write. A power cut would cost more"
            action = "Make a backup. Replace the card, unless another program is keeping it busy"
            self._set_until_calm("disk_slow", now, "medium", message, action)

    def _check_history(self, now: Now) -> None:
        store, alarms = self.store, self.node.alarms
        for news in store.take_news():
            self.node.event(None, "history", news, now)
        before, self._harm = self._harm, [*store.emptied, *store.evidence]
        if not self._harm or set(self._harm) - set(before):  # new harm is raised anew
            alarms.clear("history_damaged", now)
        if emptied := [name for name in store.emptied if name not in before or not store.evidence]:
            message = f"An instrument's file has been emptied: {emptied[0]}"
            action = "Take its reference or calibrate it again, or restore a backup"
            alarms.set("history_damaged", now, "high", message, action)
        elif store.evidence:
            message = f"The history was harmed, and records may be lost: see {store.evidence[-1]}"
            action = "Check each vessel's batch, or restore a backup. Then move the file away"
            alarms.set("history_damaged", now, "high", message, action)

    def _check_delivery(self, now: Now) -> None:
        if self.store.dropped > self._dropped:
            self._dropped = self.store.dropped
            message = "Messages that the broker has not received are being dropped"
            action = "Bring the broker back, or make room"
            self._set_until_calm("data_dropped", now, "high", message, action)
        if self.publisher.refused:
            message = (
                "The broker has refused messages of this node. They are kept till it takes them"
            )
            action = "Check the broker's access rules and its largest packet size"
            self._set_until_calm("publish_refused", now, "medium", message, action)

    def _check_broker(self, now: Now) -> None:
        session, alarms = self.publisher.session, self.node.alarms
        if session.clash.present:
            message = (
                f"Another node is also named {session.node}. They throw each other off the broker, "
                "and their values are mixed"
            )
            action = "Give one of them another `node` in its config, and restart it"
            alarms.set("name_clash", now, "high", message, action)
        elif session.lasting:
            alarms.clear("name_clash", now)
        lacks = session.limits.shortcomings()
        if refused := [t for t in session.refused_subscriptions if self._needs(t)]:
            lacks.append(f"does not let this node read {', '.join(refused)}")
        if lacks:
            message = f"The broker {', and '.join(lacks)}"
            alarms.set("broker_limited", now, "medium", message, "Change the broker's settings")
        elif session.lasting:
            alarms.clear("broker_limited", now)

    def _needs(self, topic: str) -> bool:
        """A node with nothing to control can do without that channel."""
        vessels = (vessel.settings for vessel in self.node.vessels.values())
        return f"/{CONTROL}/" not in topic or any(v.control or v.profiles for v in vessels)
