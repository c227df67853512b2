"""The simulated values that `fermwatch emulate` gives for one vessel."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from fermwatch.config.kinds import DEFAULTS
from fermwatch.config.node import Config
from fermwatch.config.vessel import VesselSettings
from fermwatch.contract.quantities import QUANTITIES, conversion
from fermwatch_device.durations import HOUR
from fermwatch_device.emulators.plant import FERMENTING, Fermenter, Storage
from fermwatch_device.instrument import Instrument
from fermwatch_device.samples import Spectrum

_BEGUN = 7 * HOUR  # into the batch, when growth is under way
_WARMER = 2.0  # K: takes the fermenter off the very edge of the built-in enzyme model's range


@dataclass(frozen=True)
class EmulatedVessel:
    """What is in one vessel, now."""

    stored: bool
    seed: int
    speed: float
    blank: bool  # whether spectrometers that need a reference scan see the blank
    held_at: float | None = None  # °C, for a fermenter whose profile asks for a temperature
    start: float = field(default_factory=time.monotonic)

    @property
    def t(self) -> float:
        return _BEGUN + (time.monotonic() - self.start) * self.speed

    def temperature(self) -> float:
        if self.stored:
            return Storage(self.seed).temperature(self.t)
        level = FERMENTING + _WARMER if self.held_at is None else self.held_at
        return level + Fermenter(self.seed).temperature(self.t) - FERMENTING

    def ph(self) -> float:
        return (Storage if self.stored else Fermenter)(self.seed).ph(self.t)

    def od600(self) -> float:
        return Fermenter(self.seed).od600(self.t)

    def value(self, instrument: Instrument, own: str) -> float:
        """Of one of an instrument's quantities, in its unit. An unknown one follows the biomass."""
        quantity, fermenter = instrument.rename.get(own, own), Fermenter(self.seed)
        known: dict[str, Callable[[float], float]] = {
            "ph": lambda _: self.ph(),
            "temperature": lambda _: self.temperature(),
            "gravity": fermenter.gravity,
            "do": fermenter.dissolved_oxygen,
            "dissolved_oxygen": fermenter.dissolved_oxygen,
            "co2": fermenter.co2,
            "pressure": fermenter.pressure,
        }
        if quantity not in known:
            return self.od600()
        value = known[quantity](self.t)
        change = conversion(quantity, instrument.scaled_units()[own], QUANTITIES[quantity].unit)
        return change.back(value) if change else value

    def spectrum(self) -> Spectrum:
        return Fermenter(self.seed).spectrum(self.t)

    def in_light_path(self) -> Spectrum | None:
        return None if self.blank else self.spectrum()


def _first_temperature(vessel: VesselSettings) -> float | None:
    """The set point with which each batch begins, if the vessel has a profile that gives one."""
    steps = next(iter(vessel.profiles.values()), None)
    return steps[0].set_points.get("temperature") if steps else None


def emulated_vessels(
    config: Config, seed: int, speed: float, blank: bool
) -> dict[str, EmulatedVessel]:
    return {
        name: EmulatedVessel(
            DEFAULTS[vessel.kind].stores_yeast,
            seed + number,
            speed,
            blank,
            _first_temperature(vessel),
        )
        for number, (name, vessel) in enumerate(config.vessels.items())
    }
