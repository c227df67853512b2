"""When a step of a profile ends."""

from fermwatch.config.profiles import EndCondition, Step
from fermwatch.core.monitor import Context
from fermwatch.core.now import Now
from fermwatch.core.profiles.position import Position
from fermwatch_device.durations import MINUTE, spoken
from fermwatch_device.status import Status

HELD = 10 * MINUTE  # for which a condition must hold, which also leaves time to mend a slip


def why_ended(step: Step, at: Position, context: Context, now: Now) -> str | None:
    """None while the step goes on. Keeps `at.met_since` up to date."""
    elapsed = now.steady - at.since
    if step.at_most is not None and elapsed >= step.at_most:
        return f"{step.name} may last {spoken(step.at_most)} at most"
    if step.until is None:
        over = step.lasts is not None and elapsed >= step.lasts
        return f"{step.name} has lasted {spoken(elapsed)}" if over else None
    if not _holds(step.until, at.since, context):
        at.met_since = None
        return None
    at.met_since = now.steady if at.met_since is None else at.met_since
    over = now.steady - at.met_since >= HELD and elapsed >= max(step.lasts or 0.0, step.ramp)
    return step.until.text if over else None


def how_it_ends(step: Step) -> str:
    parts = []
    if step.until:
        parts.append(f"when {step.until.text}")
    if step.lasts is not None:
        parts.append(f"{'and not before' if step.until else 'after'} {spoken(step.lasts)}")
    if not parts:
        parts.append("by hand")
    if step.at_most is not None:
        parts.append(f"or after {spoken(step.at_most)}")
    return " ".join(parts)


def good_value(context: Context, quantity: str) -> float | None:
    present = context.values.present.get(quantity)
    if not present or present.estimate.status is Status.OFF_SPEC:
        return None
    return present.estimate.value


def _holds(condition: EndCondition, since: float, context: Context) -> bool:
    """A lab result counts only if it is from this step, which began at `since`."""
    quantity = condition.quantity
    if quantity in context.worked_out:
        return condition.holds(context.worked_out[quantity])
    if quantity == "gravity":  # its monitor does not believe the readings
        return False
    if quantity in context.wiring.sources:
        value = good_value(context, quantity)
        return value is not None and condition.holds(value)
    results = context.facts.results(quantity)
    return bool(results) and results[-1].at >= since and condition.holds(results[-1].value)
