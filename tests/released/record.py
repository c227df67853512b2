"""Records a sample of this release's stored formats, from simulated data. Run it once a release:

PYTHONPATH=tests python tests/released/record.py
"""

import json
import shutil
import tempfile
import time
from importlib.resources import files
from pathlib import Path

from fermwatch import __version__
from fermwatch.config.loading import load_config
from fermwatch.contract.requests import new_request
from fermwatch.daemon.clock import Clock
from fermwatch.daemon.handler import CommandHandler
from fermwatch.daemon.node import Node
from fermwatch.daemon.outbox import Outbox
from fermwatch.daemon.setup import load_wiring
from fermwatch.mqtt.publisher import Publisher
from fermwatch.store.backup import back_up
from fermwatch.store.store import Store
from fermwatch_device.emulators.plant import Fermenter, Storage
from fermwatch_device.samples import Axis, Reading, Spectrum
from rig.commands import fermwatch, train

STEP, THIN = 1200, 40  # seconds between samples, and points of a spectrum for each one kept
CONFIG = """node = "released"
history = { keep = "30d", max_mb = 100 }

[vessels.fv1]
simulated = true
models = ["od.onnx", "enzyme.onnx"]
instruments = [
  { driver = "ezo-rtd", port = "ports/a", every = "20m" },
  { driver = "ezo-ph", port = "ports/b", every = "20m" },
  { driver = "spectrum-link", port = "ports/c", every = "20m" },
]
limits.temperature = { low = 25, high = 34, delay = "10m" }
growth = { quantity = "od600", target = 1.6 }

[vessels.brink1]
kind = "storage"
simulated = true
models = ["storage.onnx"]
properties = { medium = "water", tuff = "pegasin", dose = 2 }
instruments = [{ driver = "ezo-rtd", port = "ports/d", every = "20m" }]
"""


class Stepped(Clock):
    t, start = 0.0, time.time() // 3600 * 3600 - 2 * 86400

    def wall(self):
        return self.start + self.t

    def uptime(self):
        return self.t

    def boot(self):
        return "recorded"


def thinned(plant, t):
    whole = plant.spectrum(t, bubbles=False)
    return Spectrum(whole.values[::THIN], Axis(whole.axis.points[::THIN], "cm-1"), whole.y_unit)


def make_models(folder, plant):
    times = range(0, 4 * 86400, 7200)
    rows = [["batch", "od600", *thinned(plant, 0).axis.points.round(3).tolist()]]
    rows += [[t // 86400, plant.od600(t), *thinned(plant, t).values.tolist()] for t in times]
    for name, part in (("train.csv", rows), ("od.csv", [rows[0], *rows[5:8]])):
        (folder / name).write_text("".join(",".join(map(str, row)) + "\n" for row in part))
    options = "--target", "od600", "--group", "batch", "--method", "gmr", "--simulated"
    train("spectra", "train.csv", *options, "-o", "od.onnx", cwd=folder)
    shutil.copy(
        files("fermwatch.models") / "builtin" / "beta-glucosidase.onnx", folder / "enzyme.onnx"
    )
    shutil.copy(files("fermwatch.demo") / "models" / "storage.onnx", folder)
    (folder / "enzyme.csv").write_text("ph,temperature\n4.5,37\n7,65\n2,37\n")
    (folder / "storage.csv").write_text("medium,tuff,dose,days\nwater,pegasin,2,1.5\n")


def make_history(config, plant):
    config.state_dir.mkdir()
    clock, tank, store = Stepped(), Storage(), Store(config.state_dir, config.history)
    node = Node(
        config, store, Outbox(config.node, store, Publisher(config, store, None, None)), clock
    )
    node.configure(load_wiring(config))
    commands = CommandHandler(node, None, lambda job: job())
    fv1, brink = node.vessels["fv1"], node.vessels["brink1"]
    script = {
        0: [("start_batch", "fv1", {"name": "B1"}), ("start_batch", "brink1", {"name": "G4"})],
        8: [("lab", "fv1", {"quantity": "od600", "value": 0.7})],
        9: [("lab", "brink1", {"quantity": "dead_cells", "value": 3})],
        17: [("ack", "brink1", {}), ("note", "brink1", {"text": "The chiller is off"})],
        23: [("end_batch", "fv1", {"good": True})],
        24: [("start_batch", "fv1", {"name": "B2"})],
    }
    for t in range(0, 28 * 3600, STEP):
        clock.t = t
        for command, vessel, args in script.get(t / 3600, ()):
            request = new_request(command, {"vessel": vessel, **args}, clock.wall())[1]
            commands.handle("command", "operator", request, False)
            commands.look_ups.wait()
        node.receive(fv1, "ezo-rtd", (Reading("temperature", round(plant.temperature(t), 3)),))
        node.receive(fv1, "ezo-ph", (Reading("ph", round(plant.ph(t), 3)),))
        node.receive(fv1, "spectrum-link", thinned(plant, t))
        warm = tank.temperature(min(t, 16 * 3600))
        node.receive(brink, "ezo-rtd", (Reading("temperature", round(warm, 3)),))
        node.flush(now := node.tick(), sync=True)
    store.mark_delivered([record for record, _, _ in store.undelivered(0, 10**6)[:-20]])
    while store.tidy(now):
        pass
    store.close()


def answers(folder):
    """What a user gets out of these files."""
    commands = [f"predict {name}.onnx {name}.csv" for name in ("od", "enzyme", "storage")]
    commands += ["history fv1", "history brink1 --batch G4", "samples fv1"]
    return {command: fermwatch(*command.split(), cwd=folder).stdout for command in commands}


def main():
    target, plant = Path(__file__).parent / __version__, Fermenter()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "fermwatch.toml").write_text(CONFIG)
        make_models(folder, plant)
        make_history(config := load_config(folder / "fermwatch.toml"), plant)
        back_up(config, folder / "backup.zip")
        (folder / "answers.json").write_text(json.dumps(answers(folder), indent=0))
        spare = shutil.ignore_patterns("train.csv", "*.html", "*-wal", "*-shm")
        shutil.copytree(folder, target, ignore=spare)


if __name__ == "__main__":
    main()
