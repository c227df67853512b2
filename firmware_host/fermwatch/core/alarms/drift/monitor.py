"""Raises `QUANTITY_drift` for what `tracking` finds."""

from msgspec import Struct

from fermwatch.config.vessel import Limits
from fermwatch.core.alarms.drift.excursion import Drifting
from fermwatch.core.alarms.drift.tracking import DriftState, track
from fermwatch.core.alarms.limits import action_for
from fermwatch.core.monitor import BatchChange, Context, Monitor
from fermwatch.core.now import Now
from fermwatch.core.values import Present
from fermwatch.core.wiring import Wiring
from fermwatch.core.wording import amount, named_amount
from fermwatch_device.durations import spoken


class DriftStates(Struct):
    quantities: dict[str, DriftState] = {}
    entered: dict[str, float | None] = {}  # each baseline's, when its state was begun


class DriftMonitor(Monitor):
    name = "drift"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        saved = self.restore(DriftStates)
        self._states, self._entered = saved.quantities, saved.entered
        self.follows = self._settings = context.wiring.settings.drift
        self._alarms = {q: context.alarms.declare(f"{q}_drift") for q in self._settings}

    @classmethod
    def applies(cls, wiring: Wiring) -> bool:
        return bool(wiring.settings.drift)

    def take_value(self, quantity: str, present: Present, now: Now) -> None:
        if (value := present.estimate.value) is None:
            return
        facts, alarms, alarm = self.context.facts, self.context.alarms, self._alarms[quantity]
        if quantity in facts.changing:  # its new level is learnt afresh
            self._states.pop(quantity, None)
            alarms.clear(alarm, now)
            return
        if baseline := self.context.saved.contents.baselines.get(quantity):
            if value < facts.lowest_credible(quantity, in_acid=True):
                return  # in acid or near it, so the probe's return to the slurry would be a rise
            if self._entered.setdefault(quantity, baseline.entered) != baseline.entered:
                self._entered[quantity] = baseline.entered
                self._states.pop(quantity, None)
        if quantity not in self._states:
            self._states[quantity] = DriftState()
        bounds, settings = facts.bounds(quantity), self._settings[quantity]
        low, high = bounds.get("low"), bounds.get("high")
        if found := track(self._states[quantity], settings, now.steady, value, low, high):
            self._raise(quantity, found, now)
        elif alarms.records[alarm].active and not present.estimate.is_suspect:
            alarms.clear(alarm, now)

    def change_batch(self, change: BatchChange, now: Now) -> None:
        if change.kind == "started":
            self._states.clear()

    def _raise(self, quantity: str, found: Drifting, now: Now) -> None:
        alarms, wiring = self.context.alarms, self.context.wiring
        side, way = ("high", "rising") if found.rate > 0 else ("low", "falling")
        excursion = self._states[quantity].excursion
        if excursion and excursion.sign * found.rate <= 0:  # it is on its way back already
            return
        if alarms.active(self._alarms[quantity]) or alarms.active(f"{quantity}_{side}"):
            return
        unit, limits = wiring.unit(quantity), wiring.limits.get(quantity, Limits())
        rate = f"{abs(found.rate):.2g} {'K' if unit == '°C' else unit}".rstrip()
        message = f"{named_amount(quantity, found.level, unit)} and {way} {rate}/h"
        if found.limit is not None and found.seconds_left is not None:
            limit = amount(quantity, found.limit, unit)
            message += f": reaches {limit} in about {spoken(found.seconds_left)}"
        action = action_for(quantity, limits)
        alarms.set(self._alarms[quantity], now, limits.priority, message, action)
