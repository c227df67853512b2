"""Runs the base install for 64-bit ARM under qemu-user, and compares it with this machine's.

    deploy/bundle.sh arm64
    PYTHONPATH=tests python tests/deploy/trials/aarch64.py fermwatch-*-arm64.tar.gz

It needs qemu-user-static and the test environment. All data is simulated.
"""

import csv
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from fermwatch.demo.site import MODELS
from fermwatch.demo.table import write_table
from fermwatch_device.emulators.ezo import EzoPhEmulator, EzoRtdEmulator
from fermwatch_device.emulators.plant import Fermenter
from fermwatch_device.emulators.streaming import SpectrumLinkEmulator
from fermwatch_export.spectra.methods import METHODS
from rig.broker import Listener
from rig.commands import BIN, fermwatch, train
from rig.secure import SecureBroker
from rig.tabular import STORAGE
from rig.waiting import until

# Of a quantity's largest value. Its range would not do: ann4 learns a constant from this table.
TOLERANCE = 1e-5
# A Pi 4's. ONNX Runtime reads this file, and cannot make sense of an x86 one.
CORE = """processor\t: {}
Features\t: fp asimd evtstrm crc32 cpuid
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: 0xd08
CPU revision\t: 3

"""
VESSEL = f"""
[vessels.fv1]
kind = "fermenter"
simulated = true
models = ["{MODELS / "od.onnx"}", "builtin:beta-glucosidase"]
instruments = [
  {{ driver = "ezo-rtd", port = "rtd", every = "2s" }},
  {{ driver = "ezo-ph", port = "ph", every = "2s" }},
  {{ driver = "spectrum-link", port = "nir" }},
]
limits.temperature = {{ high = 30, delay = "1s" }}
"""


def unpack(bundle, work):
    """The command that runs `fermwatch` as ARM code, from the bundle's own Python and wheels."""
    root, site = work / "root", work / "site"
    subprocess.run(["tar", "-xf", bundle, "-C", work, "--strip-components=1"], check=True)
    for deb in work.glob("debs/*.deb"):
        subprocess.run(["dpkg-deb", "--extract", deb, root], check=True)
    if not (root / "lib").exists():
        (root / "lib").symlink_to("usr/lib")
    (root / "proc").mkdir(exist_ok=True)
    (root / "proc/cpuinfo").write_text("".join(map(CORE.format, range(4))))
    python = ["qemu-aarch64-static", "-cpu", "cortex-a72", "-L", root, root / "usr/bin/python3"]
    (pip,) = root.glob("usr/share/python-wheels/pip-*.whl")
    options = "--isolated", "--quiet", "--no-compile", "--no-index", "--root-user-action=ignore"
    where = "--find-links", work / "wheels", "--target", site
    subprocess.run(
        [*python, "-I", pip / "pip", "install", *options, *where, "fermwatch"], check=True
    )
    python = ["env", "-i", f"PYTHONPATH={site}", "ORT_DISABLE_TELEMETRY=1", *python]
    about = "import platform as p, onnxruntime as o; print(p.machine(), 'ORT', o.__version__)"
    subprocess.run([*python, "-c", about], check=True)
    return [*python, site / "bin/fermwatch"]


def models(work):
    """Each family's name, model and table. The tables hold rows that the model must refuse."""
    spectra, enzyme = work / "spectra.csv", work / "enzyme.csv"
    write_table(spectra)
    header, *rows = csv.reader(spectra.read_text().splitlines())
    narrow = [[*row[:3], *row[3::8]] for row in (header, *rows)]
    odd = [["odd", *row[1:3], *row[:2:-1]] for row in narrow[1:4]]
    tilted = [[*row[:3], *(1.03 * float(x) + 0.01 for x in row[3:])] for row in narrow[1:]]
    tables = {"narrow": narrow, "probe": narrow + odd, "second": [narrow[0], *tilted]}
    grid = [(ph, t) for ph in np.linspace(3, 8, 11) for t in np.linspace(25, 75, 11)]
    peak = [(ph, t, math.exp(-((ph - 5) ** 2) - ((t - 50) / 15) ** 2)) for ph, t in grid]
    tables["enzyme"] = [("ph", "temperature", "activity"), *peak]
    for name, table in tables.items():
        (work / f"{name}.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in table))
    narrow, probe, second = (work / f"{name}.csv" for name in ("narrow", "probe", "second"))

    def trained(name, *args):
        train(*args, "--simulated", "-o", work / f"{name}.onnx")
        return work / f"{name}.onnx"

    yield "builtin:beta-glucosidase", "builtin:beta-glucosidase", enzyme
    yield "the demo's od600", MODELS / "od.onnx", spectra
    yield "ann ensemble", MODELS / "storage.onnx", STORAGE
    for method in METHODS:
        args = "spectra", narrow, "--target", "od600", "--group", "batch", "--method", method
        yield f"spectra {method}", trained(method, *args), probe
    train("transfer", work / "pls.onnx", narrow, second, "-o", work / "moved.onnx")
    yield "spectra transferred", work / "moved.onnx", second
    columns = enzyme, "--inputs", "ph,temperature", "--target", "activity"
    for order in (0, 1):
        args = "fis", *columns, "--order", order, "--functions", 3
        yield f"fis order {order}", trained(f"fis{order}", *args), enzyme
    for method in ("ann1", "ann2", "ann3", "ann4"):
        args = "ann", *columns, "--method", method, "--epochs", 1500
        yield f"ann {method}", trained(method, *args), enzyme


def compare(here, there):
    """The rows, those without a value, and the largest relative difference."""
    here, there = (list(csv.DictReader(text.splitlines())) for text in (here, there))
    worst = 0.0
    for ours, theirs in zip(here, there, strict=True):
        assert all(ours[key] == theirs[key] for key in ("id", "quantity", "status")), (ours, theirs)
        same = [float(r["value"]) for r in here if r["quantity"] == ours["quantity"] and r["value"]]
        for key in ("value", "lower", "upper"):
            assert bool(ours[key]) == bool(theirs[key]), (ours, theirs)
            if ours[key]:
                worst = max(worst, abs(float(ours[key]) - float(theirs[key])) / np.abs(same).max())
    refused = sum(not row["value"] for row in here)
    assert refused < len(here) and worst < TOLERANCE, worst
    return len(here), refused, worst


def daemon_values(command, folder):
    """What a daemon publishes over TLS for fixed inputs, once it has raised its alarm."""
    folder.mkdir()
    broker, spectrum = SecureBroker(folder / "broker"), Fermenter().spectrum(40_000)
    (folder / "password").write_text(broker.add("n1", "node")[1])
    viewer, config = broker.add("vic", "viewer"), folder / "fermwatch.toml"
    config.write_text(
        f'node = "n1"\n[mqtt]\nurl = "{broker.tls_url}"\nca_file = "{broker.ca_file}"\n'
        f'username = "n1"\npassword_file = "password"\n{VESSEL}'
    )

    def first(topic, **fields):
        return until(lambda: listener.on(f"fermwatch/n1/fv1/{topic}", **fields), 300)[0]

    with (
        broker,
        Listener(broker.port, "fermwatch/#", viewer) as listener,
        EzoRtdEmulator(folder / "rtd", lambda: 35.0),
        EzoPhEmulator(folder / "ph", lambda: 5.2),
        SpectrumLinkEmulator(folder / "nir", lambda: spectrum, every=2.0),
        subprocess.Popen([*command, "run", config]) as daemon,
    ):
        try:
            first("alarm/temperature_high", state="UNACK")
            names = "od600", "enzyme_activity"
            values = {name: first(f"reading/{name}", status="NORMAL")["value"] for name in names}
        finally:
            daemon.terminate()
    assert daemon.returncode == 0
    return values


def main(bundle):
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        arm = unpack(bundle, work)
        print("| Model | Rows | Refused | Largest relative difference |\n|---|---|---|---|")
        for name, model, table in models(work):
            there = subprocess.check_output([*arm, "predict", model, table], text=True)
            rows, refused, worst = compare(fermwatch("predict", model, table).stdout, there)
            print(f"| {name} | {rows} | {refused} | {worst:.1g} |", flush=True)
        here = daemon_values([BIN / "fermwatch"], work / "here")
        there = daemon_values(arm, work / "there")
        print(f"The daemon here: {here}\nThe daemon on ARM: {there}")
        assert all(math.isclose(here[name], there[name], rel_tol=TOLERANCE) for name in here)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
