"""A feed for programs with no event loop: commands, and the notifier."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Self

from fermwatch.client.feed import EVERYTHING, PATIENCE, TIMEOUT, Feed
from fermwatch.client.node import NodeView
from fermwatch.client.requests import Pending
from fermwatch.config.broker import BrokerSettings
from fermwatch.contract.absence import AbsenceAction
from fermwatch.contract.messages import Message, Reply
from fermwatch.contract.topics import COMMAND
from fermwatch_device.brokers.client import Login
from fermwatch_device.errors import InputError

POLL = 0.01  # seconds between looks at a condition that time alone may fulfil
FIRST_VALUES = 2.0  # seconds for readings, which a node that has just started may not have


class PolledFeed(Feed):
    """It takes in messages only during `serve`, on the caller's thread."""

    def __init__(
        self,
        broker: BrokerSettings,
        user: str | None,
        login: Login | None,
        node: str | None,
        leaves: Sequence[str],
    ) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        super().__init__(broker, user, self._jobs.put, login, node, leaves)

    def serve(self, timeout: float) -> None:
        """Takes in what has come, or else waits this long for something."""
        with suppress(Empty):
            self._jobs.get(timeout=timeout)()
            for _ in range(self._jobs.qsize()):
                self._jobs.get()()


class Link:
    """A command's link to a broker. Every failure is an InputError that says what to check."""

    def __init__(
        self, broker: BrokerSettings, node: str | None, user: str, login: Login | None = None
    ) -> None:
        self._broker, self._node, self.user, self._login = broker, node, user, login

    def __enter__(self) -> Self:
        self._feed = feed = PolledFeed(self._broker, self.user, self._login, self._node, ())
        try:
            if not self._wait(lambda: feed.state != "connecting", TIMEOUT):
                raise InputError(f"no answer from the broker in {TIMEOUT:g} s", self._broker.url)
        except InputError:
            feed.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._feed.close(wait=1)

    def nodes(self) -> dict[str, bool]:
        """Whether each node is online: the chosen one, or else all that the broker knows."""
        feed, fleet = self._feed, self._feed.fleet
        self._wait(lambda: bool(fleet.nodes or fleet.retired), PATIENCE)
        self._wait(lambda: feed.state == "live", TIMEOUT)
        if not fleet.nodes:
            which = f"node {self._node}" if self._node else "any node"
            cause = "has not heard of" if not fleet.retired else "has only a retirement of"
            raise InputError(f"the broker {cause} {which}", self._broker.url)
        return {name: node.online for name, node in sorted(fleet.nodes.items())}

    def views(self) -> list[NodeView]:
        """All that the broker retains of each node. What did not come in time is `missing`."""
        feed = self._feed
        self.nodes()
        feed.widen(EVERYTHING)
        self._wait(lambda: feed.state == "live", TIMEOUT + PATIENCE)

        def has_values() -> bool:
            live = (vessel for vessel in feed.fleet.vessels() if vessel.node.online)
            return all(vessel.latest.keys() >= vessel.expected() for vessel in live)

        self._wait(has_values, FIRST_VALUES)
        return [node for _, node in sorted(feed.fleet.nodes.items())]

    def state(self, node: str) -> list[Message]:
        """The node's retained messages."""
        views = (view for view in self.views() if view.name == node)
        return [message for view in views for _, message in sorted(view.messages().items())]

    def ask(
        self, command: str, args: dict[str, Any], channel: str = COMMAND, timeout: float = TIMEOUT
    ) -> Reply:
        """The node's answer, if it did as asked."""
        pending = self._feed.requests.send(self._chosen(), channel, command, args)
        self._finish(pending, timeout)
        assert pending.reply
        return pending.reply

    def note_absence(self, action: AbsenceAction) -> str:
        """Says what was done. The broker may have forgotten a node that others remember."""
        if self._node:
            node = self._feed.follow(self._node)
            self._wait(lambda: node.status is not None, PATIENCE)
        else:
            node = self._chosen()
        if node.status is not None:
            self._feed.widen(["health"])
            self._wait(lambda: node.health is not None, PATIENCE)
        self._finish(self._feed.requests.note_absence(node, action), TIMEOUT)
        if node.status is None:
            raise InputError(
                f"the broker has no word of a node {node.name}: check the name. If it is right, "
                "the note was left, and holds for a notifier or dashboard that remembers the node"
            )
        if action == "retire":
            return f"Retired {node.name}"
        return f"Acknowledged that {node.name} is out of reach"

    def _chosen(self) -> NodeView:
        name, *others = nodes = self.nodes()
        if others:
            raise InputError(f"choose a node with --node: {', '.join(nodes)}")
        return self._feed.fleet.nodes[name]

    def _finish(self, pending: Pending, timeout: float) -> None:
        self._wait(lambda: pending.done, timeout)
        self._feed.requests.finish(pending)

    def _wait(self, done: Callable[[], bool], timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        while True:
            if self._feed.state in ("lost", "refused"):
                raise InputError(self._feed.cause, self._broker.url)
            if done():
                return True
            if time.monotonic() > deadline:
                return False
            self._feed.serve(POLL)
