"""The model card: all that the runner knows about a graph.

A graph has one input, `x`, and one output, `y`, both float64 with a row per sample.
`x` is the spectrum on the card's axis, if there is one, then a column for each other input.
A category is given as its index.
`y` holds the value, lower and upper bound of each output in turn, then the score of each check.
"""

from typing import Literal

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from fermwatch.models.trust import shortcomings
from fermwatch_device.samples import AxisUnit
from fermwatch_device.units import Quantity

FORMAT = 2
METADATA_KEY = "fermwatch.card"
HOURS = "hours"  # the second input of a model with `decay`
MARGIN = 0.1  # of the range of a table model's input
Q_RESIDUAL = "q"  # the name of a check that covers every point of the untreated spectrum
_USELESS = "On held-out rows, {} is predicted hardly better than by its mean."  # a note of format 1


class Number(Struct, frozen=True, tag="number"):
    """Outside `low` to `high` a prediction is `OFF_SPEC`, and past `margin` there is none."""

    name: Quantity
    unit: str
    low: float
    high: float
    column: str = ""  # its header in the training table, which `predict` accepts too
    margin: float = 0.0

    def with_margin(self) -> "Number":
        return replace(self, margin=MARGIN * (self.high - self.low))


class Category(Struct, frozen=True, tag="category"):
    name: Quantity
    categories: tuple[str, ...]
    column: str = ""


class Spectral(Struct, frozen=True, tag="spectrum"):
    """A spectrum. It is always a model's first input."""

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
    floor: float | None = None  # no value or bound is published below it
    provisional: tuple[str, ...] = ()  # why it has not earned trust; then no value is `NORMAL`


class Check(Struct, frozen=True):
    """A score of how unlike the training data a sample is, with its limits and their reasons."""

    name: str
    warn: float
    warning: str
    reject: float | None = None
    rejection: str = ""
    output: str = ""  # the one output that it is for; if empty, it is for all


class Condition(Struct, frozen=True):
    """The model holds for a batch until it has been outside this range for `hours`."""

    quantity: Quantity
    low: float
    high: float
    hours: float = 2.0


class Decay(Struct, frozen=True):
    """The graph gives the % of an enzyme's activity that is left, by `temperature` and `hours`.

    The loss is of first order, so a node can add it up over a batch's changing temperature.
    """

    dose_below: float = 50.0  # %, unless the vessel has a low limit for it
    scales: tuple[Quantity, ...] = ()  # the outputs of other models that are of fresh enzyme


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
    decay: Decay | None = None
    row_marks: tuple[int, ...] = ()  # of a provisional table model's training rows, for `validate`
    notes: tuple[str, ...] = ()  # what a user must know before trusting it
    readable: tuple[str, ...] = ()  # the model in words, a line each
    parameters: Raw = Raw(b"{}")  # the fitted model as JSON, for its trainer alone


class _Version(Struct):
    format: int


def read_card(metadata: dict[str, str]) -> Card:
    """From an ONNX file's metadata. Raises ValueError with the cause."""
    if METADATA_KEY not in metadata:
        raise ValueError("an ONNX file with no Fermwatch model card: make it with fermwatch-train")
    try:
        if (found := msgspec.json.decode(metadata[METADATA_KEY], type=_Version).format) > FORMAT:
            raise ValueError(f"model format {found} needs a newer Fermwatch; this reads {FORMAT}")
        card = msgspec.json.decode(metadata[METADATA_KEY], type=Card)
    except msgspec.DecodeError as error:
        raise ValueError(f"the model card is damaged ({error})") from None
    if not card.inputs or not card.outputs:
        raise ValueError("the model card lists no inputs or no outputs")
    for place, wanted in enumerate(card.inputs):
        if isinstance(wanted, Spectral) and (place > 0 or not wanted.axis):
            raise ValueError("the model card is damaged (a spectrum comes first, with an axis)")
    if any("rmse" not in output.validation for output in card.outputs):
        raise ValueError("the model card is damaged (an output states no error)")
    numbers = [wanted.name for wanted in card.inputs if isinstance(wanted, Number)]
    if card.decay and (numbers != ["temperature", HOURS] or len(card.inputs) != len(numbers)):
        raise ValueError("the model card is damaged (inactivation takes temperature and hours)")
    return _from_format_1(card) if card.format == 1 else card


def _from_format_1(card: Card) -> Card:
    """Format 1 does not say whether a model is provisional, but its figures do."""
    if not isinstance(card.inputs[0], Spectral):
        return _table_from_format_1(card)
    outputs = (
        replace(output, provisional=tuple(shortcomings(output.validation)))
        for output in card.outputs
    )
    return replace(card, outputs=tuple(outputs))


def _table_from_format_1(card: Card) -> Card:
    inputs = (each.with_margin() if isinstance(each, Number) else each for each in card.inputs)
    outputs = (
        replace(output, provisional=("it predicts hardly better than the mean",))
        if _USELESS.format(output.name) in card.notes
        else output
        for output in card.outputs
    )
    return replace(card, inputs=tuple(inputs), outputs=tuple(outputs))
