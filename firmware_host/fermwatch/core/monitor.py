"""A monitor does one job for a vessel. It owns its saved state, its alarms and its topics."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple, Protocol, TypeVar

from msgspec import Struct

from fermwatch.contract.messages import Event, Message, QuantityInfo, Reading
from fermwatch.core.alarm_states import AlarmStates
from fermwatch.core.failures import Failures
from fermwatch.core.now import Downtime, Now
from fermwatch.core.recorder import Facts
from fermwatch.core.salvage import salvage
from fermwatch.core.saved import SavedVessel
from fermwatch.core.values import Present, PresentValues
from fermwatch.core.wiring import Wiring
from fermwatch.models.estimate import Estimate
from fermwatch_device.samples import Sample

State = TypeVar("State", bound=Struct)


class Send(Protocol):
    def __call__(self, message: Message, at: float | None = None) -> None:
        """The message is marked with the batch of the wall time `at`, or else the running one."""


@dataclass(frozen=True)
class Context:
    """What a vessel lends to its monitors. Only the vessel changes `saved` and `facts`."""

    wiring: Wiring
    saved: SavedVessel
    facts: Facts
    values: PresentValues
    alarms: AlarmStates
    failures: Failures
    send: Send
    unreadable: Callable[[str], None]  # is told each part of a saved state that was lost
    alarms_only: bool  # nobody reads its other messages, so they need not be made
    # The outputs of provisional models that the lab has borne out.
    borne_out: set[str] = field(default_factory=set)
    set_points: dict[str, float] = field(default_factory=dict)  # a profile's, by quantity
    targets: dict[str, float] = field(default_factory=dict)  # the same, once the ramp is over
    # Figures that one monitor works out for another, such as the attenuation, while they hold.
    worked_out: dict[str, float] = field(default_factory=dict)


class BatchChange(NamedTuple):
    kind: Literal["started", "ended", "mended"]  # nameless contents start and end too
    moved: float = 0.0  # seconds by which a mended start is later than it was


class ResultChange(NamedTuple):
    """A lab result has been entered, mended or withdrawn."""

    removed: Event | None
    added: Event | None
    reading: Reading | None  # of that quantity, from when the added sample was drawn
    shadow: Reading | None = None  # the same, from a candidate model


class Monitor:
    """Each method is optional. If one raises, the vessel calls `withhold` and carries on."""

    name: ClassVar[str]
    follows: Collection[str] = ()  # the quantities that `take_value` is called for
    adjusts: Collection[str] = ()  # the quantities that `adjust` is called for
    topics: Collection[str] = ()  # that it leaves retained, below the vessel's name
    quantities: Collection[QuantityInfo] = ()  # readings that it sends itself, with no source

    def __init__(self, context: Context) -> None:
        self.context = context

    @classmethod
    def applies(cls, wiring: Wiring) -> bool:
        """Whether a vessel that is set up like this gives it anything to do."""
        return True

    def restore(self, kind: type[State]) -> State:
        """This monitor's state, which is saved as it changes. Each field needs a default."""
        saved = self.context.saved.monitors
        saved[self.name] = salvage(
            saved.get(self.name, {}), kind, self.name, self.context.unreadable
        )
        state: State = saved[self.name]
        return state

    def adjust(self, quantity: str, estimate: Estimate) -> Estimate:
        """Changes a value before it is published."""
        return estimate

    def take_value(self, quantity: str, present: Present, now: Now) -> None:
        """Called for each reading while the vessel is in use, also for one with no value."""

    def take_sample(self, label: str, sample: Sample, now: Now) -> None:
        """Called before an instrument's own readings are set."""

    def derive(self, stage: int, now: Now) -> None:
        """Sets the values that follow from `values.fresh`, and are at this stage of the wiring."""

    def take_result(self, change: ResultChange, now: Now) -> None:
        """A lab result has changed. The facts hold the change already."""

    def change_batch(self, change: BatchChange, now: Now) -> None:
        """A batch has started, ended or been mended. The facts hold the change already."""

    def tick(self, now: Now) -> None:
        """Called about once a second."""

    def announce(self, now: Now) -> None:
        """Publishes each of its topics again."""

    def withhold(self, now: Now) -> None:
        """Publishes that its results are unknown."""

    def lose_past(self, now: Now) -> None:
        """The node's saved state is damaged, or older than it should be."""

    def add_downtime(self, downtime: Downtime) -> None:
        """Moves the steady times in its state, where their true distance from now matters."""
