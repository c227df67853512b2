"""Shortens systemd's watchdog while a pump with no timer of its own is running.

Only this process can stop such a pump. If it freezes, the usual minute could be a hundred doses.
"""

import os
from threading import Lock

from fermwatch.systemd import notify

TIMEOUT = 4.0  # seconds, during a dose
PERIOD = 1.0  # seconds between the signs of life from a pump's thread

_running: set[str] = set()  # the pumps' places
_lock = Lock()


def report(pump: str, is_running: bool) -> None:
    """Each call starts the timeout anew, so a stalled disk alone does not end the daemon."""
    usual = os.environ.get("WATCHDOG_USEC")  # systemd sets it if the unit has a watchdog
    with _lock:
        if not usual or not (is_running or pump in _running):
            return
        if is_running:
            _running.add(pump)
        else:
            _running.remove(pump)
        notify(f"WATCHDOG_USEC={round(TIMEOUT * 1e6) if _running else usual}")
