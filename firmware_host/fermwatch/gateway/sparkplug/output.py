"""Each Fermwatch node is a Sparkplug device of the gateway's edge node."""

import logging
import time
from collections import defaultdict, deque
from collections.abc import Sequence

from fermwatch.config.broker import BrokerSettings
from fermwatch.gateway.point import OWN, Point, Quality
from fermwatch.gateway.settings import SparkplugSettings
from fermwatch.gateway.sparkplug.backfill import BackfillListener
from fermwatch.gateway.sparkplug.edge import EdgeNode
from fermwatch.gateway.sparkplug.payload import metric
from fermwatch.gateway.table import PointTable
from fermwatch_device.brokers.client import Login

MOST_HELD = 200_000  # values that wait to be sent as historical
HISTORY_BATCH = 500  # metrics in one message
BATCHES_EACH_TICK = 5
BIRTH_TIME = 0.1  # seconds for births in one tick, during which no client gets an answer
GOODBYE = 1.0  # seconds that a stop waits for the broker

log = logging.getLogger(__name__)


class SparkplugOutput:
    def __init__(
        self,
        settings: SparkplugSettings,
        table: PointTable,
        broker: BrokerSettings,
        login: Login | None,
        node: str | None,
    ) -> None:
        """`broker`, `login` and `node` are those with which the gateway hears the nodes."""
        self._settings, self._table = settings, table
        self._edge = EdgeNode(settings, settings.mqtt or broker, None if settings.mqtt else login)
        client_id = f"{self._edge.connection.client_id}-backfill"
        self._backfill = BackfillListener(broker, login, node, client_id, self._hold)
        self._devices: set[str] = set()
        self._born: dict[str, dict[str, str]] = {}  # each metric's unit, by device and path
        self._outgrown: set[str] = set()  # devices with a metric that their birth lacks
        self._held: defaultdict[str, deque[Point]] = defaultdict(deque)
        self._held_count = 0
        self._overflowed = False

    async def start(self) -> None:
        self._edge.connection.open()
        self._backfill.connection.open()
        log.info("Sparkplug B as %s/%s", self._settings.group, self._settings.edge_node)

    def update(self, changed: Sequence[Point]) -> None:
        by_device: defaultdict[str, list[Point]] = defaultdict(list)
        for point in changed:
            by_device[point.path.partition("/")[0]].append(point)
        by_device.pop(OWN, None)
        for device, points in by_device.items():
            self._devices.add(device)
            self._update_device(device, points)

    def tick(self) -> None:
        """Births wait for the tick, so that a burst of changes or of requests makes one."""
        if self._edge.birth_is_due:
            self._born.clear()
            self._edge.send_birth()
        if not self._edge.born:
            return
        self._edge.check_echo()
        deadline = time.monotonic() + BIRTH_TIME
        for device in sorted((self._devices - self._born.keys()) | self._outgrown):
            self._outgrown.discard(device)
            if self._is_online(device):
                self._send_birth(device)
                if time.monotonic() > deadline:
                    break
        for _ in range(BATCHES_EACH_TICK):
            if due := next((name for name in self._held if name in self._born), None):
                self._send_history(due)

    async def stop(self) -> None:
        if self._held_count:
            log.warning("Sparkplug: %d held values were not sent", self._held_count)
        self._edge.send_death()
        await self._edge.connection.finish(GOODBYE)
        await self._backfill.connection.finish(GOODBYE)

    def _is_online(self, device: str) -> bool:
        online = self._table.points.get(f"{device}/health/online")
        return bool(online and online.value)

    def _update_device(self, device: str, points: list[Point]) -> None:
        units = self._born.get(device) if self._edge.born else None
        if units is not None and not self._is_online(device):
            del self._born[device]
            self._edge.send("DDEATH", device, [])
            return
        now, live = time.time(), []
        for point in points:
            if units is not None and units.get(point.path) == point.unit:
                live.append(metric(point, now))
            elif point.quality is not Quality.GONE:
                self._outgrown.add(device)
                self._hold(point)
        if live:
            self._edge.send("DDATA", device, live)

    def _send_birth(self, device: str) -> None:
        points, now = self._table.of_node(device), time.time()
        self._born[device] = {point.path: point.unit for point in points}
        self._edge.send("DBIRTH", device, [metric(point, now, birth=True) for point in points])
        held = self._held.pop(device, deque())
        earlier = deque(point for point in held if self._table.points.get(point.path) is not point)
        self._held_count -= len(held) - len(earlier)
        if earlier:
            self._held[device] = earlier

    def _hold(self, point: Point) -> None:
        """Keeps what a historian would want: values, their bounds, and changes of state."""
        wanted = point.sampled or point.series in ("alarm_active", "verdict_code")
        if not (wanted and point.quality.current):
            return
        self._held[point.path.partition("/")[0]].append(point)
        self._held_count += 1
        if self._held_count > MOST_HELD:
            if not self._overflowed:
                log.warning("Sparkplug: %d values wait, so the oldest are dropped", MOST_HELD)
            self._overflowed = True
            self._take_held(max(self._held, key=lambda name: len(self._held[name])))

    def _take_held(self, device: str) -> list[Point]:
        held = self._held.pop(device)
        batch = [held.popleft() for _ in range(min(len(held), HISTORY_BATCH))]
        self._held_count -= len(batch)
        if held:
            self._held[device] = held  # now last, so that the devices take turns
        return batch

    def _send_history(self, device: str) -> None:
        units, now, self._overflowed = self._born[device], time.time(), False
        known = (p for p in self._take_held(device) if units.get(p.path) == p.unit)
        if metrics := [metric(point, now, historical=True) for point in known]:
            self._edge.send("DDATA", device, metrics)
