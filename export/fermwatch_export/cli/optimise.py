"""`fermwatch-train optimise`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fermwatch_device.errors import InputError
from fermwatch_export.cli import tables
from fermwatch_export.cli.shared import AsJson, blaming, tell

if TYPE_CHECKING:
    from fermwatch.models.card import Card, Category, Number
    from fermwatch_device.samples import Floats
    from fermwatch_export.tabular.search import GridPoint


def optimise(
    model: tables.ModelFile,
    maximise: Annotated[
        list[str] | None,
        Option("--maximise", "--maximize", metavar="A,B", help="Outputs to raise."),
    ] = None,
    minimise: Annotated[
        list[str] | None,
        Option("--minimise", "--minimize", metavar="A,B", help="Outputs to lower."),
    ] = None,
    fix: Annotated[
        list[str] | None, Option(metavar="INPUT=VALUE", help="Hold an input at one value.")
    ] = None,
    grid: Annotated[
        list[str] | None, Option(metavar="INPUT=LO:HI:STEP", help="The values to try.")
    ] = None,
    extrapolate: Annotated[
        bool, Option("--extrapolate", help="Let --fix and --grid leave the training range.")
    ] = False,
    show: Annotated[int, Option(min=1, help="How many trade-offs to list.")] = 8,
    as_json: AsJson = False,
) -> None:
    """Find the best conditions for a tabular model."""
    import msgspec

    from fermwatch.models.runner import load_model
    from fermwatch_export.tabular.search import search

    loaded = load_model(model)
    card, inputs = loaded.card, loaded.scalar_inputs
    with blaming(Path(model)):
        if loaded.align:
            raise InputError("it takes a spectrum, and so has no conditions to choose")
        goals = _goals(card, maximise or [], minimise or [])
        _refuse_provisional(card, goals)
        settings = [("--fix", text) for text in fix or []] + [("--grid", t) for t in grid or []]
        given = dict(_values(inputs, *setting, extrapolate) for setting in settings)
        if len(given) < len(settings):
            raise InputError("an input is named twice in --fix and --grid")
        found = search(loaded, goals, given, show)
    if as_json:
        print(msgspec.json.encode({"data": card.data, **msgspec.to_builtins(found)}).decode())
        return
    tell(card.notes)
    print(f"Tried {found.points:,} conditions, on a model of {card.data} data.")
    heads = [f"{'Highest' if sign > 0 else 'Lowest'} {name}" for name, sign in goals.items()]
    for head, point in zip(heads, found.best.values(), strict=True):
        _print(card, head, [point])
    if len(found.trade_offs) > 1:
        _print(card, "Trade-offs, the most even first", found.trade_offs)


def _goals(card: "Card", maximise: list[str], minimise: list[str]) -> dict[str, int]:
    known = [output.name for output in card.outputs]
    raised, lowered = (
        [_as_named(name, known) for name in tables.listed(",".join(texts))]
        for texts in (maximise, minimise)
    )
    if not (raised or lowered) or set(raised + lowered).difference(known):
        raise InputError(f"--maximise and --minimise take its outputs: {', '.join(known)}")
    if both := set(raised).intersection(lowered):
        raise InputError(f"{min(both)} cannot be both maximised and minimised")
    return dict.fromkeys(raised, 1) | dict.fromkeys(lowered, -1)


def _as_named(name: str, known: list[str]) -> str:
    """A column's header, such as `pH`, stands for the quantity that training made of it."""
    from fermwatch_device.files import quantity_name

    return name if name in known else quantity_name(name)


def _refuse_provisional(card: "Card", goals: dict[str, int]) -> None:
    """A search finds where a model is highest, and for a poor one that is where it errs most."""
    for output in card.outputs:
        if output.provisional and output.name in goals:
            raise InputError(
                f"it cannot advise on {output.name}, which is provisional: "
                f"{'; '.join(output.provisional)}. Measure more, or bear it out with `validate`"
            )


def _values(
    inputs: "Sequence[Number | Category]", option: str, text: str, extrapolate: bool
) -> "tuple[str, Floats]":
    import numpy as np

    from fermwatch.models.card import Category
    from fermwatch_export.tabular.search import MAX_POINTS, tidy

    name, _, value = (part.strip() for part in text.partition("="))
    name, place = _as_named(name, [factor.name for factor in inputs]), f"{option} {text}"
    wanted = next((factor for factor in inputs if factor.name == name), None)
    if wanted is None:
        raise InputError(f"its inputs are {', '.join(f.name for f in inputs)}", place=place)
    if isinstance(wanted, Category):
        known = [category.casefold() for category in wanted.categories]
        if value.casefold() not in known:
            raise InputError(f"--fix takes one of {', '.join(wanted.categories)}", place=place)
        return name, np.array([float(known.index(value.casefold()))])
    if option == "--fix":
        values = np.array(tables.setting(option, text, f"{name}=NUMBER", (1,))[1])
    else:
        low, high, step = tables.setting(option, text, f"{name}=LO:HI:STEP", (3,))[1]
        if step <= (high - low) / MAX_POINTS:
            raise InputError("the step is too small", place=place)
        values = tidy(low + step * np.arange(int((high - low) / step + 1e-9) + 1))
    if not extrapolate and not wanted.low <= values[0] <= values[-1] <= wanted.high:
        span = f"{wanted.low:g} to {wanted.high:g}"
        raise InputError(f"it was trained from {span}; --extrapolate goes beyond", place=place)
    return name, values


def _print(card: "Card", head: str, points: "Sequence[GridPoint]") -> None:
    """In plain columns, which no narrow terminal cuts short."""
    titles = [f"{q.name} ({getattr(q, 'unit', '')})" for q in (*card.inputs, *card.outputs)]
    rows = [[*(title.removesuffix(" ()") for title in titles), ""]]
    for point in points:
        given = [v if isinstance(v, str) else f"{v:g}" for v in point.inputs.values()]
        results = [
            "{value:.4g} ({lower:.3g} to {upper:.3g})".format(**o) for o in point.outputs.values()
        ]
        rows.append([*given, *results, "extrapolated" if point.extrapolated else ""])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"\n{head}")
    for row in rows:
        print("  " + "  ".join(map(str.ljust, row, widths)).rstrip())
