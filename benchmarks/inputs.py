"""Plant inputs and formulas: their cost, a node's memory, and a soft sensor on measured runs.

Name parts to run only those: `python -m benchmarks.inputs cost memory soft_sensor`.
"""

import statistics
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil
from pymodbus.client import ModbusTcpClient

from benchmarks.timing import row
from fermwatch.contract.commands import StartBatch
from fermwatch_device.driver import Station
from fermwatch_device.drivers.modbus import Register
from fermwatch_device.emulators.modbus import MappedSensor
from fermwatch_device.emulators.modbus_tcp import ModbusServer
from fermwatch_device.emulators.opcua import OpcUaServer
from fermwatch_device.line import Line
from rig import soft_sensor as sensor
from rig.bench import instrument
from rig.broker import Broker, Listener, free_port
from rig.core import PROBES, Tank
from rig.daemon import Daemon
from rig.data import FOLDER
from rig.waiting import until


def cpu_of(*calls, rounds=9, count=200):
    """The median CPU microseconds of this thread for each, taking turns."""
    results = [[] for _ in calls]
    for _ in range(rounds):
        for call, result in zip(calls, results, strict=True):
            start = time.thread_time()
            for _ in range(count):
                call()
            result.append((time.thread_time() - start) / count * 1e6)
    return [statistics.median(result) for result in results]


def cost(folder):
    registers = {f"q{n}": Register(2 * n, "float32") for n in range(16)}
    with (
        ModbusServer({1: MappedSensor(registers, lambda _: 1.25)}) as server,
        ModbusTcpClient("127.0.0.1", port=server.port) as client,
    ):
        settings = instrument("modbus", server.url, registers=registers, timeout=5.0)
        driver = settings.make_driver(Station(folder, Line(settings)))

        def peer():
            words = client.read_holding_registers(0, count=32).registers
            return client.convert_from_registers(words, client.DATATYPE.FLOAT32)

        row("16 floats over Modbus TCP; pymodbus", *cpu_of(lambda: [*driver.poll()], peer), "µs")

    formulas = 'formulas.a = "integral(temperature * ph)"\nformulas.b = "mean(temperature, 1h)"'
    tanks = [Tank(folder, PROBES + more) for more in (formulas, "")]
    for tank in tanks:
        tank.do(StartBatch(name="b"))
    recent = pd.Series(20.0, pd.date_range("2027-01-01", periods=61, freq="min"))

    def minute(tank):
        tank.run(1, temperature=20 + tank.t % 7, ph=4.5).vessel.take()

    def with_pandas():
        return np.trapezoid(recent * 4.5), recent.rolling("1h").mean().iloc[-1]

    both, bare, peer = cpu_of(lambda: minute(tanks[0]), lambda: minute(tanks[1]), with_pandas)
    row("an integral and an hour's mean, as readings; pandas", both - bare, peer, "µs")


def memory(folder):
    url, registers = f"opc.tcp://127.0.0.1:{free_port()}", {"x": Register(0, "float32")}
    with ExitStack() as stack:
        broker = stack.enter_context(Broker(folder))
        listener = stack.enter_context(Listener(broker.port))
        plc = stack.enter_context(ModbusServer({1: MappedSensor(registers, lambda _: 1.0)}))
        stack.enter_context(OpcUaServer(url, {"ns=2;i=1": lambda: 1.0}))
        inputs = {
            "mqtt": 'topic = "t", fields.x = {}',
            "modbus": f'port = "{plc.url}", registers.x = {{ address = 0, type = "float32" }}',
            "opcua": f'url = "{url}", nodes.x.id = "ns=2;i=1"',
        }
        for driver, keys in inputs.items():
            (home := folder / driver).mkdir()
            vessel = f'[vessels.v]\ninstruments = [{{ driver = "{driver}", {keys} }}]\n'
            vessel += 'formulas.total = "integral(x)"'
            with Daemon(home, broker, vessel, node=driver) as daemon:
                topic = f"fermwatch/{driver}/v/reading/total"
                until(lambda t=topic: listener.client.publish("t", "1") and listener.on(t, value=0))
                resident = psutil.Process(daemon.process.pid).memory_info().rss / 2**20
                print(f"A node with {driver}, a formula and no model: {resident:.0f} MB")


def soft_sensor(folder):
    table = sensor.training_table(FOLDER, folder)
    runs = []
    for run in table.batch.unique():
        rest, samples = table[table.batch != run], sensor.held_out(FOLDER, folder, table, run)
        line = np.linalg.lstsq(rest[sensor.INPUTS].assign(one=1), rest.biomass)[0]
        samples["line"] = samples[sensor.INPUTS].assign(one=1) @ line
        runs.append(samples.assign(mean=rest.biomass.mean()))
    everything = pd.concat(runs)
    for name, samples in (*everything.groupby("batch"), ("all", everything)):
        given = samples.dropna(subset="value")
        rmse = {
            c: np.sqrt(((given[c] - given.biomass) ** 2).mean()) for c in ("value", "line", "mean")
        }
        covered = given.biomass.between(given.lower, given.upper).mean()
        print(
            f"{name:4} {len(given)} of {len(samples)} have a value, "
            f"{(given.status == 'NORMAL').sum()} NORMAL. RMSE {rmse['value']:.2f} g/L; a plane "
            f"{rmse['line']:.2f}; the mean {rmse['mean']:.2f}. In the interval: {covered:.0%}"
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ("cost", "memory", "soft_sensor"):
        with TemporaryDirectory() as scratch:
            {"cost": cost, "memory": memory, "soft_sensor": soft_sensor}[part](Path(scratch))
