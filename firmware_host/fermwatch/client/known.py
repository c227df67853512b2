"""The nodes that a client has seen, kept in a file: a broker forgets them when it is killed."""

import time
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from fermwatch.client.feed import Feed
from fermwatch.client.node import NodeView
from fermwatch.client.state_file import StateFile
from fermwatch.contract.absence import AbsenceNote
from fermwatch.contract.messages import Alarm, Batch, Health, Info, Reading, Verdict
from fermwatch.contract.topics import QUERY

KEPT = (Alarm, Batch, Health, Info, Reading, Verdict)


class KnownNode(Struct):
    messages: dict[str, Raw]  # by topic
    queryable: bool = False  # by the login that saw it
    acknowledged: tuple[str, AbsenceNote] | None = None  # its present outage: by whom, and when

    def recall(self, feed: Feed, name: str) -> None:
        """Gives the feed those of the messages that are newer than its own."""
        node, now = feed.follow(name), time.time()
        for topic, payload in self.messages.items():
            node.take(topic, bytes(payload), now, "remembered")
        if self.acknowledged:
            node.recall_note(*self.acknowledged)
        feed.fleet.file(node)


class KnownNodes:
    """What one login has seen on one broker."""

    def __init__(self, path: Path) -> None:
        self._file = StateFile(path, "a node that the broker has lost may be forgotten")
        self.nodes = self._file.read(dict[str, KnownNode]) or {}
        self._noted: dict[str, tuple[NodeView, int]] = {}  # each with its count of changes
        self._unsaved = False

    def note(self, feed: Feed) -> None:
        """Readings alone are no reason to note a node again, which spares the SD card."""
        if feed.state == "loading":
            return
        self.forget({*feed.fleet.retired, *feed.erased})
        for name, node in feed.fleet.nodes.items():
            if self._noted.get(name) != (node, node.changes):
                self._noted[name], self._unsaved = (node, node.changes), True
                kept = {t: m for t, m in node.messages().items() if isinstance(m, KEPT)}
                payloads = {topic: Raw(msgspec.json.encode(m)) for topic, m in kept.items()}
                signed = node.absence_note
                acknowledged = (signed.user, signed.note) if signed else None
                self.nodes[name] = KnownNode(payloads, node.may.get(QUERY, False), acknowledged)

    def forget(self, names: set[str]) -> None:
        for name in names & self.nodes.keys():
            del self.nodes[name]
            self._noted.pop(name, None)
            self._unsaved = True

    def save(self) -> None:
        if self._unsaved:
            self._file.write(self.nodes)
            self._unsaved = self._file.failing
