"""The settings that every output has, and what its device must do. `outputs/` has the drivers."""

from typing import Annotated, Literal, Self

from msgspec import Meta, Struct

from fermwatch_device.brokers.settings import Broker
from fermwatch_device.durations import MINUTE, Duration
from fermwatch_device.instrument import SerialInstrument

OFF, ON = 0.0, 100.0  # levels are in percent
SHORTEST_LEASE, LONGEST_LEASE = 4.0, 10 * MINUTE
SHORTEST_DOSE, LONGEST_DOSE = 0.5, 10 * MINUTE
TIMER_SHARE = 0.75  # of the lease. A device's timer is set only while so much of that is left

Amount = Annotated[float, Meta(gt=0, le=1e9)]
Sort = Literal["switch", "proportional", "pump"]


class Device:
    """Each method connects if it must, and raises InstrumentError or OSError if it fails."""

    def read(self) -> float:
        """The level that the device itself reports. It switches nothing."""
        raise NotImplementedError

    def write(self, level: float, seconds: float | None) -> None:
        """With `seconds`, a device that has a timer goes off by itself after that long."""
        raise NotImplementedError

    def dose(self, millilitres: float, seconds: float) -> None:
        self.write(ON, seconds)

    def is_emulator(self) -> bool:
        """Whether it proves to be one of Fermwatch's own, which a simulated vessel may switch."""
        return False

    def close(self) -> None:
        """It may be used again afterwards."""


class Output(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    driver: str
    safe: Literal["off", "on"] | Annotated[float, Meta(ge=0, le=100)] = "off"
    lease: Duration = Duration(30)
    min_on: Duration | None = None  # the loader fills in both
    min_off: Duration | None = None
    # A pump. The first is in mL/min, and the others in mL.
    flow: Amount | None = None
    dose: Amount | None = None
    max_per_hour: Amount | None = None
    max_per_batch: Amount | None = None
    # A horn or a lamp.
    follows: Literal["unacknowledged", "active"] | None = None
    priority: Literal["low", "medium", "high"] = "low"  # the least that it follows
    alarms_of: Literal["vessel", "node"] = "vessel"

    def __post_init__(self) -> None:
        if not SHORTEST_LEASE <= self.lease <= LONGEST_LEASE:
            raise ValueError('`lease` must be from "4s" to "10m"')
        if self.safe_level not in (OFF, ON) and self.sort != "proportional":
            raise ValueError('`safe` must be "off" or "on" for a switch')
        if self.flow or self.dose or self.max_per_hour or self.max_per_batch:
            self._check_pump()

    @property
    def sort(self) -> Sort:
        return "pump" if self.flow else "switch"

    @property
    def safe_level(self) -> float:
        if isinstance(self.safe, str):
            return ON if self.safe == "on" else OFF
        return self.safe

    @property
    def timer(self) -> float | None:
        """Seconds after which the device goes off by itself, unless it hears from the node."""
        return TIMER_SHARE * self.lease if self.has_timer() and self.safe_level == OFF else None

    @property
    def dose_seconds(self) -> float:
        assert self.dose and self.flow
        return self.dose / self.flow * MINUTE

    def has_timer(self) -> bool:
        return False

    def is_local(self) -> bool:
        """Whether the node reaches it with no link that could be lost."""
        return False

    def place(self) -> str:
        """What it switches. No two outputs may have the same."""
        raise NotImplementedError

    def link(self) -> SerialInstrument | None:
        """Its use of a port, which must fit that of the instruments there."""
        return None

    def on_node(self, broker: Broker) -> Self:
        """These settings as a node with this broker runs them."""
        return self

    def make_device(self) -> Device:
        raise NotImplementedError

    def _check_pump(self) -> None:
        if not (self.flow and self.dose and self.max_per_hour and self.max_per_batch):
            raise ValueError(
                "a pump needs `flow` (mL/min), `dose`, `max_per_hour` and `max_per_batch` (mL)"
            )
        if self.dose > min(self.max_per_hour, self.max_per_batch):
            raise ValueError("`dose` must be within `max_per_hour` and `max_per_batch`")
        if not SHORTEST_DOSE <= self.dose_seconds <= LONGEST_DOSE:
            raise ValueError("at this `flow`, a `dose` must take from 0.5 s to 10 min")
        if self.safe_level != OFF or self.follows or self.min_on or self.min_off:
            raise ValueError("a pump takes no `safe`, `follows`, `min_on` or `min_off`")
        if not (self.has_timer() or self.is_local()):
            raise ValueError(
                "a pump needs a device with its own timer, or a lost link would leave it running"
            )
