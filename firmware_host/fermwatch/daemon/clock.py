"""The machine's clocks."""

import time
from pathlib import Path

TIMESYNC = Path("/run/systemd/timesync")
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Clock:
    def __init__(self, speed: float = 1.0) -> None:
        """`speed` makes delays and ages run faster than real time, for a simulated plant."""
        self.speed = speed

    def wall(self) -> float:
        return time.time()

    def uptime(self) -> float:
        """Seconds that never jump, and that all processes of one boot share."""
        return time.monotonic()

    def boot(self) -> str:
        return BOOT_ID.read_text().strip() if BOOT_ID.exists() else ""

    def synchronised(self) -> bool | None:
        """None where systemd-timesyncd is not there to say."""
        return (TIMESYNC / "synchronized").exists() if TIMESYNC.exists() else None
