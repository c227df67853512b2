"""Keeps a Fleet up to date from the broker, and knows when it has all that there is.

MQTT does not mark the end of retained messages, nor order them before a later confirmation. So a
feed waits for the topics that each node's `health` and `info` name. Only the list of nodes has no
such source: it is taken as whole once the broker has been quiet for longer than it was late.
"""

import re
import time
from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Literal

from paho.mqtt.client import MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from fermwatch.client.connection import Confirmed, Connection, Post
from fermwatch.client.fleet import Fleet
from fermwatch.client.node import NodeView
from fermwatch.client.requests import Requests
from fermwatch.config.broker import NAME, BrokerSettings
from fermwatch.contract.topics import ROOT, STATUS, TOPICS
from fermwatch_device.brokers.client import Login

State = Literal["connecting", "loading", "live", "lost", "refused", "closed"]
EVERYTHING = tuple(topic.pattern for topic in TOPICS if topic.message and not topic.personal)
USER = r"[^/+#\x00-\x1f]{1,64}"  # what fits in a topic
TIMEOUT = 10.0  # seconds for a broker or a node to answer
PATIENCE = 5.0  # seconds for retained messages that are known to exist
LEAST_QUIET, MOST_QUIET = 0.1, 2.0  # seconds with no further node


class Feed:
    """`leaves` are the filters to follow below each node, besides its status."""

    connection_type = Connection
    probed: Sequence[str] = ()  # channels for which to find each node's `may`
    announcing: Sequence[str] = ()  # further leaves on which a live message makes a node known

    def __init__(
        self,
        broker: BrokerSettings,
        user: str | None,
        post: Post,
        login: Login | None = None,
        node: str | None = None,
        leaves: Sequence[str] = EVERYTHING,
    ) -> None:
        """With no `user` it only listens. With a `node` it follows that one alone."""
        self.user, self.only, self.fleet = user or "", node, Fleet()
        self.connections = 0  # a count
        self.cause = ""  # of the last failure to connect
        self.erased: set[str] = set()  # nodes whose retained status someone has cleared
        self._state: State = "connecting"
        self._leaves = leaves
        self._followed: set[str] = set()
        self._early_notes: dict[str, dict[str, tuple[bytes, bool]]] = {}  # by node and topic
        self._unsubscribed: deque[str] = deque()
        self._subscribing = False
        self._began = self._quiet_from = self._confirmed_at = 0.0
        self.connection = self.connection_type(broker, login, post, self)
        self.requests = Requests(self.connection, self.user)
        self.connection.open()

    @property
    def state(self) -> State:
        """When it is "live", a node may still be `missing` what did not come in time."""
        if self._state == "loading" and self._has_loaded(time.monotonic()):
            self._state = "live"
        return self._state

    def close(self, wait: float = 0) -> None:
        self.lost(self.cause, False)
        self._state = "closed"
        self.connection.close(wait)

    def follow(self, name: str) -> NodeView:
        """The node of that name. It is known from now on, even if the broker has no word of it."""
        node = self.fleet.find(name) or NodeView(name)
        for topic, (payload, live) in self._early_notes.pop(name, {}).items():
            self._take(node, topic, payload, live)
        self.fleet.file(node)
        node.in_contact = self._state in ("loading", "live")
        if node.in_contact and name not in self._followed:
            self._followed.add(name)
            for channel in self.probed:
                if channel not in node.may:
                    self.requests.probe(name, channel, partial(node.may.__setitem__, channel))
            if self._leaves:
                self._unsubscribed.append(name)
                self._subscribe_next()
        return node

    def widen(self, leaves: Sequence[str]) -> None:
        """Follows these below each node from now on, and so is loading again."""
        if self._state in ("loading", "live") and leaves != self._leaves:
            self._state, self._leaves = "loading", leaves
            self._unsubscribed.extend(self._followed)
            self._subscribe_next()

    def connected(self) -> None:
        self._state, self.cause = "loading", ""
        self._followed, self._unsubscribed, self._early_notes = set(), deque(), {}
        self._began = self._quiet_from = time.monotonic()
        self.connections += 1
        replies = [f"reply/{self.user}"] if self.user else []
        leaves = [STATUS, f"{STATUS}/+", *replies, *self.announcing]
        self._subscribe(self.only or "+", leaves, self._subscribed_to_status)
        for name in [*self.fleet.nodes, *self.fleet.retired]:
            self.follow(name)

    def lost(self, cause: str, login_refused: bool) -> None:
        self._state, self.cause = "refused" if login_refused else "lost", cause
        self.requests.lost()
        for node in [*self.fleet.nodes.values(), *self.fleet.retired.values()]:
            node.lose_contact()

    def received(self, message: MQTTMessage) -> None:
        _, name, topic = message.topic.split("/", 2)
        payload, live = bytes(message.payload), not message.retain
        if topic == f"reply/{self.user}":
            if live:
                self.requests.answered(name, payload)
        elif topic == STATUS and not payload:
            self.erased.add(name)
            self._followed.discard(name)
            self.fleet.nodes.pop(name, None)
            self.fleet.retired.pop(name, None)
        elif node := self.fleet.find(name):
            self._take(node, topic, payload, live)
        elif topic.startswith(f"{STATUS}/"):  # a note makes no node known: its name may be a slip
            self._early_notes.setdefault(name, {})[topic] = payload, live
        elif payload and (live or topic == STATUS) and re.fullmatch(NAME, name):
            self.erased.discard(name)
            self._take(self.follow(name), topic, payload, live)

    def _take(self, node: NodeView, topic: str, payload: bytes, live: bool) -> None:
        head, _, user = topic.partition("/")
        if topic == STATUS:
            node.take_status(payload == b"online", live, time.time())
        elif head == STATUS:
            node.take_note(user, payload, live)
        else:
            node.take(topic, payload, time.time(), "live" if live else "retained")
        if topic == STATUS and not live:
            self._state, self._quiet_from = "loading", time.monotonic()
        self.fleet.file(node)

    def _subscribe(self, node: str, leaves: Sequence[str], confirmed: Confirmed) -> None:
        self._subscribing = True
        self.connection.subscribe([f"{ROOT}/{node}/{leaf}" for leaf in leaves], confirmed)

    def _subscribe_next(self) -> None:
        """A node at a time: Mosquitto drops retained messages that overflow a client's queue."""
        if self._unsubscribed and not self._subscribing:
            self._subscribe(self._unsubscribed.popleft(), self._leaves, self._subscribed)

    def _subscribed_to_status(self, code: ReasonCode) -> None:
        if code.is_failure:
            self.connection.hang_up(f"the broker refused a subscription: {code}")
        else:
            self._subscribed(code)

    def _subscribed(self, _code: ReasonCode) -> None:
        """What the broker refuses of one node is `missing` there, and the rest goes on."""
        self._subscribing, self._confirmed_at = False, time.monotonic()
        self._subscribe_next()

    def _has_loaded(self, now: float) -> bool:
        if self._subscribing:
            return False
        quiet = min(LEAST_QUIET + (self._quiet_from - self._began), MOST_QUIET)
        found = self.only and self.fleet.find(self.only)
        if not found and now < max(self._quiet_from, self._confirmed_at) + quiet:
            return False
        return now > self._confirmed_at + PATIENCE or all(
            self._has_all_of(node) for node in self.fleet.nodes.values()
        )

    def _has_all_of(self, node: NodeView) -> bool:
        return node.status is not None and not (self._leaves == EVERYTHING and node.missing())
