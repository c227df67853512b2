"""Records a sample of this release's stored formats, from simulated data. Run it once a release:

PYTHONPATH=tests python tests/released/record.py
"""

import json
import shutil
import subprocess
import tempfile
import time
from importlib.resources import files
from pathlib import Path

import msgspec

from fermwatch import __version__
from fermwatch.config.loading import load_config
from fermwatch.contract.requests import new_request
from fermwatch.daemon import output_list
from fermwatch.daemon.clock import Clock
from fermwatch.daemon.handler import CommandHandler
from fermwatch.daemon.node import Node
from fermwatch.daemon.outbox import Outbox
from fermwatch.daemon.setup import load_wiring
from fermwatch.mqtt.publisher import Publisher
from fermwatch.store.backup import back_up
from fermwatch.store.store import Store
from fermwatch_device.drivers.ezo_calibration import Record
from fermwatch_device.drivers.referenced import References, Scan
from fermwatch_device.emulators.plant import Fermenter, Storage
from fermwatch_device.files.watching.progress import Postponed, Progress
from fermwatch_device.samples import Axis, Reading, Spectrum
from rig.broker import Broker
from rig.commands import BIN, fermwatch, train
from rig.daemon import Daemon
from rig.receiver import Receiver

STEP, THIN = 1200, 40  # seconds between samples, and points of a spectrum for each one kept
CONFIG = """node = "released"
history = { keep = "30d", max_mb = 100 }

[[profiles.culture]]
name = "grow"
set_points.ph = 5
lasts = "2h"

[[profiles.culture]]
name = "hold"
limits.temperature = { low = 24, high = "95 °F" }

[vessels.fv1]
simulated = true
models = ["od.onnx", "enzyme.onnx"]
profiles = ["culture"]
instruments = [
  { driver = "ezo-rtd", port = "/dev/simulated-a", every = "20m" },
  { driver = "ezo-ph", port = "/dev/simulated-b", every = "20m" },
  { driver = "spectrum-link", port = "/dev/simulated-c", every = "20m" },
]
limits.temperature = { low = 25, high = 34, delay = "10m" }
growth = { quantity = "od600", target = 1.6 }
formulas.heat = { formula = "integral(temperature)", unit = "K h" }
control.ph = { up = "base" }

[vessels.fv1.outputs.base]
driver = "ezo-pmp"
port = "/dev/simulated-e"
dose = 1
max_per_hour = 20
max_per_batch = 200

[vessels.brink1]
kind = "storage"
simulated = true
models = ["storage.onnx"]
properties = { medium = "water", tuff = "pegasin", dose = 2 }
instruments = [{ driver = "ezo-rtd", port = "/dev/simulated-d", every = "20m" }]

[vessels.brink2]
kind = "storage"
simulated = true
instruments = [{ driver = "ezo-rtd", port = "/dev/simulated-f", every = "20m" }]
"""
SCRIPT = {  # by the hour
    0: [("start_batch", "fv1", {"name": "B1"}), ("start_batch", "brink1", {"name": "G4"})],
    8: [("lab", "fv1", {"quantity": "od600", "value": 0.7})],
    9: [("lab", "brink1", {"quantity": "dead_cells", "value": 3})],
    10: [("move", "brink1", {"to": "brink2", "kg": 40})],
    11: [("mend_batch", "brink1", {"batch": "G4", "strain": "W-34/70"})],
    17: [("ack", "brink1", {}), ("note", "brink1", {"text": "The chiller is off"})],
    22: [("move", "fv1", {"to": "brink2", "kg": 10, "override": "It is only a sample"})],
    23: [("end_batch", "fv1", {"good": True})],
    24: [("start_batch", "fv1", {"name": "B2"})],
    25: [("lab", "fv1", {"quantity": "gravity", "value": 12})],
}
FILED = 26  # hours. What comes later is left in the journal, as after a power cut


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
    options = "--target", "od600", "--group", "batch", "--simulated"
    train("spectra", "train.csv", *options, "-o", "od.onnx", cwd=folder)
    shutil.copy(
        files("fermwatch.models") / "builtin" / "beta-glucosidase.onnx", folder / "enzyme.onnx"
    )
    shutil.copy(files("fermwatch.demo") / "models" / "storage.onnx", folder)
    (folder / "enzyme.csv").write_text("ph,temperature\n4.5,37\n7,65\n2,37\n")
    (folder / "storage.csv").write_text("medium,tuff,dose,days\nwater,pegasin,2,1.5\n")


def make_history(config, plant):
    running = config.state_dir.with_name("running")
    running.mkdir()
    clock, tank, store = Stepped(), Storage(), Store(running, config.history)
    outbox = Outbox(config.node, store, Publisher(config, store, None, None))
    node = Node(config, store, outbox, clock)
    node.configure(load_wiring(config))
    commands = CommandHandler(node, None, lambda job: job())
    fv1, brink1, brink2 = node.vessels.values()
    for t in range(0, 28 * 3600, STEP):
        clock.t = t
        for command, vessel, args in SCRIPT.get(t / 3600, ()):
            request = new_request(command, {"vessel": vessel, **args}, clock.wall())[1]
            commands.handle("command", "operator", request, False)
            commands.look_ups.wait()
        node.receive(fv1, "ezo-rtd", (Reading("temperature", round(plant.temperature(t), 3)),))
        node.receive(fv1, "ezo-ph", (Reading("ph", round(plant.ph(t), 3)),))
        node.receive(fv1, "spectrum-link", thinned(plant, t))
        for brink, warming in (brink1, min(t, 16 * 3600)), (brink2, t % 7200):
            reading = Reading("temperature", round(tank.temperature(warming), 3))
            node.receive(brink, "ezo-rtd", (reading,))
        node.flush(now := node.tick(), sync=True)
        if t == FILED * 3600:
            store.mark_delivered([record for record, _, _ in store.undelivered(0, 10**6)[:-20]])
            store.file_soon()
            while store.tidy(now):
                pass
    shutil.copytree(running, config.state_dir)
    output_list.save(
        config.state_dir, {"/".join(key): each for key, each in config.outputs.items()}
    )
    commands.stop()
    store.close()


def make_records(folder):
    """The small state files of the notifier and of instruments."""
    (records := folder / "records").mkdir()
    scan, start = Scan(Stepped.start, "nirone", [1.0, 2.0], [0.5, 0.6]), Stepped.start
    progress = Progress("spectra", start, start, marks=["a"], spectra={"b": {"c"}})
    progress.postponed["d"] = Postponed(start, start + 60, True)
    for name, record in {
        "calibration": Record(time=start, acid_slope=99.7, base_slope=100.3, offset_mv=-0.9),
        "references": References(reference=scan, dark=scan),
        "progress": progress,
    }.items():
        (records / f"{name}.json").write_bytes(msgspec.json.encode(record))
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch) / "node")
        with Broker(copy) as broker, Receiver() as phone:
            daemon = Daemon(copy, broker, "")
            daemon.config.write_text(f'mqtt.url = "{broker.url}"\n{CONFIG}')
            (copy / "notify.toml").write_text(f'low = ["{phone.url}"]')
            state = "--state", records / "notify.json"
            with daemon:
                notifier = subprocess.Popen(
                    [BIN / "fermwatch", "notify", "notify.toml", *state], cwd=copy
                )
                phone.wait("brink1")
                notifier.terminate()
                notifier.wait()


def answers(folder):
    """What a user gets out of these files."""
    commands = [f"predict {name}.onnx {name}.csv" for name in ("od", "enzyme", "storage")]
    commands += ["history fv1", "history brink1 --batch G4", "history brink2", "samples fv1"]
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
        make_records(folder)
        spare = shutil.ignore_patterns("train.csv", "*.html", "*-wal", "*-shm", "running")
        shutil.copytree(folder, target, ignore=spare)


if __name__ == "__main__":
    main()
