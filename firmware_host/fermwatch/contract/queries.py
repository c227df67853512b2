"""What users may ask of a node's history, on `query/<user>`, and the answers."""

from typing import Annotated, get_args

from msgspec import Meta, Struct

from fermwatch.contract.messages import Alarm, Event, EventKind, Verdict
from fermwatch.contract.requests import Args, Line, Time
from fermwatch_device.units import Quantity


class Trend(Args, frozen=True, tag="trend"):
    """Answered with `TrendResult`."""

    quantity: Quantity
    start: Time
    end: Time | None = None
    points: Annotated[int, Meta(ge=2, le=5000)] = 600


class TrendResult(Struct):
    """Columns of equal length. Each point stands for a span; a null `mean` marks a gap."""

    t: list[float]  # seconds since 1970
    mean: list[float | None]
    least: list[float | None]
    most: list[float | None]
    lower: list[float | None]
    upper: list[float | None]


class Events(Args, frozen=True, tag="events"):
    """Answered with the newest event messages of the span, oldest first."""

    start: Time
    end: Time | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 200
    kind: EventKind | None = None


class Log(Args, frozen=True, tag="log"):
    """Answered with `LogResult`."""

    skip: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


class LogResult(Struct):
    events: list[Event]  # the last entered or mended first
    more: bool


class Batches(Args, frozen=True, tag="batches"):
    """Answered with the last batch message of each of the newest batches, oldest first."""

    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


class Report(Args, frozen=True, tag="report"):
    """Answered with the batch's report, as HTML."""

    batch: Line  # its name, or its id
    zone: Line | None = None  # such as "Europe/Berlin"
    fahrenheit: bool = False  # temperatures are shown in °F


class Period(Args, frozen=True, tag="period"):
    """Answered with `PeriodResult`, for the whole node."""

    start: Time
    end: Time | None = None


class PeriodResult(Struct):
    alarms: list[Alarm] = []  # changes of state, after those that led to the state at the start
    events: list[Event] = []  # that were entered in the span
    verdicts: list[Verdict] = []  # each vessel's first, and its changes
    watched: dict[str, float] = {}  # by vessel: the share of the span in which it had values
    gaps: dict[str, list[tuple[str, str]]] = {}  # by vessel: from and until when it had none
    simulated: list[str] = []  # vessels


class Csv(Args, frozen=True, tag="csv"):
    """Answered with `CsvResult`: the first piece of what `fermwatch history` would give."""

    start: Time
    end: Time | None = None


class CsvResult(Struct):
    header: str
    rows: str
    next: str | None  # the `start` that gives the next piece


Query = Trend | Events | Log | Batches | Report | Period | Csv
NodeQuery = Events | Log | Period | Csv  # those that need no vessel
QUERIES: tuple[type[Args], ...] = get_args(Query)
