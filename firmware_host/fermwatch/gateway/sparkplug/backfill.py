"""Hears what the nodes send late, after an outage."""

import time
from collections.abc import Callable

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from fermwatch.client.async_feed import post_to_loop
from fermwatch.client.node import decode
from fermwatch.config.broker import BrokerSettings
from fermwatch.contract.messages import epoch_seconds
from fermwatch.contract.topics import BACKFILL, ROOT, message_type
from fermwatch.gateway.describing import describe, source_of
from fermwatch.gateway.loop_connection import LoopConnection
from fermwatch.gateway.point import Point
from fermwatch_device.brokers.client import KEEPALIVE, Login

LEAVES = (
    *(f"+/{BACKFILL}/{leaf}" for leaf in ("reading/+", "alarm/+", "verdict")),
    f"{BACKFILL}/alarm/+",
)
SESSION_EXPIRY = 24 * 3600  # seconds


class BackfillListener:
    """The broker keeps its session, since a node may well be back before the gateway is."""

    def __init__(
        self,
        broker: BrokerSettings,
        login: Login | None,
        node: str | None,
        client_id: str,
        take: Callable[[Point], None],
    ) -> None:
        self._node, self._take = node, take
        self.connection = _LastingConnection(broker, login, post_to_loop(), self)
        self.connection.client_id = client_id

    def connected(self) -> None:
        topics = [f"{ROOT}/{self._node or '+'}/{leaf}" for leaf in LEAVES]
        self.connection.subscribe(topics, lambda _code: None, qos=1)

    def lost(self, cause: str, login_refused: bool) -> None:
        """The gateway's main connection goes to the same broker, and logs its troubles."""

    def received(self, message: MQTTMessage) -> None:
        for point in late_points(message.topic, bytes(message.payload), time.time()):
            self._take(point)


def late_points(topic: str, text: bytes, now: float) -> list[Point]:
    """No points for a message whose time is not known: a trend would show it in a wrong place."""
    _, node, below = topic.split("/", 2)
    vessel, _, leaf = f"/{below}".partition(f"/{BACKFILL}/")
    kind = message_type(below)
    message = decode(text, kind) if kind else None
    if message is None or not message.clock_ok or epoch_seconds(message.ts) < 0:
        return []
    sent = min(epoch_seconds(message.ts), now)
    return describe(source_of(node, vessel[1:] or None)._replace(time=sent), leaf, message)


class _LastingConnection(LoopConnection):
    def dial(self, client: Client) -> None:
        if self._broker.protocol != "5":
            super().dial(client)
            return
        lasting = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        lasting.SessionExpiryInterval = SESSION_EXPIRY
        host, port = self._broker.host, self._broker.port
        client.connect(host, port, KEEPALIVE, clean_start=False, properties=lasting)
