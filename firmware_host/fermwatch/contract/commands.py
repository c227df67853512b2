"""What users may tell a node to do, on `command/<user>` and `_control/<user>`."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from fermwatch.contract.messages import Mode
from fermwatch.contract.requests import Args, Line, Time
from fermwatch_device.durations import Duration
from fermwatch_device.units import Quantity

LARGEST = 1e18  # of any value, so that no sum or square of them overflows

Finite = Annotated[float, Meta(ge=-LARGEST, le=LARGEST)]
Properties = Annotated[dict[Quantity, Finite | Line], Meta(max_length=20)]
Text = Annotated[str, Meta(min_length=1, max_length=2000)]
Generation = Annotated[int, Meta(ge=0, le=10_000)]
Ph = Annotated[float, Meta(ge=0, le=14)]
Kilograms = Annotated[float, Meta(gt=0, le=1e6)]


class Command(Args, frozen=True):
    """Each subclass below is a row of the table of commands, under its tag."""


class Ack(Command, frozen=True, tag="ack"):
    alarm: Line | None = None  # None: every alarm that waits for it


class Shelve(Command, frozen=True, tag="shelve"):
    alarm: Line
    duration: Duration


class Unshelve(Command, frozen=True, tag="unshelve"):
    alarm: Line


class Service(Command, frozen=True, tag="service"):
    alarm: Line
    in_service: bool


class StartBatch(Command, frozen=True, tag="start_batch"):
    name: Line
    strain: Line | None = None
    generation: Generation | None = None
    started: Time | None = None
    ph: Ph | None = None  # of the beer, at cropping
    properties: Properties = field(default_factory=dict)
    kg: Kilograms | None = None
    reuse_name: bool = False


class EndBatch(Command, frozen=True, tag="end_batch"):
    good: bool = False  # later batches are compared with good ones
    name: Line | None = None  # if given, it is refused while another batch is running
    ended: Time | None = None


class MendBatch(Command, frozen=True, tag="mend_batch"):
    """Corrects a running or a past batch. What is left out stays as it is."""

    batch: Line  # its name, or its id
    name: Line | None = None
    strain: Line | None = None
    generation: Generation | None = None
    started: Time | None = None
    ended: Time | None = None
    ph: Ph | None = None
    kg: Kilograms | None = None
    properties: Properties = field(default_factory=dict)
    # Names of fields or properties.
    unset: Annotated[list[Quantity], Meta(max_length=30)] = field(default_factory=list)
    resume: bool = False  # it was ended by mistake
    withdraw: bool = False  # it was started by mistake


class SetState(Command, frozen=True, tag="set_state"):
    state: Literal["in_use", "empty", "cleaning"]


class Move(Command, frozen=True, tag="move"):
    """Moves yeast, with its past, from `vessel` to another vessel of the same node."""

    to: Line
    kg: Kilograms | None = None  # None: all that a storage vessel holds
    name: Line | None = None  # for the batch that this starts
    at: Time | None = None
    override: Line | None = None  # the reason for using "do not pitch" yeast, or mixing strains
    undo: bool = False  # takes back the last top-up of `to`, which was entered by mistake


class Note(Command, frozen=True, tag="note"):
    text: Text
    at: Time | None = None


class Lab(Command, frozen=True, tag="lab"):
    """A second result for the same quantity and `at` takes the place of the first."""

    quantity: Quantity
    value: Finite
    at: Time | None = None  # when the sample was taken
    unit: Line | None = None  # if it is not the one that the vessel works in
    dry_run: bool = False  # it is checked, and not entered


class Mend(Command, frozen=True, tag="mend"):
    """Corrects the note or lab result whose `id` is `entry`. What is left out stays as it is."""

    entry: Line
    text: Text | None = None
    quantity: Quantity | None = None
    value: Finite | None = None
    unit: Line | None = None
    at: Time | None = None


class Withdraw(Command, frozen=True, tag="withdraw"):
    entry: Line


class Correct(Command, frozen=True, tag="correct"):
    """Applies the correction on offer, for this batch, or with `undo` removes it."""

    quantity: Quantity
    undo: bool = False


class GoToStep(Command, frozen=True, tag="step"):
    """With no `step`: the next one, or the first of a `profile` that is given."""

    step: Line | None = None
    profile: Line | None = None


class Promote(Command, frozen=True, tag="promote"):
    """Puts a candidate that runs in shadow in the place of the live model."""

    quantity: Quantity | None = None  # that it gives, if the vessel has several candidates
    force: bool = False  # even though the lab has found it worse


class Rollback(Command, frozen=True, tag="rollback"):
    """Undoes the latest promotion."""

    quantity: Quantity | None = None


class Redose(Command, frozen=True, tag="redose"):
    """Fresh enzyme has brought the activity back to full, so earlier heat no longer counts."""

    at: Time | None = None


class InstrumentAction(Command, frozen=True, tag="instrument"):
    instrument: Line
    action: Line
    args: dict[str, Any] = field(default_factory=dict)


class SetPoint(Command, frozen=True, tag="set_point"):
    """It holds until the batch ends or a step gives a new one. No `value` releases it."""

    quantity: Quantity
    value: Finite | None = None


class SetMode(Command, frozen=True, tag="set_mode"):
    """`manual` holds one `output` at `level` for `duration`, and the loop's other output off."""

    quantity: Quantity
    mode: Mode
    output: Quantity | None = None
    level: Annotated[float, Meta(ge=0, le=100)] = 100  # percent
    duration: Duration | None = None


AlarmCommand = Ack | Shelve | Unshelve | Service
CONTROLS: tuple[type[Args], ...] = (SetPoint, SetMode, GoToStep)  # only on `_control/<user>`
COMMANDS: tuple[type[Args], ...] = tuple(
    kind for kind in Command.__subclasses__() if kind not in CONTROLS
)
