"""A simulated storage trial, and the example model that is trained on it.

The design and the direction of each effect follow the yeast-storage paper. The formulas and their
numbers are invented: they show how the tools work, and say nothing about any real yeast.
"""

import csv
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fermwatch.models.card import Condition
from fermwatch_device.files import read_table
from fermwatch_device.samples import Floats
from fermwatch_export.tabular.experiment import Experiment, select

MEDIA = {  # how well it feeds the cells, and how hard it starves them
    "water": (0.0, 1.0),
    "beer wort": (1.0, 0.15),
    "young beer": (0.4, 0.55),
}
TUFFS = {  # how much it helps the cells to last, and to bud
    "kholinskiy zeolite": (1.0, 0.75),
    "shivyrtuin": (0.75, 1.0),
    "pegasin": (0.4, 0.35),
}
DOSES, DAYS = (0, 0.5, 1, 2, 3, 4), (0, 1, 2, 3)
COUNTED = 2400  # cells behind a row: four counts of 600
INPUTS = ("medium", "tuff", "dose (%)", "days")
TARGETS = ("glycogen_cells (%)", "budding_cells (%)", "dead_cells (%)")


def shares(medium: str, tuff: str, dose: float, days: float) -> Floats:
    """The true % of cells with glycogen, budding and dead."""
    food, stress = MEDIA[medium]
    lasting, budding = np.multiply(TUFFS[tuff], _hump(dose / 3))
    return np.array(
        [
            52 * np.exp(-0.2 * stress * (1 - 0.7 * lasting) * days)
            + food * (5 + 12 * lasting) * _hump(days / 2.5),
            11 * np.exp(-0.4 * stress * (1 - 0.7 * budding) * days)
            + food * (3 + 8 * budding) * _hump(days / 2.5),
            3 + stress * (1 - 0.45 * lasting) * days**1.5 - 1.2 * food * lasting * _hump(days),
        ]
    )


def write_example(path: Path, seed: int = 0) -> None:
    """Each row has the noise of counting cells under a microscope."""
    rng = np.random.default_rng(seed)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*INPUTS, *TARGETS, "data"])
        for condition in product(MEDIA, TUFFS, DOSES, DAYS):
            counted = 100 * rng.binomial(COUNTED, shares(*condition) / 100) / COUNTED
            writer.writerow([*condition, *(f"{share:.2f}" for share in counted), "simulated"])


def example(seed: int = 0) -> Experiment:
    with TemporaryDirectory() as folder:
        write_example(path := Path(folder, "storage.csv"), seed)
        return select(read_table(path), INPUTS, TARGETS, validity=[Condition("temperature", 2, 4)])


def build(path: Path) -> None:
    from fermwatch_export.ann.ensemble import train
    from fermwatch_export.tabular.model_file import save

    save(train(example()), path)


def _hump(x: float) -> float:
    """Rises from 0 to its peak of 1 at x = 1, then falls slowly."""
    return float(x * np.exp(1 - x))
