"""A vessel's loops and outputs. It leaves `orders` at each tick, and switches nothing itself."""

from collections.abc import Callable, Iterable
from typing import Literal, get_args

from fermwatch.contract.alarms import PRIORITIES
from fermwatch.contract.commands import SetMode, SetPoint
from fermwatch.contract.messages import AlarmState, Event, Loop, Mode, QuantityInfo, timestamp
from fermwatch.contract.quantities import set_point_of
from fermwatch.core.alarm_states import AlarmRecord
from fermwatch.core.control.choices import choose_mode, choose_set_point
from fermwatch.core.control.dosing import adopt_doses
from fermwatch.core.control.lease import REST, SAFE, Feedback, Order
from fermwatch.core.control.loop import NO_SET_POINT, ControlLoop
from fermwatch.core.control.readings import SOURCE, VALID, ControlReadings
from fermwatch.core.control.state import ControlState, LoopState
from fermwatch.core.monitor import BatchChange, Context, Monitor
from fermwatch.core.now import Downtime, Now
from fermwatch.core.values import Present
from fermwatch_device.output import ON, Output
from fermwatch_device.status import Status

FOLLOWED = {
    "unacknowledged": (AlarmState.UNACK,),
    "active": (AlarmState.UNACK, AlarmState.ACKED),
}
FAULT_SHARE = 0.5  # of a lease, for which an output may fail before that is an alarm
BROKEN = "An error in the node has stopped it"


class ControlMonitor(Monitor):
    name = "control"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        settings, state = context.wiring.settings, self.restore(ControlState)
        self._outputs, self._state = settings.outputs, state
        # What has left the config is kept, so that a slip of the editor resets no limit or mode.
        state.loops |= {q: LoopState() for q in settings.control if q not in state.loops}
        pumps = {name: output for name, output in self._outputs.items() if output.sort == "pump"}
        adopt_doses(state.doses, pumps)
        self.loops = {q: ControlLoop(q, context, state) for q in settings.control}
        self.follows, self.topics = list(self.loops), [f"control/{q}" for q in self.loops]

        self.feedback = dict.fromkeys(self._outputs, Feedback())  # the daemon keeps it current
        self.node_alarms: Callable[[], Iterable[AlarmRecord]] = context.alarms.records.values
        self.orders = dict.fromkeys(self._outputs, SAFE)

        self.quantities = [
            *(_about(set_point_of(q), context.wiring.unit(q), "set_point") for q in self.loops),
            *(_about(name, "mL" if name in pumps else "%", "output") for name in self._outputs),
        ]
        units = {about.quantity: about.unit for about in self.quantities}
        self._readings = ControlReadings(units, context.send)
        self._failures = {
            name: context.alarms.declare(f"{name}_failure", of_batch=False, suppressible=False)
            for name in self._outputs
        }
        self._failing_since: dict[str, float] = {}
        self._last_levels: dict[str, float] = {}  # as each device last reported
        self._published: dict[str, object] = {}

    def obey(self, command: SetPoint | SetMode, user: str, now: Now) -> str:
        """What was done, in words. Raises ValueError, and changes nothing, if it cannot be."""
        if not (loop := self.loops.get(command.quantity)):
            known = ", ".join(self.loops) or "none"
            raise ValueError(f"No loop controls {command.quantity}. There are: {known}")
        if isinstance(command, SetPoint):
            done = choose_set_point(loop, self.context, command)
        else:
            done = choose_mode(loop, self.context, command, now)
        loop.state.user = user
        self._publish(loop, now)
        return done

    def take_value(self, quantity: str, _present: Present, now: Now) -> None:
        self.loops[quantity].take_value(now)

    def tick(self, now: Now) -> None:
        orders = {name: self._follow_alarms(output) for name, output in self._outputs.items()}
        for loop in self.loops.values():
            self._end_choices(loop, now)
            orders |= loop.decide(self.feedback, now)
            self._publish(loop, now)
        for name in self._outputs:
            self._report_output(name, now)
        self.orders = orders

    def change_batch(self, change: BatchChange, now: Now) -> None:
        if change.kind == "started":
            for doses in self._state.doses.values():
                doses.in_batch = 0.0
        for loop in self.loops.values():
            state = loop.state
            if change.kind == "ended" and state.manual:
                state.manual = None
                self._record(f"Manual control of {loop.quantity} is over with the batch", now)
            if change.kind == "started":
                state.ended_set_point, state.left_off = None, state.off
            elif change.kind == "ended" and state.set_point:
                state.ended_set_point = state.set_point
                self._release(loop, "the batch has ended", now)
            elif self.context.saved.running and state.ended_set_point:
                state.set_point = state.set_point or state.ended_set_point
                state.ended_set_point = None

    def lose_past(self, now: Now) -> None:
        for loop in self.loops.values():
            if loop.settings.up or loop.quantity != "temperature":
                loop.alarms.stop("The node has lost part of its saved state", now)

    def add_downtime(self, downtime: Downtime) -> None:
        """Doses stay where they are, so a wrong clock can only make a pump wait longer."""
        for loop in self._state.loops.values():
            if loop.manual and loop.manual.began < downtime.boot:
                loop.manual.began -= downtime.seconds

    def announce(self, now: Now) -> None:
        self._published.clear()
        for loop in self.loops.values():
            self._publish(loop, now)

    def withhold(self, now: Now) -> None:
        self.orders = dict.fromkeys(self._outputs, SAFE)
        for loop in self.loops.values():
            loop.stand_down(BROKEN)
            self._publish(loop, now)

    def _follow_alarms(self, output: Output) -> Order:
        """An output that nothing drives stays in its safe state."""
        if not output.follows:
            return SAFE
        own = self.context.alarms.records.values()
        least = PRIORITIES.index(output.priority)
        sounds = any(
            record.state in FOLLOWED[output.follows] and PRIORITIES.index(record.priority) >= least
            for record in (self.node_alarms() if output.alarms_of == "node" else own)
        )
        return Order(ON) if sounds else REST

    def _end_choices(self, loop: ControlLoop, now: Now) -> None:
        state, settings = loop.state, loop.settings
        if manual := state.manual:
            lasts = min(manual.lasts, settings.max_manual)
            if manual.output not in settings.outputs or (
                now.steady >= manual.began + lasts and self._may_stop(manual.output, now)
            ):
                state.manual = None
                self._record(f"Manual control of {loop.quantity} is over: it is {state.mode}", now)
        if chosen := state.set_point:
            allowed = settings.min_set_point <= chosen.value <= settings.max_set_point
            if chosen.configured != settings.set_point or not allowed:
                self._release(loop, "the config has changed", now)
            elif self.context.targets.get(loop.quantity) not in (None, chosen.planned):
                self._release(loop, "the profile gives a new one", now)

    def _may_stop(self, output: str, now: Now) -> bool:
        """Manual may end in the mode off, which would not wait for the minimum on time."""
        seen = self.feedback[output]
        return not seen.level or now.steady - seen.since >= (self._outputs[output].min_on or 0.0)

    def _release(self, loop: ControlLoop, cause: str, now: Now) -> None:
        loop.state.set_point = None
        self._record(f"The user's set point of {loop.quantity} is over, since {cause}", now)

    def _record(self, message: str, now: Now) -> None:
        self.context.send(Event(ts=now.ts, kind="command", message=message, entered=now.ts))

    def _report_output(self, name: str, now: Now) -> None:
        output, (level, _, fault, _) = self._outputs[name], self.feedback[name]
        if level is not None:
            self._last_levels[name] = level
        # The relays of an idle vessel may be unplugged, but only once they are off.
        is_needed = self.context.saved.state == "in_use" or output.follows
        if fault and (is_needed or self._last_levels.get(name)):
            since = self._failing_since.setdefault(name, now.steady)
            if now.steady - since >= FAULT_SHARE * output.lease * now.speed:
                action = "Go and see whether it is on. Check its power, its cable and its settings"
                self.context.alarms.set(
                    self._failures[name], now, "high", f"{name}: {fault}", action
                )
        elif level is not None:
            self._failing_since.pop(name, None)
            self.context.alarms.clear(self._failures[name], now)
        if level is None and fault:
            self._readings.offer(name, None, Status.FAILURE, fault, now)
        elif level is not None:
            value = self._state.doses[name].in_batch if output.sort == "pump" else round(level, 1)
            self._readings.offer(
                name, value, Status.OFF_SPEC if fault else Status.NORMAL, fault, now
            )

    def _publish(self, loop: ControlLoop, now: Now) -> None:
        state, settings, (set_point, origin) = loop.state, loop.settings, loop.set_point()
        name = set_point_of(loop.quantity)
        if set_point is None:
            self._readings.offer(name, None, Status.CHECK_FUNCTION, NO_SET_POINT, now)
        else:
            self._readings.offer(name, float(f"{set_point:.4g}"), Status.NORMAL, None, now)
        manual_until = state.manual.began + state.manual.lasts if state.manual else None
        reason = loop.reason or loop.waits
        headline = reason and reason.partition(":")[0]  # the rest may change with each reading
        gist = state.mode, headline, origin, state.user, manual_until
        if gist == self._published.get(loop.quantity):
            return
        self._published[loop.quantity] = gist
        self.context.send(
            Loop(
                ts=now.ts,
                quantity=loop.quantity,
                mode=state.mode,
                mode_code=get_args(Mode).index(state.mode),
                working=loop.reason is None,
                reason=reason,
                set_point_from=origin,
                min_set_point=settings.min_set_point,
                max_set_point=settings.max_set_point,
                up=settings.up,
                down=settings.down,
                user=state.user,
                manual_until=None if manual_until is None else timestamp(now.wall_at(manual_until)),
            )
        )


def _about(quantity: str, unit: str, role: Literal["set_point", "output"]) -> QuantityInfo:
    return QuantityInfo(quantity, unit, SOURCE, False, VALID, None, None, None, None, role=role)
