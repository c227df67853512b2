"""The model card: all that the runner knows about a graph.

A graph has one input, `x`, and one output, `y`, both float64 with a row per sample.
`x` is the spectrum on the card's axis, or a column per input, a category being its index.
`y` holds the value, lower and upper bound of each output in turn, then the score of each check.
"""

from typing import Literal

from msgspec import Raw, Struct

from fermwatch_device.instrument import Quantity
from fermwatch_device.samples import AxisUnit

FORMAT = 1
METADATA_KEY = "fermwatch.card"


class Number(Struct, frozen=True, tag="number"):
    """An input that gives no prediction outside `low` to `high`."""

    name: Quantity
    unit: str
    low: float
    high: float
    column: str = ""  # its header in the training table, which `predict` accepts too


class Category(Struct, frozen=True, tag="category"):
    name: Quantity
    categories: tuple[str, ...]
    column: str = ""


class Spectral(Struct, frozen=True, tag="spectrum"):
    """A spectrum. It is always a model's only input."""

    axis: tuple[float, ...]
    axis_unit: AxisUnit = ""
    y_unit: str = ""
    name: Quantity = "spectrum"


Input = Number | Category | Spectral


class Output(Struct, frozen=True):
    name: Quantity
    unit: str
    validation: dict[str, float]  # always has "rmse", the error on held-out samples
    column: str = ""


class Check(Struct, frozen=True):
    """A score of how unlike the training data a sample is, with its limits and their reasons."""

    name: str
    warn: float
    warning: str
    reject: float | None = None
    rejection: str = ""


class Condition(Struct, frozen=True):
    """The model holds for a batch until it has been outside this range for `hours`."""

    quantity: Quantity
    low: float
    high: float
    hours: float = 2.0


class Card(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    family: str
    method: str
    data: Literal["measured", "simulated"]
    data_hash: str
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    checks: tuple[Check, ...] = ()
    conditions: tuple[Condition, ...] = ()
    notes: tuple[str, ...] = ()  # what a user must know before trusting it
    readable: tuple[str, ...] = ()  # the model in words, a line each
    parameters: Raw = Raw(b"{}")  # the fitted model as JSON, for its trainer alone
