"""One loop: from its quantity's value to an order for each of its outputs."""

import math
from collections.abc import Mapping
from typing import Literal

from fermwatch.core.control import permission
from fermwatch.core.control.dosing import count_dose, limit_reached
from fermwatch.core.control.lease import REST, SAFE, STOP, TOLERANCE, Feedback, Order
from fermwatch.core.control.loop_alarms import LoopAlarms
from fermwatch.core.control.methods import Demand, Situation, method_for
from fermwatch.core.control.state import ControlState
from fermwatch.core.monitor import Context
from fermwatch.core.now import Now
from fermwatch_device.output import OFF, ON

Origin = Literal["config", "profile", "user"]
NO_SET_POINT = "It has no set point: none is in the config, and no step of a profile gives one"
LEFT_OFF = "It was switched off before this batch: set its mode to auto, or to off again"


class ControlLoop:
    def __init__(self, quantity: str, context: Context, state: ControlState) -> None:
        self.quantity, self._context = quantity, context
        self.settings = context.wiring.settings.control[quantity]
        self.state, self._doses = state.loops[quantity], state.doses
        self._outputs = context.wiring.settings.outputs
        self._method = method_for(self.settings, self._outputs, self.state)
        self.alarms = LoopAlarms(quantity, context, state)
        self.reason: str | None = "It is starting"  # why it cannot do what it should
        self.waits: str | None = None  # an ordinary wait, such as a minimum off time
        self._decided: float | None = None
        self._sampled = -math.inf  # when the last reading came
        self._dosing: dict[str, Order] = {}  # the dose that is under way

    def set_point(self) -> tuple[float, Origin] | tuple[None, None]:
        settings = self.settings
        if chosen := self.state.set_point:
            return chosen.value, "user"
        if (planned := self._context.set_points.get(self.quantity)) is not None:
            return min(max(planned, settings.min_set_point), settings.max_set_point), "profile"
        return (None, None) if settings.set_point is None else (settings.set_point, "config")

    def take_value(self, now: Now) -> None:
        unfit = permission.value_unfit(self._context, self.quantity, now)
        self._method.observe(None if unfit else self._context.values.value(self.quantity))
        self._sampled = now.steady

    def decide(self, feedback: Mapping[str, Feedback], now: Now) -> dict[str, Order]:
        """An output is driven only in the last of these cases."""
        context, state = self._context, self.state
        seconds = 0.0 if self._decided is None else now.steady - self._decided
        self._decided = now.steady
        self._method.advance(seconds, [feedback[name].level for name in self.settings.outputs])
        set_point = None if state.manual else self.set_point()[0]
        if state.mode == "off" and state.left_off:
            order, reason, is_fault = STOP, LEFT_OFF, True
        elif state.mode == "off":
            order, reason, is_fault = STOP, "It is switched off", False
        elif unfit := permission.vessel_unfit(context):
            order, reason, is_fault = SAFE, unfit, False
        elif set_point is None and not state.manual:
            order, reason, is_fault = STOP, NO_SET_POINT, False
        elif unfit := permission.value_unfit(context, self.quantity, now):
            order, reason, is_fault = SAFE, unfit, True
        else:
            return self._drive(set_point, seconds, feedback, now)
        self.stand_down(reason)
        self.alarms.watch_hindrance(reason if is_fault else None, now)
        return dict.fromkeys(self.settings.outputs, order)

    def held_back(self, name: str, now: Now) -> str | None:
        """Why this output may not run, even in manual and with a device that works."""
        context, output = self._context, self._outputs[name]
        limit = limit_reached(output, self._doses[name], now) if output.sort == "pump" else None
        return (
            permission.vessel_unfit(context)
            or permission.value_unfit(context, self.quantity, now)
            or self._barred(name, Feedback(OFF))
            or (limit and f"{name} has reached its limit of {limit}")
        )

    def stand_down(self, reason: str) -> None:
        """A dose that has been broken off is never taken up again."""
        self.reason, self.waits, self._dosing = reason, None, {}
        self.alarms.pause()

    def _drive(
        self, set_point: float | None, seconds: float, feedback: Mapping[str, Feedback], now: Now
    ) -> dict[str, Order]:
        names, value = self.settings.outputs, self._context.values.value(self.quantity)
        assert value is not None
        barred = {name: self._barred(name, feedback[name]) for name in names}
        locked = {
            name: permission.interlocked(name, self.settings, feedback, now) for name in names
        }
        allowed = {name for name in names if not barred[name] and not locked[name]}
        orders = {name: REST if name in allowed else STOP for name in names}
        self._end_dose(allowed, feedback, now)

        if manual := self.state.manual:
            demand = Demand(manual.output, manual.level) if manual.level else None
        else:
            assert set_point is not None
            running = next((name for name in names if feedback[name].level), None)
            # After a stall, the last error must not count for the whole of the gap.
            seconds = min(seconds, min(self._outputs[name].lease for name in names) * now.speed)
            demand = self._method.demand(Situation(value, set_point, seconds, running, allowed))

        at_full, limit, self.waits = False, None, None
        if demand and (name := demand.output) in allowed:
            if self._outputs[name].sort == "pump":
                limit = self._dose(name, feedback, now)
                at_full = not limit
            else:
                orders[name] = Order(demand.level)
                at_full = (feedback[name].level or 0.0) >= ON - TOLERANCE
                self.waits = self._rests(name, feedback[name], now)
        elif demand:
            self.waits = locked[demand.output]
        wanted = demand.output if demand else None
        hindrance = barred[wanted] if wanted else None
        self.reason = self.state.stopped or hindrance or limit or self._fault(feedback)
        self.alarms.watch_hindrance(None if self.state.stopped else hindrance, now)
        self.alarms.watch_effect(wanted, at_full, set_point, self._method, now)
        self.alarms.review_doses(now)
        return orders | self._dosing

    def _barred(self, name: str, feedback: Feedback) -> str | None:
        """Why this output may not be on at all. None if it may."""
        cools = self.quantity == "temperature" and name == self.settings.down
        limit = permission.past_limit(self._context, self.quantity, self.settings, name)
        # A switch that misses an answer keeps its order, and its own thread tries again.
        may_miss = self._outputs[name].sort != "pump"
        answers = feedback.level is not None and not feedback.fault
        return permission.first_unmet(
            [
                (not limit, f"{limit}"),
                (cools or not self.state.stopped, f"{self.state.stopped}"),
                (cools or not self.alarms.in_doubt, f"{name} is held off while cooling fails"),
                (answers or may_miss, f"{name} has not answered"),
            ]
        )

    def _rests(self, name: str, feedback: Feedback, now: Now) -> str | None:
        rested = now.steady - feedback.since >= (self._outputs[name].min_off or 0.0)
        return None if feedback.level or rested else f"{name} waits for its minimum off time"

    def _fault(self, feedback: Mapping[str, Feedback]) -> str | None:
        return permission.first_unmet(
            (not feedback[name].fault, f"{name} has failed: {feedback[name].fault}")
            for name in self.settings.outputs
        )

    def _dose(self, name: str, feedback: Mapping[str, Feedback], now: Now) -> str | None:
        """Starts a dose if one is due. Gives the limit that forbids it, if there is one."""
        pump, doses, state = self._outputs[name], self._doses[name], self.state
        ended = max(feedback[each].since for each in self.settings.outputs)
        if state.last_dose is not None:
            ended = max(ended, state.last_dose + pump.dose_seconds * now.speed)
        is_due = [
            not self._dosing,
            all(feedback[each].idle for each in self.settings.outputs),
            self._sampled > ended + self.settings.mixing,  # so the value shows the last dose
        ]
        if not all(is_due):
            return None
        if limit := limit_reached(pump, doses, now):
            self.alarms.report_dose_limit(name, limit, now)
            return f"{name} has reached its limit of {limit}"
        count_dose(pump, doses, now)
        state.last_dose, self._dosing = now.steady, {name: Order(ON, dose=doses.count)}
        return None

    def _end_dose(self, allowed: set[str], feedback: Mapping[str, Feedback], now: Now) -> None:
        for name in list(self._dosing):
            pump, (latest_end, _) = feedback[name], self._doses[name].recent[-1]
            has_stopped = not pump.level and pump.since > (self.state.last_dose or 0.0)
            if has_stopped or now.steady >= latest_end or name not in allowed:
                self._dosing = {}
