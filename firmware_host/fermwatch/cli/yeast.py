"""`fermwatch move`, `yeast` and `pitch-rate`."""

import time
from collections.abc import Iterator
from itertools import groupby
from typing import Annotated

import typer

from fermwatch.cli.arguments import WHEN, VesselArgument, number_argument, time_argument
from fermwatch.cli.remote import remote
from fermwatch.client.link import Link
from fermwatch.contract.quantities import plausible_range
from fermwatch.contract.yeast import (
    RATES,
    USUAL_RATE,
    Crop,
    in_order_of_use,
    in_words,
    kilograms,
    read_gravity,
    read_volume,
)
from fermwatch.spelling import printable
from fermwatch_device.durations import HOUR, spoken_age
from fermwatch_device.errors import InputError


@remote
def move(
    link: Link,
    source: Annotated[str, typer.Argument(metavar="FROM", help="The vessel that it leaves.")],
    target: Annotated[str, typer.Argument(metavar="TO", help="The vessel that it goes into.")],
    kg: Annotated[
        str | None, typer.Option(help="Default: all that a storage vessel holds.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="For the batch that this starts.")] = None,
    at: Annotated[str | None, typer.Option(help=f"If not now. {WHEN}")] = None,
    override: Annotated[
        str | None,
        typer.Option(metavar="REASON", help='Go on in spite of "do not pitch", or mix strains.'),
    ] = None,
    undo: Annotated[
        bool, typer.Option("--undo", help="Take back a top-up that was entered by mistake.")
    ] = False,
) -> None:
    """Move yeast with its past: a harvest, a transfer, a top-up or a pitch."""
    args = {"vessel": source, "to": target, "kg": number_argument(kg, "--kg"), "name": name}
    more = {"at": time_argument(at, "--at"), "override": override, "undo": undo}
    print(link.ask("move", args | more).message)


@remote
def yeast(
    link: Link, strain: Annotated[str | None, typer.Option(help="Only this one.")] = None
) -> None:
    """List the stored yeast by strain, in the order in which to use it."""
    crops = [crop for crop in _crops(link) if not crop.batch or crop.batch.state == "in_use"]
    if strain:
        crops = [crop for crop in crops if (crop.strain or "").casefold() == strain.casefold()]
    if not crops:
        print(f"No vessel holds {strain or 'stored yeast'}")
    several = len({crop.node for crop in crops}) > 1
    for _, group in groupby(in_order_of_use(crops), lambda crop: (crop.strain or "").casefold()):
        for number, crop in enumerate(group):
            if number == 0:
                print(printable(crop.strain or "Strain not entered"))
            mark = "USE FIRST" if number == 0 and crop.strain and crop.fitness == "fit" else ""
            where = f"{crop.node}/{crop.vessel}" if several else crop.vessel
            print(printable(f"  {mark:10}{where}: {', '.join(_facts(crop))}"))


@remote
def pitch_rate(
    link: Link,
    vessel: VesselArgument,
    volume: Annotated[str, typer.Option(help="Of the wort: 20hl, 500l, 15bbl or 100gal.")],
    gravity: Annotated[str, typer.Option(help="Of the wort: 12P or 1.048.")],
    rate: Annotated[
        float, typer.Option(min=RATES[0], max=RATES[1], help="Million live cells a mL for each °P.")
    ] = USUAL_RATE,
    cells: Annotated[
        str | None, typer.Option(help="Million in a gram of slurry. Default: lab slurry_cells.")
    ] = None,
    viability: Annotated[
        str | None, typer.Option(help="In percent. Default: the count that is valid now.")
    ] = None,
) -> None:
    """Work out the kilograms of this vessel's slurry that a wort needs."""
    try:
        litres, plato = read_volume(volume), read_gravity(gravity)
    except ValueError as error:
        raise InputError(str(error)) from None
    crops = [crop for crop in _crops(link) if crop.vessel == vessel]
    if len(crops) != 1:
        raise InputError("choose a node with --node" if crops else f"no storage vessel {vessel!r}")
    (crop,) = crops
    counted = crop.verdict.slurry_cells if crop.verdict else None
    dead = crop.verdict.dead_cells if crop.verdict else None
    density = _figure(cells, counted, "--cells", "slurry_cells")
    alive = _figure(viability, None if dead is None else 100 - dead, "--viability", "viability")
    needed = kilograms(litres, plato, rate, density, alive)
    print(
        f"{needed:.3g} kg" if needed < 100 else f"{needed:.0f} kg",
        f"for {litres:g} l at {plato:.1f} °P and {rate:g} million cells a mL for each °P,",
        f"from slurry with {density:g} million cells a gram, {alive:g} % of them alive",
    )
    if crop.batch and crop.batch.kg is not None and crop.batch.kg < needed:
        print(f"That is more than the {crop.batch.kg:g} kg that it holds")
    print(printable(f"{vessel}: {', '.join(_facts(crop))}"))


def _figure(given: str | None, known: float | None, option: str, quantity: str) -> float:
    figure = known if given is None else number_argument(given, option)
    if figure is None:
        raise InputError(f"give it, or enter a lab result for {quantity}", option)
    least, most = plausible_range(quantity)
    if not max(least, 1) <= figure <= most:
        raise InputError(f"it must be from {max(least, 1):g} to {most:g}", option)
    return figure


def _crops(link: Link) -> Iterator[Crop]:
    places = (place for node in link.views() for place in node.vessels.values())
    return (place.crop(time.time()) for place in places if place.stores_yeast)


def _facts(crop: Crop) -> Iterator[str]:
    batch, verdict = crop.batch, crop.verdict
    if batch and batch.batch and not batch.ended:
        yield f"batch {batch.batch}"
        if batch.generation is not None:
            yield f"generation {batch.generation}"
        if batch.kg is not None:
            yield f"{batch.kg:g} kg"
    if verdict is None:
        yield "UNKNOWN: its node is offline, or its verdict is stale"
        return
    if verdict.age_hours is not None:
        yield f"{spoken_age(verdict.age_hours * HOUR)} old"
    said = in_words(verdict.verdict).upper()
    yield said if verdict.verdict == "fit" else f"{said}: {verdict.reasons}"
    if verdict.simulated:
        yield "simulated"
