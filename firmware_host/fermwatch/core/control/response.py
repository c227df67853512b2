"""Learns how a vessel's temperature answers its outputs. docs/methods/control.md has the method.

The temperature drifts by itself, and each output adds a rate that arrives after a lag. There is
one Kalman filter for each choice of lags, and the one that has predicted best is believed.
Times are in hours here.
"""

import math
from itertools import product

import numpy as np
from msgspec import Struct

from fermwatch_device.durations import HOUR
from fermwatch_device.samples import Floats

LAGS = np.array([1, 2, 3.5, 6, 10, 16, 25, 40, 64]) / 60
STAGES = (0.75, 0.25)  # the shares of a lag: a jacket or the air, and then mixing and the probe
SHORTEST_STEP = 20 / HOUR  # quicker samples are averaged
LONGEST_STEP = 1.0  # after such a gap, the temperature and its drift are learnt anew
MEMORY = 24.0  # for which a filter's errors count against it
LEAST_NOISE = 0.01  # K
NOISE_SAMPLES = 100
JUMP = 1.0  # K from its prediction, past which a sample shows a filling or a moved probe

# Standard deviations: at the start, and of the change in an hour.
FIRST_DRIFT, FIRST_GAIN = 0.5, 5.0  # K/h
LEVEL_WANDER, DRIFT_WANDER = 0.02, 0.02  # K and K/h
GAIN_WANDER = 0.02  # a share of the gain
LEAST_GAIN = 0.5  # K/h, so that a gain which has been learnt as nothing can come back
SURE = 4.0  # standard deviations by which a gain must be above zero

LEVEL, DRIFT, GAINS = 0, 1, slice(2, None)


class Learnt(Struct):
    """What outlasts a restart. The lists have an entry for each output."""

    gains: list[float] = []  # K/h when it is fully on
    variances: list[float] = []
    drift: float = 0.0  # K/h with all outputs off
    noise: float = 0.03**2  # the variance of a sample
    costs: list[float] = []  # of each filter: its negative log likelihood


class Response:
    def __init__(self, signs: list[int], learnt: Learnt) -> None:
        """`signs` has +1 for an output that warms, and -1 for one that cools."""
        self._signs, self._learnt, count = np.array(signs), learnt, len(signs)
        self._lags: Floats = np.array(list(product(LAGS, repeat=count)), np.float64)
        filters = len(self._lags)
        if (len(learnt.gains), len(learnt.variances), len(learnt.costs)) != (count, count, filters):
            learnt.gains, learnt.variances = [0.0] * count, [FIRST_GAIN**2] * count
            learnt.costs = [0.0] * filters
        self._means = np.tile([0.0, learnt.drift, *learnt.gains], (filters, 1))
        spread = np.diag([JUMP**2, FIRST_DRIFT**2, *learnt.variances])
        self._covariances = np.tile(spread, (filters, 1, 1))
        self._costs = np.array(learnt.costs)
        self._stages = np.zeros((len(STAGES), filters, count))  # the level that each has reached
        self._best = int(self._costs.argmin())
        self.lags: list[float] = self._lags[self._best].tolist()
        self._elapsed, self._driven = 0.0, [0.0] * count  # since the last step
        self._samples: list[float] = []
        self._recent: list[float] = []  # the values of the last steps
        self._settling = math.nan

    @property
    def drift(self) -> float:
        return self._learnt.drift

    def gain(self, output: int) -> float | None:
        """None until it is sure that the output works."""
        gain, variance = self._learnt.gains[output], self._learnt.variances[output]
        return gain if gain > SURE * math.sqrt(variance) else None

    @property
    def noise(self) -> float:
        return math.sqrt(self._learnt.noise)

    def advance(self, seconds: float, levels: list[float]) -> None:
        """Time has passed, with the outputs at these levels from 0 to 1."""
        hours = seconds / HOUR
        self._elapsed += hours
        self._driven = [so_far + hours * x for so_far, x in zip(self._driven, levels, strict=True)]

    def observe(self, value: float) -> None:
        self._samples.append(value)
        if self._recent and self._elapsed < SHORTEST_STEP:
            return
        value, hours = sum(self._samples) / len(self._samples), max(self._elapsed, SHORTEST_STEP)
        self._predict(hours, self._delivered(hours))
        surprise = abs(value - self._means[self._best, LEVEL])
        if not self._recent or hours > LONGEST_STEP or surprise > JUMP:
            self._start_again(value)
        else:
            self._correct(value, hours)
        self._samples, self._elapsed, self._driven = [], 0.0, [0.0] * len(self._driven)
        self._summarise()

    def heading_for(self, output: int) -> float:
        """The temperature one lag of this output from now, once all that is under way is felt."""
        rates = zip(self._signs.tolist(), self._learnt.gains, self._driven, strict=True)
        since = sum(sign * max(gain, 0.0) * driven for sign, gain, driven in rates)
        return float(self._settling + since + self.drift * (self._elapsed + self.lags[output]))

    def _delivered(self, hours: float) -> np.ndarray:
        """For how many hours of this step each output was felt in full."""
        flow = np.array(self._driven) / hours
        for stage, share in zip(self._stages, STAGES, strict=True):
            lag = share * self._lags
            change = (flow - stage) * -np.expm1(-hours / lag)
            stage += change
            flow = flow - change * lag / hours
        return np.asarray(flow * hours)

    def _predict(self, hours: float, delivered: np.ndarray) -> None:
        means, covariances = self._means, self._covariances
        step = np.empty_like(means)  # what each state adds to the level
        step[:, LEVEL], step[:, DRIFT], step[:, GAINS] = 1, hours, delivered * self._signs
        means[:, LEVEL] = (step * means).sum(1)
        row = np.einsum("fi,fij->fj", step, covariances)
        row[:, LEVEL] = (row * step).sum(1)
        covariances[:, LEVEL], covariances[:, :, LEVEL] = row, row
        wander = np.empty_like(means)
        wander[:, LEVEL], wander[:, DRIFT] = hours * LEVEL_WANDER**2, hours * DRIFT_WANDER**2
        wander[:, GAINS] = delivered * (GAIN_WANDER * np.maximum(means[:, GAINS], LEAST_GAIN)) ** 2
        np.einsum("fii->fi", covariances)[...] += wander

    def _correct(self, value: float, hours: float) -> None:
        self._recent = [*self._recent[-2:], value]
        if len(self._recent) == 3:
            first, middle, last = self._recent
            seen = (first - 2 * middle + last) ** 2 / 6  # a second difference has six variances
            noise = self._learnt.noise + (seen - self._learnt.noise) / NOISE_SAMPLES
            self._learnt.noise = max(noise, LEAST_NOISE**2)
        row = self._covariances[:, LEVEL].copy()
        error, variance = value - self._means[:, LEVEL], row[:, LEVEL] + self._learnt.noise
        weight = row / variance[:, None]
        self._means += weight * error[:, None]
        self._covariances -= weight[:, :, None] * row[:, None, :]
        self._costs *= math.exp(-hours / MEMORY)
        self._costs += error**2 / variance + np.log(variance)

    def _start_again(self, value: float) -> None:
        self._recent, self._means[:, LEVEL] = [value], value
        for state, variance in ((LEVEL, self._learnt.noise), (DRIFT, FIRST_DRIFT**2)):
            self._covariances[:, state], self._covariances[:, :, state] = 0, 0
            self._covariances[:, state, state] = variance

    def _summarise(self) -> None:
        best = self._best = int(self._costs.argmin())
        self._costs -= self._costs[best]
        learnt, means = self._learnt, self._means[best]
        learnt.drift, learnt.gains = float(means[DRIFT]), means[GAINS].tolist()
        learnt.variances = self._covariances[best].diagonal()[GAINS].tolist()
        learnt.costs, self.lags = self._costs.tolist(), self._lags[best].tolist()
        under_way = np.dot(STAGES, self._stages[:, best]) * self._lags[best]
        self._settling = means[LEVEL] + (self._signs * np.maximum(means[GAINS], 0)) @ under_way
