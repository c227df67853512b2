"""A loop's alarms. Those on an output's effect also stop heating and dosing."""

from fermwatch.core.control.dosing import limit_reached
from fermwatch.core.control.effect import EffectWatch, Finding
from fermwatch.core.control.methods import Method
from fermwatch.core.control.state import ControlState
from fermwatch.core.monitor import Context
from fermwatch.core.now import Now
from fermwatch.core.wording import amount
from fermwatch_device.durations import spoken

RESUME = "To go on, set the loop's mode to auto"


class LoopAlarms:
    def __init__(self, quantity: str, context: Context, state: ControlState) -> None:
        self._quantity, self._context, self._alarms = quantity, context, context.alarms
        self._state, self._doses = state.loops[quantity], state.doses
        self._loop, declare = context.wiring.settings.control[quantity], context.alarms.declare
        self._of_effect = {
            finding: declare(f"{quantity}_{finding}", of_batch=False)
            for finding in ("no_effect", "wrong_way")
        }
        self._hindered = declare(f"{quantity}_not_controlled")
        self._of_doses = {
            name: declare(f"{name}_dose_limit")
            for name in self._loop.outputs
            if name in state.doses
        }
        self._watch: EffectWatch | None = None
        self._watched = ""  # the output that it is for
        self._hindered_since: float | None = None

    @property
    def in_doubt(self) -> bool:
        """Whether an output has failed to work, so that the probe may be out of its well."""
        return any(self._alarms.active(name) for name in self._of_effect.values())

    def pause(self) -> None:
        if self._watch:
            self._watch.is_paused = True

    def resume(self, now: Now) -> None:
        self._state.stopped = self._watch = None
        self._clear_effect(now)

    def stop(self, cause: str, now: Now) -> None:
        """Heating and dosing wait for a user, for a cause that is not of the loop's own."""
        self._state.stopped = f"{cause}, so heating and dosing have stopped"
        self._alarms.set(self._hindered, now, "high", self._state.stopped, RESUME)

    def watch_effect(
        self, wanted: str | None, at_full: bool, set_point: float | None, method: Method, now: Now
    ) -> None:
        """`at_full` is whether the `wanted` output does all it can. Manual has no set point."""
        loop, value = self._loop, self._context.values.value(self._quantity)
        assert value is not None
        if set_point is not None and value <= set_point + loop.min_effect:
            self._clear_effect(now)  # cooling has nothing left to prove
        sign = loop.outputs[wanted] if wanted else 0
        if not wanted or (set_point is not None and sign * (set_point - value) <= loop.min_effect):
            self._watch = None
            return
        if not at_full:
            self.pause()
            return
        if self._watch is None or self._watched != wanted or self._watch.has_lapsed(now.steady):
            allowed = loop.effect_within or method.time_for_effect(wanted)
            self._watch = EffectWatch(sign * value, now.steady, allowed, loop.min_effect)
            self._watched = wanted
        elif (finding := self._watch.take(sign * value, now.steady)) == "works":
            self._clear_effect(now)
        elif finding and not self.in_doubt:
            self._report(finding, wanted, value, self._watch.allowed, now)

    def watch_hindrance(self, reason: str | None, now: Now) -> None:
        if reason is None:
            self._hindered_since = None
            if not self._state.stopped:
                self._alarms.clear(self._hindered, now)
        elif self._hindered_since is None:
            self._hindered_since = now.steady
        elif now.steady - self._hindered_since >= self._context.wiring.settings.unavailable_after:
            message = f"{self._quantity} is not being controlled. {reason}"
            action = "Mend the cause, and watch the vessel by hand until then"
            self._alarms.set(self._hindered, now, "high", message, action)

    def report_dose_limit(self, pump: str, limit: str, now: Now) -> None:
        message = _dose_limit_message(pump, limit)
        action = "Check the value against a sample, and the pump's bottle and tube"
        self._alarms.set(self._of_doses[pump], now, "medium", message, action)

    def review_doses(self, now: Now) -> None:
        """An alarm is over once the limit that it names is. Another limit raises it anew."""
        for name, alarm in self._of_doses.items():
            if not self._alarms.active(alarm):
                continue
            pump = self._context.wiring.settings.outputs[name]
            limit = limit_reached(pump, self._doses[name], now)
            if not limit or self._alarms.records[alarm].message != _dose_limit_message(name, limit):
                self._alarms.clear(alarm, now)

    def _report(
        self, finding: Finding, output: str, value: float, allowed: float, now: Now
    ) -> None:
        quantity, sign = self._quantity, self._loop.outputs[output]
        said = amount(quantity, value, self._context.wiring.unit(quantity))
        if finding == "no_effect":
            message = f"{output} has been on for {spoken(allowed)} with no effect, at {said}"
        else:
            way = "fallen" if sign > 0 else "risen"
            message = f"{output} is on, but {quantity} has {way} to {said}"
        if quantity == "temperature" and output == self._loop.down:
            action = "Check the glycol or the chiller, the valve, and that the probe is in its well"
        else:
            self._state.stopped = message = f"{message}. It has been stopped"
            action = f"Check that the probe is in its place, and {output} and its supply. {RESUME}"
        self._alarms.set(self._of_effect[finding], now, "high", message, action)

    def _clear_effect(self, now: Now) -> None:
        if not self._state.stopped:
            for name in self._of_effect.values():
                self._alarms.clear(name, now)


def _dose_limit_message(pump: str, limit: str) -> str:
    return f"{pump} is needed, but has reached its limit of {limit}"
