"""Publishes the verdict on stored yeast, and raises its two alarms."""

import math
from typing import get_args

from fermwatch.contract.messages import Fitness, Priority, Verdict, timestamp
from fermwatch.core.facts.past import Lot
from fermwatch.core.monitor import BatchChange, Context, Monitor, ResultChange
from fermwatch.core.now import Downtime, Now
from fermwatch.core.pitching.evidence import (
    DEAD_CELL_QUANTITIES,
    Evidence,
    Finding,
    percent_dead,
    valid_count,
)
from fermwatch.core.pitching.stable import StableRange, stable_range
from fermwatch.core.pitching.temperature import degree_hours
from fermwatch.core.pitching.verdict import Judgement, judge
from fermwatch.core.values import Present
from fermwatch_device.durations import DAY, HOUR, MINUTE, spoken

PERIOD = 5 * MINUTE  # between verdicts, while nothing that they rest on changes
BUSY_PERIOD = MINUTE  # the same, while a value is past a limit and the harm adds up
SHORTEST_VALID = 5.0  # real seconds, however fast a simulated plant runs
NOT_IN_USE = {"empty": "The vessel is empty", "cleaning": "It is being cleaned"}
FAULTY = Finding("unknown", "error", "An error in the node keeps it from judging all")


class PitchingMonitor(Monitor):
    """It saves nothing: the verdict follows from the vessel's facts."""

    name = "pitching"
    topics = ("verdict",)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        wiring = context.wiring
        self._rules = wiring.settings.pitching
        self._aged = context.alarms.declare("storage_age")
        self._condemned = context.alarms.declare("do_not_pitch")
        kept = [q for q in ("temperature", "ph", *DEAD_CELL_QUANTITIES) if q in wiring.sources]
        for quantity in kept:
            context.facts.keep(quantity)
        self.follows = list(dict.fromkeys([*kept, *wiring.settings.limits]))
        self._stable: dict[str, StableRange] = {}
        self._changes = -1  # as counted at the last verdict
        self._published: tuple[object, float] = None, 0.0  # its findings, and when
        self._due = -math.inf
        self.fitness: Fitness = "unknown"  # as last published

    def judge(self, now: Now) -> Judgement:
        return self._judge(self.context.facts.lots(now), now)

    def take_value(self, quantity: str, present: Present, now: Now) -> None:
        stable = self._stable.get(quantity)
        if stable is None or not stable.holds(present.estimate):
            self._due = -math.inf

    def tick(self, now: Now) -> None:
        if now.steady < self._due and self._changes == self._count_changes():
            return
        context, lots = self.context, self.context.facts.lots(now)
        judgement = self._judge(lots, now)
        if context.saved.state == "in_use":
            self._report_age(now)
            self._report_condemned(judgement, now)
        self._publish(judgement, lots, now)
        self._changes = self._count_changes()
        self._stable = {
            quantity: stable_range(quantity, present.estimate, context.facts, context.wiring)
            for quantity in self.follows
            if (present := context.values.present.get(quantity))
        }
        self._due = self._next_change(judgement, lots, now)

    def announce(self, now: Now) -> None:
        self._due, self._published = -math.inf, (None, 0.0)
        self.tick(now)

    def take_result(self, change: ResultChange, now: Now) -> None:
        self.announce(now)

    def change_batch(self, change: BatchChange, now: Now) -> None:
        if change.kind == "mended":  # it may be younger than it was said to be
            self._report_age(now, mended=True)
        self.announce(now)

    def add_downtime(self, downtime: Downtime) -> None:
        self._due = -math.inf

    def withhold(self, now: Now) -> None:
        self._due = -math.inf
        self._publish(Judgement("unknown", [FAULTY]), [], now)

    def _judge(self, lots: list[Lot], now: Now) -> Judgement:
        context, saved = self.context, self.context.saved
        if saved.state != "in_use":
            return Judgement("unknown", [Finding("unknown", saved.state, NOT_IN_USE[saved.state])])
        evidence = (
            Evidence(
                lot,
                context.wiring,
                context.values.present,
                context.alarms.records,
                saved.batch.generation if saved.batch else None,
                now.steady,
                valid_count(lot, self._rules, now.steady),
            )
            for lot in lots
        )
        return judge(evidence, [FAULTY] if context.failures.recent(now) else [])

    def _count_changes(self) -> int:
        context = self.context
        return context.alarms.changes + context.failures.count + context.facts.changes

    def _next_change(self, judgement: Judgement, lots: list[Lot], now: Now) -> float:
        """When time alone may change the verdict or an alarm."""
        period = PERIOD
        if not all(stable.within_limits for stable in self._stable.values()):
            period = PERIOD if judgement.fitness == "do_not_pitch" else BUSY_PERIOD
        elif self.context.alarms_only and not self.context.alarms.active(self._condemned):
            period = DAY
        rules = self._rules
        ages = rules.notice_age, rules.test_age, rules.max_age
        times = [lot.born + age for lot in lots for age in ages]
        times += [
            result.at + rules.count_valid + 1
            for lot in lots
            for result in lot.results(*DEAD_CELL_QUANTITIES)
        ]
        return min([now.steady + period, *(time for time in times if time > now.steady)])

    def _report_age(self, now: Now, mended: bool = False) -> None:
        """One alarm, which is raised again at a higher priority as the yeast gets older."""
        alarms, age = self.context.alarms, now.steady - self.context.saved.contents.born
        stages: list[tuple[float, Priority, str]] = [
            (self._rules.max_age, "high", "Do not pitch it: discard it"),
            (self._rules.test_age, "medium", "Count dead cells before pitching"),
            (self._rules.notice_age, "low", "Pitch it soon, if its verdict is fit"),
        ]
        stage = next((stage for stage in stages if age >= stage[0]), None)
        if not stage or (mended and stage[1] != alarms.records[self._aged].priority):
            alarms.clear(self._aged, now)
        if stage and self.context.saved.state == "in_use":
            message = f"The yeast has been stored for {spoken(age)}"
            alarms.set(self._aged, now, stage[1], message, stage[2])

    def _report_condemned(self, judgement: Judgement, now: Now) -> None:
        """Age alone is left to `storage_age`, which says the same at that moment."""
        against = [
            f for f in judgement.findings if f.fitness == "do_not_pitch" and f.subject != "age"
        ]
        if against:
            message = f"Do not pitch: {'; '.join(finding.reason for finding in against)}"
            action = "Discard this yeast. If an entry was a slip, mend or withdraw it"
            self.context.alarms.set(self._condemned, now, "high", message, action)
        else:
            self.context.alarms.clear(self._condemned, now)

    def _publish(self, judgement: Judgement, lots: list[Lot], now: Now) -> None:
        gist = [(finding.fitness, finding.subject) for finding in judgement.findings]
        published, when = self._published
        if gist == published and now.steady - when < PERIOD:
            return
        self._published, self.fitness = (gist, now.steady), judgement.fitness
        message = Verdict(
            ts=now.ts,
            verdict=judgement.fitness,
            verdict_code=get_args(Fitness).index(judgement.fitness),
            reasons=judgement.reasons,
            valid_until=timestamp(now.wall + max(2 * PERIOD / now.speed, SHORTEST_VALID)),
        )
        if lots and self.context.saved.state == "in_use":
            self._add_figures(message, lots, now)
        self.context.send(message)

    def _add_figures(self, message: Verdict, lots: list[Lot], now: Now) -> None:
        contents, limits = self.context.saved.contents, self.context.wiring.settings.limits
        if contents.age_known:
            message.age_hours = round((now.steady - contents.born) / HOUR, 2)
        if "temperature" in limits and (high := limits["temperature"].high) is not None:
            message.degree_hours = round(max(degree_hours(lot, high, lot.born) for lot in lots), 2)
        # After a top-up, only a result from the mixture speaks for all of it.
        newest = max(lots, key=lambda lot: lot.arrived)
        mixed = -math.inf if len(lots) == 1 else newest.arrived
        counts = [each for each in newest.results(*DEAD_CELL_QUANTITIES) if each.at >= mixed]
        if counts and now.steady - counts[-1].at <= self._rules.count_valid:
            message.dead_cells = percent_dead(counts[-1].quantity, counts[-1].value)
        if cells := [each for each in newest.results("slurry_cells") if each.at >= mixed]:
            message.slurry_cells = cells[-1].value
