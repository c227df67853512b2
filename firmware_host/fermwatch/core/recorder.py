"""Keeps a vessel's facts, and works out from them what its limits are at present."""

import math

from msgspec.structs import replace

from fermwatch.config.vessel import Limits
from fermwatch.core.facts import trace
from fermwatch.core.facts.baseline import (
    Baseline,
    Bounds,
    bounds_of,
    can_be_baseline,
    is_beyond,
    lowest_credible,
)
from fermwatch.core.facts.cool_down import FILLING, CoolDown
from fermwatch.core.facts.past import Course, LabResult, Lot, PresentStay
from fermwatch.core.facts.trace import Band, RunningTotal, Trace
from fermwatch.core.now import Downtime, Now
from fermwatch.core.saved import SavedVessel
from fermwatch.core.values import Present
from fermwatch.core.wiring import Wiring
from fermwatch_device.durations import DAY
from fermwatch_device.status import OFF_SPEC

SAME_TIME = 1.0  # seconds by which a sample may precede the batch that it is entered with
MAX_RESULTS = 200  # of each quantity. The history keeps them all
MAX_TOTALS = 50  # most are of the last few minutes, and are never asked for again
_NO_LIMITS = Limits()
_NO_BAND: Band = math.inf, -math.inf


class Facts:
    def __init__(self, vessel: str, wiring: Wiring, saved: SavedVessel) -> None:
        self._vessel, self._wiring, self._saved = vessel, wiring, saved
        self._usual: dict[str, Band] = {}  # for each quantity that has a trace
        self._bounds: dict[str, Bounds] = {}
        self._lowest: dict[tuple[str, bool], float] = {}
        self._learnt: set[str] = set()  # quantities whose cool-down and baseline are settled
        self._planned: dict[str, Bounds] = {}
        self._totals: dict[tuple[str, float], RunningTotal] = {}  # void once a trace is rewritten
        self.changing: set[str] = set()
        self.changes = 0  # a count, by which a monitor knows that limits or excuses have changed
        for quantity, limits in wiring.settings.limits.items():
            if limits.cool_down or _has_rise(limits):
                self.keep(quantity)

    def keep(self, quantity: str) -> None:
        """Has a quantity's course recorded."""
        limits = self._wiring.limits.get(quantity, _NO_LIMITS)
        if limits.high is None or _has_rise(limits):
            self._usual[quantity] = _NO_BAND
        else:
            self._usual[quantity] = -math.inf if limits.low is None else limits.low, limits.high
        self._saved.traces.setdefault(quantity, Trace())

    def take_value(self, quantity: str, present: Present, now: Now) -> None:
        """The course is recorded in any state, since a batch may be entered after its start."""
        if (usual := self._usual.get(quantity)) is None:
            return
        value, saved = present.estimate.value, self._saved
        doubtful = present.estimate.status is OFF_SPEC
        if doubtful and value is not None and not self._is_bad_news(quantity, value):
            value = None
        saved.traces[quantity].add(quantity, now.steady, value, present.expires, usual)
        if value is not None and saved.state == "in_use" and quantity not in self._learnt:
            self._learn(quantity, now.steady - saved.contents.started, value)

    def retract(self, quantity: str, value: float, since: float) -> None:
        """The probe has been stuck at `value`. Good news from that time is no evidence."""
        if quantity in self._usual and not self._is_bad_news(quantity, value):
            self._saved.traces[quantity].erase_since(since)
            self._totals.clear()

    def revise_results(self, removed: LabResult | None, added: LabResult | None) -> None:
        results = [result for result in self._saved.results if not result.is_same(removed)]
        if added:
            results = sorted([*results, added], key=lambda result: result.at)
            alike = [result for result in results if result.quantity == added.quantity]
            if len(alike) > MAX_RESULTS:
                results.remove(alike[0])
        self._saved.results = results
        self._changed()

    def revise_past(self, vessel: str, removed: LabResult | None, added: LabResult | None) -> bool:
        """Whether the result is from a stay of this yeast in an earlier vessel."""
        changed = False
        for stay in (stay for lot in self._saved.contents.lots for stay in lot.places):
            if stay.vessel == vessel:
                results = [result for result in stay.results if not result.is_same(removed)]
                if added and stay.start - SAME_TIME < added.at <= stay.end:
                    results.append(replace(added))
                changed |= results != stay.results
                stay.results = results
        return changed

    def results(self, *quantities: str) -> list[LabResult]:
        """Those of the present contents, oldest first."""
        found = (result for result in self._saved.results if self.is_of_contents(result.at))
        return [result for result in found if not quantities or result.quantity in quantities]

    def is_of_contents(self, sampled: float) -> bool:
        contents = self._saved.contents
        after_emptying = contents.emptied is None or sampled > contents.emptied
        return after_emptying and sampled > contents.started - SAME_TIME

    def baseline(self, quantity: str) -> float | None:
        """As given or learnt; failing that, the first lab result that can be one."""
        known = self._saved.contents.baselines.get(quantity)
        if known and known.value is not None:
            return known.value
        limits = self._wiring.limits.get(quantity, _NO_LIMITS)
        values = (result.value for result in self.results(quantity)) if _has_rise(limits) else ()
        return next((value for value in values if can_be_baseline(limits, value)), None)

    def bounds(self, quantity: str) -> Bounds:
        if (bounds := self._bounds.get(quantity)) is None:
            limits = self._wiring.limits.get(quantity, _NO_LIMITS)
            bounds = self._bounds[quantity] = bounds_of(limits, self.baseline(quantity))
            bounds |= self._planned.get(quantity, {})
        return bounds

    def lowest_credible(self, quantity: str, in_acid: bool) -> float:
        if (lowest := self._lowest.get((quantity, in_acid))) is None:
            limits = self._wiring.limits.get(quantity, _NO_LIMITS)
            lowest = lowest_credible(limits, self.baseline(quantity), in_acid)
            self._lowest[quantity, in_acid] = lowest
        return lowest

    def plan(self, limits: dict[str, Bounds], changing: set[str]) -> None:
        """A profile's limits go over the vessel's own. `changing` quantities are meant to move."""
        self.changing = changing
        if limits != self._planned:
            self._planned = limits
            self._changed()

    def allowance(self, quantity: str, now: Now) -> float:
        """The level up to which the high limits are lifted, while a vessel fills or cools down."""
        contents, limits = self._saved.contents, self._wiring.limits[quantity]
        age = now.steady - contents.started
        if cool_down := contents.cool_downs.get(quantity):
            return cool_down.allowed(limits, age, self._deadline(limits))
        baseline = contents.baselines.get(quantity)
        if baseline and baseline.entered is None and age < self._rinsed(baseline, limits):
            return math.inf
        return -math.inf

    def was_cooling_down(self, result: LabResult, now: Now) -> bool:
        """Whether a cool-down excuses this result for being above a high limit."""
        contents, limits = self._saved.contents, self._wiring.limits[result.quantity]
        cool_down = contents.cool_downs.get(result.quantity)
        if not cool_down or cool_down.failed or result.value >= (limits.cool_down_from or math.inf):
            return False
        return self._course(result.quantity, now).excuses(result)

    def lots(self, now: Now) -> list[Lot]:
        """Each lot of the contents, whose last stay is the one in this vessel. Do not keep them."""
        courses = {q: self._course(q, now) for q in (*self._wiring.limits, *self._usual)}
        results, lots = self.results(), []
        for lot in self._saved.contents.lots:
            own = [result for result in results if result.at > lot.arrived - SAME_TIME]
            here = PresentStay(self._vessel, lot.arrived, now.steady, courses, own, self._totals)
            lots.append(replace(lot, stays=[*lot.stays, here]))
        return lots

    def relearn(self, given: dict[str, float], now: Now) -> None:
        """Works out cool-downs and baselines from the record, for a start that is new or mended."""
        contents = self._saved.contents
        contents.cool_downs, self._learnt = {}, set()
        contents.baselines = {q: Baseline(value, given=True) for q, value in given.items()}
        self._changed()
        for quantity in self._usual:
            spans, start = self._saved.traces[quantity].spans, contents.started
            # Both are settled a day after the record begins.
            first = next((time for time, _ in trace.by_minute(spans, start, now.steady)), start)
            limits = self._wiring.limits.get(quantity, _NO_LIMITS)
            for time, level in trace.by_minute(spans, start, first + limits.cool_down + DAY):
                self._learn(quantity, time - start, level)

    def tidy(self, now: Now) -> None:
        """Keeps the contents' own past, and enough before it for a batch to be back-dated into."""
        saved, contents = self._saved, self._saved.contents
        keep_from = now.steady - self._wiring.settings.pitching.max_age - DAY
        if saved.running:
            keep_from = min(keep_from, contents.started)
        saved.results = [r for r in saved.results if r.at >= min(keep_from, contents.started - DAY)]
        marks = [lot.arrived for lot in contents.lots] + [result.at for result in saved.results]
        marks += [contents.started + (each.ended or 0.0) for each in contents.cool_downs.values()]
        for each in saved.traces.values():
            spans = len(each.spans)
            each.tidy(keep_from, marks)
            if len(each.spans) < spans:
                self._totals.clear()
        if len(self._totals) > MAX_TOTALS:
            self._totals.clear()

    def add_downtime(self, downtime: Downtime) -> None:
        saved, contents = self._saved, self._saved.contents
        for each in saved.traces.values():
            trace.add_downtime(each.spans, downtime)
        self._totals.clear()
        for result in saved.results:
            if result.entered < downtime.boot:
                result.at, result.entered = downtime.move(result.at), downtime.move(result.entered)
        if contents.emptied is not None:
            contents.emptied = downtime.move(contents.emptied)
        if contents.ended is not None:
            contents.ended = downtime.move(contents.ended)
        entered_before = contents.since < downtime.boot
        if entered_before:
            contents.started = downtime.move(contents.started)
        for lot in contents.lots:
            if entered_before or lot.stays:
                lot.add_downtime(downtime)
            if lot.age == "pending":
                lot.age = "known"

    def _changed(self) -> None:
        self._bounds.clear()
        self._lowest.clear()
        self.changes += 1

    def _learn(self, quantity: str, age: float, value: float) -> None:
        contents, limits = self._saved.contents, self._wiring.limits.get(quantity, _NO_LIMITS)
        if limits.cool_down and limits.high is not None:
            if quantity not in contents.cool_downs:
                contents.cool_downs[quantity] = CoolDown()
            if (cool_down := contents.cool_downs[quantity]).ended is None:
                cool_down.take(limits, age, value, self._deadline(limits), contents.found)
                if cool_down.ended is not None:
                    self._changed()
        if _has_rise(limits):
            if quantity not in contents.baselines:
                contents.baselines[quantity] = Baseline()
            baseline = contents.baselines[quantity]
            before = baseline.value
            baseline.take(limits, age, value)
            if baseline.value != before:
                self._changed()
        if age > limits.cool_down + DAY and (not _has_rise(limits) or baseline.is_settled(age)):
            self._learnt.add(quantity)

    def _course(self, quantity: str, now: Now) -> Course:
        contents, limits = self._saved.contents, self._wiring.limits.get(quantity, _NO_LIMITS)
        course = Course([], self.bounds(quantity), self.baseline(quantity))
        if quantity in self._usual:
            course.spans = self._saved.traces[quantity].until(quantity, now.steady)
        if baseline := contents.baselines.get(quantity):
            course.excused_until = contents.started + self._rinsed(baseline, limits)
            course.learnt = baseline.value is not None and not baseline.given
            if baseline.entered is not None:
                course.entered = contents.started + baseline.entered
        if (cool_down := contents.cool_downs.get(quantity)) and not cool_down.failed:
            until = self._deadline(limits) if cool_down.ended is None else cool_down.ended
            course.excused_until = min(contents.started + until, now.steady)
        return course

    def _deadline(self, limits: Limits) -> float:
        """The age by which the contents must be cold."""
        if self._saved.contents.arrived_cold:
            return min(limits.cool_down, FILLING * limits.delay)
        return limits.cool_down

    @staticmethod
    def _rinsed(baseline: Baseline, limits: Limits) -> float:
        """The age up to which the probe may have been in rinse water."""
        if baseline.first is None:
            return 0.0
        filled = baseline.first + FILLING * limits.delay
        return filled if baseline.entered is None else min(baseline.entered, filled)

    def _is_bad_news(self, quantity: str, value: float) -> bool:
        return any(is_beyond(suffix, value, b) for suffix, b in self.bounds(quantity).items())


def _has_rise(limits: Limits) -> bool:
    return limits.rise is not None or limits.rise_high is not None
