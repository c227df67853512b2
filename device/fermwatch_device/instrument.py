"""The settings that every instrument has. Each driver extends them."""

import math
import os
from functools import cache
from inspect import get_annotations
from typing import Annotated, Any, Literal, Self, TypeVar

from msgspec import Meta, Struct
from msgspec.structs import replace

from fermwatch_device.brokers.settings import Broker
from fermwatch_device.driver import Driver, Station
from fermwatch_device.durations import Duration
from fermwatch_device.line import TCP, pyserial_url
from fermwatch_device.samples import SPECTRUM, Fault, Reading, Sample, Spectrum

Setting = TypeVar("Setting", float, str)


class Port(str):
    """A device path or a pyserial URL. A relative path starts at the config's folder."""

    __slots__ = ()


class Instrument(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    driver: str
    name: str = ""
    every: Duration = Duration(5)  # how often it is polled, or is expected to send
    rename: dict[str, str] = {}  # an empty name drops a quantity
    # Each of these is a table by quantity, or one setting for an instrument with one quantity.
    unit: str | dict[str, str] | None = None  # of the value after `scale` and `offset`
    scale: float | dict[str, float] | None = None
    offset: float | dict[str, float] | None = None

    def __post_init__(self) -> None:
        if self.every <= 0:
            raise ValueError("every must be longer than zero")
        if self.unit is not None:
            self.scaled_units()
        for scale in self._by_quantity("scale", self.scale).values():
            check_scaling(scale, 0.0)
        for offset in self._by_quantity("offset", self.offset).values():
            check_scaling(1.0, offset)

    @property
    def label(self) -> str:
        return self.name or self.driver

    def measures(self) -> dict[str, str]:
        """The unit of each quantity in the driver's readings, before any renaming."""
        raise NotImplementedError

    def scaled_units(self) -> dict[str, str]:
        """The unit of each quantity once it is `scaled`, before any renaming."""
        return self.measures() | self._by_quantity("unit", self.unit)

    def scaled(self, sample: Sample) -> Sample:
        """A driver's sample, times `scale` and plus `offset`."""
        if isinstance(sample, Fault) or (self.scale is None and self.offset is None):
            return sample
        scales = self._by_quantity("scale", self.scale)
        offsets = self._by_quantity("offset", self.offset)
        if isinstance(sample, Spectrum):
            values = sample.values * scales.get(SPECTRUM, 1.0) + offsets.get(SPECTRUM, 0.0)
            return replace(sample, values=values)

        def scaled_reading(reading: Reading) -> Reading:
            if reading.value is None:
                return reading
            scale, offset = scales.get(reading.quantity, 1.0), offsets.get(reading.quantity, 0.0)
            return replace(reading, value=rescaled(reading.value, scale, offset))

        return tuple(map(scaled_reading, sample))

    def on_node(self, broker: Broker) -> Self:
        """These settings as a node with this broker runs them."""
        return self

    def stale_after(self) -> float:
        """Seconds of silence after which its last sample no longer counts."""
        return max(3 * self.every, 5.0)

    def is_thermometer(self) -> bool:
        return any(self.rename.get(name, name) == "temperature" for name in self.measures())

    def connection(self) -> str:
        """What it occupies, such as a port or a host. Empty if it competes for nothing."""
        return ""

    def make_driver(self, station: Station) -> Driver[Any]:
        raise NotImplementedError

    def _by_quantity(
        self, key: str, given: Setting | dict[str, Setting] | None
    ) -> dict[str, Setting]:
        """By the driver's own names. The user may write those, or the ones from `rename`."""
        if given is None or _declares(type(self), key):
            return {}
        kept = {self.rename.get(own, own): own for own in self.measures()}
        kept.pop("", None)
        if not isinstance(given, dict):
            if len(kept) > 1:
                example = f"{key}.{next(iter(kept))}"
                raise ValueError(f"it gives {', '.join(kept)}: say which, as in {example} = ...")
            return dict.fromkeys(kept.values(), given)
        own_names = {own: own for own in self.measures()} | kept
        if unknown := given.keys() - own_names.keys():
            raise ValueError(f"`{key}` names {min(unknown)!r}, but it gives {', '.join(kept)}")
        return {own_names[name]: setting for name, setting in given.items()}


class SerialInstrument(Instrument, frozen=True, kw_only=True):
    port: Port
    baud: Annotated[int, Meta(ge=50, le=12_000_000)] = 9600
    parity: Literal["none", "even", "odd"] = "none"
    stop_bits: Literal[1, 2] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.port or "\0" in self.port:
            raise ValueError("port must be a device path, or a URL such as socket://HOST:PORT")
        if self.port.startswith(TCP) and self.bus_address() is None:
            raise ValueError("tcp:// is Modbus TCP. For a serial device server, use socket://")
        pyserial_url(self.port)

    def connection(self) -> str:
        if self.port.startswith(TCP):
            return pyserial_url(self.port).replace("socket://", TCP)
        return self.port if "://" in self.port else os.path.realpath(self.port)

    def bus_address(self) -> int | None:
        """None for an instrument that needs its port to itself."""
        return None

    def owns_address(self) -> bool:
        """False if others may use the same device, as several vessels do a PLC."""
        return not self.port.startswith(TCP)


@cache
def _declares(kind: type, key: str) -> bool:
    """A driver that declares a shared key again, as Hamilton's does `unit`, applies it itself."""
    subclasses = kind.__mro__[: kind.__mro__.index(Instrument)]
    return any(key in get_annotations(each) for each in subclasses)


def check_scaling(scale: float, offset: float) -> None:
    if not scale or not math.isfinite(scale + offset):
        raise ValueError("scale and offset must be numbers, and scale not 0")


def rescaled(value: float, scale: float, offset: float) -> float:
    return float(f"{value * scale + offset:.12g}")  # without the noise of binary fractions


def float32_digits(value: float) -> float:
    """Rounded to the seven digits that a 32-bit float holds."""
    return float(f"{value:.7g}")
