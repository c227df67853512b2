"""The `[vessels.NAME]` tables."""

from itertools import pairwise
from typing import Annotated

from msgspec import Meta, Struct

from fermwatch.config.control import LoopSettings
from fermwatch.config.drift import DriftSettings
from fermwatch.config.formulas import FormulaSettings
from fermwatch.config.gravity import GravitySettings
from fermwatch.config.growth import GrowthSettings
from fermwatch.config.profiles import Step
from fermwatch.contract.commands import LARGEST, Finite, Generation, Properties
from fermwatch.contract.messages import Kind, Priority
from fermwatch_device.durations import DAY, HOUR, MINUTE, Duration, spoken
from fermwatch_device.instrument import Instrument
from fermwatch_device.output import Output

Positive = Annotated[float, Meta(gt=0, le=LARGEST)]

IN_ORDER = (
    ("low_low", "low", "high", "high_high"),
    ("rise", "rise_high"),
    ("baseline_low", "baseline_high"),
)


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    low_low: Finite | None = None
    low: Finite | None = None
    high: Finite | None = None
    high_high: Finite | None = None
    rise: Positive | None = None  # a high limit, this far above the batch's start
    rise_high: Positive | None = None
    delay: Duration = Duration(10)
    off_delay: Duration | None = None
    deadband: Annotated[float, Meta(ge=0, le=LARGEST)] | None = None
    cool_down: Duration = Duration(0)
    cool_down_from: Finite | None = None  # the most that a cool-down excuses
    baseline_low: Finite | None = None  # a value outside these two is not of the batch itself
    baseline_high: Finite | None = None
    lab: bool = False  # it needs no instrument or model, since the lab measures it
    priority: Priority = "medium"
    action: Annotated[str, Meta(max_length=500)] = ""
    unit: str = ""  # the loader's: the unit that these were written with

    def __post_init__(self) -> None:
        for names in IN_ORDER:
            given = [(n, getattr(self, n)) for n in names if getattr(self, n) is not None]
            for (under, a), (over, b) in pairwise(given):
                if a >= b:
                    raise ValueError(f"`{under}` ({a:g}) must be below `{over}` ({b:g})")


class Pitching(Struct, frozen=True, forbid_unknown_fields=True):
    """When stored yeast is too old, has been too warm, or is too little known."""

    notice_age: Duration = Duration(2 * DAY)
    test_age: Duration = Duration(4 * DAY)
    max_age: Duration = Duration(7 * DAY)
    test_degree_hours: Positive = 4.0
    max_degree_hours: Positive = 48.0
    max_dead_cells: Annotated[float, Meta(gt=0, le=50)] = 5.0  # percent
    max_generation: Generation | None = None
    max_gap: Duration = Duration(2 * HOUR)
    count_valid: Duration = Duration(DAY)  # how long a count of dead cells stands

    def __post_init__(self) -> None:
        if not self.notice_age <= self.test_age <= self.max_age:
            ages = ", ".join(map(spoken, (self.notice_age, self.test_age, self.max_age)))
            raise ValueError(
                f"`notice_age`, `test_age` and `max_age` must be in that order, but are {ages}"
            )


class VesselSettings(Struct, frozen=True, forbid_unknown_fields=True):
    kind: Kind = "fermenter"
    simulated: bool = False
    models: tuple[str, ...] = ()
    shadow: tuple[str, ...] = ()  # candidates, which run beside the models and raise nothing
    filter: bool | None = None  # of spectral values, over time. None: if scans come on a timer
    instruments: tuple[Instrument, ...] = ()
    formulas: dict[str, FormulaSettings] = {}
    limits: dict[str, Limits] = {}
    drift: dict[str, DriftSettings] = {}
    growth: GrowthSettings | None = None
    gravity: GravitySettings = GravitySettings()
    profiles: dict[str, tuple[Step, ...]] = {}  # in the file, a list of names
    pitching: Pitching = Pitching()
    outputs: dict[str, Output] = {}
    control: dict[str, LoopSettings] = {}  # by quantity
    properties: Properties = {}  # model inputs that a batch brings, unless it says otherwise
    unavailable_after: Duration = Duration(10 * MINUTE)
    max_shelve: Duration = Duration(8 * HOUR)
    renamed_from: str | None = None
    optional: frozenset[str] = frozenset()  # the loader's: quantities named by defaults alone
