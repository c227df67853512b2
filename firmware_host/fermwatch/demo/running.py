"""Starts every part of the demo, shows it, and stops every part."""

import asyncio
import ctypes
import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from threading import Thread

from rich.console import Console
from rich.live import Live

from fermwatch.client.async_feed import AsyncFeed
from fermwatch.config.broker import BrokerSettings
from fermwatch.config.loading import load_config
from fermwatch.daemon.clock import Clock
from fermwatch.daemon.loop import Daemon
from fermwatch.demo import operator, site
from fermwatch.demo.story import Story, plant_clock, summary
from fermwatch.demo.view import screen
from fermwatch.mqtt.embedded import embedded_broker
from fermwatch_device.durations import HOUR
from fermwatch_device.errors import InputError

FRAME = 0.2  # seconds
FIRST_SUMMARY, SUMMARY_EVERY = 0.5 * HOUR, 2 * HOUR  # of plant time, without a terminal
PR_SET_PDEATHSIG = 1
DASHBOARD_NEEDS = ("starlette", "uvicorn", "websockets")


def run(plant: site.Plant, duration: float, dashboard_port: int | None) -> None:
    logging.getLogger("fermwatch").setLevel(logging.ERROR)  # the screen tells the rest
    with ExitStack() as parts:
        for stop in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(stop, signal.default_int_handler)
        folder = Path(parts.enter_context(tempfile.TemporaryDirectory(prefix="fermwatch-demo-")))
        port = _free_port(0)
        config = load_config(site.install(folder, port))
        hints = [f"Subscribe: mosquitto_sub -h 127.0.0.1 -p {port} -t 'fermwatch/#' -v"]
        if dashboard_port is not None and all(map(find_spec, DASHBOARD_NEEDS)):
            address = parts.enter_context(_dashboard(config.path, _free_port(dashboard_port)))
            hints.insert(0, f"Dashboard: {address}")
        elif dashboard_port is not None:
            hints.insert(
                0, "For the dashboard, in the Fermwatch folder: pip install '.[dashboard]'"
            )
        parts.enter_context(embedded_broker(port))
        for emulator in site.emulators(folder, plant):
            parts.enter_context(emulator)
        service = Daemon(config, Clock(speed=plant.speed), embedded=False)
        daemon = Thread(target=service.run, name="daemon")
        daemon.start()
        parts.callback(daemon.join)
        parts.callback(service.stop)
        asyncio.run(_watch(config.mqtt, plant, duration, hints, daemon))


async def _watch(
    broker: BrokerSettings, plant: site.Plant, duration: float, hints: list[str], daemon: Thread
) -> None:
    feed = AsyncFeed(broker, "demo")
    try:
        while daemon.is_alive() and not any(vessel.readings for vessel in feed.fleet.vessels()):
            await asyncio.sleep(0.02)
        plant.start()
        shift = asyncio.create_task(operator.work(feed, plant))
        end, console = time.monotonic() + duration, Console()
        frames = _screens if console.is_interactive else _lines
        for _ in frames(console, feed, plant, hints):
            if time.monotonic() >= end:
                break
            if not daemon.is_alive() or shift.done():
                raise RuntimeError("a part of the demo has stopped")
            await asyncio.sleep(FRAME)
    finally:
        feed.close()


def _heading(plant: site.Plant) -> str:
    return f"Fermwatch demo: simulated data, at {plant.speed:g} times real speed"


def _screens(
    console: Console, feed: AsyncFeed, plant: site.Plant, hints: list[str]
) -> Iterator[None]:
    story = Story()
    with Live(console=console, auto_refresh=False, vertical_overflow="crop") as live:
        while True:
            story.follow(feed.fleet, t := plant.time())
            heading = f"{_heading(plant)} · {plant_clock(t).strip()} · Ctrl-C ends"
            live.update(screen(feed.fleet, story, heading, hints, console.height - 1), refresh=True)
            yield


def _lines(_: Console, feed: AsyncFeed, plant: site.Plant, hints: list[str]) -> Iterator[None]:
    print(_heading(plant), *hints, sep="\n", flush=True)
    story, due = Story(), FIRST_SUMMARY
    while True:
        t = plant.time()
        news = [(line.vessel, line.text) for line in story.follow(feed.fleet, t)]
        if t >= due:
            due = t + SUMMARY_EVERY
            news += sorted((vessel.name or "", summary(vessel)) for vessel in feed.fleet.vessels())
        for vessel, text in news:
            print(f"{plant_clock(t)} {vessel:9} {text}", flush=True)
        yield


def _free_port(wanted: int) -> int:
    try:
        with socket.create_server(("127.0.0.1", wanted)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise InputError(f"cannot listen on port {wanted}: {error.strerror}") from None


@contextmanager
def _dashboard(config: Path, port: int) -> Iterator[str]:
    """Enter it before any thread starts. The process ends with this one, even if that is killed."""

    def follow_parent() -> None:
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)

    program = [sys.executable, "-c", "from fermwatch.cli import main; main()"]
    with subprocess.Popen(
        [*program, "dashboard", "--config", config, "--port", str(port), "--state", config.parent],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        cwd=config.parent,
        # The user's own broker and login are not the demo's.
        env={name: v for name, v in os.environ.items() if not name.startswith("FERMWATCH_")},
        start_new_session=True,
        preexec_fn=follow_parent,
    ) as process:
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()  # what it keeps goes with the folder
