"""One of the instruments on a port: its driver, and when it is next polled."""

import logging
import math
from dataclasses import dataclass
from typing import Any

from fermwatch_device.driver import Driver, Station
from fermwatch_device.instrument import Instrument
from fermwatch_device.line import Stopped

log = logging.getLogger(__name__)

REOPEN = 1.0  # seconds between tries for an instrument that sets its own pace


@dataclass
class PolledInstrument:
    settings: Instrument
    station: Station
    driver: Driver[Any] | None = None
    connected: bool = False
    due: float = 0.0  # on the monotonic clock
    failures: int = 0  # in a row
    reported: float = -math.inf  # when the last of them was emitted
    emit_failing: bool = False  # whether the daemon raised on its last sample

    @property
    def listens(self) -> bool:
        return self.driver is not None and self.driver.listens

    @property
    def retry_period(self) -> float:
        return min(self.settings.every, REOPEN) if self.listens else self.settings.every

    def connected_driver(self) -> Driver[Any]:
        if self.driver is None:
            self.driver = self.settings.make_driver(self.station)
        if not self.connected:
            self.driver.connect()
            self.connected = True
        return self.driver

    def disconnect(self) -> None:
        self.connected = False
        try:
            if self.driver:
                self.driver.close()
        except Stopped:
            pass
        except Exception as error:
            log.debug("%s: closing failed: %s", self.settings.label, error)
