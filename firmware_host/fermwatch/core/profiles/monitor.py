"""Gives each step's set points and limits, and moves on when a step has ended."""

from fermwatch.config.profiles import Step
from fermwatch.contract.messages import Event, ProfileStep, timestamp
from fermwatch.contract.quantities import QUANTITIES
from fermwatch.core.facts.baseline import Bounds, bounds_of, is_beyond
from fermwatch.core.monitor import BatchChange, Context, Monitor
from fermwatch.core.now import Downtime, Now
from fermwatch.core.profiles.ending import good_value, how_it_ends, why_ended
from fermwatch.core.profiles.position import Position
from fermwatch.core.wording import named_amount

NEAR = 0.02  # of a set point, for a quantity with no deadband: a value this close has arrived


class ProfileMonitor(Monitor):
    name = "profile"
    topics = ("profile/step",)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._profiles, self._at = context.wiring.settings.profiles, self.restore(Position)
        self._lost = context.alarms.declare("profile_lost")
        self._published: object = None
        self._apply(None)

    def go_to(self, profile: str | None, step: str | None, user: str, now: Now) -> str:
        """What was done, in words. With neither, the next step. Raises ValueError to refuse."""
        if not self.context.saved.running:
            raise ValueError("No batch is running, and a profile starts with one")
        name = profile or self._at.profile or next(iter(self._profiles))
        if name not in self._profiles:
            raise ValueError(
                f"This vessel has no profile {name!r}, only {', '.join(self._profiles)}"
            )
        steps = {each.name: each for each in self._profiles[name]}
        if step:
            chosen = steps.get(step)
        elif profile:
            chosen = self._profiles[name][0]
        else:
            chosen = self._next()
        if chosen is None:
            cause = f"It has no step {step!r}" if step else "There is no next step"
            raise ValueError(f"{cause}. The steps of {name} are: {', '.join(steps)}")
        if (name, chosen.name) == (self._at.profile, self._at.step):
            raise ValueError(f"Nothing to do: it is in step {chosen.name} already")
        self._enter(name, chosen, user, now)
        return f"Began step {chosen.name} of {name}"

    def change_batch(self, change: BatchChange, now: Now) -> None:
        """An ended batch keeps its place, in case it is resumed."""
        at, saved = self._at, self.context.saved
        if change.kind == "started":
            at.profile = at.step = None
        if saved.running and at.profile is None:
            name, steps = next(iter(self._profiles.items()))
            self._enter(name, steps[0], None, now)
            at.since = saved.contents.started
        elif (
            at.profile in self._profiles
            and at.step == self._profiles[at.profile][0].name
            and not at.user
        ):
            at.since = saved.contents.started
        self.announce(now)

    def add_downtime(self, downtime: Downtime) -> None:
        self._at.since, self._at.met_since = downtime.move(self._at.since), None

    def announce(self, now: Now) -> None:
        self._published = None
        self.tick(now)

    def withhold(self, now: Now) -> None:
        self.context.set_points.clear()

    def tick(self, now: Now) -> None:
        if step := self._step():
            self.context.alarms.clear(self._lost, now)
            self._note_arrivals(step, now)
            if (following := self._next()) and (
                why := why_ended(step, self._at, self.context, now)
            ):
                self._enter(str(self._at.profile), following, None, now)
                message = f"Began step {following.name}, since {why}"
                self.context.send(Event(ts=now.ts, kind="phase", message=message, entered=now.ts))
        elif self.context.saved.running:
            cause = f"Step {self._at.step} of {self._at.profile} has left the config"
            if self._at.profile is None:
                cause = "This batch is in no step of a profile"
            self.context.alarms.set(
                self._lost, now, "high", cause, "Choose one with `fermwatch step`"
            )
        self._apply(now)
        self._publish(now)

    def _step(self) -> Step | None:
        steps = self._profiles.get(self._at.profile or "", ()) if self.context.saved.running else ()
        return next((step for step in steps if step.name == self._at.step), None)

    def _next(self) -> Step | None:
        if not (step := self._step()):
            return None
        steps = self._profiles[str(self._at.profile)]
        return next(iter(steps[steps.index(step) + 1 :]), None)

    def _enter(self, profile: str, step: Step, user: str | None, now: Now) -> None:
        context, at = self.context, self._at
        before = dict(context.set_points)
        at.earlier = {q: dict(context.facts.bounds(q)) for q in step.limits} if self._step() else {}
        at.moving = {q for q, level in step.set_points.items() if before.get(q) != level}
        starts = {
            q: _ramp_start(before.get(q), good_value(context, q), step.set_points[q])
            for q in at.moving
        }
        at.ramp_from = {q: start for q, start in starts.items() if start is not None}
        at.profile, at.step, at.user = profile, step.name, user
        at.since, at.met_since = now.steady, None
        self._apply(now)
        self._publish(now)

    def _note_arrivals(self, step: Step, now: Now) -> None:
        """A planned change is excused until the value has arrived, or its time is up."""
        at, elapsed = self._at, now.steady - self._at.since
        if elapsed >= step.ramp + step.settle:
            at.earlier, at.moving = {}, set()
        if elapsed < step.ramp:
            return
        for quantity in [*at.earlier, *at.moving]:
            if (value := good_value(self.context, quantity)) is None:
                continue
            target, own = step.set_points.get(quantity, value), self._bounds(step, quantity)
            known = QUANTITIES.get(quantity)
            margin = known.deadband if known and known.deadband else NEAR * abs(target)
            if abs(value - target) <= margin:
                at.moving.discard(quantity)
            # It must be well inside, or noise would carry it out again.
            around = value - margin, value + margin
            if not any(is_beyond(s, each, bound) for s, bound in own.items() for each in around):
                at.earlier.pop(quantity, None)

    def _bounds(self, step: Step, quantity: str) -> Bounds:
        limits = self.context.wiring.limits[quantity]
        baseline = self.context.facts.baseline(quantity)
        return bounds_of(limits, baseline) | step.limits.get(quantity, {})

    def _apply(self, now: Now | None) -> None:
        """With no time, only the limits: no set point is given before the first tick."""
        context, at, step = self.context, self._at, self._step()
        context.set_points.clear()
        context.targets.clear()
        if step is None:
            context.facts.plan({}, set())
            return
        context.targets.update(step.set_points)
        planned = {q: _wider(own, at.earlier.get(q, own)) for q, own in step.limits.items()}
        context.facts.plan(planned, at.moving | at.earlier.keys())
        if now is not None:
            done = min(max(now.steady - at.since, 0.0) / step.ramp, 1.0) if step.ramp else 1.0
            for quantity, target in step.set_points.items():
                start = at.ramp_from.get(quantity, target)
                context.set_points[quantity] = round(start + done * (target - start), 3)

    def _publish(self, now: Now) -> None:
        at, step = self._at, self._step()
        changing = sorted(at.moving | at.earlier.keys()) if step else []
        if (gist := (at.profile, step, at.since, changing)) == self._published:
            return
        self._published = gist
        message = ProfileStep(ts=now.ts, profiles=", ".join(self._profiles))
        if step and at.profile:
            wiring, following = self.context.wiring, self._next()
            message.profile, message.step, message.user = at.profile, step.name, at.user
            message.since = timestamp(now.wall_at(at.since))
            message.next = following.name if following else None
            message.ends = how_it_ends(step) if following else "with the batch"
            message.set_points = ", ".join(
                named_amount(q, v, wiring.unit(q)) for q, v in step.set_points.items()
            )
            message.changing = ", ".join(changing)
        self.context.send(message)


def _ramp_start(before: float | None, value: float | None, target: float) -> float | None:
    """A value that is part of the way there is not first driven back to the old set point."""
    if before is None or value is None:
        return value if before is None else before
    return min(max(value, min(before, target)), max(before, target))


def _wider(new: Bounds, old: Bounds) -> Bounds:
    """A limit that only the new step has waits until the value is there."""
    return {
        suffix: max(bound, old[suffix]) if suffix.startswith("high") else min(bound, old[suffix])
        for suffix, bound in new.items()
        if suffix in old
    }
