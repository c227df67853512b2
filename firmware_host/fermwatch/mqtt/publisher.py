"""Publishes a node's messages, and has each marked as delivered once the broker has accepted it.

After an outage the latest retained messages go first, and the rest follow as back-fill.
"""

import logging
import time
from collections.abc import Callable

from paho.mqtt.client import MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from fermwatch.config.node import Config
from fermwatch.contract.topics import STATUS, backfill_topic
from fermwatch.mqtt.backfill import Backfill
from fermwatch.mqtt.session import Post, Session
from fermwatch.mqtt.window import Parcel
from fermwatch.store.store import Store
from fermwatch_device.brokers.client import NOT_AUTHORIZED

log = logging.getLogger(__name__)
LIVE_WINDOW = 500  # unconfirmed messages, past which new ones join the backlog
CATCH_UP_WINDOW = LIVE_WINDOW // 2  # past this, repeats and back-fill leave the room to live ones
RETRY_REFUSED = 300.0  # seconds
# Seconds for which a forbidden topic is not tried again. Mosquitto 2.0 hangs up after each refusal
# if its queues are unlimited, and other messages must get through between two tries.
# The rest begins anew with each connection, and is long enough for that to count as lasting.
REST = 5.0
# A broker that was killed has forgotten its subscribers. They double their pause between tries, so
# they are back within the length of the outage. The back-fill waits for that, and a little more.
SUBSCRIBER_MARGIN, MOST_SUBSCRIBER_WAIT = 1.0, 15.0  # seconds


class Publisher:
    def __init__(
        self, config: Config, store: Store, post: Post, receive: Callable[[MQTTMessage], None]
    ) -> None:
        self.session = Session(config.mqtt, config.node, post, self, receive)
        self.refused: set[int] = set()  # records, in this pass through the backlog
        self._store, self._backfill = store, Backfill(store)
        self._retained: dict[str, Parcel] = {}  # the latest on each full topic
        self._to_repeat: dict[str, None] = {}  # those retained topics that the broker may lack
        self._on_the_way: set[int] = set()  # records
        self._delivered: set[int] = set()  # records that are not yet marked in the store
        self._retry_at, self._generation = 0.0, store.backlog_generation
        self._refused_topics: set[str] = set()
        self._resting: dict[str, float] = {}  # topics, and until when

    def publish(self, record: int | None, topic: str, payload: bytes, retain: bool) -> None:
        """Sends a live message. `record` is its id in the store, if it could be stored."""
        parcel = Parcel(record, self.session.prefix + topic, payload, retain)
        if retain:
            self._retained[parcel.topic] = parcel
        if self.session.has_room(LIVE_WINDOW):
            self._send(parcel)
            self._to_repeat.pop(parcel.topic, None)
        else:
            self.hold(record)
            if retain:
                self._to_repeat[parcel.topic] = None

    def hold(self, record: int | None) -> None:
        """Leaves a message to the back-fill. One that could not be stored is lost."""
        if record is None:
            self._store.count_lost()
        else:
            self._backfill.include(record)

    def tell(self, topic: str, payload: bytes) -> None:
        """Sends a message now or never."""
        if self.session.has_room(LIVE_WINDOW):
            self._send(Parcel(None, self.session.prefix + topic, payload, False))

    def retain(self, topic: str, payload: bytes) -> None:
        """Keeps a full topic at this payload, without storing it. An empty one clears the topic."""
        self._retained[topic] = Parcel(None, topic, payload, True)
        self._to_repeat[topic] = None

    def holds(self, topic: str) -> bool:
        """Whether the node keeps a message on this full topic."""
        return topic in self._retained and bool(self._retained[topic].payload)

    def repeat(self) -> None:
        """Has all retained messages published again: alarms, then the rest."""
        alarms_first = sorted(self._retained, key=lambda topic: "/alarm/" not in topic)
        self._to_repeat = dict.fromkeys(alarms_first)

    @property
    def settled(self) -> bool:
        """Whether the broker has answered all that is live."""
        return self.repeated and not self.session.unconfirmed

    @property
    def repeated(self) -> bool:
        """Whether the connection is up, and has been given all retained messages."""
        return self.session.up and not self._to_repeat

    @property
    def backlog(self) -> int:
        """Stored messages that are neither delivered nor on their way."""
        return max(0, self._store.backlog - len(self._delivered | self._on_the_way))

    def catch_up(self) -> float | None:
        """Sends repeats and back-fill. Gives the seconds until more is due, if time decides."""
        session = self.session
        while self._to_repeat and session.has_room(CATCH_UP_WINDOW):
            topic = next(iter(self._to_repeat))
            del self._to_repeat[topic]
            self._send(self._retained[topic])
        if not session.has_room(CATCH_UP_WINDOW):
            return None
        for record, topic, payload in self._backfill.take(session):
            if not any(record in s for s in (self._on_the_way, self._delivered, self.refused)):
                self._backfill.on_the_way.add(record)
                self._send(Parcel(record, session.prefix + backfill_topic(topic), payload, False))
        return self._backfill.wait(session)

    def tick(self) -> None:
        self.mark_delivered()
        now = time.monotonic()
        rested = [topic for topic, until in self._resting.items() if until < now]
        for topic in rested if self.session.up else ():
            del self._resting[topic]
            if topic in self._retained:
                self._to_repeat[topic] = None
        generation, self._generation = self._generation, self._store.backlog_generation
        if generation != self._generation:
            self._backfill.rewind()
        if self.refused and self._backfill.done and now > self._retry_at:
            self._start_backfill()

    def mark_delivered(self) -> None:
        """A delivered message that a kill leaves unmarked is sent again."""
        if self._delivered:
            self._store.mark_delivered(sorted(self._delivered))
            self._delivered.clear()

    def say_goodbye(self) -> None:
        if self.session.up:
            self._to_repeat.clear()
            self._backfill.stop()
            self._send_status(b"offline")

    def connected(self, outage: float) -> None:
        self._resting = dict.fromkeys(self._resting, time.monotonic() + REST)
        self._send_status(b"online")
        self.repeat()
        self._start_backfill()
        if outage:
            self._backfill.pause(min(outage + SUBSCRIBER_MARGIN, MOST_SUBSCRIBER_WAIT))

    def disconnected(self) -> None:
        self._on_the_way.clear()
        self._backfill.on_the_way.clear()

    def confirmed(self, parcel: Parcel, code: ReasonCode) -> None:
        record, topic = parcel.record, parcel.topic
        if record is not None:
            self._settle(record, delivered=not code.is_failure)
        if code.is_failure:
            if topic not in self._refused_topics:
                self._refused_topics.add(topic)
                kept = "" if record is None else ". It stays in the outbox"
                log.error("The broker refused a message on %s: %s%s", topic, code, kept)
            if code.value == NOT_AUTHORIZED:
                self._resting[topic] = time.monotonic() + REST
            return
        if record is not None and self._retained.get(topic) is parcel:
            self._retained[topic] = parcel._replace(record=None)  # a repeat delivers nothing new
        if topic in self._refused_topics:  # the rules have been mended, so try the rest
            self._refused_topics.remove(topic)
            self._retry_at = max(self._resting.values(), default=0.0)

    def _settle(self, record: int, delivered: bool) -> None:
        self._on_the_way.discard(record)
        self._backfill.on_the_way.discard(record)
        if delivered:
            self._delivered.add(record)
            self.refused.discard(record)
        else:
            self.refused.add(record)

    def _send(self, parcel: Parcel) -> None:
        if parcel.topic not in self._resting:
            if parcel.record is not None:
                self._on_the_way.add(parcel.record)
            self.session.publish(parcel)
        elif parcel.record is not None:
            self._settle(parcel.record, delivered=False)

    def _send_status(self, status: bytes) -> None:
        self._send(Parcel(None, self.session.prefix + STATUS, status, True))

    def _start_backfill(self) -> None:
        self._backfill.rewind()
        self._retry_at = time.monotonic() + RETRY_REFUSED
        self.refused.clear()
