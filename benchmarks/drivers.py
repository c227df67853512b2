"""Reading an instrument: its CPU time beside a loop written by hand, and what a bad line does.

Name parts to run only those: `python -m benchmarks.drivers cost text ezo`.
"""

import statistics
import struct
import sys
import time
from contextlib import suppress
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from threading import Event
from zlib import crc32

import numpy as np
import serial
from pymodbus.client import ModbusSerialClient

from benchmarks.timing import row
from fermwatch.models.runner import load_model
from fermwatch_device import link
from fermwatch_device.acquisition import Acquisition
from fermwatch_device.drivers.jumps import MANY_POINTS, JumpCheck
from fermwatch_device.emulators.faults import Faults
from fermwatch_device.emulators.modbus import ArcSensor, ModbusBus
from fermwatch_device.emulators.plant import Fermenter
from fermwatch_device.emulators.terminal import Emulator
from fermwatch_device.errors import InstrumentError
from fermwatch_device.files import read_table
from fermwatch_device.samples import Spectrum
from fermwatch_export.spectra.estimator import Calibrator
from rig.bench import instrument
from rig.data import FOLDER
from rig.scripted import scripted

SIMULATED = Fermenter().spectrum(36_000)
VALUES = SIMULATED.values.astype(np.float32).astype(float).round(6)
FRAME = link.encode(Spectrum(VALUES, SIMULATED.axis, "absorbance"))
LINE = ",".join(f"{value:.6f}" for value in VALUES).encode() + b"\r\n"


class Flood(Emulator):
    """Sends as fast as it is read."""

    every = 0.0

    def __init__(self, path, data):
        super().__init__(path)
        self.data = data

    def tick(self):
        self.send(self.data)


def ours(settings, count):
    """CPU and wall seconds a sample, and the last one."""
    marks, done = [], Event()

    def emit(_, sample):
        marks.append((time.thread_time(), time.perf_counter(), sample))
        if len(marks) > count:
            done.set()

    acquisition = Acquisition(emit, Path(settings.port).parent)
    acquisition.update({("v", "i"): settings})
    assert done.wait(60)
    acquisition.stop()
    first, last = marks[0], marks[count]
    return (last[0] - first[0]) / count, (last[1] - first[1]) / count, last[2]


def timed(read, count):
    read()
    start = time.thread_time()
    for _ in range(count):
        result = read()
    return (time.thread_time() - start) / count, result


def text_by_hand(path):
    with serial.Serial(str(path), 115_200, timeout=5) as port:
        port.readline()
        return timed(lambda: np.array(port.readline().split(b","), float), 5)


def frames_by_hand(path):
    """Trusts the length, and so does not recover from a frame that is cut off."""

    def read():
        port.read_until(link.MAGIC)
        head = link.MAGIC + port.read(18)
        body = port.read(struct.unpack_from("<I", head, 6)[0] + 4)
        assert crc32(body[:-4], crc32(head[:18])) == struct.unpack("<I", body[-4:])[0]
        return np.frombuffer(body[-4 - 8 * len(VALUES) : -4])

    with serial.Serial(str(path), 115_200, timeout=5) as port:
        return timed(read, 1000)


def arc_by_pymodbus(path):
    def read():
        blocks = [client.read_holding_registers(at, count=10).registers for at in (2089, 2409)]
        kind = client.DATATYPE.FLOAT32
        return [client.convert_from_registers(block[2:4], kind, "little") for block in blocks]

    with ModbusSerialClient(str(path), baudrate=19_200, stopbits=2) as client:
        return timed(read, 60)


def cost():
    with TemporaryDirectory() as folder:
        path = Path(folder, "port")
        bus = ModbusBus(path, {1: ArcSensor(lambda: 4.5, lambda: 30)})
        for driver, emulator, count, peer, how in (
            ("spectrum-link", Flood(path, FRAME), 1000, frames_by_hand, "pyserial, zlib, numpy"),
            ("spectrum-text", Flood(path, LINE), 300, text_by_hand, "pyserial readline, numpy"),
            ("hamilton-ph", bus, 60, arc_by_pymodbus, "pymodbus"),
        ):
            rounds = []
            with emulator:
                for _ in range(5):
                    every = 1e-6 if emulator is bus else 60.0
                    cpu, wall, sample = ours(instrument(driver, path, every=every), count)
                    their_cpu, theirs = peer(path)
                    got = sample.values if emulator is not bus else [one.value for one in sample]
                    np.testing.assert_array_equal(got, theirs)
                    rounds.append((cpu, their_cpu, wall))
            cpu, their_cpu, wall = map(statistics.median, zip(*rounds, strict=True))
            row(f"{driver}: CPU a sample ({how})", 1e6 * cpu, 1e6 * their_cpu, "µs")
            print(f"  {1 / wall:.0f} samples a second")


def broth(seeds, points, count):
    """Simulated spectra from 5,500 to 9,000 cm⁻¹, with their OD and their batch."""
    kept = np.searchsorted(SIMULATED.axis.points, np.linspace(5500, 9000, points))
    rows = [(Fermenter(seed), t) for seed in seeds for t in np.linspace(0, 86_000, count)]
    x = np.array([tank.spectrum(t, bubbles=False).values[kept] for tank, t in rows]).round(5)
    od, batch = [tank.od600(t) for tank, t in rows], [tank.seed for tank, _ in rows]
    return SIMULATED.axis.points[kept], x, np.array(od), np.array(batch)


def through_a_bad_line(model, spectra, share):
    """For each damaged line that passes: is it NORMAL, and did it move the value too far?"""
    driver, faults = scripted(instrument("spectrum-text", "x")), Faults(corrupt=share)
    passed, doubted = [], 0
    for true in spectra:
        line = ",".join(f"{value:.5f}" for value in true).encode()
        for got in driver.receive(b"".join(piece for _, piece in faults.apply(line)) + b"\n"):
            doubted += bool(got.doubt)
            if len(got.values) == len(true) and (got.values != true).any():
                [right], [given] = (model.predict_spectrum(one) for one in (Spectrum(true), got))
                far = given.value is not None and not given.lower <= right.value <= given.upper
                passed.append((given.status == "NORMAL", far, bool(got.doubt)))
    return faults.damaged, np.array(passed, bool).reshape(-1, 3).T, doubted


def text():
    """Lines of five decimals with no checksum, of which some have a flipped bit."""
    with TemporaryDirectory() as folder:
        for points in (18, 256):
            axis, x, od, batch = broth(range(6), points, 20)
            path = Path(folder, f"{points}.onnx")
            Calibrator().fit(x, od, batch).save(path, axis, "od600", simulated=True)
            spectra = broth(range(10, 20), points, 1000)[1]
            for share in (0.1, 0.01):
                damaged, found, doubted = through_a_bad_line(load_model(path), spectra, share)
                normal, far, doubt = found
                print(
                    f"{points} points, {damaged} of {len(spectra)} damaged: {len(far)} pass. "
                    f"NORMAL: {sum(normal & ~doubt)}, by the model alone {sum(normal)}. "
                    f"Of those, beyond their interval: {sum(far & normal & ~doubt)} and "
                    f"{sum(far & normal)}. {doubted} of all lines are doubted"
                )
    dropped = total = 0
    for path in sorted(FOLDER.glob("spectra/*.csv")):
        spectra, check = read_table(path).spectra, JumpCheck()
        if spectra is not None and spectra.shape[1] >= MANY_POINTS:
            dropped += sum(not check.passes(x) for x in spectra)
            total += len(spectra)
    print(f"{dropped} of {total} measured spectra are dropped")


def ezo(polls=20_000):
    """A probe with a little noise, of whose replies 10 % have a flipped bit and 5 % are cut off."""
    for name, true, noise in (("ezo-ph", 5.25, 0.002), ("ezo-rtd", 21.5, 0.005)):
        driver, faults = scripted(instrument(name, "x")), Faults(corrupt=0.1, cut=0.05)
        line, random, errors = driver.station.line, Random(0), []

        def write(command, line=line, faults=faults, random=random, true=true, noise=noise):
            reply = b"?S,c" if command == b"S,?\r" else b"%.3f" % random.gauss(true, noise)
            line._coming = b"".join(piece for _, piece in faults.apply(reply + b"\r*OK\r"))

        line.write = write
        for _ in range(polls):
            with suppress(InstrumentError):
                errors += [abs(reading.value - true) for (reading,) in driver.poll()]
            line.discard()
        print(f"{name}: {len(errors)} values in {polls} polls, wrong by at most {max(errors):.3f}")


def main(parts=()) -> None:
    for part in parts or ("cost", "text", "ezo"):
        {"cost": cost, "text": text, "ezo": ezo}[part]()


if __name__ == "__main__":
    main(sys.argv[1:])
