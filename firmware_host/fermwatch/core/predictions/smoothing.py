"""Filters a spectral model's values over time: a Kalman filter on the level and its slope.

It counts in scans, and in units of the scan-to-scan noise, which it learns as it goes.
docs/methods/filter.md has the method.
"""

import math
from statistics import median

from fermwatch_device.durations import MINUTE

LONGEST_GAP = 5 * MINUTE  # scans that are further apart are neither held back nor blended
WARM_UP = 12  # scans from which the noise is first estimated
# Scans count as timed if three in four gaps are this close to the usual one, and it is this long.
PUNCTUAL, SHORTEST_PERIOD = 0.15, 1.5
NOISE_MEMORY = 40  # scans
MOST_LEARNT = 3  # times the noise so far: the most that one scan counts for
WANDER = 1e-4  # the variance by which the slope changes in a scan, while the filter keeps up
LAG_MEMORY = 6  # scans over which surprises of one sign add up
USUAL_LAG = 0.3  # of their mean. Past this, the filter hurries
MOST_WANDER = 4.0
JUMP = 4.0  # standard deviations of a surprise
HELD = 2  # scans for which a jump may still be a bubble, if they take no longer than LONGEST_GAP
# The next three are shares of the model's own standard error.
NEGLIGIBLE = 0.01  # less noise than this is left alone
LEAST_JUMP = 1.0
MOST_NOISE = 2.0  # more scatter than this is no noise of the model's: the samples really differ
_PER_BEND = 1.4826 / math.sqrt(6)  # the noise, by the median size of second differences
_PER_MEAN_BEND = math.sqrt(math.pi / 12)  # and by their mean size


class Smoother:
    held: int  # scans for which the level has been kept, in spite of a jump

    def __init__(self, only_if_timed: bool = True) -> None:
        """Spectra that come in a burst, or by hand, may be of different samples."""
        self._only_if_timed, self._time = only_if_timed, -math.inf
        self._last = self._before = 0.0  # the two latest values
        self._begin(0.0)

    def take(self, time: float, value: float, error: float) -> float:
        """The filtered value. `error` is the model's standard error for this one."""
        gap, self._time = time - self._time, time
        if gap > LONGEST_GAP or (self._period and self._has_lost_its_timer(gap, self._period)):
            self._begin(value)
            return value
        bend = abs(value - 2 * self._last + self._before)
        self._before, self._last = self._last, value
        if self._period is None:
            self._warm_up(gap, bend)
            self._restart(value, 0.0)
            return value
        if self._noise > MOST_NOISE * error or error <= 0:
            self._restart(value, 0.0)
        else:
            self._filter(value, error, gap)
        # A bubble or a step counts for no more than a large piece of noise.
        seen = min(_PER_MEAN_BEND * bend, MOST_LEARNT * self._noise + NEGLIGIBLE * error)
        self._noise += (seen - self._noise) / NOISE_MEMORY
        return self._level

    def _begin(self, value: float) -> None:
        self._first: list[tuple[float, float]] = []  # gaps and bends
        self._period: float | None = None  # until it has warmed up
        self._unpunctual = 0.0  # the share of the latest gaps
        self._noise, self._last, self._before = 0.0, value, value
        self._restart(value, 0.0)

    def _has_lost_its_timer(self, gap: float, period: float) -> bool:
        late = abs(gap - period) > PUNCTUAL * period
        self._unpunctual += (late - self._unpunctual) / WARM_UP
        return self._unpunctual > 1 / 2 or gap < PUNCTUAL * period

    def _warm_up(self, gap: float, bend: float) -> None:
        self._first.append((gap, bend))
        if len(self._first) < WARM_UP:
            return
        gaps, bends = zip(*self._first, strict=True)
        self._first = []
        self._noise, period = _PER_BEND * median(bends), median(gaps)
        punctual = sum(abs(each - period) <= PUNCTUAL * period for each in gaps)
        if not self._only_if_timed:
            self._period = 0.0
        elif period >= SHORTEST_PERIOD and punctual >= 3 / 4 * WARM_UP:
            self._period = period

    def _restart(self, level: float, slope: float) -> None:
        self._level, self._slope, self._lag = level, slope, 0.0
        self._covariance = 1.0, 0.0, 1.0  # of the level, of both, and of the slope
        self._still_moving = False  # after a jump that lasted, until a scan is as expected
        self.held = 0

    def _filter(self, value: float, error: float, gap: float) -> None:
        noise = max(self._noise, 1e-3 * NEGLIGIBLE * error)
        # The filter follows faster while it lags, and almost at once if there is next to no noise.
        wander = WANDER * (1 + (self._lag / USUAL_LAG) ** 6) + (NEGLIGIBLE * error / noise) ** 8
        level_var, both, slope_var = self._covariance
        level_var += 2 * both + slope_var + wander
        both += slope_var
        slope_var += min(wander, MOST_WANDER)
        self._level += self._slope
        surprise, spread = value - self._level, noise * math.sqrt(1 + min(level_var, MOST_WANDER))
        if abs(surprise) > max(JUMP * spread, LEAST_JUMP * error):
            self._covariance = level_var, both, slope_var
            self.held += 1
            if self._still_moving or self.held > HELD or self.held * gap > LONGEST_GAP:
                self._restart(value, self._slope)
                self._still_moving = True
            return
        gain, slope_gain = level_var / (1 + level_var), both / (1 + level_var)
        self._level += gain * surprise
        self._slope += slope_gain * surprise
        self._covariance = gain, slope_gain, slope_var - slope_gain * both
        self._lag += (surprise / spread - self._lag) / LAG_MEMORY
        self.held, self._still_moving = 0, False
