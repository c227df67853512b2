"""A vessel's present values. Each goes out as a reading, and on to the monitors that follow it."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from fermwatch.contract.messages import Message, Reading, timestamp
from fermwatch.core.now import Now
from fermwatch.core.saved import SavedVessel
from fermwatch.core.wiring import Source
from fermwatch.models.estimate import Estimate
from fermwatch_device.status import CODE, SEVERITY, Status

CLEANING = Estimate(None, None, None, Status.CHECK_FUNCTION, "The vessel is being cleaned")
EMPTY = Estimate(None, None, None, Status.CHECK_FUNCTION, "The vessel is empty")
STALE = Estimate(None, None, None, Status.FAILURE, "The last reading is too old")
BROKEN = Estimate(None, None, None, Status.FAILURE, "An error in the node kept it from being known")


class Present(Struct, gc=False):
    """A quantity's latest estimate."""

    estimate: Estimate
    expires: float  # on the steady clock
    odd_spectrum: bool = False  # it has no good value because its spectrum is unlike a model's


Adjuster = Callable[[str, Estimate], Estimate]


class PresentValues:
    """`Dispatch` sets `adjusters` and `hand_on`, from what the vessel's monitors ask for."""

    hand_on: Callable[[str, Present, Now], None]

    def __init__(
        self, sources: dict[str, Source], saved: SavedVessel, send: Callable[[Message], None] | None
    ) -> None:
        self._sources, self._saved, self._send = sources, saved, send
        self.present: dict[str, Present] = {}
        self.fresh: set[str] = set()  # set since the monitors last derived values from them
        self.adjusters: dict[str, list[Adjuster]] = {quantity: [] for quantity in sources}

    def value(self, quantity: str) -> float | None:
        present = self.present.get(quantity)
        return present.estimate.value if present else None

    def set(
        self, quantity: str, estimate: Estimate, now: Now, expires: float, odd: bool = False
    ) -> None:
        """`estimate` is in the unit that its source gives."""
        state = self._saved.state
        if state == "cleaning":
            estimate = CLEANING
        elif state == "empty" and self._sources[quantity].model:
            estimate = EMPTY
        elif self.adjusters[quantity] or self._sources[quantity].conversion:
            estimate = self.finished(quantity, estimate)
        present = self.present[quantity] = Present(estimate, expires, odd)
        self.fresh.add(quantity)
        if self._send:
            self._send(self.reading(quantity, estimate, now.wall, now.wall_at(expires)))
        self.hand_on(quantity, present, now)

    def finished(self, quantity: str, estimate: Estimate, adjusted: bool = True) -> Estimate:
        """In the quantity's own unit, and as the monitors adjust it."""
        if estimate.value is None:
            return estimate
        if change := self._sources[quantity].conversion:
            value, lower, upper = (
                None if each is None else round(change.forward(each), 6)
                for each in (estimate.value, estimate.lower, estimate.upper)
            )
            estimate = replace(estimate, value=value, lower=lower, upper=upper)
        for adjuster in self.adjusters[quantity] if adjusted else ():
            estimate = adjuster(quantity, estimate)
        return estimate

    def reading(self, quantity: str, estimate: Estimate, wall: float, until: float) -> Reading:
        source = self._sources[quantity]
        return Reading(
            ts=timestamp(wall),
            quantity=quantity,
            unit=source.unit,
            value=estimate.value,
            lower=estimate.lower,
            upper=estimate.upper,
            status=estimate.status,
            status_code=CODE[estimate.status],
            reason=estimate.reason,
            source=source.name,
            valid_until=timestamp(until),
            correction=estimate.correction,
        )


def worsened(estimate: Estimate, status: Status, reason: str | None) -> Estimate:
    if SEVERITY[status] <= SEVERITY[estimate.status]:
        return estimate
    return replace(estimate, status=status, reason=reason)
