"""Gathers a model's inputs from the vessel's present values and its batch."""

from typing import NamedTuple

from fermwatch.contract.quantities import conversion
from fermwatch.core.model import Predictor
from fermwatch.core.monitor import Context
from fermwatch.core.now import Now
from fermwatch.core.values import worsened
from fermwatch.core.wiring import DAYS
from fermwatch.models.card import Number
from fermwatch.models.estimate import Cause, Doubt, Estimate
from fermwatch_device.durations import DAY
from fermwatch_device.status import Status

_SOUND = Estimate(None)


class Inputs(NamedTuple):
    """`values` is None if one is missing. A prediction is no better than `state`."""

    values: list[float | str] | None
    state: Estimate  # only its status, reason and doubts count


def gather(model: Predictor, context: Context, now: Now) -> Inputs:
    values: list[float | str] = []
    state = _SOUND
    for wanted in model.scalar_inputs[:1] if model.card.decay else model.scalar_inputs:
        name = wanted.name
        if present := context.values.present.get(name):
            given = present.estimate
            if given.value is None:
                return _missing(given.status, f"No {name}: {given.reason}")
            if given.status is not Status.NORMAL:
                state = no_better_than(given, state, f"{name}: ")
            unit = wanted.unit if isinstance(wanted, Number) else ""
            values.append(in_models_unit(name, given.value, unit))
        elif (value := _from_batch(name, context, now)) is not None:
            values.append(value)
        else:
            return _missing(Status.FAILURE, _why_missing(name, context))
    return Inputs(values, state)


def no_better_than(given: Estimate, estimate: Estimate, prefix: str = "") -> Estimate:
    """`estimate`, which was worked out from `given`, with the worse status of the two."""
    if given.status is Status.NORMAL:
        return estimate
    reason = f"{prefix}{given.reason}"
    if given.status is Status.OFF_SPEC and estimate.status is not Status.FAILURE:
        cause = Cause.INPUT if given.is_suspect else Cause.PROVISIONAL
        return estimate.with_doubts([*estimate.doubts, Doubt(cause, reason)])
    return worsened(estimate, given.status, reason)


def _missing(status: Status, reason: str) -> Inputs:
    return Inputs(None, Estimate(None, None, None, status, reason))


def in_models_unit(quantity: str, value: float, unit: str) -> float:
    change = conversion(quantity, unit)
    return change.back(value) if change else value


def _from_batch(name: str, context: Context, now: Now) -> float | str | None:
    batch, contents = context.saved.running, context.saved.contents
    if name == DAYS:
        return (now.steady - contents.born) / DAY if contents.age_known else None
    if batch and name in batch.properties:
        return batch.properties[name]
    if batch and name == "strain" and batch.strain is not None:
        return batch.strain
    if batch and name == "generation" and batch.generation is not None:
        return batch.generation
    return context.wiring.settings.properties.get(name)


def _why_missing(name: str, context: Context) -> str:
    if name in context.wiring.sources:
        return f"No {name}: nothing read yet"
    if name != DAYS:
        return f"The batch was started without its {name}"
    if context.saved.contents.downtime_unknown:
        return "The age is unknown, since the node was off for an unknown time"
    return "The age is unknown until a batch is started"
