"""The messages that a broker has yet to confirm, kept within what it allows."""

from collections import deque
from typing import NamedTuple


class Parcel(NamedTuple):
    record: int | None  # its id in the store
    topic: str
    payload: bytes
    retain: bool


class Window:
    """Some brokers hang up on a message that they refuse, and any reason is lost with the
    connection. So after a sudden hang-up, messages go one at a time until it shows which."""

    def __init__(self) -> None:
        self.in_flight: dict[int, Parcel] = {}  # by packet id
        self.waiting: deque[Parcel] = deque()
        self.careful = False
        self._suspect = ""  # the topic that was alone in flight at the last hang-up

    def __len__(self) -> int:
        return len(self.in_flight) + len(self.waiting)

    def is_full(self, allowed: int) -> bool:
        return len(self.in_flight) >= (1 if self.careful else allowed)

    def answered(self, packet_id: int) -> Parcel | None:
        """A topic that the broker answers is not what made it hang up: it may have been killed."""
        parcel = self.in_flight.pop(packet_id, None)
        if parcel and parcel.topic == self._suspect:
            self._suspect = ""
        return parcel

    def hung_up(self) -> Parcel | None:
        """Gives the message to blame, once its topic has twice been alone in flight."""
        parcels = list(self.in_flight.values())
        self.careful |= bool(parcels)
        before, self._suspect = self._suspect, parcels[0].topic if len(parcels) == 1 else ""
        return parcels[0] if self._suspect and self._suspect == before else None

    def relax(self) -> None:
        self.careful, self._suspect = False, ""

    def clear(self) -> None:
        self.in_flight.clear()
        self.waiting.clear()
