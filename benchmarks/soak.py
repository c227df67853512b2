"""Thirty simulated days through the real daemon in five minutes, with faults, to find leaks."""

import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path

import psutil

from benchmarks.nodes import Memory
from fermwatch_device.durations import DAY
from fermwatch_device.emulators.ezo import EzoPhEmulator, EzoRtdEmulator
from fermwatch_device.emulators.plant import Fermenter, Storage
from fermwatch_device.emulators.streaming import SpectrumLinkEmulator
from rig.broker import Broker
from rig.commands import fermwatch
from rig.daemon import Daemon

DAYS, SPEED, CAP_MB = 30, 8640, 20
LOOKS = 15  # at the memory, each day
EVERY = 60 / SPEED  # a sample a simulated minute
DAEMON = f"""import pathlib, sys
from fermwatch.daemon.main import serve
serve(pathlib.Path(sys.argv[1]), speed={SPEED})"""
VESSELS = f"""
[history]
max_mb = {CAP_MB}
[vessels.fv1]
simulated = true
models = ["{files("fermwatch.demo") / "models" / "od.onnx"}", "builtin:beta-glucosidase"]
instruments = [
  {{ driver = "ezo-rtd", port = "rtd", every = "{EVERY * 1e3:.0f}ms" }},
  {{ driver = "ezo-ph", port = "ph", every = "{EVERY * 1e3:.0f}ms" }},
  {{ driver = "spectrum-link", port = "nir" }},
]
[vessels.brink]
kind = "storage"
simulated = true
instruments = [{{ driver = "ezo-rtd", port = "cold", every = "{EVERY * 1e3:.0f}ms" }}]
"""


def weigh(memory, seconds):
    """The medians over this time, since a single look may fall on a filing."""
    looks = []
    for _ in range(LOOKS):
        time.sleep(seconds / LOOKS)
        looks.append((memory.now(), memory.private()))
    return map(statistics.median, zip(*looks, strict=True))


def main() -> None:
    rng, start, fermenter, tank = random.Random(0), time.monotonic(), Fermenter(), Storage()

    def t():
        return (time.monotonic() - start) * SPEED

    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = Path(scratch)
        broker = stack.enter_context(Broker(folder))
        emulators = [
            EzoRtdEmulator(folder / "rtd", lambda: fermenter.temperature(t())),
            EzoPhEmulator(folder / "ph", lambda: fermenter.ph(t())),
            EzoRtdEmulator(folder / "cold", lambda: tank.temperature(t())),
            SpectrumLinkEmulator(folder / "nir", lambda: fermenter.spectrum(t()), 5 * EVERY),
        ]
        for emulator in emulators:
            stack.enter_context(emulator)
        config = Daemon(folder, broker, VESSELS).config
        log = stack.enter_context((folder / "daemon.log").open("w"))
        child = subprocess.Popen([sys.executable, "-c", DAEMON, config], stderr=log)
        stack.callback(child.wait)
        stack.callback(child.terminate)
        process, memory = psutil.Process(child.pid), Memory(child.pid)
        print("day  MB resident  MB private  threads  open files  history MB")
        for day in range(1, DAYS + 1):
            time.sleep(2)
            memory.now()
            for vessel in ("fv1", "brink"):
                if day > 1:
                    fermwatch("end-batch", vessel, "--good", "--config", config)
                fermwatch("start-batch", vessel, f"B{day}", "--config", config)
            unplugged = rng.choice(emulators)
            unplugged.unplug()
            process.send_signal(signal.SIGHUP)
            broker.process.send_signal(signal.SIGSTOP) if day % 2 else broker.stop()
            time.sleep(1.5)
            broker.process.send_signal(signal.SIGCONT) if day % 2 else broker.start()
            unplugged.plug()
            resident, private = weigh(memory, max(3, start + day * DAY / SPEED - time.monotonic()))
            if day % 5 == 0 or day == 1:
                size = (folder / "state" / "history.db").stat().st_size / 1e6
                print(
                    f"{day:3} {resident:12.1f} {private:11.1f}"
                    f" {process.num_threads():8} {process.num_fds():11} {size:11.1f}",
                    flush=True,
                )
        print(fermwatch("status", "--config", config).stdout.partition("The node")[2])


if __name__ == "__main__":
    main()
