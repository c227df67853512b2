"""One command on its way through the node, and the two functions that a command registers with."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

from fermwatch.contract.commands import Command
from fermwatch.core.vessel import Vessel
from fermwatch.daemon.mailbox import Post
from fermwatch.daemon.node import Node
from fermwatch.store.history import History
from fermwatch_device.acquisition import Acquisition

LookUp = Callable[[History], Any]


@dataclass(frozen=True)
class Call:
    node: Node
    acquisition: Acquisition
    post: Post
    user: str
    id: str
    finish: Callable[["Call", bool, str, Any, bool], None]

    def vessel(self, name: str | None) -> Vessel:
        return find_vessel(self.node, name)

    def record(self, vessel: str | None, message: str) -> None:
        """Puts on record what this user has done."""
        self.node.event(vessel, "command", message, self.node.now(), self.user)

    def done(self, message: str, result: Any = None, recorded: bool = True) -> None:
        """Answers once all that changed is stored. With `recorded` false, nothing has changed."""
        self.finish(self, True, message, result, recorded)

    def refuse(self, cause: str) -> None:
        self.finish(self, False, cause, None, False)


@singledispatch
def look_up_first(command: Command, call: Call) -> LookUp:
    """What a command needs from the history. That is read without the node's lock."""
    return lambda _history: None


@singledispatch
def obey(command: Command, call: Call, found: Any) -> None:
    """Ends in `call.done`, or raises ValueError before it has changed anything.

    `found` is what the look-up gave, or None if the history could not be read.
    """
    raise NotImplementedError(type(command).__name__)


def find_vessel(node: Node, name: str | None) -> Vessel:
    if name is None or name not in node.vessels:
        raise ValueError(f"No vessel {name!r}. There are: {', '.join(node.vessels)}")
    return node.vessels[name]
