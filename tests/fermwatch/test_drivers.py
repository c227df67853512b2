"""Each driver through `fermwatch run` and Mosquitto, on a bad line that is then unplugged."""

import shutil
from contextlib import ExitStack
from importlib.resources import files

import pytest

from fermwatch.contract.messages import Reading
from fermwatch.models.runner import load_model
from fermwatch_device.drivers.modbus import Register
from fermwatch_device.emulators.ds18b20 import Ds18b20Emulator
from fermwatch_device.emulators.ezo import EzoPhEmulator, EzoRtdEmulator
from fermwatch_device.emulators.faults import Faults
from fermwatch_device.emulators.modbus import ArcSensor, MappedSensor, ModbusBus
from fermwatch_device.emulators.plant import Fermenter
from fermwatch_device.emulators.streaming import SpectrumLinkEmulator, SpectrumTextEmulator
from rig.bench import instrument
from rig.core import Tank
from rig.daemon import Daemon
from rig.scripted import scripted
from rig.waiting import until

OD_MODEL = files("fermwatch.demo") / "models" / "od.onnx"
QUICK = 'every = "30ms", timeout = "150ms"'
REGISTERS = {"ph": Register(1, "int16", scale=0.01), "temperature": Register(0, "int16")}
MAP = """registers = { ph = { address = 1, type = "int16", scale = 0.01 }, \
temperature = { address = 0, type = "int16" } }"""


def made(kind, value, *more):
    return lambda path: kind(path, lambda: value, *more)


def bus(sensor):
    return lambda path: ModbusBus(path, {1: sensor})


def test_every_driver_survives_a_bad_line(tmp_path, broker, listener):
    shutil.copy(OD_MODEL, tmp_path / "od.onnx")
    spectrum = Fermenter().spectrum(36_000)
    od = load_model(tmp_path / "od.onnx").predict_spectrum(spectrum)[0].value
    arc, dencytee = ArcSensor(lambda: 4.5, lambda: 30), ArcSensor(lambda: 1.5, lambda: 30, 0x20)
    mapped = MappedSensor(REGISTERS, {"ph": 7, "temperature": 3}.get)
    often, seldom = 'every = "30ms"', 'every = "1s"'
    cases = {  # emulator, settings, quantity, true value, how far a damaged reply may move it
        "ezo-ph": (made(EzoPhEmulator, 5.25), f"{QUICK}, temperature = 25", "ph", 5.25, 0.0201),
        "ezo-rtd": (made(EzoRtdEmulator, 21.5), QUICK, "temperature", 21.5, 0.0501),
        "hamilton-ph": (bus(arc), QUICK, "ph", 4.5, 0),
        "hamilton-dencytee": (bus(dencytee), QUICK, "cell_density", 1.5, 0),
        "modbus": (bus(mapped), f"{QUICK}, {MAP}", "ph", 7, 0),
        "ds18b20": (made(Ds18b20Emulator, 3.5, 0.03), often, "temperature", 3.5, 0),
        "spectrum-link": (made(SpectrumLinkEmulator, spectrum, 0.05), seldom, "od600", od, 1e-5),
        "spectrum-text": (made(SpectrumTextEmulator, spectrum, 0.05), seldom, "od600", od, 0.01),
    }
    vessels = "".join(
        f"[vessels.{driver}]\nsimulated = true\nmodels = {['od.onnx'] * (quantity == 'od600')}\n"
        f'instruments = [{{ driver = "{driver}", {"path" if driver == "ds18b20" else "port"} = '
        f'"{driver}", {settings} }}]\n'
        for driver, (_, settings, quantity, *_) in cases.items()
    )

    def readings(driver, **fields):
        return listener.on(f"fermwatch/n1/{driver}/reading/{cases[driver][2]}", **fields)

    def each_gives(count, **fields):
        before = {driver: len(readings(driver, **fields)) for driver in cases}
        for driver in cases:
            until(lambda d=driver: len(readings(d, **fields)) >= before[d] + count, 60)

    def failing(driver):
        alarms = listener.on(f"fermwatch/n1/{driver}/alarm/{driver}_failure")
        return alarms and alarms[-1]["active"]

    with ExitStack() as stack:
        emulators = [stack.enter_context(case[0](tmp_path / name)) for name, case in cases.items()]
        stack.enter_context(Daemon(tmp_path, broker, vessels))
        each_gives(1, status="NORMAL")
        for emulator in emulators:
            emulator.faults = Faults(split=0.5, delay=0.1, corrupt=0.1, cut=0.05, delay_time=0.2)
        each_gives(5, status="NORMAL")
        until(lambda: all(emulator.faults.damaged >= 8 for emulator in emulators), 90)
        for emulator in emulators:
            emulator.unplug()
            emulator.faults = Faults()
        until(lambda: all(failing(d) and readings(d)[-1]["value"] is None for d in cases))
        for emulator in emulators:
            emulator.plug()
        each_gives(3, status="NORMAL")
        until(lambda: not any(map(failing, cases)))

    for driver, (*_, true, tolerance) in cases.items():
        given = [one["value"] for one in readings(driver) if one["value"] is not None]
        assert given == pytest.approx([true] * len(given), abs=tolerance), driver
        assert given[-1] == pytest.approx(true, rel=1e-5), driver


def test_what_is_predicted_from_a_line_that_damages_spectra_is_off_spec(tmp_path):
    shutil.copy(OD_MODEL, tmp_path / "od.onnx")
    vessel = 'simulated = true\nmodels = ["od.onnx"]\n'
    vessel += 'instruments = [{ driver = "spectrum-text", name = "spectrum-link", port = "a" }]'
    tank, driver = Tank(tmp_path, vessel), scripted(instrument("spectrum-text", "a"))
    line = SpectrumTextEmulator(tmp_path).encode(Fermenter().spectrum(36_000))
    for spectrum in driver.receive(line + 2 * line.replace(b".", b"/", 1) + line):
        tank.run(1, spectrum=spectrum)
    before, after = tank.said(Reading, quantity="od600")
    assert (before.status, after.status) == ("NORMAL", "OFF_SPEC")
    assert "no checksum" in after.reason
