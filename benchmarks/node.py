"""A whole node, with two probes, a spectrometer and two models, beside one made of the peers.

Name parts to run only those: `python -m benchmarks.node memory start delay sustained wide`.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.nodes import TOPIC, Memory, Side, delays, prepare, until_filed
from benchmarks.timing import row
from fermwatch_device import link
from fermwatch_device.samples import Axis, Spectrum
from fermwatch_export.spectra.estimator import Calibrator


def prepare_wide(folder, points=16_000):
    x, od, batch = peers.simulate()
    axis = Axis(np.linspace(peers.AXIS[0], peers.AXIS[-1], points), "cm-1")
    x = np.array([np.interp(axis.points, peers.AXIS, values) for values in x], "f4").astype(float)
    fit = Calibrator("gmr").fit(x, od, batch)
    fit.save(folder / "od.onnx", axis.points, "od600", axis_unit="cm-1", simulated=True)
    return [link.encode(Spectrum(values, axis)) for values in x]


def rate(side, frames, count):
    """Spectra a second, sent as fast as they are taken, and the value that the first one gave."""
    with side.running():
        with side.subscribed("od600") as wait:
            value = side.warm_up(wait, frames[40])
        command = ["mosquitto_sub", "-p", str(side.broker.port), "-t", TOPIC + "od600", "-R"]
        subscriber = subprocess.Popen(
            [*command, "-C", str(count), "-W", "60"], stdout=subprocess.DEVNULL
        )
        time.sleep(0.3)
        began = time.perf_counter()
        for index in range(count):
            side.spectrometer.send(frames[index % len(frames)])
        assert subscriber.wait() == 0, "not every prediction arrived live"
        return count / (time.perf_counter() - began), value


def start_up(side, quantity):
    with side.subscribed(quantity) as wait:
        began = time.perf_counter()
        with side.running():
            assert json.loads(wait())["value"]
            return time.perf_counter() - began


def weigh(side, frames):
    """MB after the first spectrum, after a filing and at the peak, and the private part."""
    with side.running(), side.subscribed("od600") as wait:
        side.warm_up(wait, frames[0])
        memory = Memory(side.process.pid)
        first = memory.now()
        until_filed(side, frames, wait, memory)
        return first, memory.now(), memory.peak(), memory.private()


def delay(ours, relay, _peer, frames):
    with ours.running(), relay.running():
        results = delays([ours, relay], frames)
    medians = map(statistics.median, results)
    row("Last byte to subscriber, median; peer: a bare relay", *medians, "ms")
    row("The same, 99th percentile", *(np.percentile(result, 99) for result in results), "ms")


def sustained(ours, _relay, peer, frames):
    runs = np.array([[rate(ours, frames, 8000), rate(peer, frames, 1500)] for _ in range(3)])
    (our_rate, our_value), (peer_rate, peer_value) = np.median(runs, axis=0)
    assert abs(our_value - peer_value) < 1e-3
    work = f"Sustained: {our_rate:.0f} and {peer_rate:.0f} spectra a second"
    row(work, 1e3 / our_rate, 1e3 / peer_rate, "ms")


def start(ours, _relay, peer, _frames):
    starts = [[start_up(side, "temperature") for side in (ours, peer)] for _ in range(5)]
    row("Start to first published value", *np.median(starts, axis=0), "s")


def memory(ours, _relay, peer, frames):
    moments = "at the start", "once the journal is filed", "at its peak", "the private part"
    for moment, *both in zip(moments, weigh(ours, frames), weigh(peer, frames), strict=True):
        row(f"Resident memory, {moment}", *both, "MB")


def wide(ours, _relay, _peer, _frames):
    """It replaces the model, so it comes last."""
    frames = prepare_wide(ours.folder.parent)
    print(f"Sustained at 16,000 points: {rate(ours, frames, 2000)[0]:.0f} spectra a second")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        frames = prepare(Path(scratch))
        sides = [Side(stack, Path(scratch), mode) for mode in ("ours", "relay", "models")]
        for part in (memory, start, delay, sustained, wide):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(*sides, frames)


if __name__ == "__main__":
    main()
