"""Publishes a batch's attenuation and finish time, and raises an alarm if it sticks."""

from itertools import pairwise
from statistics import median

from msgspec import Struct

from fermwatch.config.profiles import FINISHED
from fermwatch.contract.messages import Fermentation, timestamp
from fermwatch.core.gravity.believing import believable
from fermwatch.core.gravity.course import (
    MOVED,
    SMOOTHING,
    Point,
    Progress,
    assess,
    original_gravity,
)
from fermwatch.core.gravity.finish import AGREES, DIFFERS, check_by_hand, doubt_on_finish
from fermwatch.core.gravity.forecast import finishing_age
from fermwatch.core.monitor import BatchChange, Context, Monitor, ResultChange
from fermwatch.core.now import Downtime, Now
from fermwatch.core.values import Present
from fermwatch.core.wiring import Wiring
from fermwatch_device.durations import DAY, HOUR, MINUTE
from fermwatch_device.status import Status

GRAVITY, ATTENUATION = "gravity", "attenuation"
POINT_PERIOD, READINGS_PER_POINT, MAX_POINTS = 30 * MINUTE, 15, 400
FIRST_POINTS = 24  # are never thinned out, since they give the original gravity
PROBE_HOLDS, LAB_HOLDS = 6 * HOUR, 4 * DAY  # for which the last gravity says how things stand
AT_PITCH = 3 * HOUR  # a lab gravity from this early is the original one, whatever the probe says
ACTION = "Measure the gravity by hand. If it is so, warm the vessel and rouse or add yeast"
CONFIRM = "Measure the gravity by hand, and enter it with `fermwatch lab`"


class GravityState(Struct):
    points: list[Point] = []  # steady time and °P: the medians of the probe's readings
    readings: list[Point] = []  # for the next point
    stop: float | None = None  # the gravity at which the probe was found to have stopped
    finish: float | None = None  # the gravity at which the probe's own course showed the finish
    changed: float | None = None  # when any value of the probe's instrument last changed


class GravityMonitor(Monitor):
    """Every fermenter has one, since gravity may be entered by hand at any time."""

    name = "gravity"
    topics = ("gravity/progress",)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._state, self._settings = self.restore(GravityState), context.wiring.settings.gravity
        self._stuck = context.alarms.declare("fermentation_stuck")
        self.follows = _read_with_gravity(context.wiring)
        self._last: dict[str, float] = {}  # the latest value of each of those
        self._expires: float | None = None  # of what was last published

    def take_value(self, quantity: str, present: Present, now: Now) -> None:
        value, state = present.estimate.value, self._state
        if value is None or present.estimate.status is Status.OFF_SPEC:
            return
        if state.changed is None or value != self._last.get(quantity, value):
            state.changed = now.steady
        self._last[quantity] = value
        if quantity != GRAVITY:
            return
        if state.readings and now.steady - state.readings[0][0] >= POINT_PERIOD:
            time, level = (median(column) for column in zip(*state.readings, strict=True))
            state.points, state.readings = _thinned([*state.points, (time, round(level, 3))]), []
            self.announce(now)
        since = now.steady - state.readings[-1][0] if state.readings else POINT_PERIOD
        if since >= POINT_PERIOD / READINGS_PER_POINT:
            state.readings.append((now.steady, value))

    def take_result(self, change: ResultChange, now: Now) -> None:
        if any(event and event.quantity == GRAVITY for event in (change.removed, change.added)):
            self.announce(now)

    def change_batch(self, change: BatchChange, now: Now) -> None:
        if change.kind == "started":
            started = self.context.saved.contents.started
            self._state.points = [point for point in self._state.points if point[0] >= started]
            self._state.readings, self._state.stop, self._state.finish = [], None, None
        self.announce(now)

    def tick(self, now: Now) -> None:
        if self._expires is not None and now.steady > self._expires:
            self.announce(now)

    def add_downtime(self, downtime: Downtime) -> None:
        self._state.points = [(downtime.move(time), value) for time, value in self._state.points]
        self._state.readings = []

    def announce(self, now: Now) -> None:
        context, started = self.context, self.context.saved.contents.started
        results = context.facts.results(GRAVITY)
        by_probe = believable([(t - started, v) for t, v in self._state.points if t >= started])
        by_lab = _latest_of_each([(max(r.at - started, 0.0), r.value) for r in results])
        age = now.steady - started
        original = None
        if context.saved.running:  # else the first gravity may be from the middle of a batch
            at_pitch = [point for point in by_lab if point[0] <= AT_PITCH]
            original = next(filter(None, map(original_gravity, (at_pitch, by_probe, by_lab))), None)
        progress, points, holds = None, by_probe, PROBE_HOLDS
        if context.saved.state == "in_use":
            if by_probe and age - by_probe[-1][0] <= PROBE_HOLDS:
                progress = self._assess_probe(by_probe, by_lab, original, now)
            if progress is None and by_lab and age - by_lab[-1][0] <= LAB_HOLDS:
                progress = assess(by_lab, original, self._settings, None)
                points, holds = by_lab, LAB_HOLDS
        if progress is None:
            if not by_probe and not by_lab:
                context.alarms.clear(self._stuck, now)
            self.withhold(now)
            return
        if progress.trouble:
            context.alarms.set(self._stuck, now, "medium", progress.trouble, ACTION)
        elif progress.doubt and context.saved.running:
            context.alarms.set(self._stuck, now, "low", progress.doubt, CONFIRM)
        else:
            context.alarms.clear(self._stuck, now)
        self._publish(progress, points, age, now)
        self._expires = started + points[-1][0] + holds

    def withhold(self, now: Now) -> None:
        self._expires = None
        for name in (GRAVITY, ATTENUATION, FINISHED):
            self.context.worked_out.pop(name, None)
        self.context.send(Fermentation(ts=now.ts))

    def _assess_probe(
        self, by_probe: list[Point], by_lab: list[Point], original: float | None, now: Now
    ) -> Progress | None:
        """None if the probe stands still, and a gravity by hand shows that it is wrong."""
        state = self._state
        progress = assess(by_probe, original, self._settings, state.stop)
        state.stop, doubt = progress.stop, None
        if progress.stop is None:
            return progress
        # A finish stands if the reading rises afterwards, as it may in a cold crash.
        is_new = state.finish is None or progress.stop <= state.finish - MOVED
        if progress.phase == "finished" and is_new:
            doubt = doubt_on_finish(by_probe, progress, self._settings, self._unchanged(now))
            state.finish = None if doubt else progress.stop
        difference, confirmed = check_by_hand(by_probe, by_lab, progress.gravity)
        if difference > (AGREES if doubt else DIFFERS):
            return None
        if doubt is None or confirmed:
            return progress
        doubt = f"The hydrometer rests at {progress.gravity:.1f} °P, but may be stuck: {doubt}"
        return progress._replace(phase=None, doubt=doubt)

    def _unchanged(self, now: Now) -> float:
        """A coarse gravity alone rightly repeats, so this is 0 if the instrument gives no more."""
        if len(self.follows) == 1 or self._state.changed is None:
            return 0.0
        return now.steady - self._state.changed

    def _publish(self, progress: Progress, points: list[Point], age: float, now: Now) -> None:
        worked_out = self.context.worked_out
        worked_out |= {GRAVITY: progress.gravity, FINISHED: progress.phase == "finished"}
        worked_out.pop(ATTENUATION, None)
        message = Fermentation(ts=now.ts, phase=progress.phase, gravity=round(progress.gravity, 2))
        message.doubt = progress.doubt
        message.measured = timestamp(now.wall_at(now.steady - age + points[-1][0]))
        if progress.original is not None and progress.attenuation is not None:
            worked_out[ATTENUATION] = progress.attenuation
            message.original_gravity = round(progress.original, 2)
            message.attenuation = round(max(progress.attenuation, 0.0), 1)
            forecast = progress.phase == "fermenting" and not self.context.alarms_only
            usual = self._settings.attenuation
            ages = finishing_age(points, progress.original, usual) if forecast else None
            if ages and max(ages) > age:
                value, lower, upper = (round(max(each - age, 0.0) / HOUR, 1) for each in ages)
                message.time_to_finish = value
                message.time_to_finish_lower, message.time_to_finish_upper = lower, upper
        self.context.send(message)


def _read_with_gravity(wiring: Wiring) -> list[str]:
    """The gravity, and all else that its instrument gives."""
    source = wiring.sources.get(GRAVITY)
    if source is None or source.instrument is None:
        return [GRAVITY]
    return [quantity for quantity, other in wiring.sources.items() if other.name == source.name]


def _latest_of_each(points: list[Point]) -> list[Point]:
    """A gravity that is measured again soon after replaces the first."""
    return [a for a, b in pairwise(points) if b[0] - a[0] > SMOOTHING] + points[-1:]


def _thinned(points: list[Point]) -> list[Point]:
    """Drops every second point of the older ones, once there are too many."""
    if len(points) <= MAX_POINTS:
        return points
    middle = MAX_POINTS * 2 // 3
    return [*points[:FIRST_POINTS], *points[FIRST_POINTS:middle:2], *points[middle:]]
