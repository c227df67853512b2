"""The `control` tables of a vessel, and whether they fit its `outputs`."""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import replace

from fermwatch.contract.commands import LARGEST, Finite
from fermwatch_device.acquisition import Key, check_ports
from fermwatch_device.durations import HOUR, MINUTE, Duration
from fermwatch_device.instrument import Instrument
from fermwatch_device.output import OFF, Output

MAX_OUTPUTS = 64  # on a node. Each has a thread, and may have a connection
MIN_ON, MIN_OFF = Duration(MINUTE), Duration(5 * MINUTE)  # a switch may be a compressor's

_DEFAULTS: dict[str, dict[str, Any]] = {
    "temperature": {"min_set_point": -2, "max_set_point": 45, "min_effect": 0.1, "gain": 50},
    "ph": {"min_set_point": 3, "max_set_point": 9, "min_effect": 0.02, "band": 0.05},
}
_USUAL_SHARE = 0.02  # of the set point: the band and the least effect of any other quantity

Positive = Annotated[float, Meta(gt=0, le=LARGEST)]


class LoopSettings(Struct, frozen=True, forbid_unknown_fields=True):
    min_set_point: Finite
    max_set_point: Finite
    min_effect: Positive  # the least change which shows that an output works
    set_point: Finite | None = None
    up: str | None = None
    down: str | None = None
    band: Annotated[float, Meta(ge=0, le=LARGEST)] = 0  # to each side of the set point
    pause: Duration = Duration(10 * MINUTE)  # between one output and the other
    effect_within: Duration | None = None  # None: it follows from the lag, or from `mixing`
    max_manual: Duration = Duration(4 * HOUR)
    mixing: Duration = Duration(2 * MINUTE)  # after a dose
    gain: Positive | None = None  # of PID, in percent for an error of one unit
    integral_time: Duration = Duration(HOUR)  # zero for none
    derivative_time: Duration = Duration(0)

    def __post_init__(self) -> None:
        if self.min_set_point >= self.max_set_point:
            raise ValueError("`min_set_point` must be below `max_set_point`")
        if self.set_point is not None:
            self.check_set_point(self.set_point)
        if self.up == self.down:
            raise ValueError("name an output as `up`, another as `down`, or both")
        if self.effect_within is not None and not self.effect_within:
            raise ValueError("`effect_within` must be longer than zero")

    @property
    def outputs(self) -> dict[str, int]:
        """Each one's name, and +1 if it raises the quantity or -1 if it lowers it."""
        return {name: sign for name, sign in ((self.down, -1), (self.up, 1)) if name}

    def check_set_point(self, value: float) -> None:
        if not self.min_set_point <= value <= self.max_set_point:
            raise ValueError(
                f"A set point of {value:g} is outside {self.min_set_point:g} to "
                f"{self.max_set_point:g}, the loop's `min_set_point` and `max_set_point`"
            )


def loop_defaults(quantity: str, table: Mapping[str, Any]) -> dict[str, Any]:
    """A quantity of unknown scale takes them from its set point, or from the highest one."""
    if quantity in _DEFAULTS:
        pause = {"pause": "0s"} if quantity == "ph" else {}  # `mixing` keeps its doses apart
        return _DEFAULTS[quantity] | pause
    scale = table.get("set_point") or table.get("max_set_point")
    if not isinstance(scale, int | float) or not 0 < scale < LARGEST:
        return {}
    least = _USUAL_SHARE * scale
    return {"min_set_point": 0, "max_set_point": 2 * scale, "min_effect": least, "band": least}


def with_minimum_times(output: Output) -> Output:
    wears = output.sort == "switch" and not output.follows
    usual_on, usual_off = (MIN_ON, MIN_OFF) if wears else (Duration(0), Duration(0))
    return replace(
        output,
        min_on=usual_on if output.min_on is None else output.min_on,
        min_off=usual_off if output.min_off is None else output.min_off,
    )


def check_loop(quantity: str, loop: LoopSettings, outputs: Mapping[str, Output]) -> None:
    """Raises ValueError with what to change, as do the other checks here."""
    for name, sign in loop.outputs.items():
        if name not in outputs:
            raise ValueError(f"this vessel has no output {name!r}: add a table outputs.{name}")
        if outputs[name].safe_level != OFF and (quantity, sign) == ("temperature", 1):
            raise ValueError(f"{name} heats, so its `safe` state must be off")
        if outputs[name].safe_level != OFF and len(loop.outputs) > 1:
            raise ValueError(f"the `safe` state of {name} must be off, or both outputs could be on")
    sort, *others = {outputs[name].sort for name in loop.outputs}
    if others:
        raise ValueError("`up` and `down` must be of one sort: switches, proportional, or pumps")
    if quantity == "temperature" and sort == "pump":
        raise ValueError("temperature is not held by doses: take `flow` from its output")
    if quantity == "ph" and sort != "pump":
        raise ValueError("pH is held by doses: give its output `flow`, `dose` and their limits")
    if quantity != "temperature" and sort == "switch":
        raise ValueError(
            "a plain switch holds only temperature: make it a pump with `flow`, `dose` and their "
            "limits, or use a proportional output"
        )
    if sort == "proportional" and loop.gain is None:
        raise ValueError("a proportional output needs `gain`, in percent for an error of one unit")


def check_uses(outputs: Mapping[str, Output], loops: Mapping[str, LoopSettings]) -> None:
    for name, output in outputs.items():
        uses = [f"control.{quantity}" for quantity, loop in loops.items() if name in loop.outputs]
        if output.follows:
            uses.append("`follows`")
        if len(uses) > 1:
            raise ValueError(f"{name} is driven by {' and '.join(uses)}: it can have only one")


def check_places(outputs: Mapping[Key, Output], instruments: Mapping[Key, Instrument]) -> None:
    if len(outputs) > MAX_OUTPUTS:
        raise ValueError(f"a node has at most {MAX_OUTPUTS} outputs")
    taken: dict[str, Key] = {}
    for key, output in outputs.items():
        if (first := taken.setdefault(output.place(), key)) != key:
            raise ValueError(f"{'/'.join(first)} and {'/'.join(key)} both switch {output.place()}")
    links = {key: link for key, output in outputs.items() if (link := output.link())}
    check_ports({**links, **instruments})  # outputs first, as they may share a sensor's address
