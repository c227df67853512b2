"""What must hold for an output to be driven. Each function gives the first thing that does not."""

from collections.abc import Iterable, Mapping

from fermwatch.config.control import LoopSettings
from fermwatch.core.control.lease import Feedback
from fermwatch.core.monitor import Context
from fermwatch.core.now import Now
from fermwatch.core.wording import amount
from fermwatch_device.status import Status

OVERSHOOT = 10  # times `min_effect`, by which the value may pass the furthest set point

Requirement = tuple[bool, str]  # whether it holds, and what to say if it does not


def first_unmet(requirements: Iterable[Requirement]) -> str | None:
    return next((reason for holds, reason in requirements if not holds), None)


def value_unfit(context: Context, quantity: str, now: Now) -> str | None:
    """A probe that needs maintenance may still drive a loop. A prediction must be NORMAL."""
    present = context.values.present.get(quantity)
    if present is None:
        return f"No {quantity} has been read yet"
    estimate = present.estimate
    good = estimate.status is Status.NORMAL or (
        estimate.status is Status.MAINTENANCE_REQUIRED and _is_measured(context, quantity)
    )
    return first_unmet(
        [
            (estimate.value is not None and good, f"No good {quantity}: {estimate.reason}"),
            (now.steady <= present.expires, f"No good {quantity}: the last reading is too old"),
        ]
    )


def _is_measured(context: Context, quantity: str) -> bool:
    """By a probe, or by a formula that rests on no model."""
    sources = context.wiring.sources
    needs = sources[quantity].needs & sources.keys()
    return sources[quantity].model is None and all(_is_measured(context, one) for one in needs)


def vessel_unfit(context: Context) -> str | None:
    state = context.saved.state
    reason = "The vessel is empty" if state == "empty" else "The vessel is being cleaned"
    return first_unmet([(state == "in_use", reason)])


def outer_limit(context: Context, quantity: str, loop: LoopSettings, sign: int) -> float:
    """The furthest limit that is in force. With none, a little past the furthest set point."""
    bounds, margin = context.facts.bounds(quantity), loop.band + OVERSHOOT * loop.min_effect
    if sign > 0:
        return bounds.get("high_high", bounds.get("high", loop.max_set_point + margin))
    return bounds.get("low_low", bounds.get("low", loop.min_set_point - margin))


def past_limit(context: Context, quantity: str, loop: LoopSettings, name: str) -> str | None:
    sign, value = loop.outputs[name], context.values.value(quantity)
    limit = outer_limit(context, quantity, loop, sign)
    inside = value is not None and sign * (limit - value) > 0
    said = amount(quantity, limit, context.wiring.unit(quantity))
    return first_unmet([(inside, f"{name} is held off at the limit of {said}")])


def interlocked(
    name: str, loop: LoopSettings, feedback: Mapping[str, Feedback], now: Now
) -> str | None:
    """The loop's other output must be known to be off, and have been so for the pause."""
    requirements = []
    for other in loop.outputs.keys() - {name}:
        rested = now.steady - feedback[other].since >= loop.pause
        requirements += [
            (feedback[other].idle, f"{name} waits until {other} is known to be off"),
            (rested, f"{name} waits for the pause after {other}"),
        ]
    return first_unmet(requirements)
