"""Carries out one output's orders, within its lease and its minimum times.

The node's thread calls only `renew` and `feedback`, and the output's own thread all else. Each
replaces whole records that the other only reads, so neither ever waits for the other.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from fermwatch.core.now import Now
from fermwatch_device.output import OFF, ON, TIMER_SHARE, Device, Output

EXCHANGES = 6  # with the device, in the time of one lease
LONGEST_SILENCE = 5.0  # real seconds between them, however long the lease
TIMER_TRUSTED = 0.9  # of a device's timer, after which it may have run out
TOLERANCE = 1.0  # percent by which a register may differ from what was written


class Order(NamedTuple):
    level: float | None  # None: its safe state
    urgent: bool = False  # it does not wait for the minimum on time
    dose: int = 0  # the number of a dose, which is given once at most


SAFE = Order(None, urgent=True)
STOP = Order(OFF, urgent=True)
REST = Order(OFF)  # an ordinary switch-off


class Feedback(NamedTuple):
    level: float | None = None  # as the device has reported it
    since: float = -math.inf  # the steady time from which it has surely been on, or off
    fault: str | None = None
    idle: bool = False  # it is off, and no order to go on can still reach it


class _Grant(NamedTuple):
    order: Order
    number: int  # it stays the same for as long as the orders are to be off
    expires: float

    def order_at(self, now: Now) -> Order:
        return self.order if now.steady < self.expires else SAFE


class _Seen(NamedTuple):
    level: float | None
    since: float
    fault: str | None
    idle_under: int | None  # the number of the order under which it was last found off


class Lease:
    def __init__(self, settings: Output, now: Now, rested: bool = False) -> None:
        """`rested` is for a node that has never switched anything: it need not wait at first."""
        self.settings, self._rested = settings, rested
        self._grant, self._seen = _Grant(SAFE, 0, -math.inf), _Seen(None, -math.inf, None, None)
        self._on: bool | None = None  # None: it may have been either since it was last seen
        self._since = -math.inf  # the steady time at which it was last seen to go on or off
        self._ours = False  # whether it is on by the node's own doing
        self._timer_ends = self._dose_ends = math.inf
        self._last_dose = 0
        self._exchanged, self._tried = -math.inf, SAFE  # the last exchange, and its order
        self._created = now.steady
        self._refusal: str | None = None  # why it did not go on, while it waits for another try

    def renew(self, order: Order, now: Now) -> None:
        """`now` is when the order was decided, however late it is handed over."""
        number = self._grant.number
        if self._level(order) or self._level(self._grant.order):
            number += 1
        self._grant = _Grant(order, number, now.steady + self.settings.lease * now.speed)

    def feedback(self, now: Now) -> Feedback:
        grant, seen = self._grant, self._seen
        idle = seen.idle_under == grant.number and not self._level(grant.order)
        if now.steady - max(self._exchanged, self._created) > self.settings.lease * now.speed:
            return Feedback(None, seen.since, seen.fault or "Its driver does not respond", idle)
        return Feedback(seen.level, seen.since, seen.fault, idle)

    def wait(self, now: Now) -> float:
        """Real seconds until `exchange` is due, unless the order changes."""
        grant = self._grant
        if grant.order_at(now) != self._tried:
            return 0.0
        due = self._exchanged + min(self.settings.lease / EXCHANGES, LONGEST_SILENCE) * now.speed
        changes = (grant.expires, self._dose_ends, self._since + self._minimum())
        due = min([due, *(time for time in changes if time > self._exchanged)])
        return max(due - now.steady, 0.0) / now.speed

    def doses_with_no_timer(self, now: Now) -> bool:
        """Whether a dose is ordered, or still running, that its device would not end by itself."""
        if self.settings.sort != "pump" or self.settings.has_timer():
            return False
        return bool(self._grant.order_at(now).dose or self._seen.level)

    def exchange(self, device: Device, clock: Callable[[], Now]) -> None:
        """Reads the device, and sets it as it should be. If this raises, call `fail`."""
        began = clock()
        self._exchanged, self._tried = began.steady, self._grant.order_at(began)
        level = device.read()
        self._note(level, clock())
        grant, now = self._grant, clock()
        order = grant.order_at(now)
        # A device's timer is set only if it would run out before the lease does.
        fresh = grant.expires - now.steady >= TIMER_SHARE * self.settings.lease * now.speed
        if order.dose:
            wanted = self._dose(device, order.dose, fresh, now)
        else:
            wanted = self._switch(device, order, level, fresh, now)
        if wanted != level:
            self._note(level := device.read(), clock())
        fault = None
        if (level > OFF) != (wanted > OFF) or abs(level - wanted) > TOLERANCE:
            ended = order.dose and wanted  # a small dose may be over already
            fault = None if ended else f"It is {_said(level)}, though it was set {_said(wanted)}"
        self._refusal = (fault or self._refusal) if self._level(order) and not level else None
        fault = fault or self._refusal
        self._seen = _Seen(level, self._since, fault, None if level else grant.number)

    def fail(self, cause: str) -> None:
        if self._on is None and self._ours:
            self._refusal = cause
        idle_under = self._seen.idle_under if self._on is False else None
        self._seen = _Seen(None, self._since, cause, idle_under)

    def _switch(self, device: Device, order: Order, level: float, fresh: bool, now: Now) -> float:
        """Gives the level that the device should now have."""
        settings, wanted = self.settings, self._level(order)
        waited = now.steady >= self._since + self._minimum()
        if level and not wanted and not order.urgent and not waited:
            wanted = level
        if level:
            may_be_on = (self._ours or settings.safe_level > OFF) and now.steady < self._timer_ends
        else:
            may_be_on = waited and (fresh or not settings.timer)
        if not (wanted and may_be_on):
            return self._turn_off(device)
        self._ours = True
        if abs(wanted - level) > TOLERANCE / 2 or (settings.timer and fresh):
            timer_ends = now.steady + TIMER_TRUSTED * (settings.timer or math.inf) * now.speed
            if not level:  # if the write fails, nobody knows whether it arrived
                self._on, self._timer_ends = None, timer_ends
            device.write(wanted, settings.timer)
            self._timer_ends = timer_ends
        return wanted

    def _dose(self, device: Device, number: int, fresh: bool, now: Now) -> float:
        if self._on and self._ours and number == self._last_dose and now.steady < self._dose_ends:
            return ON
        if self._on or number == self._last_dose or not fresh:
            return self._turn_off(device)
        assert self.settings.dose
        seconds = self.settings.dose_seconds
        self._last_dose, self._dose_ends = number, now.steady + seconds * now.speed
        self._on = None
        device.dose(self.settings.dose, seconds)
        self._ours = True
        return ON

    def _turn_off(self, device: Device) -> float:
        self._ours = False
        if self._on:
            device.write(OFF, None)
        return OFF

    def _note(self, level: float, now: Now) -> None:
        if (level > OFF) != self._on:
            self._on = level > OFF
            self._since = -math.inf if self._rested and not self._on else now.steady
        self._rested = False
        if not self._on:
            self._ours, self._timer_ends = False, math.inf

    def _minimum(self) -> float:
        return (self.settings.min_on if self._on else self.settings.min_off) or 0.0

    def _level(self, order: Order) -> float:
        return self.settings.safe_level if order.level is None else order.level


def _said(level: float) -> str:
    return {OFF: "off", ON: "on"}.get(level, f"at {level:.0f} %")
