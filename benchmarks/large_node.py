"""A node with four spectral models, ten formulas and a control loop: delay, memory and CPU."""

import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.nodes import VESSEL, Memory, Side, cpu_seconds, delays, prepare, until_filed
from fermwatch_device.emulators.modbus import ModbusBus
from fermwatch_device.emulators.relays import RelayBoard
from fermwatch_export.spectra.estimator import Calibrator
from rig.commands import fermwatch

FURTHER_MODELS = "biomass", "glucose", "ethanol"  # by the default method; `od600` is the paper's
LARGE = VESSEL.replace('"../od.onnx"', ", ".join(f'"../{n}.onnx"' for n in ("od", *FURTHER_MODELS)))
LARGE += """
formulas.od_smooth = "median(od600, 5m)"
formulas.od_rate = "rate(od600, 30m)"
formulas.biomass_mean = "mean(biomass, 10m)"
formulas.biomass_hours = "integral(biomass)"
formulas.uptake = "-rate(glucose, 30m)"
formulas.ethanol_yield = "ethanol / (1 + abs(glucose))"
formulas.degree_hours = "integral(temperature - 20)"
formulas.acidity = "10 ^ -ph"
formulas.warming = "rate(temperature)"
formulas.total = "od_smooth + biomass_mean + ethanol_yield"
outputs.glycol = { driver = "modbus", port = "relays", coil = 0 }
control.temperature = { set_point = 31, down = "glycol" }
"""
LAST = "total"  # the last reading that a spectrum gives
REST = 30  # seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = Path(scratch)
        frames, fit = prepare(folder), Calibrator().fit(*peers.simulate())
        for name in FURTHER_MODELS:
            fit.save(folder / f"{name}.onnx", peers.AXIS, name, axis_unit="cm-1", simulated=True)
        side = Side(stack, folder, "ours", LARGE)
        stack.enter_context(ModbusBus(side.folder / "relays", {1: RelayBoard()}))
        stack.enter_context(side.running())
        with side.subscribed(LAST) as wait:
            side.warm_up(wait, frames[0])
            fermwatch("start-batch", "fv1", "B1", "--config", side.daemon.config)
            memory = Memory(side.process.pid)
            print(f"Resident memory at the start: {memory.now():.1f} MB")
            before = cpu_seconds(side.process)
            time.sleep(REST)
            at_rest = (cpu_seconds(side.process) - before) / REST
            until_filed(side, frames, wait, memory)
            print(f"The same, once the journal is filed: {memory.now():.1f} MB")
        before = cpu_seconds(side.process)
        (result,) = delays([side], frames, 1000, LAST)
        each = (cpu_seconds(side.process) - before) / len(result)
        print(
            f"Last byte to the last formula's subscriber: {statistics.median(result):.2f} ms,"
            f" and {np.percentile(result, 99):.2f} ms at the 99th percentile"
        )
        print(f"CPU: {100 * at_rest:.2f} % of a core at rest, and {1e3 * each:.2f} ms a spectrum")


if __name__ == "__main__":
    main()
