"""A simulated plant: a yeast fermenter, an enzyme reactor and a cold storage tank.

Everything is a function of `t`, the seconds of plant time, and of the seed. A new batch starts
in each vessel every `BATCH`. Probe values are true values plus a little noise.
"""

import math
from dataclasses import dataclass
from random import Random

import numpy as np

from fermwatch_device.durations import DAY, HOUR
from fermwatch_device.emulators.broth import ANTARIS, absorbance
from fermwatch_device.samples import Spectrum

BATCH = DAY
FERMENTING = 30  # °C, in the fermenter
BUBBLE = (5.0, 5.7)  # hours into each batch during which gas fills the optical path
COOLING_LOST = (11.0, 17.0)  # hours into every other batch, from the first


@dataclass(frozen=True)
class SimulatedVessel:
    seed: int = 0

    def _clock(self, t: float) -> tuple[int, float]:
        """The batch's number, and the hours since it started."""
        return int(t // BATCH), t % BATCH / HOUR

    def _random(self, *about: object) -> Random:
        return Random(repr((type(self).__name__, self.seed, about)))

    def _noise(self, quantity: str, t: float, deviation: float) -> float:
        return self._random(quantity, t).gauss(0, deviation)


class Fermenter(SimulatedVessel):
    """Yeast grows on glucose, from OD 0.12 to about 2, and makes ethanol and acids."""

    def od600(self, t: float) -> float:
        """The true value. Logistic growth after a lag (Baranyi and Roberts, 1994)."""
        batch, hours = self._clock(t)
        random = self._random(batch)
        start, plateau = random.uniform(0.10, 0.14), random.uniform(1.9, 2.15)
        rate, lag = random.uniform(0.32, 0.38), random.uniform(1.5, 2.5)
        growth = 1 + math.expm1(rate * hours) * math.exp(-rate * lag)
        return plateau / (1 + (plateau / start - 1) / growth)

    def temperature(self, t: float) -> float:
        return FERMENTING + 0.08 * math.sin(t / 700) + self._noise("temperature", t, 0.015)

    def ph(self, t: float) -> float:
        return 5.6 - 0.55 * self.od600(t) + self._noise("ph", t, 0.004)

    def gravity(self, t: float) -> float:
        """In °P."""
        return 12.5 - 4.8 * self.od600(t) + self._noise("gravity", t, 0.02)

    def dissolved_oxygen(self, t: float) -> float:
        """In percent of saturation."""
        return 100 - 35 * self.od600(t) + self._noise("oxygen", t, 0.2)

    def co2(self, t: float) -> float:
        """In percent of the off-gas."""
        return 0.04 + 1.2 * self.od600(t) + self._noise("co2", t, 0.005)

    def pressure(self, t: float) -> float:
        """In bar."""
        return 1.02 + self._noise("pressure", t, 0.001)

    def spectrum(self, t: float, bubbles: bool = True) -> Spectrum:
        batch, hours = self._clock(t)
        random, od = self._random("medium", batch), self.od600(t)
        sugar = random.uniform(38, 46)
        used = sugar * od / random.uniform(2.2, 2.6)
        values = absorbance(
            od=od * random.gauss(1, 0.012),  # cells differ in size, and so in how they scatter
            glucose=sugar - used,
            ethanol=random.uniform(0.40, 0.47) * used,
            warming=self.temperature(t) - FERMENTING + random.gauss(0, 0.3),
            path=random.gauss(1, 0.004),
            gas=0.45 if bubbles and BUBBLE[0] <= hours < BUBBLE[1] else 0.0,
            noise=np.random.default_rng(self._random("spectrum", t).getrandbits(64)),
        )
        return Spectrum(values, ANTARIS, "absorbance")


class Reactor(SimulatedVessel):
    """Beta-glucosidase, taken through its optimum of temperature and of pH by turns."""

    def temperature(self, t: float) -> float:
        return 37 + 22 * max(_wave(t), 0) ** 2 + self._noise("temperature", t, 0.03)

    def ph(self, t: float) -> float:
        return 5.5 - 1.2 * min(_wave(t), 0) ** 2 + self._noise("ph", t, 0.004)


class Storage(SimulatedVessel):
    """Pitching yeast at 2.6 °C. In every other batch the cooling fails, and is later repaired."""

    def temperature(self, t: float) -> float:
        batch, hours = self._clock(t)
        lost, repaired = COOLING_LOST
        warming = 0.0
        if batch % 2 == 0 and hours > lost:  # towards a cellar at 14 °C
            warming = -11.4 * math.expm1(-(min(hours, repaired) - lost) / 20)
            warming *= math.exp(-max(hours - repaired, 0) / 1.2)
        return 2.6 + warming + 0.04 * math.sin(t / 400) + self._noise("temperature", t, 0.015)

    def glycol_flows(self, t: float) -> bool:
        batch, hours = self._clock(t)
        return batch % 2 == 1 or not COOLING_LOST[0] < hours < COOLING_LOST[1]

    def ph(self, t: float) -> float:
        """A healthy slurry's pH falls a little on its first day."""
        return 4.25 + 0.04 * math.expm1(-self._clock(t)[1] / 10) + self._noise("ph", t, 0.004)


def _wave(t: float) -> float:
    return math.sin(2 * math.pi * t / (BATCH / 2))
