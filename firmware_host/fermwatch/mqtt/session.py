"""The daemon's connection to its broker, served from the daemon's own loop.

Each attempt gets a new client, because paho would resend what an old one left unconfirmed, and
old values would then pose as live. Only connecting, which blocks, happens on another thread.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from typing import Any, Protocol

from paho.mqtt.client import Client, DisconnectFlags, MQTTMessage
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from fermwatch.config.broker import BrokerSettings
from fermwatch.contract.topics import ROOT, STATUS
from fermwatch.mqtt import clash, connecting
from fermwatch.mqtt.connecting import BrokerLimits
from fermwatch.mqtt.window import Parcel, Window
from fermwatch_device.brokers.client import NOT_AUTHORIZED, why_unreachable

log = logging.getLogger(__name__)
Post = Callable[[Callable[[], None]], None]
"""Has a function run on the daemon's thread."""

FIRST_RETRY, MAX_RETRY = 0.1, 5.0  # seconds
LASTING = 4.0  # seconds of connection, after which the next retry is quick again
_SENT = ReasonCode(PacketTypes.PUBACK)
_HUNG_UP = ReasonCode(PacketTypes.PUBACK, identifier=NOT_AUTHORIZED)
_TOO_LARGE = ReasonCode(PacketTypes.DISCONNECT, identifier=connecting.PACKET_TOO_LARGE)


class Handler(Protocol):
    def connected(self, outage: float) -> None:
        """`outage` is the seconds for which the broker was away, or else 0."""

    def disconnected(self) -> None: ...
    def confirmed(self, parcel: Parcel, code: ReasonCode) -> None: ...


class Session:
    def __init__(
        self,
        broker: BrokerSettings,
        node: str,
        post: Post,
        handler: Handler,
        receive: Callable[[MQTTMessage], None],
    ) -> None:
        self.broker, self.node, self.prefix = broker, node, f"{ROOT}/{node}/"
        self.up = False
        self.connections = 0
        self.limits = BrokerLimits()
        self.refused_subscriptions: list[str] = []
        self.clash = clash.NameClash()
        self._post, self._handler, self._receive = post, handler, receive
        self._client: Client | None = None
        self._window = Window()
        self._subscribing: dict[int | None, str] = {}  # topics, by packet id
        self._will_limits = BrokerLimits()
        self._retry_at, self._retry_after, self._up_since = 0.0, FIRST_RETRY, 0.0
        self._away_since: float | None = None
        self._trouble = ""  # the last that was logged
        self._farewell: ReasonCode | None = None  # the broker's DISCONNECT

    @property
    def unconfirmed(self) -> int:
        return len(self._window)

    @property
    def lasting(self) -> bool:
        return self.up and time.monotonic() - self._up_since >= LASTING

    @property
    def blocked(self) -> bool:
        """Whether bytes wait for the socket."""
        return bool(self._client and self._client.want_write())

    @property
    def at_ease(self) -> bool:
        """Whether nothing would be held up if the socket were served a little later."""
        return not self.blocked and not self._window.is_full(self.limits.in_flight // 2)

    def has_room(self, window: int) -> bool:
        if not self.limits.qos:  # with no confirmations, only the socket shows a slow broker
            return self.up and not self.blocked
        return self.up and self.unconfirmed < window

    def publish(self, parcel: Parcel) -> None:
        """Within the broker's limits. The handler hears how it went, unless the connection ends."""
        assert self._client
        limits, (_, topic, payload, retain) = self.limits, parcel
        if len(topic) + len(payload) + connecting.PUBLISH_OVERHEAD > limits.packet_size:
            self._handler.confirmed(parcel, _TOO_LARGE)
        elif self._window.is_full(limits.in_flight):
            self._window.waiting.append(parcel)
        else:
            sent = self._client.publish(topic, payload, limits.qos, retain and limits.retain)
            if limits.qos:
                self._window.in_flight[sent.mid] = parcel
            elif not sent.rc:
                self._handler.confirmed(parcel, _SENT)

    def listen(self, topics: list[str]) -> None:
        """For what the broker retains there. Under MQTT 5 the node's own messages are left out."""
        assert self._client
        options = SubscribeOptions(noLocal=True) if self.broker.protocol == "5" else 0
        self._client.subscribe([(topic, options) for topic in topics])  # type: ignore[arg-type]

    def stop_listening(self, topics: list[str]) -> None:
        assert self._client
        self._client.unsubscribe(topics)

    def sockets(self) -> tuple[list[Any], list[Any]]:
        """Those to wait on, for reading and for writing."""
        if self._client and not self._client.socket():
            self._closed_by_broker()
        if not self._client:
            return [], []
        return [self._client.socket()], [self._client.socket()] if self.blocked else []

    def serve(self, readable: bool, writable: bool) -> None:
        if not (client := self._client):
            return
        try:
            while readable:
                client.loop_read()
                readable = getattr(client.socket(), "pending", int)() > 0  # bytes that TLS holds
            if client is self._client and client.socket() and (writable or client.want_write()):
                client.loop_write()
        except Exception as error:  # paho raises all kinds on a packet that it cannot read
            if client is self._client:
                self._lost(repr(error))

    def tick(self) -> None:
        if self._client:
            self._client.loop_misc()
        elif time.monotonic() >= self._retry_at:
            threading.Thread(target=self._connect, name="connect", daemon=True).start()
            self._retry_at = math.inf

    def change_broker(self, broker: BrokerSettings) -> None:
        self.broker = broker
        if self._client:
            self._lost("its settings changed")

    def close(self) -> None:
        """Leaves without a DISCONNECT, so the broker sends the will if it missed our `offline`."""
        client, self._client, self.up = self._client, None, False
        self._window.clear()
        if client and (connection := client.socket()):
            connection.close()

    def _connect(self) -> None:
        broker, will = self.broker, (self.prefix + STATUS, b"offline")
        try:
            client = connecting.connect(broker, f"fermwatch-{self.node}", will, self._will_limits)
        except Exception as error:  # whatever it is, there must be another try
            cause = why_unreachable(error)
            self._post(lambda: self._lost(cause))
        else:
            self._post(lambda: self._adopt(client, broker))

    def _adopt(self, client: Client, broker: BrokerSettings) -> None:
        self._client, self._farewell = client, None
        client.on_connect = lambda _c, _u, _f, code, properties: self._connack(code, properties)
        client.on_publish = lambda _c, _u, mid, code, _p: self._puback(mid, code)
        client.on_subscribe = lambda _c, _u, mid, codes, _p: self._suback(mid, codes[0])
        client.on_disconnect = lambda _c, _u, flags, code, _p: self._disconnect(flags, code)
        client.on_message = lambda _c, _u, message: self._message(message)
        if broker is not self.broker:
            self._lost("its settings changed")

    def _connack(self, code: ReasonCode, properties: Properties) -> None:
        assert self._client
        if code.is_failure:
            self._will_limits = self._will_limits.after_refusal(code)
            self._lost(connecting.explain_refusal(code))
            return
        self.limits = BrokerLimits.stated_in(properties)
        will, self._will_limits = self._will_limits, self.limits
        if self.limits.retain > will.retain or self.limits.qos > will.qos:
            self._lost("it allows a better last will than before")
            return
        self.refused_subscriptions = []
        self._subscribing = {
            connecting.subscribe(self._client, self.broker, topic): topic
            for topic in connecting.subscriptions(self.broker, self.node)
        }
        log.info("Connected to %s", self.broker.url)
        self.up, self._up_since, self._trouble = True, time.monotonic(), ""
        self.connections += 1
        away_since, self._away_since = self._away_since, None
        self._handler.connected(self._up_since - away_since if away_since else 0.0)

    def _puback(self, mid: int, code: ReasonCode) -> None:
        if parcel := self._window.answered(mid):
            self._handler.confirmed(parcel, code)
            if self._window.careful and self.lasting:
                self._window.relax()
            while self._window.waiting and not self._window.is_full(self.limits.in_flight):
                self.publish(self._window.waiting.popleft())

    def _suback(self, mid: int, code: ReasonCode) -> None:
        topic = self._subscribing.pop(mid, None)
        if topic and code.is_failure:
            log.error("The broker refused the subscription to %s: %s", topic, code)
            self.refused_subscriptions.append(topic)

    def _disconnect(self, flags: DisconnectFlags, code: ReasonCode) -> None:
        if flags.is_disconnect_packet_from_server:
            self._farewell = code

    def _message(self, message: MQTTMessage) -> None:
        if message.topic == f"{self.prefix}health":
            self.clash.hear(bytes(message.payload))
        else:
            self._post(lambda: self._receive(message))

    def _closed_by_broker(self) -> None:
        if self._farewell is not None:
            cause = f"it ended the connection: {self._farewell}"
        else:
            cause = "the connection closed" if self.up else connecting.explain_hang_up(self.broker)
        sudden = self.up and not self.lasting and not self.clash.present
        if sudden and (culprit := self._window.hung_up()):
            self._handler.confirmed(culprit, _HUNG_UP)
        # The first sign of a clash is followed by a quick return, so that its alarm gets out.
        self._lost(cause, clash.BACK_OFF if self.up and self.clash.present else 0.0)
        if self._farewell is not None and self._farewell.value == connecting.SESSION_TAKEN_OVER:
            self.clash.notice()

    def _lost(self, cause: str, least_wait: float = 0.0) -> None:
        if cause != self._trouble:
            log.warning("No broker at %s: %s. Messages are kept for later", self.broker.url, cause)
        if self.lasting:
            self._retry_after = FIRST_RETRY
        if self.lasting or not self.up:  # a broker that hangs up on a new connection is still there
            self._away_since = self._away_since or time.monotonic()
        self.close()
        self._handler.disconnected()
        self._trouble = cause
        self._retry_at = time.monotonic() + max(self._retry_after, least_wait)
        self._retry_after = min(2 * self._retry_after, MAX_RETRY)
