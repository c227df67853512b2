import json
import re
import shutil
import subprocess
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

from fermwatch.commissioning.calibrating import Guide, buffer_order, verdict
from fermwatch.config.loading import load_config
from fermwatch.daemon.setup import load_wiring
from fermwatch_device import link
from fermwatch_device.discovery import stable_name
from fermwatch_device.emulators.ezo import EzoPhEmulator, EzoRtdEmulator
from fermwatch_device.emulators.modbus import ArcSensor, ModbusBus
from fermwatch_device.emulators.streaming import SpectrumLinkEmulator
from fermwatch_device.errors import InputError
from fermwatch_device.samples import Axis, Spectrum
from rig.broker import Broker
from rig.commands import BIN, fermwatch
from rig.daemon import Daemon
from rig.waiting import until

OD_MODEL = files("fermwatch.demo") / "models" / "od.onnx"
DOCS = Path(__file__).parents[2] / "docs" / "instruments"
PH_ONLY = """[vessels.fv1]
instruments = [{ driver = "ezo-ph", port = "ph", every = "100ms", temperature = 25 }]"""


def check(config, code, *flags):
    lines = fermwatch("check", config, "--json", *flags, code=code).stdout.splitlines()
    rows = map(json.loads, lines)
    return {
        re.split("[ @]", row["subject"])[0]: f"{row['result']}: {row['detail']}" for row in rows
    }


@contextmanager
def started(*args):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([BIN / "fermwatch", *map(str, args)], **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


def read_to(process, words):
    seen = ""
    while not seen.endswith(words):
        seen += (letter := process.stdout.read(1))
        assert letter, seen
    return seen


def answer(process, prompt, text=""):
    seen = read_to(process, prompt)
    print(text, file=process.stdin, flush=True)
    return seen


@pytest.mark.parametrize("kind", ["fermenter", "storage"])
def test_init_writes_a_sound_config_and_replaces_none(tmp_path, kind):
    fermwatch("init", "--kind", kind, cwd=tmp_path)
    assert load_wiring(load_config(tmp_path / "fermwatch.toml")).popitem()[1].settings.kind == kind
    assert "exists already" in fermwatch("init", cwd=tmp_path, code=2).stderr


def test_a_config_is_tried_with_no_hardware(tmp_path, broker):
    config = tmp_path / "fermwatch.toml"
    fermwatch("init", "--simulated", "-o", config)
    shutil.copy(OD_MODEL, tmp_path / "od.onnx")
    more = """{ driver = "hamilton-dencytee", port = "ports/bus", unit = "OD" },
      { driver = "ds18b20", path = "ports/w1", rename = { temperature = "jacket" } },
    ]
    [vessels.fv2]
    instruments = [{ driver = "folder", path = "ports/saved", settle = "0.1s" }]\n"""
    text = config.read_text().replace("# models", "models").replace("\n]\n", f"\n{more}")
    text = text.replace('" },', '", every = "200ms" },', 3)
    config.write_text(text.replace("mqtt://127.0.0.1:1883", broker.url))
    with started("emulate", config) as emulators:
        read_to(emulators, "Ctrl-C")
        rows = check(config, 0)
    assert not rows.pop("fv1/od").startswith("failed")  # an ordinary spectrum may draw a warning
    assert "4000 MB holds about" in rows.pop("history")  # at five samples a second
    assert len(rows) == 11 and all(row.startswith("ok") for row in rows.values()), rows
    assert "1557 points" in rows["fv1/spectrum-link"]
    assert not list((tmp_path / "ports").iterdir()) and not (tmp_path / "state").exists()


def test_emulate_leaves_real_things_alone(tmp_path, broker):
    (tmp_path / "ph").write_text("mine")
    real = '[vessels.b]\ninstruments = [{ driver = "ezo-rtd", port = "/dev/serial/by-id/none" }]'
    result = fermwatch("emulate", Daemon(tmp_path, broker, f"{PH_ONLY}\n{real}").config, code=2)
    assert "never replaces" in result.stdout and "real hardware" in result.stdout
    assert (tmp_path / "ph").read_text() == "mine"


class Waiting(SpectrumLinkEmulator):
    """Keeps its spectrum until that is acknowledged, as the bridge does."""

    heard = b""

    def encode(self, spectrum):
        return link.encode(spectrum, 5)

    def receive(self, data):
        self.heard += data


def test_check_says_how_to_mend_each_part(tmp_path):
    shutil.copy(OD_MODEL, tmp_path / "od.onnx")
    (tmp_path / "acl").write_text("topic read #\n")
    vessels = """[vessels.a]
    simulated = true
    models = ["od.onnx"]
    instruments = [
      { driver = "ezo-rtd", port = "rtd", timeout = "200ms" },
      { driver = "hamilton-ph", port = "bus", rename = { temperature = "" } },
      { driver = "spectrum-link", port = "link" },
    ]
    [vessels.b]
    models = ["absent.onnx"]
    instruments = [{ driver = "ezo-rtd", port = "absent" }, { driver = "ezo-ph", port = "ph" }]"""
    narrow = Spectrum(np.ones(9), Axis(np.linspace(900, 1700, 9), "nm"))
    with (
        Broker(tmp_path, f"allow_anonymous true\nacl_file {tmp_path}/acl") as broker,
        EzoRtdEmulator(tmp_path / "rtd", lambda: 20) as rtd,
        EzoPhEmulator(tmp_path / "ph", lambda: 7) as ph,
        ModbusBus(tmp_path / "bus", {1: ArcSensor(lambda: 7, lambda: 20)}, echo=True),
        Waiting(tmp_path / "link", lambda: narrow, 0.1) as sender,
    ):
        rtd.baud = 19_200
        with ph.path.open("rb") as port, subprocess.Popen(["sleep", "99"], stdin=port) as holder:
            port.close()
            try:
                rows = check(config := Daemon(tmp_path, broker, vessels).config, 1)
            finally:
                holder.kill()
    for subject, words in {
        "a/ezo-rtd": "set baud = 19200",
        "a/hamilton-ph": "set echo = true",
        "a/od": "trained on this instrument",
        "b/ezo-rtd": "does not exist",
        "b/ezo-ph": f"in use by sleep (pid {holder.pid})",
        "b": "absent.onnx",
        "broker": "refused a publish",
    }.items():
        assert rows[subject].startswith("failed") and words in rows[subject], rows[subject]
    assert rows["a/spectrum-link"].startswith("ok") and not sender.heard
    assert "absent.onnx" in fermwatch("check", config, "--no-instruments", code=2).stderr


def test_ports_are_identified_with_queries_that_only_read(tmp_path):
    sensors = {1: ArcSensor(lambda: 7, lambda: 20), 3: ArcSensor(lambda: 1, lambda: 20, 0x100)}
    with (
        EzoRtdEmulator(tmp_path / "rtd", lambda: 20) as rtd,
        ModbusBus(tmp_path / "bus", sensors, echo=True) as bus,
    ):
        rtd.says_ok, rtd.asleep = False, True
        fermwatch("init", "--port", rtd.path, "--port", bus.path, cwd=tmp_path)
        assert set(rtd.commands) == {"", "i"}
        assert 'driver = "ezo-rtd"' in fermwatch("ports", "--identify", rtd.path).stdout
    wiring = load_wiring(load_config(tmp_path / "fermwatch.toml"))["fv1"]
    assert {name: source.name for name, source in wiring.sources.items()} == {
        "temperature": "ezo-rtd",
        "ph": "hamilton-ph",
        "temperature_2": "hamilton-ph",
        "cell_density": "hamilton-dencytee",
        "sensor_temperature": "hamilton-dencytee",
    }
    density = wiring.settings.instruments[2]
    assert (density.address, density.unit, density.echo) == (3, "g/l", True)


def test_an_adapter_with_no_serial_number_is_named_by_its_socket(tmp_path):
    device = tmp_path / "ttyUSB0"
    for folder in ("by-id", "by-path"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "adapter").symlink_to(device)
    assert stable_name(str(device), True, tmp_path) == str(tmp_path / "by-id/adapter")
    assert stable_name(str(device), False, tmp_path) == str(tmp_path / "by-path/adapter")


def test_ph_is_calibrated_while_the_daemon_runs(tmp_path, broker, listener):
    topic = "fermwatch/n1/fv1/reading/ph"
    with (
        EzoPhEmulator(tmp_path / "ph", lambda: 5.0) as ph,
        Daemon(tmp_path, broker, PH_ONLY) as node,
    ):
        ph.points, ph.error = 0, 0.25
        listener.wait(topic, status="MAINTENANCE_REQUIRED", value=5.25)
        options = "--config", node.config, "--buffers", "4,7", "--settle", "50ms"
        with started("calibrate", *options) as guide:
            answer(guide, "[25]: ", "20,0")
            assert listener.wait(topic, status="CHECK_FUNCTION")["value"] is None
            answer(guide, "pH 7 buffer. Then press Enter.")  # while it is still in the vessel
            for buffer, before in ((7, "wrong standard"), (4, "Calibrated at pH 7")):
                assert before in read_to(guide, f"pH {buffer} buffer.")
                ph.value = lambda buffer=buffer: buffer
                answer(guide, "Enter.")
            assert "acid side: 99.7 %\nOffset: -0.89 mV" in read_to(guide, "in its vessel.")
            assert ph.compensation == 20
            ph.value = lambda: 5.0
            answer(guide, "Enter.")
            assert guide.wait(30) == 0
        listener.wait(topic, status="NORMAL", value=5.0)
        listener.wait(health := "fermwatch/n1/health")
        until(lambda: listener.on(health)[-1]["instruments"][0]["status"] == "NORMAL")
        assert listener.on(health)[-1]["instruments"][0]["details"]["calibrated"]
        assert check(node.config, 0)["fv1/ezo-ph"] == "ok: The running daemon says: it works"
    assert {reading["value"] for reading in listener.on(topic)} == {None, 5.0, 5.25}


def test_temperature_is_calibrated_with_no_daemon(tmp_path, broker):
    config = Daemon(
        tmp_path, broker, PH_ONLY.replace("ezo-ph", "ezo-rtd").replace(", temperature = 25", "")
    ).config
    with EzoRtdEmulator(tmp_path / "ph", lambda: 0.0) as rtd:
        rtd.error = 0.4
        result = fermwatch("calibrate", "--config", config, "--settle", "50ms", input="\n0\n\n")
    assert "offset was +0.40 K" in result.stdout and rtd.error == 0
    assert [path.name for path in tmp_path.glob("state/instruments/*/*")] == ["calibration.json"]


def test_no_point_is_taken_until_the_reading_has_settled(monkeypatch):
    monkeypatch.setattr("typer.prompt", lambda *_, **__: "")
    readings = [7 + 2 * 0.7**step for step in range(99)]
    taken = []

    def ask(action, args):
        if action == "point":
            taken.append(readings[0])
        value = readings.pop(0) if action == "read" else None
        return {"kind": "pH", "value": value, "offset_mv": 0}

    Guide(ask, 0.001, [7], 25).run()
    assert taken == [pytest.approx(7, abs=0.001)]


def test_buffers_and_verdicts():
    assert buffer_order("10.01, 4,6.86") == [6.86, 4, 10.01]
    for wrong in ("4,10", "7,4,4.5", "7,15", "seven", "nan"):
        with pytest.raises(InputError):
            buffer_order(wrong)
    assert "replace" in verdict({"acid_slope": 88, "offset_mv": 1}, {"mid", "low"})[-1]


@pytest.mark.parametrize("page", ["README", "ezo", "modbus", "ds18b20", "spectrum-link"])
def test_the_manuals_configs_load(tmp_path, page):
    blocks = re.findall(r"```toml\n(.*?)```", (DOCS / f"{page}.md").read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        (tmp_path / "c.toml").write_text(f'node = "n"\n[vessels.fv1]\n{block}')
        assert load_wiring(load_config(tmp_path / "c.toml"))["fv1"].settings.instruments


def test_check_reads_as_the_daemon_would(tmp_path, broker):
    vessels = """[vessels.a]
    instruments = [{ driver = "ezo-rtd", port = "cold" }, { driver = "ezo-ph", port = "ph" }]
    [vessels.b]
    instruments = [{ driver = "ezo-rtd", port = "hot" }]
    [vessels.c]
    instruments = [{ driver = "ezo-ph", port = "absent" }]"""
    with (
        EzoRtdEmulator(tmp_path / "cold", lambda: 2.5, 0.1),
        EzoRtdEmulator(tmp_path / "hot", lambda: 900),
        EzoPhEmulator(tmp_path / "ph", lambda: 4.2) as ph,
    ):
        rows = check(Daemon(tmp_path, broker, vessels).config, 1)
    assert {command for command in ph.commands if command.startswith("rt")} == {"rt,2.50"}
    assert rows["b/ezo-rtd"] == "failed: temperature 900 °C (which cannot be)"
    assert rows["c/ph"].startswith("warning: With no thermometer") and "a/ph" not in rows


def test_done_finds_the_probe_that_is_out_among_several(tmp_path, broker):
    two = PH_ONLY.replace("}]", '}, { driver = "ezo-rtd", port = "rtd" }]')
    config = Daemon(tmp_path, broker, two).config
    with EzoPhEmulator(tmp_path / "ph", lambda: 5.0):
        with started("calibrate", "ezo-ph", "--config", config) as guide:
            read_to(guide, "[25]: ")
        said = fermwatch("calibrate", "--config", config, "--done").stdout
    assert said == "Ending the calibration of ezo-ph of fv1.\nMeasuring again.\n"


def test_a_calibration_that_was_broken_off_is_ended_with_done(tmp_path, broker):
    config = Daemon(tmp_path, broker, PH_ONLY).config
    with EzoPhEmulator(tmp_path / "ph", lambda: 5.0):
        with started("calibrate", "--config", config) as guide:
            read_to(guide, "[25]: ")
        assert "being calibrated" in check(config, 0)["fv1/ezo-ph"]
        fermwatch("calibrate", "--config", config, "--done")
        assert check(config, 0)["fv1/ezo-ph"] == "ok: ph 5"
