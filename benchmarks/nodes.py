"""What the benchmarks of a whole node share: its config, its surroundings and its measures.

Instruments are emulators on pseudo-terminals, spectra are simulated, and the broker is Mosquitto.
"""

import json
import pickle
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import paho.mqtt.client as paho
import psutil

from benchmarks import peers
from benchmarks.inference import same_model
from fermwatch.models.runner import load_model
from fermwatch_device import link
from fermwatch_device.emulators.ezo import EzoPhEmulator, EzoRtdEmulator
from fermwatch_device.emulators.terminal import Emulator
from fermwatch_device.samples import Axis, Spectrum
from fermwatch_export.fis.editing import stored_in
from fermwatch_export.spectra.estimator import Calibrator
from rig.broker import Broker
from rig.daemon import Daemon, has_open
from rig.waiting import until

VESSEL = """[vessels.fv1]
simulated = true
models = ["../od.onnx", "builtin:beta-glucosidase"]
instruments = [
  { driver = "ezo-rtd", port = "rtd" },
  { driver = "ezo-ph", port = "ph" },
  { driver = "spectrum-link", port = "nir" },
]
limits.temperature = { low = 30, high = 34 }
limits.od600 = { high = 5 }
"""
TOPIC = "fermwatch/n1/fv1/reading/"
FILLS_A_SEGMENT = 360  # spectra of 1557 points


def prepare(folder):
    """Gives the frames to send."""
    x, od, batch = peers.simulate()
    fit = Calibrator("paper").fit(x, od, batch)
    fit.save(folder / "od.onnx", peers.AXIS, "od600", axis_unit="cm-1", simulated=True)
    system = stored_in(load_model("builtin:beta-glucosidase")).system
    bells = {
        name: getattr(system.bells, name) for name in ("counts", "centres", "widths", "slopes")
    }
    plain = SimpleNamespace(bells=SimpleNamespace(**bells), consequents=system.consequents)
    (folder / "peers.pickle").write_bytes(pickle.dumps((same_model(fit, x), plain)))
    axis = Axis(peers.AXIS, "cm-1")
    return [link.encode(Spectrum(values.astype("f4").astype(float), axis)) for values in x]


class Side:
    """One contestant, with instruments, a broker and a subscriber of its own."""

    def __init__(self, stack, folder, mode, vessel=VESSEL):
        self.folder, self.mode = folder / mode, mode
        self.folder.mkdir()
        (self.folder / "peers.pickle").symlink_to(folder / "peers.pickle")
        self.broker = stack.enter_context(Broker(self.folder))
        stack.enter_context(EzoRtdEmulator(self.folder / "rtd", lambda: 32.0))
        stack.enter_context(EzoPhEmulator(self.folder / "ph", lambda: 5.2))
        self.spectrometer = stack.enter_context(Emulator(self.folder / "nir"))
        self.daemon = Daemon(self.folder, self.broker, vessel)

    @contextmanager
    def running(self):
        if self.mode == "ours":
            process = self.daemon.start().process
        else:
            arguments = self.folder, self.broker.port, self.mode
            process = subprocess.Popen(
                [sys.executable, "-m", "benchmarks.peer_node", *map(str, arguments)]
            )
        self.process = psutil.Process(process.pid)
        try:
            yield
        finally:
            process.terminate()
            process.wait()

    @contextmanager
    def subscribed(self, quantity):
        """Gives a function that waits for the next live value."""
        client, heard = paho.Client(paho.CallbackAPIVersion.VERSION2), []
        client.on_message = lambda _c, _u, message: message.retain or heard.append(message.payload)
        client.connect("127.0.0.1", self.broker.port, 600)
        client.subscribe(TOPIC + quantity)

        def wait(timeout=30):
            deadline = time.monotonic() + timeout
            while not heard and time.monotonic() < deadline:
                client.loop(min(timeout, 1))
            return heard.pop(0) if heard else None

        wait(0.1)
        yield wait
        client.disconnect()

    def warm_up(self, wait, frame):
        until(lambda: has_open(self.process.pid, self.folder / "nir"))
        time.sleep(1)
        self.spectrometer.send(frame)
        return json.loads(wait())["value"]


def delays(sides, frames, count=1500, quantity="od600"):
    """From the last byte of a spectrum to its prediction at a subscriber, in ms. The sides run."""
    results = [[] for _ in sides]
    with ExitStack() as stack:
        waits = [stack.enter_context(side.subscribed(quantity)) for side in sides]
        for side, wait in zip(sides, waits, strict=True):
            side.warm_up(wait, frames[0])
        for index in range(count):
            frame = frames[index % len(frames)]
            for side, wait, result in zip(sides, waits, results, strict=True):
                side.spectrometer.send(frame[:-1])
                time.sleep(0.003)
                start = time.perf_counter()
                side.spectrometer.send(frame[-1:])
                assert wait()
                result.append(1e3 * (time.perf_counter() - start))
    return results


class Memory:
    """A process's resident MB, with the pages that the kernel has taken away counted back in.

    A busy machine drops pages of libraries, and may swap. So files count at the most that they
    have been seen to take: read it early, and then as often as you like.
    """

    def __init__(self, pid):
        self._status, self._files = Path(f"/proc/{pid}/status"), 0.0
        self.now()

    def now(self):
        self._files = max(self._files, self._field("RssFile"))
        return self._files + self.private()

    def private(self):
        """The part that no other process can share."""
        return sum(map(self._field, ("RssAnon", "RssShmem", "VmSwap")))

    def peak(self):
        return max(self._field("VmHWM"), self.now())

    def _field(self, name):
        return int(self._status.read_text().partition(f"{name}:")[2].split()[0]) * 1024 / 1e6


def cpu_seconds(process):
    """Finer than psutil, which counts in ticks of 10 ms."""
    tasks = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def until_filed(side, frames, wait, memory):
    """Sends spectra until the journal has been filed once, or as many if the side has none."""
    for index in range(FILLS_A_SEGMENT):
        side.spectrometer.send(frames[index % len(frames)])
        assert wait()
        memory.now()
    state = side.folder / "state"
    until(lambda: len(list(state.glob("journal-*"))) <= 1)
    time.sleep(2)  # for the upkeep to come to rest
