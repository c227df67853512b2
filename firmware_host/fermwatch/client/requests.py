"""Sends requests to nodes, and matches the replies to them."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from paho.mqtt.reasoncodes import ReasonCode

from fermwatch.client.connection import Connection
from fermwatch.client.node import NodeView
from fermwatch.contract.absence import AbsenceAction, AbsenceNote
from fermwatch.contract.messages import Reply, timestamp
from fermwatch.contract.requests import new_request
from fermwatch.contract.topics import ROOT, STATUS
from fermwatch_device.errors import InputError


class UnansweredError(InputError):
    """The request was sent, and may or may not have taken effect."""


class RefusedError(InputError):
    """The node has said no, and would say no to any other request with the same id."""


class NotAllowedError(InputError):
    """The broker's rules do not let this login do that."""


@dataclass
class Pending:
    """A request on its way."""

    node: str
    id: str | None = None
    reply: Reply | None = None
    error: InputError | None = None
    done: bool = False

    def fail(self, error: InputError) -> None:
        if not self.done:
            self.error, self.done = error, True


class Requests:
    def __init__(self, connection: Connection, user: str) -> None:
        self._connection, self._user = connection, user
        self._pending: list[Pending] = []

    def send(
        self, node: NodeView, channel: str, command: str, args: dict[str, Any], name: str = ""
    ) -> Pending:
        """`channel` is COMMAND or QUERY. Call `finish` with what this gives."""
        if not node.online:
            raise InputError(f"node {node.name} is offline, so nothing was changed")
        try:
            name, payload = new_request(command, args, time.time(), name)
        except UnicodeError:
            raise InputError("the text is not UTF-8: check the terminal's encoding") from None
        return self._publish(Pending(node.name, name), channel, payload)

    def note_absence(self, node: NodeView, action: AbsenceAction) -> Pending:
        """No node answers this: it is done once the broker has it."""
        if action == "retire" and node.online and not node.silent(time.time()):
            raise InputError(f"node {node.name} is online: stop it before you retire it")
        # A note that is older than the node's last report would count as one of an earlier absence.
        ts = max(timestamp(time.time()), node.health.ts if node.health else "")
        payload = msgspec.json.encode(AbsenceNote(ts, action))
        return self._publish(Pending(node.name), STATUS, payload)

    def finish(self, pending: Pending) -> None:
        """Stops waiting. Raises InputError unless all was done as asked."""
        self._pending = [other for other in self._pending if other is not pending]
        if not pending.done:
            raise UnansweredError(f"no answer from {pending.node}: look whether it took effect")
        if pending.error:
            raise pending.error

    def probe(self, node: str, channel: str, allowed: Callable[[bool], None]) -> None:
        """A node ignores an empty request, but an MQTT 5 broker says whether it was allowed."""
        if self._connection.tells_refusals:
            topic = self._topic(node, channel)
            self._connection.publish(topic, b"", False, lambda code: allowed(not code.is_failure))

    def answered(self, node: str, payload: bytes) -> None:
        with suppress(ValueError, RecursionError):
            reply = msgspec.json.decode(payload, type=Reply)
            waiting = [p for p in self._pending if p.node == node and p.id and not p.done]
            # A node that could not read a request cannot name it.
            pending = next((p for p in waiting if reply.id in (p.id, None)), None)
            if pending and reply.ok:
                pending.reply, pending.done = reply, True
            elif pending:
                pending.fail(RefusedError(reply.message))

    def lost(self) -> None:
        for pending in self._pending:
            pending.fail(UnansweredError("the broker was lost: look whether it took effect"))

    def _publish(self, pending: Pending, channel: str, payload: bytes) -> Pending:
        def confirmed(code: ReasonCode) -> None:
            if code.is_failure:
                what = "a command" if channel == STATUS else f"a {channel}"
                pending.fail(
                    NotAllowedError(f"the broker refused {what} from {self._user}: {code}")
                )
            elif pending.id is None:
                pending.done = True

        self._pending.append(pending)
        topic = self._topic(pending.node, channel)
        self._connection.publish(topic, payload, channel == STATUS, confirmed)
        return pending

    def _topic(self, node: str, channel: str) -> str:
        return f"{ROOT}/{node}/{channel}/{self._user}"
