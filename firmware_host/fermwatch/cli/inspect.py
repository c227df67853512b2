"""`fermwatch inspect`: a model's card."""

import math
import textwrap
from collections.abc import Iterator
from typing import Annotated

import msgspec
import typer

from fermwatch.models.card import Card, Category, Check, Condition, Input, Number, Output
from fermwatch.models.runner import load_model
from fermwatch.models.trust import edges


def inspect(
    model: Annotated[str, typer.Argument(help="A model file, or builtin:beta-glucosidase.")],
    as_json: Annotated[bool, typer.Option("--json", help="The whole card, as JSON.")] = False,
) -> None:
    """Show what a model needs, what it gives, and how far it can be trusted."""
    loaded = load_model(model)
    if as_json:
        print(msgspec.json.format(msgspec.json.encode(loaded.card)).decode())
    else:
        print(loaded.source, *_describe(loaded.card), sep="\n")


def _describe(card: Card) -> Iterator[str]:
    yield f"Family {card.family}, method {card.method}, model format {card.format}"
    yield f"Trained on {card.data} data, with the hash {card.data_hash[:12]}"
    sections = {
        "Needs": [_input(wanted) for wanted in card.inputs],
        "Gives": [_output(output) for output in card.outputs],
        "Provisional, so no value is NORMAL": [
            f"{output.name}: {reason}" for output in card.outputs for reason in output.provisional
        ],
        "Checks": [*map(_check, card.checks), *filter(None, map(_range, card.outputs))],
        "Holds while": [_condition(condition) for condition in card.conditions],
        "Notes": card.notes,
    }
    for heading, lines in sections.items():
        if lines:
            yield f"\n{heading}"
            for line in lines:
                yield textwrap.fill(line, 100, initial_indent="  ", subsequent_indent="    ")
    if card.readable:
        yield "\nThe model"
        yield from (f"  {line}" for line in card.readable)


def _input(wanted: Input) -> str:
    if isinstance(wanted, Number):
        span = f"{wanted.name}: {wanted.low:g} to {wanted.high:g} {wanted.unit}".rstrip()
        return f"{span}; OFF_SPEC up to {wanted.margin:.3g} outside" if wanted.margin else span
    if isinstance(wanted, Category):
        return f"{wanted.name}: one of {', '.join(wanted.categories)}"
    axis, axis_unit = wanted.axis, wanted.axis_unit or "(no unit stated)"
    covers = f"{min(axis):g} to {max(axis):g} {axis_unit}"
    return f"{wanted.name}: {len(axis)} points, {covers}, {wanted.y_unit or 'no y unit stated'}"


def _condition(condition: Condition) -> str:
    span = f"{condition.quantity} is {condition.low:g} to {condition.high:g}"
    return f"{span}; a batch may be outside that for {condition.hours:g} h"


def _output(output: Output) -> str:
    unit = f" in {output.unit}" if output.unit else ""
    figures = ", ".join(
        f"{name.replace('_', ' ')} {x:.4g}" for name, x in output.validation.items()
    )
    return f"{output.name}{unit}, with a 95 % interval. Validation: {figures}"


def _range(output: Output) -> str | None:
    low, high = edges(output.validation)
    if math.isinf(high):
        return None
    below = "" if math.isinf(low) else f" or below {low:.4g}"
    floor = "" if output.floor is None else f", and never less than {output.floor:g}"
    return f"{output.name}: OFF_SPEC above {high:.4g}{below}{floor}"


def _check(check: Check) -> str:
    rejects = "" if check.reject is None else f", no value above {check.reject:.4g}"
    name = f"{check.name} for {check.output}" if check.output else check.name
    return f"{name}: OFF_SPEC above {check.warn:.4g}{rejects}"
