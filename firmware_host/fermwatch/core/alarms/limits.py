"""Limit alarms, on readings and on lab results."""

import math
from collections.abc import Iterable

from msgspec import Struct

from fermwatch.config.vessel import Limits
from fermwatch.contract.messages import Priority
from fermwatch.contract.quantities import QUANTITIES
from fermwatch.core.delay import Delay
from fermwatch.core.facts.baseline import bounds_of, inside_all, is_beyond
from fermwatch.core.facts.past import LabResult
from fermwatch.core.facts.trace import Band
from fermwatch.core.monitor import BatchChange, Context, Monitor, ResultChange
from fermwatch.core.now import Now
from fermwatch.core.values import Present
from fermwatch.core.wiring import Wiring
from fermwatch.core.wording import amount, beyond_limit
from fermwatch.models.estimate import Estimate
from fermwatch_device.durations import HOUR

USUAL_DEADBAND = 0.02  # of the limit, for a quantity that has none of its own
# For this long after it is entered, a lab result holds an alarm against a live value that is fine.
# If it did so for ever, it would hide the next excursion.
LAB_HOLDS = 2 * HOUR


class LimitState(Struct):
    last: dict[str, float] = {}  # the steady time of each quantity's last value
    raising: dict[str, Delay] = {}  # this and the next two by alarm
    clearing: dict[str, float] = {}  # seconds for which the value has been back
    by_lab: set[str] = set()  # active only because of a lab result
    quoted: dict[str, str] = {}  # the id of the result that an alarm's message gives


class LimitMonitor(Monitor):
    name = "limits"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._state, self._limits = self.restore(LimitState), context.wiring.limits
        self._fact_changes = context.facts.changes
        # Where a value can change no alarm, and the count of the facts' changes that this rests on.
        self._calm: dict[str, tuple[Band, int]] = {}
        self.follows = list(context.wiring.settings.limits)
        self._alarms = {
            quantity: {
                suffix: context.alarms.declare(f"{quantity}_{suffix}")
                for suffix in _suffixes(quantity, context.wiring)
            }
            for quantity in self._limits
        }
        self._state.by_lab &= {name for names in self._alarms.values() for name in names.values()}

    @classmethod
    def applies(cls, wiring: Wiring) -> bool:
        return bool(wiring.limits)

    def take_value(self, quantity: str, present: Present, now: Now) -> None:
        estimate = present.estimate
        if estimate.value is None:
            return
        if not self._is_calm(quantity, estimate.value) or estimate.untested_offset:
            self._check(quantity, present, now)
        self._state.last[quantity] = now.steady

    def take_result(self, change: ResultChange, now: Now) -> None:
        # An alarm that quotes a removed result is over, though another result may raise it again.
        for name in sorted(self._state.by_lab):
            if change.removed and self._state.quoted.get(name) == change.removed.id:
                self.context.alarms.clear(name, now)
        self._review_lab(now)

    def change_batch(self, change: BatchChange, now: Now) -> None:
        if change.kind != "mended":
            state = self._state
            state.raising, state.clearing, state.by_lab, state.quoted = {}, {}, set(), {}
        self._review_lab(now)

    def announce(self, now: Now) -> None:
        self._review_lab(now)  # the limits may have changed

    def tick(self, now: Now) -> None:
        if self._state.by_lab or self._fact_changes != self.context.facts.changes:
            self._fact_changes = self.context.facts.changes
            self._review_lab(now)

    def _is_calm(self, quantity: str, value: float) -> bool:
        if quantity not in self._calm:
            return False
        (low, high), changes = self._calm[quantity]
        return low < value < high and changes == self.context.facts.changes

    def _check(self, quantity: str, present: Present, now: Now) -> None:
        state, facts, estimate = self._state, self.context.facts, present.estimate
        waited = now.steady - state.last.get(quantity, now.steady)
        step = min(waited, present.expires - now.steady)  # of a gap, what a reading holds for
        bounds = facts.bounds(quantity)
        self._calm[quantity] = inside_all(bounds), facts.changes
        for suffix, bound in bounds.items():
            name = self._alarms[quantity][suffix]
            if self.context.alarms.active(name) and name not in state.by_lab:
                self._try_to_clear(quantity, suffix, bound, present, step, now)
            elif name in state.raising or is_beyond(suffix, _worst_case(estimate, suffix), bound):
                self._try_to_raise(quantity, suffix, bound, present, step, now)
            else:
                continue
            self._calm.pop(quantity, None)

    def _try_to_raise(
        self, quantity: str, suffix: str, bound: float, present: Present, step: float, now: Now
    ) -> None:
        name, limits = self._alarms[quantity][suffix], self._limits[quantity]
        value, limit = _worst_case(present.estimate, suffix), bound
        if suffix.startswith("high"):
            limit = max(bound, self.context.facts.allowance(quantity, now))
        delay = self._state.raising.setdefault(name, Delay())
        if not delay.passed(is_beyond(suffix, value, limit), step, limits.delay):
            if delay == Delay():
                del self._state.raising[name]
            return
        del self._state.raising[name]
        self._state.by_lab.discard(name)
        self._state.quoted.pop(name, None)
        message = self._describe(quantity, value, bound)
        if limit != bound:
            message += ", and is not cooling down fast enough"
        if value != present.estimate.value:
            message += ", if the correction holds here too"
        self._raise(quantity, suffix, message, now)

    def _try_to_clear(
        self, quantity: str, suffix: str, bound: float, present: Present, step: float, now: Now
    ) -> None:
        name, limits = self._alarms[quantity][suffix], self._limits[quantity]
        value, clearing = _worst_case(present.estimate, suffix), self._state.clearing
        inside = bound - value if suffix.startswith("high") else value - bound
        # A doubtful value may raise an alarm, but is no proof that one is over.
        if inside <= _deadband(quantity, limits, bound) or present.estimate.is_suspect:
            clearing.pop(name, None)
            return
        clearing[name] = clearing[name] + step if name in clearing else 0.0
        if clearing[name] < (limits.delay if limits.off_delay is None else limits.off_delay):
            return
        del clearing[name]
        if self._lab_beyond(quantity, suffix, now):
            self._state.by_lab.add(name)
        else:
            self.context.alarms.clear(name, now)

    def _review_lab(self, now: Now) -> None:
        alarms, by_lab = self.context.alarms, self._state.by_lab
        for quantity, names in self._alarms.items():
            for suffix, name in names.items():
                result = self._lab_beyond(quantity, suffix, now)
                if result and not alarms.active(name):
                    by_lab.add(name)
                    self._state.quoted[name] = result.id
                    bound = self.context.facts.bounds(quantity)[suffix]
                    message = self._describe(quantity, result.value, bound)
                    self._raise(quantity, suffix, f"In the lab, {message}", now)
                elif not result and (name in by_lab or not self._is_live(quantity, suffix)):
                    by_lab.discard(name)
                    alarms.clear(name, now)

    def _is_live(self, quantity: str, suffix: str) -> bool:
        """Whether readings are checked against this limit now, and so could clear its alarm."""
        return quantity in self.follows and suffix in self.context.facts.bounds(quantity)

    def _lab_beyond(self, quantity: str, suffix: str, now: Now) -> LabResult | None:
        """The latest result, if it is past this limit."""
        facts = self.context.facts
        results, bound = facts.results(quantity), facts.bounds(quantity).get(suffix)
        if not results or bound is None or self.context.saved.state != "in_use":
            return None
        result = results[-1]
        if quantity in self.follows and now.steady - result.entered > LAB_HOLDS:
            return None
        if suffix.startswith("high") and facts.was_cooling_down(result, now):
            return None
        return result if is_beyond(suffix, result.value, bound) else None

    def _describe(self, quantity: str, value: float, bound: float) -> str:
        limits, unit = self._limits[quantity], self.context.wiring.unit(quantity)
        message = beyond_limit(quantity, value, bound, unit)
        baseline = self.context.facts.baseline(quantity)
        is_fixed = bound in bounds_of(limits, math.inf).values()
        if baseline is not None and limits.rise and not is_fixed:
            message += f", up from {amount(quantity, baseline, unit)} at the start"
        return message

    def _raise(self, quantity: str, suffix: str, message: str, now: Now) -> None:
        limits = self._limits[quantity]
        priority: Priority = limits.priority if suffix in ("low", "high") else "high"
        name = self._alarms[quantity][suffix]
        self.context.alarms.set(name, now, priority, message, action_for(quantity, limits))


def _suffixes(quantity: str, wiring: Wiring) -> Iterable[str]:
    """Of all the limits that may ever be in force."""
    bounds = bounds_of(wiring.limits[quantity], 0.0)
    for step in (step for steps in wiring.settings.profiles.values() for step in steps):
        bounds |= step.limits.get(quantity, {})
    return bounds


def action_for(quantity: str, limits: Limits) -> str:
    return limits.action or f"Check the vessel and its {quantity.replace('_', ' ')}"


def _deadband(quantity: str, limits: Limits, bound: float) -> float:
    if limits.deadband is not None:
        return limits.deadband
    known = QUANTITIES.get(quantity)
    usual = known.deadband if known and known.deadband else USUAL_DEADBAND * abs(bound)
    if limits.low is None or limits.high is None:
        return usual
    return min(usual, (limits.high - limits.low) / 4)


def _worst_case(estimate: Estimate, suffix: str) -> float:
    """Outside a correction's range, the truth may be the value with it or without it."""
    assert estimate.value is not None
    worse = max if suffix.startswith("high") else min
    return worse(estimate.value, estimate.value + estimate.untested_offset)
