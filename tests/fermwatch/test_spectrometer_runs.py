"""Spectrometers, the folder driver and the bridge, through `fermwatch run` and Mosquitto."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from fermwatch_device.emulators.faults import Faults
from fermwatch_device.emulators.neospectra import HOST, NeospectraEmulator
from fermwatch_device.emulators.nirone import NironeEmulator
from fermwatch_device.emulators.nirscan import NirscanEmulator
from fermwatch_device.emulators.terminal import Emulator
from fermwatch_device.samples import Axis, Spectrum
from rig.commands import BIN, fermwatch
from rig.daemon import Daemon
from rig.linear import NM, band, band_model, two_columns
from rig.waiting import until

GRID = np.arange(800, 2600.0)


def vessel(name, settings):
    return f'[vessels.{name}]\nmodels = ["m.onnx"]\ninstruments = [{{ {settings} }}]\n'


def heights(listener, topic):
    given = [one["value"] for one in listener.on(f"fermwatch/n1/{topic}/height")]
    return [round(value, 3) for value in given if value is not None]


def test_each_spectrometer_survives_a_bad_line(tmp_path, broker, listener):
    band_model(tmp_path / "m.onnx")
    with ExitStack() as stack:
        emulators = {
            "nirone": stack.enter_context(NironeEmulator(tmp_path / "nirone")),
            "nirscan": stack.enter_context(NirscanEmulator(tmp_path / "nirscan", reply_time=0.08)),
            "neospectra": (kit := stack.enter_context(NeospectraEmulator(keep_open=False))),
        }
        settings = {
            "nirone": 'port = "nirone", low = 1600, high = 1690, points = 16, warm_up = "0s"',
            "nirscan": 'port = "nirscan"',
            "neospectra": f'host = "{HOST}", request_port = {kit.request_port}, '
            f"reply_port = {kit.reply_port}",
        }
        config = "".join(
            vessel(d, f'driver = "{d}", every = "50ms", {settings[d]}') for d in settings
        )
        daemon = stack.enter_context(Daemon(tmp_path, broker, config))

        def each_gives(count):
            before = {d: len(heights(listener, f"{d}/reading")) for d in emulators}
            until(
                lambda: all(
                    len(heights(listener, f"{d}/reading")) >= before[d] + count for d in before
                ),
                90,
            )

        def failing(driver):
            alarms = listener.on(f"fermwatch/n1/{driver}/alarm/{driver}_failure")
            return alarms and alarms[-1]["active"]

        listener.wait("fermwatch/n1/health")
        assert (
            "--vessel nirscan" in fermwatch("reference", "--config", daemon.config, code=2).stderr
        )
        for driver, emulator in emulators.items():
            said = fermwatch("reference", driver, "--config", daemon.config).stdout
            assert "Stored the reference" in said
            emulator.spectrum = lambda: Spectrum(band(GRID, 1.5), Axis(GRID, "nm"))
        each_gives(2)
        listener.messages.clear()
        for driver, emulator in emulators.items():
            rate = 0.15 if driver == "neospectra" else 0.02  # the others reply many times a scan
            emulator.faults = Faults(0.5, rate, corrupt=2 * rate, cut=rate / 2, delay_time=0.1)
        until(lambda: all(emulator.faults.damaged >= 6 for emulator in emulators.values()), 90)
        each_gives(2)
        for emulator in emulators.values():
            emulator.unplug()
            emulator.faults = Faults()
        until(lambda: all(map(failing, emulators)))
        for emulator in emulators.values():
            emulator.plug()
        each_gives(2)
        until(lambda: not any(map(failing, emulators)))
    assert set(heights(listener, "nirscan/reading")) == {1.5}
    for driver in "nirone", "neospectra":  # with no checksum, only the model's checks stop damage
        found = heights(listener, f"{driver}/reading")
        assert (found, found[-1]) == (
            pytest.approx([1.5] * len(found), abs=0.1),
            pytest.approx(1.5, abs=0.01),
        )


def test_folder(tmp_path, broker, listener):
    band_model(tmp_path / "m.onnx")
    (folder := tmp_path / "saved").mkdir()
    config = vessel("fv", 'driver = "folder", path = "saved", settle = "50ms", every = "10s"')
    daemon = Daemon(tmp_path, broker, config)
    with daemon:
        until(lambda: list(tmp_path.rglob("watched.json")))
        (folder / "1.csv").write_text(two_columns(NM, band(NM, 1)))
        until(lambda: heights(listener, "fv/reading"))
    (folder / "2.csv").write_text(two_columns(NM, band(NM, 2)))
    with daemon:
        until(lambda: 2 in heights(listener, "fv/reading"))
        away = folder.rename(tmp_path / "away")
        assert (
            "mounted"
            in listener.wait("fermwatch/n1/fv/alarm/folder_failure", active=True)["message"]
        )
        (away / "3.csv").write_text(two_columns(NM, band(NM, 3)))
        away.rename(folder)
        until(lambda: 3 in heights(listener, "fv/reading"))
    assert heights(listener, "fv/reading") == [1, 2, 3]


class CableEnd(Emulator):
    other = None

    def receive(self, data):
        self.other.send(data)


@contextmanager
def bridging(folder):
    command = [BIN / "fermwatch", "bridge", folder / "saved", "--port", folder / "pc"]
    process = subprocess.Popen([*command, "--settle", "50ms", "--state-dir", folder / "bridge"])
    try:
        until(lambda: (folder / "bridge" / "watched.json").exists())
        yield
    finally:
        process.terminate()
    assert process.wait(30) == 0


def test_spectra_survive_a_pulled_cable_and_a_restart_of_the_bridge(tmp_path, broker, listener):
    band_model(tmp_path / "m.onnx")
    (tmp_path / "saved").mkdir()
    pc, pi = CableEnd(tmp_path / "pc"), CableEnd(tmp_path / "pi")
    pc.other, pi.other = pi, pc

    def save(height):
        (tmp_path / "saved" / "now.csv").write_text(two_columns(NM, band(NM, height)))

    def spooled():
        return len(list((tmp_path / "bridge" / "spool").glob("*.frame")))

    with pc, pi, Daemon(tmp_path, broker, vessel("fv", 'driver = "spectrum-link", port = "pi"')):
        with bridging(tmp_path):
            save(1)
            until(lambda: heights(listener, "fv/reading") and not spooled())
            pc.faults.silent = True
            for count in 1, 2, 3:
                save(1 + count)
                until(lambda count=count: spooled() == count)
        pc.faults, pi.faults = Faults(split=1, corrupt=0.3), Faults(split=1, cut=0.3)
        with bridging(tmp_path):
            until(lambda: not spooled() and 4 in heights(listener, "fv/reading"), 60)
    assert heights(listener, "fv/reading") == [1, 2, 3, 4]


def test_the_bridge_imports_nothing_that_windows_lacks():
    """pyserial and the port's own module choose by platform, so they are loaded first."""
    code = (
        "import sys, fermwatch_device.line\n"
        "sys.modules.update(dict.fromkeys(['termios', 'pty', 'tty', 'fcntl', 'pwd', 'resource']))\n"
        "import fermwatch.cli.bridge, fermwatch.cli.predict"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
