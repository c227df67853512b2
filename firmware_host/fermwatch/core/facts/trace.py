"""The course of one quantity in brief: for each span of time, the seconds spent at each level.

A span lasts a minute, and goes on for longer while nothing is lost by that. So a quiet week takes
a few dozen spans, and an excursion is still known to the minute. No limit is applied here.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from msgspec import Struct

from fermwatch.core.now import Downtime
from fermwatch_device.durations import HOUR, MINUTE

Exposure = dict[float, float]
"""The seconds spent at each level."""

Band = tuple[float, float]

LONGEST_SPAN = 3 * HOUR
MAX_SPANS = 800  # past this, old ones are joined whatever they hold
_JOINABLE = MAX_SPANS - 60  # an even number, which spares the latest hour
_OPEN = 2  # spans that may still change: the last, and that of the latest reading
LONGEST_SPIKE = 2 * MINUTE  # a lone reading that stands for longer is not taken for a spike
_LEVELS_PER_UNIT = {"temperature": 10, "ph": 100}  # other quantities get three digits
_SPREAD = {"temperature": 0.3, "ph": 0.15}  # how far apart the levels of one span may be
_OTHER_SPREAD = 0.02  # of the level, for any other quantity


class Span(Struct, array_like=True):
    start: float
    end: float
    seconds: Exposure


class _Latest(Struct, array_like=True, gc=False):
    """A reading stands until the next one, or until it expires."""

    time: float
    expires: float
    value: float
    before: float | None


class Trace(Struct):
    spans: list[Span] = []
    latest: _Latest | None = None

    def add(
        self, quantity: str, time: float, value: float | None, expires: float, usual: Band
    ) -> None:
        """A `value` of None begins a gap. Within `usual`, a level's exact time does not matter."""
        latest = self.latest
        if latest and time > latest.time:
            held = latest.value
            brief = time - latest.time <= LONGEST_SPIKE
            if brief and value is not None and latest.before is not None:
                held = _middle(latest.before, held, value)
            end = time if time <= latest.expires else latest.expires
            self._extend(quantity, latest.time, end, _level(quantity, held), usual)
        before = latest.value if latest else None
        self.latest = None if value is None else _Latest(time, expires, value, before)

    def until(self, quantity: str, now: float) -> list[Span]:
        """The spans, with the latest reading standing until now."""
        if not (latest := self.latest) or now <= latest.time:
            return self.spans
        end = min(now, latest.expires)
        held = Span(latest.time, end, {_level(quantity, latest.value): end - latest.time})
        return [*self.spans, held]

    def erase_since(self, time: float) -> None:
        self.spans, self.latest = clipped(self.spans, -math.inf, time), None

    def tidy(self, keep_from: float, marks: Sequence[float]) -> None:
        """Forgets what is old. No span is joined across one of the times in `marks`."""
        del self.spans[: bisect_right(self.spans, keep_from, key=attrgetter("end"))]
        if len(self.spans) <= MAX_SPANS:
            return
        older, joined = iter(self.spans[:_JOINABLE]), []
        longest = 4 * (self.spans[-1].end - self.spans[0].start) / MAX_SPANS
        for first, second in zip(older, older, strict=True):
            crosses = any(first.start < mark < second.end for mark in marks)
            if crosses or second.end - first.start > longest:
                joined += [first, second]
            else:
                _join(first, second)
                joined.append(first)
        self.spans[:_JOINABLE] = joined

    def _extend(self, quantity: str, start: float, end: float, level: float, usual: Band) -> None:
        if self.spans:
            last = self.spans[-1]
            if last.end == start and _has_room(last, quantity, end, level, usual):
                last.end = end
                last.seconds[level] = last.seconds.get(level, 0.0) + end - start
                return
            last.seconds = {each: round(seconds, 2) for each, seconds in last.seconds.items()}
        self.spans.append(Span(start, end, {level: end - start}))


def exposure(spans: Sequence[Span], start: float, end: float) -> Exposure:
    """A span that lies partly in this time counts in proportion."""
    total: Exposure = {}
    for span, share in _overlapping(spans, start, end):
        for level, seconds in span.seconds.items():
            total[level] = total.get(level, 0.0) + share * seconds
    return total


class RunningTotal:
    """`exposure` from one start, for a trace that grows. It adds up each closed span only once."""

    def __init__(self, start: float) -> None:
        self._start, self._until = start, start
        self._total: Exposure = {}

    def exposure(self, spans: Sequence[Span], end: float) -> Exposure:
        if end < self._until:
            return exposure(spans, self._start, end)
        closed = spans[-_OPEN - 1].end if len(spans) > _OPEN else -math.inf
        if self._until < closed <= end:
            self._total = combined([self._total, exposure(spans, self._until, closed)])
            self._until = closed
        return combined([self._total, exposure(spans, self._until, end)])


def combined(parts: Iterable[Exposure]) -> Exposure:
    total: Exposure = {}
    for part in parts:
        for level, seconds in part.items():
            total[level] = total.get(level, 0.0) + seconds
    return total


def seconds_between(found: Exposure, low: float = -math.inf, high: float = math.inf) -> float:
    """Both ends count."""
    return sum(seconds for level, seconds in found.items() if low <= level <= high)


def median_level(found: Exposure) -> float | None:
    left = sum(found.values()) / 2
    for level in sorted(found):
        left -= found[level]
        if left <= 0:
            return level
    return None


def last_recorded(spans: Sequence[Span], start: float, end: float, over: float) -> Exposure:
    """The last `over` seconds up to where the record between these times ends."""
    ends = [min(span.end, end) for span, _ in _overlapping(spans, start, end)]
    return exposure(spans, max(start, ends[-1] - over), ends[-1]) if ends else {}


def by_minute(spans: Sequence[Span], start: float, end: float) -> Iterator[tuple[float, float]]:
    """Times and levels, as a probe that is read once a minute would have given them."""
    for span, _ in _overlapping(spans, start, end):
        level, time = median_level(span.seconds), max(span.start, start)
        while level is not None and time < min(span.end, end):
            yield time, level
            time += MINUTE


def clipped(spans: Sequence[Span], start: float, end: float) -> list[Span]:
    """A copy of what lies between these times."""
    return [
        Span(
            max(span.start, start),
            min(span.end, end),
            {level: share * seconds for level, seconds in span.seconds.items()},
        )
        for span, share in _overlapping(spans, start, end)
    ]


def add_downtime(spans: Iterable[Span], downtime: Downtime) -> None:
    for span in spans:
        span.start, span.end = downtime.move(span.start), downtime.move(span.end)


def _middle(a: float, b: float, c: float) -> float:
    """The median, in a third of the time that sorting takes."""
    if a > b:
        a, b = b, a
    return a if c < a else b if c > b else c


def _level(quantity: str, value: float) -> float:
    levels = _LEVELS_PER_UNIT.get(quantity)
    return round(value * levels) / levels if levels else float(f"{value:.3g}")


def _overlapping(spans: Sequence[Span], start: float, end: float) -> Iterator[tuple[Span, float]]:
    """Each span between these times, and the share of it that is."""
    for index in range(bisect_right(spans, start, key=attrgetter("end")), len(spans)):
        span = spans[index]
        if span.start >= end:
            return
        if start <= span.start < span.end <= end:
            yield span, 1.0
        elif (inside := min(span.end, end) - max(span.start, start)) > 0:
            yield span, inside / (span.end - span.start)


def _has_room(span: Span, quantity: str, end: float, level: float, usual: Band) -> bool:
    """Whether the span can go on until `end`, at this level."""
    if end - span.start > LONGEST_SPAN:
        return False
    if end - span.start <= MINUTE:
        return True
    if level in span.seconds and span.end - span.start > MINUTE:
        return True  # its levels were found alike when it outgrew a minute
    least, most = min(level, *span.seconds), max(level, *span.seconds)
    spread = _SPREAD.get(quantity) or _OTHER_SPREAD * abs(level)
    return most - least <= spread or (usual[0] < least and most < usual[1])


def _join(first: Span, second: Span) -> None:
    first.end = second.end
    for level, seconds in second.seconds.items():
        first.seconds[level] = round(first.seconds.get(level, 0.0) + seconds, 2)
