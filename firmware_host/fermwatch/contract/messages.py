"""Every message that a node publishes. Topics are given below `fermwatch/<node>/`."""

import zlib
from datetime import UTC, datetime
from enum import StrEnum
from functools import lru_cache
from typing import Any, ClassVar, Literal

from msgspec import Struct

from fermwatch_device.status import Status

Priority = Literal["low", "medium", "high"]
Kind = Literal["fermenter", "storage"]
VesselState = Literal["in_use", "empty", "cleaning"]
Fitness = Literal["fit", "test_first", "do_not_pitch", "unknown"]
Mode = Literal["auto", "off", "manual"]
EventKind = Literal[
    "command", "note", "lab", "move", "phase", "model", "config", "clock", "history"
]


class AlarmState(StrEnum):
    """Modelled on ISA-18.2, in the order of `state_code`."""

    NORM = "NORM"
    UNACK = "UNACK"
    ACKED = "ACKED"
    RTNUN = "RTNUN"
    SHLVD = "SHLVD"
    DSUPR = "DSUPR"
    OOSRV = "OOSRV"


@lru_cache(maxsize=8)  # the readings of one sample share their times
def timestamp(seconds: float) -> str:
    minute, milliseconds = divmod(round(seconds * 1e6) // 1000, 60_000)
    return f"{_minute(minute)}{milliseconds // 1000:02}.{milliseconds % 1000:03}Z"


@lru_cache(maxsize=8)  # a date is slow to format, and a reading waits for two
def _minute(minute: int) -> str:
    return datetime.fromtimestamp(60 * minute, UTC).isoformat()[:17]


def short_id(*parts: object) -> str:
    """Eight characters that a user can type, and that follow from the parts alone."""
    return f"{zlib.crc32(ascii(parts).encode()):08x}"


def epoch_seconds(ts: str) -> float:
    return datetime.fromisoformat(ts).timestamp()


class Message(Struct, kw_only=True):
    """The node fills in `node`, `epoch`, `seq` and `clock_ok` as it sends a message."""

    leaf: ClassVar[str]
    retained: ClassVar[bool] = True
    durable: ClassVar[bool] = False  # synced to disk at once, and the last to be dropped

    ts: str
    node: str = ""
    epoch: str = ""
    seq: int = 0
    clock_ok: bool = True
    simulated: bool = False
    vessel: str | None = None
    batch: str | None = None

    @property
    def topic(self) -> str:
        leaf = self.leaf.format(self)
        return f"{self.vessel}/{leaf}" if self.vessel else leaf


class Reading(Message, kw_only=True):
    """A measured or predicted value. It is stale after `valid_until`."""

    leaf = "reading/{0.quantity}"

    quantity: str
    unit: str
    value: float | None
    lower: float | None
    upper: float | None
    status: Status
    status_code: int
    reason: str | None
    source: str
    valid_until: str
    correction: float | None = None  # that was added to the model's value, against the lab


class Alarm(Message, kw_only=True):
    """An alarm's state. `ts` is when its state or its condition last changed.

    `since` is when it entered this state, and `user` who put it there, if anyone did.
    """

    leaf = "alarm/{0.alarm}"
    durable = True

    alarm: str
    state: AlarmState
    state_code: int
    active: bool
    priority: Priority
    message: str
    action: str
    user: str | None = None
    shelved_until: str | None = None
    since: str | None = None


class Batch(Message, kw_only=True):
    """The vessel's state and its batch. Once a batch ends, `ended` is set until the next change."""

    leaf = "batch"
    durable = True

    state: VesselState
    state_code: int
    strain: str | None = None
    generation: int | None = None
    started: str | None = None
    ended: str | None = None
    good: bool = False
    ph: float | None = None
    properties: str = ""  # "medium=water, dose=2"
    id: str | None = None  # it stays when the batch's name or start is mended
    kg: float | None = None  # of yeast in a storage vessel, if that is known
    ancestry: str = ""  # the moves that brought its yeast here, newest first, joined by "; "
    top_up_from: str | None = None  # the vessel of the last top-up, while that can be undone
    top_up_at: str | None = None


class MendedBatch(Batch, kw_only=True):
    """A batch as it stands after a correction. It replaces all earlier messages with its `id`."""

    leaf = "mended/batch"
    retained = False

    withdrawn: bool = False


class Verdict(Message, kw_only=True):
    """Whether stored yeast is fit to pitch. `reasons` are sentences, joined by "; "."""

    leaf = "verdict"

    verdict: Fitness
    verdict_code: int
    reasons: str
    valid_until: str
    age_hours: float | None = None  # since the harvest. After a top-up, of the oldest yeast
    degree_hours: float | None = None  # above the high limit, a cool-down aside
    dead_cells: float | None = None  # percent, by the latest count that is still valid
    slurry_cells: float | None = None  # million in a gram, by the latest lab result


class Growth(Message, kw_only=True):
    """The rate is per hour and times are hours from `ts`. Each is null until data supports it."""

    leaf = "growth"

    quantity: str
    target: float | None
    phase: Literal["lag", "growth", "stationary"] | None = None
    rate: float | None = None
    rate_lower: float | None = None
    rate_upper: float | None = None
    doubling_time: float | None = None
    doubling_time_lower: float | None = None
    doubling_time_upper: float | None = None
    time_to_target: float | None = None
    time_to_target_lower: float | None = None
    time_to_target_upper: float | None = None
    time_to_plateau: float | None = None
    time_to_plateau_lower: float | None = None
    time_to_plateau_upper: float | None = None


class Fermentation(Message, kw_only=True):
    """From the batch's gravity, in °P. Times are hours from `ts`. Each is null until known."""

    leaf = "gravity/progress"

    phase: Literal["lag", "fermenting", "stuck", "finished"] | None = None
    gravity: float | None = None
    measured: str | None = None  # the time of that gravity
    original_gravity: float | None = None
    attenuation: float | None = None  # apparent, in percent
    time_to_finish: float | None = None
    time_to_finish_lower: float | None = None
    time_to_finish_upper: float | None = None
    doubt: str | None = None  # why a gravity that stands still is not called finished


class ProfileStep(Message, kw_only=True):
    """Where the batch stands in its profile. `step` is null while no batch is in one."""

    leaf = "profile/step"
    durable = True

    profiles: str  # all that the vessel has, joined by ", "
    profile: str | None = None
    step: str | None = None
    since: str | None = None
    user: str | None = None  # who began it, if anyone did
    set_points: str = ""  # in words, as is `ends`
    ends: str = ""
    next: str | None = None
    changing: str = ""  # quantities that are on their way, and meanwhile have both steps' limits


class Forecast(Message, kw_only=True):
    """When a model of the batch's age expects a limit to be crossed, within its range."""

    leaf = "forecast/{0.quantity}"

    quantity: str
    limit: float | None
    hours_left: float | None
    message: str


class Bias(Message, kw_only=True):
    """Predictions against the lab. `correction` is on offer; `offset` is what is being added."""

    leaf = "bias/{0.quantity}"

    quantity: str
    samples: int
    bias: float | None  # the mean of prediction minus lab
    sep: float | None
    significant: bool
    correction: float | None
    offset: float
    message: str
    rmse: float | None = None
    provisional: bool = False  # the model is, and the lab's results have not yet borne it out


class Loop(Message, kw_only=True):
    """How a quantity is controlled. Its set point and each of its outputs are readings."""

    leaf = "control/{0.quantity}"
    durable = True

    quantity: str
    mode: Mode
    mode_code: int
    working: bool  # whether it can do what its mode asks
    reason: str | None  # why not, or what it is waiting for
    set_point_from: Literal["config", "profile", "user"] | None
    min_set_point: float | None  # what a user may choose
    max_set_point: float | None
    up: str | None  # the output that raises the quantity
    down: str | None
    user: str | None  # who last chose its mode or its set point
    manual_until: str | None


class Spectrum(Message, kw_only=True):
    """The latest spectrum, thinned for display."""

    leaf = "spectrum"

    source: str
    axis_unit: str
    y_unit: str
    axis: list[float]
    values: list[float | None]


class Event(Message, kw_only=True):
    """`ts` is when it happened: for a lab result, the time of sampling. `entered` may be later.

    A note or a lab result has an `id`. A later event with the same one takes its place, and says
    who mended or withdrew it, and when.
    """

    leaf = "event"
    retained = False
    durable = True

    kind: EventKind
    message: str
    entered: str
    user: str | None = None
    quantity: str | None = None
    value: float | None = None
    predicted: float | None = None
    unit: str | None = None  # of `value`, if the vessel or the user states one
    id: str | None = None
    mended: str | None = None
    mended_by: str | None = None
    withdrawn: bool = False


class QuantityInfo(Struct):
    quantity: str
    unit: str
    source: str
    predicted: bool
    valid_s: float  # how long one of its readings holds
    low_low: float | None
    low: float | None
    high: float | None
    high_high: float | None
    shadow_of: str | None = None  # for a candidate model's value, which nothing may rest on
    role: Literal["value", "set_point", "output"] = "value"


class Info(Message, kw_only=True):
    """What a vessel measures, and how it is set up."""

    leaf = "info"
    durable = True

    kind: Kind
    quantities: list[QuantityInfo]
    alarms: list[str]
    models: list[str]
    properties: list[str]  # those that its models take from the batch
    max_shelve_s: float
    monitors: list[str] = []  # such as "limits", "growth" and "pitching"
    topics: list[str] = []  # all that it may leave retained, below its name


class InstrumentHealth(Struct):
    vessel: str
    instrument: str
    driver: str
    status: Status
    status_code: int
    reason: str | None
    details: dict[str, str | float | None]


class Health(Message, kw_only=True):
    leaf = "health"

    version: str
    python: str
    onnxruntime: str
    uptime_s: int
    instruments_failed: int
    backlog: int
    refused: int
    dropped: int
    history_mb: float
    disk_free_mb: float
    hours_left: float | None  # of outage, before undelivered messages would be dropped
    history_days: float | None = None  # that the cap and the disk hold, at most `history.keep`
    instruments: list[InstrumentHealth]
    vessels: list[str] = []  # with `alarms`, how a client knows that it has heard everything
    alarms: list[str] = []  # the node's own


class Reply(Message, kw_only=True):
    """The answer to a command or a query. `id` is null if the request could not be read."""

    leaf = "reply/{0.user}"
    retained = False

    user: str
    id: str | None
    ok: bool
    message: str
    result: Any = None
