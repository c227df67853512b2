"""The notifier's file. Its URLs are secrets, so no message quotes from it."""

import re
from datetime import time
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from fermwatch.config.broker import BrokerSettings
from fermwatch.config.service_file import read_service_file
from fermwatch.contract.messages import Priority
from fermwatch_device.durations import MINUTE, Duration

CLOCK = r"([01]?\d|2[0-3]):([0-5]\d)"
WEB_ADDRESS = r"https?://[^\s/]+\S*"


class Recipients(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A URL gets the pages of the priority that it is listed under, and all higher ones."""

    high: tuple[str, ...] = ()
    medium: tuple[str, ...] = ()
    low: tuple[str, ...] = ()

    @property
    def has_urls(self) -> bool:
        return bool(self.high or self.medium or self.low)

    def __post_init__(self) -> None:
        if not self.has_urls:
            raise ValueError("nobody would be paged: list Apprise URLs under high, medium or low")


class Route(Recipients, frozen=True):
    vessels: Annotated[tuple[str, ...], Meta(min_length=1)]  # such as "brink*" or "cellar-2/fv1"


class Escalation(Recipients, frozen=True):
    after: Duration = Duration(20 * MINUTE)


class NotifySettings(Recipients, frozen=True):
    repeat: Duration = Duration(10 * MINUTE)
    offline_after: Duration = Duration(MINUTE)  # long enough for a restart or an upgrade
    offline_priority: Priority = "high"
    quiet_hours: str | None = None
    fahrenheit: bool = False
    dashboard: str | None = None
    heartbeat: str | None = None
    route: tuple[Route, ...] = ()
    escalation: Escalation | None = None
    mqtt: BrokerSettings | None = None

    def __post_init__(self) -> None:
        if not self.route:
            super().__post_init__()
        if self.repeat < 1:
            raise ValueError('`repeat` must be at least "1s"')
        for key, address in (("dashboard", self.dashboard), ("heartbeat", self.heartbeat)):
            if address is not None and not re.fullmatch(WEB_ADDRESS, address):
                raise ValueError(f"`{key}` must be an address that starts with https:// or http://")
        self.is_quiet(time())

    def is_quiet(self, local: time) -> bool:
        if self.quiet_hours is None:
            return False
        found = re.fullmatch(f"{CLOCK} ?[-–] ?{CLOCK}", self.quiet_hours)
        if found is None:
            raise ValueError('write `quiet_hours` as "22:00-06:00"')
        start, end = time(int(found[1]), int(found[2])), time(int(found[3]), int(found[4]))
        return start <= local < end if start <= end else not end <= local < start


def load_settings(path: Path) -> NotifySettings:
    return read_service_file(
        path, NotifySettings, {"route": Route, "escalation": Escalation, "mqtt": BrokerSettings}
    )
