"""The daemon as a process: its signals, its log and its exit status."""

import logging
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from fermwatch.daemon.memory import set_up_heap
from fermwatch.startup import importing, put_off_openssl
from fermwatch_device.errors import InputError

# Seconds for which a thread that files the history or makes a report may keep the interpreter from
# the others. A sample has to wait for it several times, so Python's own 5 ms would add up.
LONGEST_TURN = 0.0005


def serve(config: Path, embedded_broker: bool = False, speed: float = 1.0) -> None:
    """`speed` is for a simulated plant. Signals that come early are held until it can act."""
    early: list[int] = []
    for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: early.append(number))
    set_up_heap()
    sys.setswitchinterval(LONGEST_TURN)
    with importing():
        put_off_openssl()
        from fermwatch.config.loading import load_config
        from fermwatch.daemon.clock import Clock
        from fermwatch.daemon.loop import Daemon

    dated = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "
    logging.basicConfig(level=logging.INFO, format=dated + "%(levelname)s %(message)s")
    try:
        daemon = Daemon(load_config(config), Clock(speed), embedded_broker)
    except (FileNotFoundError, PermissionError, IsADirectoryError):
        raise  # the config names a wrong file
    except OSError as error:
        _fail_for_now(error)
    signal.signal(signal.SIGHUP, lambda *_: daemon.reload())
    signal.signal(signal.SIGTERM, lambda *_: daemon.stop())
    signal.signal(signal.SIGINT, lambda *_: daemon.stop())
    for caught in early:
        signal.raise_signal(caught)
    try:
        daemon.run()
    except (InputError, OSError) as error:
        _fail_for_now(error)


def _fail_for_now(error: Exception) -> NoReturn:
    """Exit status 2 is for a bad config alone, since systemd never restarts after it."""
    print(f"fermwatch: {error}", file=sys.stderr)
    sys.exit(1)
