"""What any client works out from the published verdicts: which yeast to use, and how much."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from fermwatch.contract.messages import Batch, Fermentation, Fitness, Verdict, epoch_seconds
from fermwatch.contract.units import plato_from_sg
from fermwatch_device.durations import HOUR, spoken

BEST_FIRST: tuple[Fitness, ...] = ("fit", "test_first", "unknown", "do_not_pitch")
LITRES = {"l": 1.0, "hl": 100.0, "bbl": 117.348, "gal": 3.78541}  # US beer barrels and gallons
USUAL_RATE = 1.0  # million live cells a mL for each °P: between 0.75 for ale and 1.5 for lager
RATES = (0.1, 5.0)  # the least and the most that is no slip
MAX_PLATO = 40.0


class Crop(NamedTuple):
    """What a storage vessel holds. `verdict` is None if it is missing or stale."""

    node: str
    vessel: str
    batch: Batch | None
    verdict: Verdict | None

    @property
    def strain(self) -> str | None:
        return self.batch.strain if self.batch else None

    @property
    def fitness(self) -> Fitness:
        return self.verdict.verdict if self.verdict else "unknown"


def in_order_of_use(crops: Iterable[Crop]) -> list[Crop]:
    """By strain; then the fit ones first, and of those the oldest, which will spoil soonest."""

    def order(crop: Crop) -> tuple[bool, str, int, float]:
        age = crop.verdict.age_hours if crop.verdict else None
        strain = (crop.strain or "").casefold()
        return not strain, strain, BEST_FIRST.index(crop.fitness), -(age or 0.0)

    return sorted(crops, key=order)


def kilograms(litres: float, plato: float, rate: float, cells: float, viability: float) -> float:
    """`cells` is all cells in the slurry, in million a gram. `viability` is in percent."""
    needed = rate * plato * litres * 1000  # million live cells
    return needed / (cells * viability / 100) / 1000


def read_volume(text: str) -> float:
    """In litres. Raises ValueError unless it has a unit."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]+)", text.strip().lower())
    if not found or found[2] not in LITRES or not float(found[1]):
        raise ValueError(f"{text!r} is no volume: write it as 20hl, 500l, 15bbl or 100gal")
    return float(found[1]) * LITRES[found[2]]


def read_gravity(text: str) -> float:
    """In °P. A number under 1.2 is a specific gravity, since no wort is that thin."""
    found = re.fullmatch(r"(\d+(?:[.,]\d+)?) ?(°?p|sg)?", text.strip().lower())
    number = float(found[1].replace(",", ".")) if found else math.nan
    if found and (found[2] == "sg" or (not found[2] and number < 1.2)):
        number = plato_from_sg(number)
    if not 0.5 < number <= MAX_PLATO:
        raise ValueError(f"{text!r} is no wort's gravity: write it as 12P or 1.048")
    return number


def progress_in_words(progress: Fermentation, now: float) -> str:
    """For a message that has a gravity."""
    assert progress.measured
    ago = spoken(max(now - epoch_seconds(progress.measured), 0))
    parts = [f"{progress.gravity:.1f} °P {ago} ago"]
    if progress.attenuation is not None:
        parts.append(f"{progress.attenuation:.0f} % attenuation")
    if progress.phase:
        parts.append(progress.phase)
    elif progress.doubt:
        parts.append("not known to be finished: measure it by hand")
    hours = progress.time_to_finish, progress.time_to_finish_lower, progress.time_to_finish_upper
    value, lower, upper = (
        max((each or 0) * HOUR - (now - epoch_seconds(progress.ts)), 0) for each in hours
    )
    if value:
        earliest = spoken(lower) if lower else "now"
        parts.append(f"done in about {spoken(value)} ({earliest} to {spoken(upper)})")
    return ", ".join(parts)


def in_words(fitness: Fitness) -> str:
    """Such as "do not pitch", for the middle of a sentence."""
    return fitness.replace("_", " ")
