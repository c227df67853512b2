"""The CPU time of reading an instrument on a pseudo-terminal, beside a loop written by hand."""

import statistics
import struct
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from zlib import crc32

import numpy as np
import serial
from pymodbus.client import ModbusSerialClient

from benchmarks.timing import row
from fermwatch_device import link
from fermwatch_device.acquisition import Acquisition
from fermwatch_device.emulators.modbus import ArcSensor, ModbusBus
from fermwatch_device.emulators.plant import Fermenter
from fermwatch_device.emulators.terminal import Emulator
from fermwatch_device.samples import Spectrum
from rig.bench import instrument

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


def main() -> None:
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


if __name__ == "__main__":
    main()
