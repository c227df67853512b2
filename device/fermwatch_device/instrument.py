"""The settings that every instrument has. Each driver extends them."""

from typing import Annotated

from msgspec import Meta, Struct

from fermwatch_device.durations import Duration

QUANTITY = r"[a-z][a-z0-9_]{0,63}"
Quantity = Annotated[str, Meta(pattern=f"^{QUANTITY}$(?!\n)")]


class Port(str):
    """A device path or a pyserial URL. A relative path starts at the config's folder."""

    __slots__ = ()


class Instrument(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    driver: str
    name: str = ""
    every: Duration = Duration(5)  # how often it is polled, or is expected to send
    rename: dict[str, str] = {}  # an empty name drops a quantity

    @property
    def label(self) -> str:
        return self.name or self.driver

    def measures(self) -> dict[str, str]:
        """The unit of each quantity in the driver's readings, before any renaming."""
        raise NotImplementedError

    def stale_after(self) -> float:
        """Seconds of silence after which its last sample no longer counts."""
        return max(3 * self.every, 5.0)
