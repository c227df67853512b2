"""The time, as the core is given it."""

from msgspec import Struct

from fermwatch.contract.messages import timestamp
from fermwatch.contract.requests import MAX_AGE, Time
from fermwatch_device.durations import DAY

MAX_BACKDATING = 400 * DAY


class Now(Struct, frozen=True, gc=False):
    """Delays and ages count in `steady` seconds, which never jump. `wall` only dates messages."""

    wall: float
    steady: float
    speed: float = 1.0  # steady seconds in a real one: above 1 for a simulated plant

    @property
    def ts(self) -> str:
        return timestamp(self.wall)

    def wall_at(self, steady: float) -> float:
        return self.wall + (steady - self.steady) / self.speed

    def steady_at(self, wall: float) -> float:
        return self.steady + (wall - self.wall) * self.speed

    def past(self, given: Time | None) -> float:
        """The wall time that a user gave, or the present. Raises ValueError if it cannot be."""
        when = self.wall if given is None else given.timestamp()
        if not self.wall - MAX_BACKDATING <= when <= self.wall + MAX_AGE:
            raise ValueError(f"{given} is in the future or years ago. The node's time is {self.ts}")
        return min(when, self.wall)


class Downtime(Struct, frozen=True):
    """The node was off for `seconds` longer than it knew, just before the steady time `boot`."""

    seconds: float
    boot: float

    def move(self, steady: float) -> float:
        """Where a steady time belongs, once that is known."""
        return steady - self.seconds if steady < self.boot else steady
