"""Publishes a batch's growth, and raises an alarm if it stalls or strays."""

from msgspec import Struct, field

from fermwatch.contract.messages import Event, Growth
from fermwatch.core.growth.curve import Curve
from fermwatch.core.growth.state import GrowthFinding, GrowthState
from fermwatch.core.growth.tracking import SOUND, Reliability, curve, follow, rescale
from fermwatch.core.monitor import BatchChange, Context, Monitor
from fermwatch.core.now import Now
from fermwatch.core.values import Present
from fermwatch.core.wiring import Wiring
from fermwatch.models.estimate import Cause
from fermwatch_device.durations import HOUR
from fermwatch_device.status import Status

GOOD_BATCHES = 10  # the latest, with which a growing batch is compared
PHASES = {"lag": "Lag phase", "growth": "Growth has begun", "stationary": "Growth has levelled off"}
ACTION = "Take a grab sample, and check temperature, feed and aeration"


class SavedGrowth(Struct):
    batch: GrowthState = field(default_factory=GrowthState)
    grown: float = 0.0  # the batch's age at its last value of biomass
    phase: str | None = None
    good: list[Curve] = []
    source: str | None = None  # of the batch's last value
    last: float = 0.0


class GrowthMonitor(Monitor):
    name = "growth"
    topics = ("growth",)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        assert context.wiring.settings.growth
        self._settings, self._state = context.wiring.settings.growth, self.restore(SavedGrowth)
        self.follows = (self._settings.quantity,)
        self._stalled = context.alarms.declare("growth_stalled")
        self._strayed = context.alarms.declare("growth_strayed")
        self._published: GrowthFinding | None = None

    @classmethod
    def applies(cls, wiring: Wiring) -> bool:
        return wiring.settings.growth is not None

    def take_value(self, quantity: str, present: Present, now: Now) -> None:
        context, state = self.context, self._state
        age = now.steady - context.saved.contents.started
        if (value := present.estimate.value) is None:
            if self._published and age - state.grown > context.wiring.settings.unavailable_after:
                self.withhold(now)
            return
        estimate = present.estimate
        raw = value - (estimate.correction or 0.0)
        self._join_sources(raw, age)
        age = state.grown = max(state.grown, age)  # a corrected clock must not turn it back
        reliability = SOUND
        if estimate.status is Status.OFF_SPEC or estimate.correction:
            scale = value / raw if min(value, raw) > 0 else 1.0
            reliability = Reliability(estimate.is_suspect, estimate.has(Cause.PROVISIONAL), scale)
        found = follow(state.batch, self._settings, age, raw, state.good, reliability)
        if found is self._published:
            return
        self._publish(found, now)
        if found.phase and found.phase != state.phase:
            state.phase = found.phase
            event = Event(ts=now.ts, kind="phase", message=PHASES[found.phase], entered=now.ts)
            event.quantity, event.value = quantity, value
            context.send(event)
        for name, message in ((self._stalled, found.stalled), (self._strayed, found.strayed)):
            if message:
                context.alarms.set(name, now, "medium", message, ACTION)
            else:
                context.alarms.clear(name, now)

    def change_batch(self, change: BatchChange, now: Now) -> None:
        state, batch = self._state, self.context.saved.batch
        if change.kind == "started":
            state.batch, state.grown, state.phase = GrowthState(), 0.0, None
        elif change.kind == "ended" and batch and batch.good:
            state.good = [*state.good, curve(state.batch)][-GOOD_BATCHES:]
        elif change.moved:
            self._move_start(change.moved)
        self.withhold(now)

    def announce(self, now: Now) -> None:
        self.withhold(now)  # until the next value

    def withhold(self, now: Now) -> None:
        self._publish(None, now)

    def _join_sources(self, value: float, age: float) -> None:
        """A new model in mid-batch reads differently, which is neither growth nor decline."""
        state, source = self._state, self.context.wiring.sources[self._settings.quantity].name
        swapped = state.source not in (None, source) and age - state.grown < HOUR
        if swapped and min(value, state.last) > 0:
            rescale(state.batch, value / state.last)
        state.source, state.last = source, value

    def _move_start(self, seconds: float) -> None:
        """What came before the new start is dropped, and the phase is then found afresh."""
        state, old, hours = self._state, self._state.batch, seconds / HOUR
        kept = [(h - hours, v) for h, v in zip(old.hours, old.values, strict=True) if h >= hours]
        state.grown = max(state.grown - seconds, 0.0)
        state.batch = GrowthState([h for h, _ in kept], [v for _, v in kept])
        state.batch.scale = old.scale
        if old.doubted is not None:
            state.batch.doubted = old.doubted - hours
        if kept and old.last_point is not None:
            state.batch.last_point = old.last_point - seconds
        if len(kept) == len(old.hours):
            state.batch.began, state.batch.plateau = old.began - hours, old.plateau
            state.batch.growth = old.growth

    def _publish(self, found: GrowthFinding | None, now: Now) -> None:
        self._published = found
        message = Growth(ts=now.ts, quantity=self._settings.quantity, target=self._settings.target)
        if found:
            message.phase = found.phase
            for name in ("rate", "doubling_time", "time_to_target", "time_to_plateau"):
                value, lower, upper = getattr(found, name) or (None, None, None)
                setattr(message, name, value)
                setattr(message, f"{name}_lower", lower)
                setattr(message, f"{name}_upper", upper)
        self.context.send(message)
