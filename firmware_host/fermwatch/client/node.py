"""What a client knows of one node. The newer message always wins, whatever a broker retains."""

from typing import Literal, NamedTuple

import msgspec

from fermwatch.client.place import Place
from fermwatch.contract.absence import AbsenceNote
from fermwatch.contract.freshness import SILENCE, expiry
from fermwatch.contract.messages import (
    Alarm,
    Health,
    Info,
    Message,
    Reading,
    Reply,
    Verdict,
    epoch_seconds,
)
from fermwatch.contract.topics import BACKFILL, RESERVED, message_type

Origin = Literal["live", "retained", "remembered"]
TIMES = ("ts", "valid_until", "shelved_until", "started", "ended", "since", "manual_until")


class SignedNote(NamedTuple):
    user: str
    note: AbsenceNote
    live: bool


class NodeView:
    """Topics are given below the node's own."""

    def __init__(self, name: str) -> None:
        self.name, self.own = name, Place(self)
        self.vessels: dict[str, Place] = {}
        self.unreadable: set[str] = set()  # topics, perhaps of a newer Fermwatch
        self.last_heard: float | None = None
        self.changes = 0  # a count of those that are worth remembering
        self.may: dict[str, bool] = {}  # whether this login may use a channel, where that is known
        self._cleared: dict[str, Message] = {}  # the last on each topic that was then cleared
        self._notes: dict[str, SignedNote] = {}  # by user
        self.lose_contact()
        self.in_contact = True  # with the broker

    def lose_contact(self) -> None:
        """All that is held stays, but nothing counts as current until the broker repeats it."""
        self.in_contact = False
        self.status: bool | None = None  # whether the broker says `online`
        self.spoke: float | None = None  # when its last live message came
        self._status_is_live = False
        self._epoch: str | None = None  # of its last live message
        self._confirmed: set[str] = set()
        self._passed_over: dict[str, Message] = {}  # retained, but older than what is held
        # The broker may forget these. They hold, as retained ones do, until the node next reports.
        self._notes = {user: each._replace(live=False) for user, each in self._notes.items()}

    @property
    def health(self) -> Health | None:
        return self.own.get("health", Health)

    @property
    def online(self) -> bool:
        """A broker that has gone back to an old save is not believed until the node speaks."""
        return bool(self.status) and (self.spoke is not None or not self._passed_over)

    def silent(self, now: float) -> bool:
        return self.last_heard is not None and now - self.last_heard > SILENCE

    @property
    def absence_note(self) -> SignedNote | None:
        """Of those that were written since the node last reported, a retirement comes first."""
        reported = self.health.ts if self.health else ""
        notes = [each for each in self._notes.values() if each.live or each.note.ts >= reported]
        return max(notes, key=lambda each: each.note.action == "retire", default=None)

    @property
    def retired(self) -> bool:
        signed = self.absence_note
        return signed is not None and signed.note.action == "retire"

    def missing(self) -> list[str]:
        """Topics that the broker has not given us from the node's present run."""
        health = self.health
        if health is None or "health" not in self._confirmed:
            return ["health"]
        needed = [(self.own, f"alarm/{name}") for name in health.alarms]
        for name in {*health.vessels, *self.vessels}:
            vessel = self.vessels.get(name) or Place(self, name)
            needed += [(vessel, leaf) for leaf in vessel.needed()]
        return sorted(
            place.topic(leaf)
            for place, leaf in needed
            if place.topic(leaf) not in self._confirmed or place.latest[leaf].epoch != health.epoch
        )

    @property
    def fully_heard(self) -> bool:
        """Whether none of its alarms can be hidden from us."""
        refused = self.health is not None and self.health.refused > 0
        return not (refused or self.unreadable or self.missing())

    def messages(self) -> dict[str, Message]:
        places = (self.own, *self.vessels.values())
        return {p.topic(leaf): message for p in places for leaf, message in p.latest.items()}

    def take_status(self, online: bool, live: bool, now: float) -> None:
        if self._status_is_live and not live:
            return
        if live and online != self.status:
            self._notes.clear()
            self._confirmed.discard("health")  # a node that is back sends it after its alarms
        if live and online:
            self.spoke = self.last_heard = now
        self.status, self._status_is_live = online, live
        self.changes += 1

    def recall_note(self, user: str, note: AbsenceNote) -> None:
        self._notes.setdefault(user, SignedNote(user, note, live=False))

    def take_note(self, user: str, payload: bytes, live: bool) -> None:
        self.changes += 1
        try:
            self._notes[user] = SignedNote(
                user, msgspec.json.decode(payload, type=AbsenceNote), live
            )
        except (ValueError, RecursionError):  # as is the empty payload that clears it
            self._notes.pop(user, None)

    def take(self, topic: str, payload: bytes, now: float, origin: Origin = "live") -> None:
        """An empty payload removes what the topic held."""
        kind = message_type(topic)
        if kind is None or kind is Reply or BACKFILL in topic.split("/")[:2]:
            return
        place, leaf = self._locate(topic)
        if not kind.retained:  # an event, or a batch that was mended
            place.events += 1
        elif message := decode(payload, kind):
            self.unreadable.discard(topic)
            if origin == "live":
                self._hear(message, now)
            self._offer(topic, message, now, origin)
        elif origin != "remembered":
            if not payload and leaf in place.latest:
                self._cleared[topic] = place.latest[leaf]
            self._drop(place, leaf)
            if payload:
                self.unreadable.add(topic)

    def _hear(self, message: Message, now: float) -> None:
        """A live message shows which run of the node is the present one, whatever the clock."""
        self.spoke = self.last_heard = now
        if self.retired:
            self._notes.clear()
        if message.epoch != self._epoch:
            self._epoch, passed_over, self._passed_over = message.epoch, self._passed_over, {}
            for topic, earlier in passed_over.items():
                self._offer(topic, earlier, now, "retained")

    def _offer(self, topic: str, message: Message, now: float, origin: Origin) -> None:
        place, leaf = self._locate(topic)
        held, cleared = place.latest.get(leaf), self._cleared.get(topic)
        if cleared and origin != "live" and not self._older(cleared, message):
            return
        if origin == "remembered" and held:
            if not self._older(held, message):
                return
            if topic in self._confirmed:
                self._confirmed.remove(topic)
                self._passed_over[topic] = held
        elif held and self._older(message, held):
            if topic not in self._confirmed:
                self._passed_over[topic] = message
            return
        if self._left_config(place, leaf, message):
            return
        if origin != "remembered":
            self._confirmed.add(topic)
            self._passed_over.pop(topic, None)
        self._cleared.pop(topic, None)
        place.latest[leaf] = message
        if place.name:
            self.vessels[place.name] = place
        if origin != "live":
            self.last_heard = max(self.last_heard or 0, min(epoch_seconds(message.ts), now))
        if message.durable or held is None:
            self.changes += 1
        if isinstance(message, Reading | Verdict):
            place.expires[leaf] = expiry(message, now, origin == "live")
        elif isinstance(message, Health | Info):
            for each in [place] if place.name else [place, *self.vessels.values()]:
                for gone in [
                    k for k, old in each.latest.items() if self._left_config(each, k, old)
                ]:
                    self._drop(each, gone)

    def _older(self, one: Message, other: Message) -> bool:
        if one.epoch == other.epoch:
            return one.seq < other.seq
        if self._epoch in (one.epoch, other.epoch):
            return other.epoch == self._epoch
        return one.ts < other.ts

    def _left_config(self, place: Place, leaf: str, message: Message) -> bool:
        """Whether a later `health` or `info` shows that this topic has left the node's config."""
        health, info = self.health, place.info
        if health and health.vessels and self._older(message, health):
            if place.name and place.name not in health.vessels:
                return True
            if not place.name and isinstance(message, Alarm):
                return message.alarm not in health.alarms
        if info and info.topics and self._older(message, info):
            return leaf not in info.topics
        return False

    def _locate(self, topic: str) -> tuple[Place, str]:
        name, _, leaf = topic.partition("/")
        if name in RESERVED:
            return self.own, topic
        return self.vessels.get(name) or Place(self, name), leaf

    def _drop(self, place: Place, leaf: str) -> None:
        topic = place.topic(leaf)
        place.latest.pop(leaf, None)
        place.expires.pop(leaf, None)
        self._passed_over.pop(topic, None)
        self._confirmed.discard(topic)
        self.unreadable.discard(topic)
        self.changes += 1
        if place.name and not place.latest:
            self.vessels.pop(place.name, None)


def decode(payload: bytes, kind: type[Message]) -> Message | None:
    try:
        message = msgspec.json.decode(payload, type=kind)
        for name in TIMES:
            if (text := getattr(message, name, None)) is not None:
                epoch_seconds(text)
    except (ValueError, RecursionError):
        return None
    return message
