"""The edge node's session: its will, its birth, its sequence numbers and the primary host."""

import logging
import time
from collections.abc import Iterable

import msgspec
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from fermwatch.client.async_feed import post_to_loop
from fermwatch.config.broker import BrokerSettings
from fermwatch.gateway.loop_connection import LoopConnection
from fermwatch.gateway.settings import SparkplugSettings
from fermwatch.gateway.sparkplug import payload
from fermwatch.gateway.sparkplug.payload import Metric
from fermwatch_device.brokers.client import Login

NAMESPACE = "spBv1.0"
WRAP = 256  # of `seq` and `bdSeq`
ECHO_PATIENCE = 10.0  # seconds for the broker to hand our own NBIRTH back

log = logging.getLogger(__name__)


class HostState(msgspec.Struct):
    online: bool
    timestamp: float


class EdgeNode:
    """It needs a connection of its own, since a connection has only one will."""

    def __init__(
        self, settings: SparkplugSettings, broker: BrokerSettings, login: Login | None
    ) -> None:
        self.born = False
        self._settings = settings
        self._subscribed = False
        self._host_online = False
        self._host_time = 0.0  # of the primary host's last STATE, on its own clock
        self._seq = 0
        self._echo_due: float | None = None
        self._trouble = ""
        self.connection = _ConnectionWithWill(broker, login, post_to_loop(), self)
        # With a fixed id, the broker ends a dead session, and sends its will, before the new birth.
        self.connection.client_id = f"fermwatch-{settings.group}-{settings.edge_node}"
        self.connection.will_topic = self._topic("NDEATH")

    @property
    def birth_is_due(self) -> bool:
        awaited = self._settings.primary_host and not self._host_online
        return self._subscribed and not awaited and not self.born

    def send_birth(self) -> None:
        now, self.born, self._seq = time.time(), True, 0
        session = payload.session_metric(self.connection.bd_seq, now)
        self.send("NBIRTH", None, [session, payload.rebirth_metric(now)])
        self._echo_due = time.monotonic() + ECHO_PATIENCE

    def send(self, kind: str, device: str | None, metrics: Iterable[Metric]) -> None:
        encoded = payload.encode(metrics, time.time(), self._seq)
        self._seq = (self._seq + 1) % WRAP
        self.connection.send(self._topic(kind, device), encoded)

    def send_death(self) -> None:
        """A broker sends no will after an orderly disconnection."""
        self.connection.send(self._topic("NDEATH"), _death(self.connection.bd_seq))
        self.born = self._subscribed = False

    def check_echo(self) -> None:
        """Sparkplug sends at QoS 0, so a broker's rules can drop everything without a word."""
        if self._echo_due is not None and time.monotonic() > self._echo_due:
            self._echo_due = None
            log.warning(
                "Sparkplug: the broker has not passed %s on. May this login write and read it?",
                self._topic("NBIRTH"),
            )

    def connected(self) -> None:
        self._trouble, self._host_online = "", False
        topics = [self._topic("NCMD"), self._topic("NBIRTH")]
        if host := self._settings.primary_host:
            log.info("Sparkplug: connected, and waiting for the primary host %s", host)
            topics.append(f"{NAMESPACE}/STATE/{host}")
        self.connection.subscribe(topics, self._confirmed, qos=1)

    def lost(self, cause: str, login_refused: bool) -> None:
        self.born, self._subscribed, self._echo_due = False, False, None
        if cause != self._trouble:
            self._trouble = cause
            log.warning("Sparkplug: %s", cause)

    def received(self, message: MQTTMessage) -> None:
        if message.topic == self._topic("NBIRTH"):
            self._echo_due = None
        elif message.topic != self._topic("NCMD"):
            self._take_host_state(bytes(message.payload))
        elif not message.retain and payload.asks_for_rebirth(bytes(message.payload)):
            self.born = False

    def _confirmed(self, code: ReasonCode) -> None:
        if code.is_failure:
            self.connection.hang_up(f"the broker refused {self._topic('NCMD')}: {code}")
        else:
            self._subscribed = True

    def _take_host_state(self, text: bytes) -> None:
        try:
            state = msgspec.json.decode(text, type=HostState)
        except (ValueError, RecursionError):
            log.warning("Sparkplug: the primary host's STATE is not the JSON of Sparkplug 3")
            return
        if self._host_online and state.timestamp < self._host_time:
            return  # the late will of a session that the host has replaced
        if self._host_online and not state.online:
            self.send_death()
            self.connection.hang_up("the primary host is offline")
        self._host_online, self._host_time = state.online, state.timestamp

    def _topic(self, kind: str, device: str | None = None) -> str:
        topic = f"{NAMESPACE}/{self._settings.group}/{kind}/{self._settings.edge_node}"
        return f"{topic}/{device}" if device else topic


class _ConnectionWithWill(LoopConnection):
    will_topic = ""
    bd_seq = -1  # of the last CONNECT that was sent

    def dial(self, client: Client) -> None:
        following = (self.bd_seq + 1) % WRAP
        client.will_set(self.will_topic, _death(following), qos=1)
        super().dial(client)
        self.bd_seq = following


def _death(bd_seq: int) -> bytes:
    now = time.time()
    return payload.encode([payload.session_metric(bd_seq, now)], now, None)
