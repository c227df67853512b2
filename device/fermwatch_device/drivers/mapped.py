"""From a raw number to a reading, for drivers whose quantities are listed in the config."""

import math
from collections.abc import Mapping, Sequence

from msgspec import Struct

from fermwatch_device.instrument import check_scaling, rescaled
from fermwatch_device.samples import Fault, Reading, Sample
from fermwatch_device.status import Status
from fermwatch_device.units import same_unit

MAX_QUANTITIES = 64  # in one instrument
_USUAL = {"ph": ("", 0.0, 14.0), "temperature": ("°C", -50.0, 200.0)}  # unit, least, most
_ANY = ("", -math.inf, math.inf)


class Mapped(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One quantity. A subclass adds where it is found."""

    scale: float = 1.0
    offset: float = 0.0
    unit: str | None = None
    min: float | None = None
    max: float | None = None
    invalid: tuple[float, ...] = ()  # what the sensor sends for "no value", before scaling

    def __post_init__(self) -> None:
        check_scaling(self.scale, self.offset)
        if self.min is not None and self.max is not None and not self.min < self.max:
            raise ValueError("min must be below max")

    def reading(self, quantity: str, raw: float) -> Reading:
        is_scaled = self.scale != 1 or self.offset != 0
        value = rescaled(raw, self.scale, self.offset) if is_scaled else float(raw)
        if not math.isfinite(value) or (self.invalid and self._is_invalid(raw)):
            return no_value(quantity)
        unit, least, most = _USUAL.get(quantity, _ANY)
        if unit and self.unit and not same_unit(unit, self.unit):
            _, least, most = _ANY
        least = least if self.min is None else self.min
        most = most if self.max is None else self.max
        if not least <= value <= most:
            cause = f"It gives {value:g} for {quantity}, which cannot be"
            return failed(quantity, f"{cause}: check the probe and the map")
        return Reading(quantity, value)

    def _is_invalid(self, raw: float) -> bool:
        return any(_is_same(raw, each) for each in self.invalid)


def units_of(quantities: Mapping[str, Mapped]) -> dict[str, str]:
    return {
        name: _USUAL.get(name, _ANY)[0] if mapped.unit is None else mapped.unit
        for name, mapped in quantities.items()
    }


def failed(quantity: str, reason: str) -> Reading:
    return Reading(quantity, None, Status.FAILURE, reason)


def no_value(quantity: str) -> Reading:
    return failed(quantity, f"The sensor has no value for {quantity}")


def as_sample(readings: Sequence[Reading]) -> Sample:
    """`readings` holds every quantity. They are one fault only if they have one cause."""
    reason = readings[0].reason
    if reason and all(one == failed(one.quantity, reason) for one in readings):
        return Fault(reason)
    return tuple(readings)


def _is_same(raw: float, written: float) -> bool:
    """A float32 such as 3.4028235e38 is read to seven digits, and may be written with more."""
    exact = abs(written) < 2**32 and written == round(written)
    return raw == written if exact else math.isclose(raw, written, rel_tol=1e-6)
