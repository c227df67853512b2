"""The `health` message: how the node itself is."""

import math
import platform

from fermwatch import __version__
from fermwatch.contract.alarms import NODE_ALARMS
from fermwatch.contract.messages import Health
from fermwatch.core.now import Now
from fermwatch.daemon.capacity import days_held, expected_daily_bytes
from fermwatch.daemon.node import Node
from fermwatch.models import runtime
from fermwatch.mqtt.publisher import Publisher
from fermwatch.store.retention import MB
from fermwatch.store.store import RECORD_BYTES
from fermwatch_device.acquisition import Acquisition
from fermwatch_device.durations import HOUR
from fermwatch_device.status import Status

PERIOD, BUSY_PERIOD = 55.0, 2.0  # seconds between messages, with no change and with one


class NodeHealth:
    def __init__(self, node: Node, publisher: Publisher, acquisition: Acquisition) -> None:
        self.node, self.store, self.publisher = node, node.store, publisher
        self.session, self.acquisition = publisher.session, acquisition
        self._gist: object = None  # the parts of the last message whose change is news
        self._told_at, self._told_on = -math.inf, 0  # the uptime, and the connection
        self._first: tuple[float, int] | None = None  # time and bytes written, after the start-up

    def due_message(self, now: Now) -> list[Health]:
        """The message, if one is due. None is made while there is no broker to take it."""
        store, vessels = self.store, self.node.vessels.values()
        uptime = (now.steady - self.node.timeline.start) / now.speed
        self._first = self._first or (uptime, store.written)
        supervisors = [(v.name, each) for v in vessels for each in v.instruments.values()]
        backlog, statuses = self.publisher.backlog, [each.status for _, each in supervisors]
        gist = backlog, store.dropped, self.node.outbox.clock_ok, statuses, list(self.node.vessels)
        period = PERIOD if gist == self._gist else BUSY_PERIOD
        due = uptime - self._told_at >= period or self._told_on != self.session.connections
        if not (self.publisher.repeated and due):
            return []
        self._gist, self._told_at, self._told_on = gist, uptime, self.session.connections
        instruments = [
            each.health(vessel, self.acquisition.details((vessel, each.instrument.label)))
            for vessel, each in supervisors
        ]
        daily_bytes = store.daily_bytes or expected_daily_bytes(v.wiring for v in vessels)
        return [
            Health(
                ts=now.ts,
                simulated=all(vessel.settings.simulated for vessel in vessels),
                version=__version__,
                python=platform.python_version(),
                onnxruntime=runtime.VERSION,
                uptime_s=int(uptime),
                instruments_failed=sum(each.status is Status.FAILURE for each in instruments),
                backlog=backlog,
                refused=len(self.publisher.refused),
                dropped=store.dropped,
                history_mb=round(store.space.used / MB, 1),
                disk_free_mb=round(store.space.disk_free / MB),
                history_days=days_held(store.room, daily_bytes, store.settings.keep),
                hours_left=self._hours_left(uptime, backlog),
                instruments=instruments,
                vessels=list(self.node.vessels),
                alarms=list(NODE_ALARMS),
            )
        ]

    def _hours_left(self, uptime: float, backlog: int) -> float | None:
        """Delivered history gives way to the backlog, so all of the room counts."""
        written = self.store.written
        since, before = self._first or (uptime, 0)
        if uptime <= since or written <= before:
            return None
        free = max(0.0, self.store.room - backlog * RECORD_BYTES)
        return round(free / ((written - before) / (uptime - since)) / HOUR, 1)
