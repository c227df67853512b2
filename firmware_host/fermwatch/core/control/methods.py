"""The three ways to work out what a loop wants: for switches, proportional outputs and pumps."""

from collections.abc import Mapping
from typing import NamedTuple

from fermwatch.config.control import LoopSettings
from fermwatch.core.control.pid import Pid
from fermwatch.core.control.response import Response
from fermwatch.core.control.state import LoopState
from fermwatch.core.control.switching import Switch, Switching
from fermwatch_device.durations import HOUR, MINUTE
from fermwatch_device.output import ON, Output

USUAL_TIME = 1.5 * HOUR  # the time allowed for an effect, where nothing better is known
LEAST_TIME = 20 * MINUTE
MARGIN = 3.0  # times as long as an effect should take
DOSES = 5  # that may have no effect


class Demand(NamedTuple):
    output: str
    level: float


class Situation(NamedTuple):
    value: float
    set_point: float
    seconds: float  # since the last one
    running: str | None
    allowed: set[str]  # the outputs that may be driven now


class Method:
    """Each must give `demand`. The other methods have defaults."""

    def demand(self, situation: Situation) -> Demand | None:
        raise NotImplementedError

    def time_for_effect(self, _output: str) -> float:
        return USUAL_TIME

    def advance(self, seconds: float, levels: list[float | None]) -> None:
        """Time has passed, with the outputs at these levels, in any mode."""

    def observe(self, value: float | None) -> None:
        """A new reading. None if it is not fit for control."""


class SwitchingMethod(Method):
    def __init__(self, loop: LoopSettings, outputs: Mapping[str, Output], state: LoopState) -> None:
        self._names, self._least = list(loop.outputs), loop.min_effect
        self._response = Response(list(loop.outputs.values()), state.learnt)
        switches = [
            Switch(sign, outputs[name].min_on or 0.0, outputs[name].min_off or 0.0)
            for name, sign in loop.outputs.items()
        ]
        self._switching = Switching(switches, self._response, loop.band)

    def demand(self, situation: Situation) -> Demand | None:
        index = self._names.index(situation.running) if situation.running else None
        chosen = self._switching.choose(
            situation.value, situation.set_point, index, situation.seconds
        )
        return None if chosen is None else Demand(self._names[chosen], ON)

    def time_for_effect(self, output: str) -> float:
        """It has a ceiling, since the model also learns that an output which has failed is weak."""
        index = self._names.index(output)
        if (rate := self._switching.net_rate(index)) is None:
            return USUAL_TIME
        lag, moving = HOUR * self._response.lags[index], HOUR * self._least / rate
        return max(MARGIN * lag + min(MARGIN * moving, USUAL_TIME), LEAST_TIME)

    def advance(self, seconds: float, levels: list[float | None]) -> None:
        self._response.advance(seconds, [(level or 0.0) / ON for level in levels])

    def observe(self, value: float | None) -> None:
        if value is not None:
            self._response.observe(value)


class PidMethod(Method):
    def __init__(self, loop: LoopSettings, state: LoopState) -> None:
        self._loop, self._state, self._pid = loop, state, Pid(loop, state.integral)

    def demand(self, situation: Situation) -> Demand | None:
        able = {self._loop.outputs[name] for name in situation.allowed}
        level = round(
            self._pid.demand(situation.value, situation.set_point, situation.seconds, able)
        )
        self._state.integral = self._pid.integral
        output = self._loop.up if level > 0 else self._loop.down
        return Demand(output, abs(level)) if output and level else None

    def observe(self, value: float | None) -> None:
        if value is None:
            self._pid.interrupt()


class DosingMethod(Method):
    """It says only which pump is needed. The loop waits for mixing, and keeps to the limits."""

    def __init__(self, loop: LoopSettings, outputs: Mapping[str, Output]) -> None:
        self._loop, self._outputs = loop, outputs

    def demand(self, situation: Situation) -> Demand | None:
        for name, sign in self._loop.outputs.items():
            if sign * (situation.set_point - situation.value) > self._loop.band:
                return Demand(name, ON)
        return None

    def time_for_effect(self, output: str) -> float:
        return max(DOSES * (self._loop.mixing + self._outputs[output].dose_seconds), LEAST_TIME)


def method_for(loop: LoopSettings, outputs: Mapping[str, Output], state: LoopState) -> Method:
    match outputs[next(iter(loop.outputs))].sort:
        case "switch":
            return SwitchingMethod(loop, outputs, state)
        case "proportional":
            return PidMethod(loop, state)
        case "pump":
            return DosingMethod(loop, outputs)
