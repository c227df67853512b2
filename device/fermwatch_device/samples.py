"""What an instrument gives: readings, a spectrum, or a fault."""

from dataclasses import dataclass
from typing import Annotated, Final, Literal

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from fermwatch_device.status import Status

Floats = NDArray[np.float64]
AxisUnit = Literal["nm", "cm-1", "Raman cm-1", ""]

RAMAN: Final = "Raman cm-1"
"""A Raman shift is a distance from the laser's line, so no wavelength corresponds to it."""

SPECTRUM = "spectrum"
"""The quantity under which a spectrometer feeds its vessel's models."""

MAX_POINTS = 65_536
MAX_POSITION = 1e9
Position = Annotated[float, Meta(ge=0, lt=MAX_POSITION)]  # on an axis, as a config gives it


class Reading(Struct, frozen=True):
    """One quantity, in the unit that its instrument declares. With no value, `reason` says why."""

    quantity: str
    value: float | None
    status: Status = Status.NORMAL
    reason: str | None = None


@dataclass(frozen=True, eq=False)
class Axis:
    """Compared by identity: a source reuses one object, and what is derived from it is cached."""

    points: Floats
    unit: AxisUnit = ""


class Spectrum(Struct, frozen=True, eq=False):
    values: Floats
    axis: Axis | None = None  # None: the source does not say, so it is the model's
    y_unit: str = ""  # empty: the source does not say
    age: float = 0.0  # seconds since it was measured, for one that comes late
    id: int = 0  # unless 0, the source offers it again until it is stored, and it counts once
    doubt: str | None = None  # why it may be damaged. What is predicted from it is then OFF_SPEC


class Fault(Struct, frozen=True):
    """The instrument has no value for any of its quantities."""

    reason: str
    status: Status = Status.FAILURE


Sample = tuple[Reading, ...] | Spectrum | Fault


def is_monotonic(points: Floats) -> bool:
    """Whether they rise or fall throughout, as those of an axis must."""
    steps = np.diff(points)
    return len(steps) > 0 and bool((steps > 0).all() or (steps < 0).all())
