"""Yeast as a crop: where it has been, and what it went through there. Times are steady."""

from typing import Literal

from msgspec import Struct

from fermwatch.core.facts import trace
from fermwatch.core.facts.baseline import Bounds
from fermwatch.core.facts.trace import Exposure, RunningTotal, Span
from fermwatch.core.now import Downtime
from fermwatch_device.durations import MINUTE

NEARBY = 30 * MINUTE  # before and after a sample, in which its probe must have agreed with it
SAME_COUNT = 5.0  # seconds
AGREES = 2.0  # kelvin, by which slurry that is cooling may be warmer than its probe


class LabResult(Struct):
    id: str
    quantity: str
    value: float
    at: float  # when the sample was drawn
    entered: float
    ts: str = ""  # `at`, as its event gives it

    def is_same(self, other: "LabResult | None") -> bool:
        """A count from saved state of format 1 has no id, and is known by its time."""
        if other is None:
            return False
        return self.id == other.id if self.id else abs(self.at - other.at) < SAME_COUNT


class Doubt(Struct):
    """Something that only a count of dead cells from a later sample can settle."""

    at: float
    reason: str


class Course(Struct):
    """One quantity during one stay."""

    spans: list[Span] = []
    bounds: Bounds = {}
    baseline: float | None = None
    learnt: bool = False  # the probe gave the baseline, not the user or the lab
    entered: float | None = None  # when the probe first gave a value that can be a baseline
    excused_until: float | None = None  # the end of the filling or the cool-down

    def excuses(self, result: LabResult) -> bool:
        """Whether a high result is from a cool-down, in which the probe showed as much."""
        if self.excused_until is None or result.at > self.excused_until:
            return False
        seen = trace.exposure(self.spans, result.at - NEARBY, result.at + NEARBY)
        return any(level >= result.value - AGREES for level in seen)


class Stay(Struct):
    """The time that yeast spent in one vessel."""

    vessel: str
    start: float
    end: float
    courses: dict[str, Course] = {}
    results: list[LabResult] = []

    def exposure(self, quantity: str, since: float, excused: bool = True) -> Exposure:
        """With `excused` false, the filling and the cool-down are left out."""
        course = self.courses.get(quantity)
        if course is None:
            return {}
        if not excused and course.excused_until is not None:
            since = max(since, course.excused_until)
        return self._add_up(quantity, max(since, self.start))

    def _add_up(self, quantity: str, since: float) -> Exposure:
        return trace.exposure(self.courses[quantity].spans, since, self.end)


class PresentStay(Stay):
    """One that is still going on, and so is asked the same questions again. It is never saved."""

    totals: dict[tuple[str, float], RunningTotal] = {}  # by quantity and start

    def _add_up(self, quantity: str, since: float) -> Exposure:
        total = self.totals.setdefault((quantity, since), RunningTotal(since))
        return total.exposure(self.courses[quantity].spans, self.end)


class Lot(Struct):
    """Yeast with one past. A vessel holds several after a top-up."""

    born: float  # its harvest; or, if that is not known, the earliest that is known of it
    arrived: float  # in the present vessel
    # "pending": the node was off, and will know for how long once its clock is set.
    age: Literal["known", "undated", "pending", "lost"] = "known"
    origin: str | None = None  # the id of the batch whose start is `born`
    stays: list[Stay] = []  # in earlier vessels
    doubts: list[Doubt] = []
    cone: Stay | None = None  # its last day in the fermenter, of which only counts are kept

    @property
    def places(self) -> list[Stay]:
        return [self.cone, *self.stays] if self.cone else self.stays

    def exposure(self, quantity: str, since: float, excused: bool = True) -> Exposure:
        since = max(since, self.born)
        return trace.combined(stay.exposure(quantity, since, excused) for stay in self.stays)

    def results(self, *quantities: str) -> list[LabResult]:
        """Oldest first."""
        found = (result for stay in self.stays for result in stay.results)
        return sorted((r for r in found if r.quantity in quantities), key=lambda r: r.at)

    def add_downtime(self, downtime: Downtime) -> None:
        self.born, self.arrived = downtime.move(self.born), downtime.move(self.arrived)
        for doubt in self.doubts:
            doubt.at = downtime.move(doubt.at)
        for stay in self.places:
            stay.start, stay.end = downtime.move(stay.start), downtime.move(stay.end)
            for result in stay.results:
                result.at = downtime.move(result.at)
            for course in stay.courses.values():
                trace.add_downtime(course.spans, downtime)
                if course.entered is not None:
                    course.entered = downtime.move(course.entered)
                if course.excused_until is not None:
                    course.excused_until = downtime.move(course.excused_until)
