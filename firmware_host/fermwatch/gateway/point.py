"""A point: one value with its quality. Every protocol serves the same points."""

from collections.abc import Mapping, Sequence
from enum import Enum
from functools import cached_property
from typing import Protocol

from msgspec import Struct

from fermwatch_device.status import Status

OWN = "_gateway"  # heads the gateway's own points. No node's name starts with _
Value = float | bool | str


class Quality(Enum):
    """The status that a node gives a value, or else why the gateway cannot know it."""

    NORMAL = "All is well"
    FAILURE = "It has failed"
    CHECK_FUNCTION = "It is being calibrated or cleaned"
    OFF_SPEC = "It is doubtful"
    MAINTENANCE_REQUIRED = "It needs maintenance"
    UNKNOWN = "The node has no value for it"
    WAITING = "The node has not sent it yet"
    STALE = "The last value is too old"
    OFFLINE = "The node is offline"
    NO_BROKER = "The gateway has lost the broker"
    GONE = "The node no longer has it"

    @cached_property
    def status(self) -> Status:
        return Status.__members__.get(self.name, Status.FAILURE)

    @cached_property
    def current(self) -> bool:
        """Whether this is what the node says now, good or bad."""
        return self not in _NOT_CURRENT


_NOT_CURRENT = (Quality.WAITING, Quality.STALE, Quality.OFFLINE, Quality.NO_BROKER, Quality.GONE)


class Point(Struct, frozen=True, gc=False):
    """`value` is None unless it may be used."""

    path: str  # such as "cellar-1/fv1/od600"
    kind: type[Value]
    value: Value | None
    quality: Quality
    time: float | None  # of the measurement or the change, on this machine's clock
    unit: str = ""
    code: int | None = None  # stands for a text where only numbers can go
    detail: bool = False  # of the point at the path above it
    sampled: bool = False  # a new time is news, even with the same value
    series: str = ""  # its name in Prometheus, after "fermwatch_"
    labels: Mapping[str, str] | None = None

    @property
    def number(self) -> float | None:
        if self.value is None:
            return None
        return self.code if isinstance(self.value, str) else float(self.value)


class Output(Protocol):
    """A protocol's server. All calls come on the event loop."""

    async def start(self) -> None:
        """Raises CannotListen, or InputError."""

    def update(self, changed: Sequence[Point]) -> None: ...

    def tick(self) -> None: ...

    async def stop(self) -> None: ...
