"""A new batch may be above its high limit, for as long as it is on course to be cold in time.

First the vessel fills, and the probe may show anything. Then a straight line runs from the level
that it has reached down to the limit, and the batch must stay under it. The line is drawn again
whenever that lowers it, so room air on the probe earns no lasting excuse.
"""

import math

from msgspec import Struct, field

from fermwatch.config.vessel import Limits
from fermwatch.core.delay import Delay
from fermwatch_device.durations import MINUTE

# These four count in the limit's `delay`, which is ten minutes for storage.
FILLING = 6
RECENT = 3  # the line starts at the highest level of this time, which spans a compressor's cycle
COLD_FOR = 3  # after this long under the limit, the cool-down is over for good
FOUND_COLD_FOR = 0.5  # the same, for contents that were cold when the node first saw them
AT_ONCE = 2 * MINUTE  # after the first value, by when such contents must have shown cold
PROGRESS = 0.2  # by which a batch must have cooled as its filling ends


class CoolDown(Struct):
    """Its times are ages of the batch, in seconds."""

    ended: float | None = None
    failed: bool = False  # then nothing is excused
    first: float | None = None  # the age at the first value
    last: tuple[float, float] | None = None  # age and value
    recent: list[tuple[float, float]] = []  # the highest level of each minute
    line: tuple[float, float] | None = None  # the age and level at which it starts
    cold_since: float | None = None
    behind: Delay = field(default_factory=Delay)

    def allowed(self, limits: Limits, age: float, deadline: float) -> float:
        """The level up to which the high limits are lifted."""
        if self.ended is not None or limits.high is None or age >= deadline:
            return -math.inf
        most = math.inf if limits.cool_down_from is None else limits.cool_down_from
        if self.line is None:
            return most
        start, level = self.line
        return min(most, level + (limits.high - level) * (age - start) / (deadline - start))

    def take(self, limits: Limits, age: float, value: float, deadline: float, found: bool) -> None:
        if self.ended is not None or (high := limits.high) is None:
            return
        last_age, last_value = self.last or (age, value)
        level = min(value, last_value)  # so that a lone spike counts for nothing
        self.last = age, value
        if age >= deadline:
            self._end(deadline, failed=level > high + (limits.deadband or 0.0))
            return
        if self.first is None:
            self.first = age
        self._remember(age, level, RECENT * limits.delay)
        if age >= self.first + FILLING * limits.delay:
            highest = max(level for _, level in self.recent)
            if self.line is None:
                self.line = age, highest - PROGRESS
            elif highest < self.allowed(limits, age, deadline):
                self.line = age, highest
        behind = value >= max(high, self.allowed(limits, age, deadline))
        if self.behind.passed(behind, age - last_age, limits.delay):
            self._end(age, failed=True)
        elif level >= high:
            self.cold_since = None
        else:
            self.cold_since = age if self.cold_since is None else self.cold_since
            found_cold = found and self.cold_since - self.first <= AT_ONCE
            if age - self.cold_since >= (FOUND_COLD_FOR if found_cold else COLD_FOR) * limits.delay:
                self._end(age, failed=False)

    def _remember(self, age: float, level: float, span: float) -> None:
        if self.recent and age - self.recent[-1][0] < min(MINUTE, span):
            self.recent[-1] = self.recent[-1][0], max(level, self.recent[-1][1])
        else:
            self.recent = [*(each for each in self.recent if age - each[0] < span), (age, level)]

    def _end(self, age: float, failed: bool) -> None:
        self.ended, self.failed, self.recent = age, failed, []
