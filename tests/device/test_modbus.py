import math
import struct
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymodbus import FramerType
from pymodbus.client import ModbusSerialClient
from pymodbus.simulator import DataType, SimData, SimDevice

from fermwatch_device.drivers import hamilton
from fermwatch_device.drivers.modbus import Register, decode
from fermwatch_device.emulators.modbus import ArcSensor, MappedSensor, ModbusBus, with_crc
from fermwatch_device.errors import InstrumentError
from fermwatch_device.line import Line
from fermwatch_device.samples import Fault, Reading
from fermwatch_device.status import Status
from fermwatch_device.transport.modbus import ModbusDevice
from rig.bench import Bench, instrument
from rig.broker import free_port
from rig.pymodbus_server import serving
from rig.scripted import ScriptedLine, scripted
from rig.waiting import until

h = bytes.fromhex
ARC_PH = h("01 03 14 10 00 00 00 CD 0C 40 80 00 00 00 00 00 00 00 00 00 00 41 60 77 0D")
ARC_HEAT = h("01 03 14 00 04 00 00 DD E1 41 C2 00 00 00 00 00 00 C1 A0 00 00 43 02 8D 2D")
VISIFERM = h("01 03 14 00 10 00 00 7B C4 41 A8 00 00 00 00 00 00 00 00 CF 8D 42 7B C0 30")
SUPMEA = {"temperature": Register(0, "int16", scale=0.1), "ph": Register(1, "int16", scale=0.01)}
PH = instrument("hamilton-ph", "x", baud=10**7)


def exchange(reply, start, count):
    line = ScriptedLine(PH, [reply])
    return ModbusDevice(line, PH).read(start, count), line.written[0]


def arc_sample(driver="hamilton-ph", value=4.5, celsius=30.0, **state):
    sensor = ArcSensor(lambda: value, lambda: celsius, **state)
    blocks = [(2089, 10), (2409, 10), (4799 if any(sensor.errors) else 4735, 8)]
    replies = [with_crc(bytes([1, 3, 2 * n]) + sensor.read(3, start, n)) for start, n in blocks]
    [sample] = scripted(instrument(driver, "x"), *replies).poll()
    return sample


def test_hamiltons_frames():
    data, request = exchange(VISIFERM, 2089, 10)
    assert request == h("01 03 08 29 00 0A 16 65")
    assert hamilton.channel(data) == pytest.approx((0x10, 21.06043, 0, 0, 62.95269))
    assert hamilton.text(h("30 32 36 37")) == "2076"
    driver = scripted(PH, ARC_PH, ARC_HEAT)
    [(ph, temperature)] = driver.poll()
    assert (ph.value, temperature.value) == (pytest.approx(4.02503), 24.358)
    assert driver.station.line.written[1] == h("01 03 09 69 00 0A 16 4D")


def test_the_low_cost_sensors_frames():
    data, request = exchange(h("01 03 06 00 FA 02 BC 00 06 B9 3F"), 0, 3)
    assert request == h("01 03 00 00 00 03 05 CB")
    assert decode("temperature", SUPMEA["temperature"], data[:2]).value == 25
    assert decode("ph", SUPMEA["ph"], data[2:4]).value == 7
    y532 = instrument("modbus", "x", registers={"ph": Register(0x2800, "float32", order="DCBA")})
    driver = scripted(y532, h("01 03 04 00 00 B0 40 8E 03"))
    assert list(driver.poll()) == [(Reading("ph", 5.5),)]
    assert driver.station.line.written == [h("01 03 28 00 00 02 CD AB")]


def test_an_exception_reply_is_explained():
    with pytest.raises(InstrumentError, match="no such register"):
        exchange(h("01 83 02 C0 F1"), 2089, 10)


@given(st.integers(0, len(ARC_PH) - 1), st.integers(1, 255), st.booleans())
def test_no_damaged_frame_is_read(at, flipped, cut):
    damaged = ARC_PH[:at] + (b"" if cut else bytes([ARC_PH[at] ^ flipped]) + ARC_PH[at + 1 :])
    with pytest.raises(InstrumentError):
        exchange(damaged, 2089, 10)


@given(st.binary(min_size=16, max_size=16), st.binary(min_size=16, max_size=16))
def test_any_arc_block_gives_a_number_in_range_or_a_reason(main, heat):
    blocks = h("10 00 00 00") + main, h("00 04 00 00") + heat
    driver, held = scripted(PH), dict(zip((2089, 2409), blocks, strict=True))
    driver.sensor.read = lambda start, count: held.get(start, bytes(2 * count))
    [sample] = driver.poll()
    for one in sample if isinstance(sample, tuple) else ():
        assert one.reason if one.value is None else math.isfinite(one.value)


@given(st.integers(-(2**31), 2**31 - 1), st.sampled_from(["ABCD", "CDAB", "BADC", "DCBA"]))
def test_byte_orders(number, order):
    letters = dict(zip("ABCD", struct.pack(">i", number), strict=True))
    data = bytes(letters[letter] for letter in order)
    assert decode("x", Register(0, "int32", order=order), data).value == number


@pytest.mark.parametrize(
    ("quantity", "register", "data"),
    [
        ("temperature", Register(0, "int16", scale=0.1), "7FFF"),
        ("ph", Register(0, "uint16", scale=0.01), "FFFF"),
        ("level", Register(0, "float32"), "7FC00000"),
        ("level", Register(0, "int16", scale=0.1, invalid=(-999,)), "FC19"),
        ("level", Register(0, "float32", invalid=(3.4028235e38,)), "7F7FFFFF"),
        ("level", Register(0, "int16", max=100), "0065"),
    ],
)
def test_error_values_are_no_readings(quantity, register, data):
    reading = decode(quantity, register, h(data))
    assert (reading.value, reading.status) == (None, Status.FAILURE)


@pytest.mark.parametrize("unit", [hamilton.KELVIN, hamilton.CELSIUS, hamilton.FAHRENHEIT])
def test_temperature_is_converted(unit):
    assert arc_sample(temperature_unit=unit)[1] == Reading("temperature", 30.0)


def test_the_sensors_own_diagnosis():
    warned, _ = arc_sample(warnings=(0, 1, 0, 0))
    assert (warned.value, warned.status) == (4.5, Status.MAINTENANCE_REQUIRED)
    assert "calibration is recommended" in warned.reason
    assert "glass resistance is too low" in arc_sample(errors=(0x41, 0, 0, 0)).reason
    steamed, heat = arc_sample(status=1, celsius=121.0)
    assert (steamed.value, steamed.status, heat.value) == (None, Status.OFF_SPEC, 121)
    off = arc_sample("hamilton-dencytee", -999.0, unit=0x20, warnings=(0x80000000, 0, 0, 0))
    assert off == Fault("The sensor is not measuring: measuring is off")


@pytest.mark.parametrize(
    ("state", "status"),
    [
        ({"product_calibration": 0x14000000}, Status.NORMAL),
        ({"product_calibration": 0x08000000}, Status.NORMAL),
        ({"product_calibration": 0x15000000}, Status.MAINTENANCE_REQUIRED),
        (
            {"product_calibration": 0x14000000, "standard_calibration": 2},
            Status.MAINTENANCE_REQUIRED,
        ),
        ({"status": 0x04}, Status.MAINTENANCE_REQUIRED),
    ],
)
def test_a_good_product_calibration_needs_no_attention(tmp_path, state, status):
    with (
        ModbusBus(tmp_path / "bus", {1: ArcSensor(lambda: 4.5, lambda: 30, **state)}) as bus,
        Bench(tmp_path, instrument("hamilton-ph", bus.path, timeout=5.0)) as bench,
    ):
        assert bench.reading(value=4.5).status is status


def test_a_sensor_that_withholds_its_calibration_status_still_gives_its_value():
    sensor = ArcSensor(lambda: 4.5, lambda: 30, status=0x04)
    blocks = [with_crc(h("01 03 14") + sensor.read(3, start, 10)) for start in (2089, 2409)]
    driver = scripted(PH, *blocks, h("01 83 02 C0 F1"))
    [(ph, _)] = driver.poll()
    assert (ph.value, ph.status) == (4.5, Status.MAINTENANCE_REQUIRED)
    assert struct.unpack(">2xHH2x", driver.station.line.written[2]) == (5158 - 1, 6)


def test_a_unit_that_does_not_convert_is_refused():
    with pytest.raises(InstrumentError, match="mV"):
        arc_sample(unit=hamilton.MILLIVOLT)
    with pytest.raises(InstrumentError, match='set unit = "g/l"'):
        arc_sample("hamilton-dencytee", unit=0x100)


def test_a_silent_sensor_does_not_fail_the_others_on_its_bus(tmp_path):
    sensors = {1: ArcSensor(lambda: 4.5, lambda: 30), 2: ArcSensor(lambda: 1.5, lambda: 30, 0x20)}
    with ModbusBus(tmp_path / "bus", sensors) as bus:
        ph = instrument("hamilton-ph", bus.path, timeout=5.0)
        density = instrument("hamilton-dencytee", bus.path, address=2, timeout=0.1)
        with Bench(tmp_path, ph, density) as bench:
            bench.reading(density.label, value=1.5)
            del bus.sensors[2]
            bench.fault("its address is 2", density.label)
            bench.reading(value=4.5)
            bus.sensors[2] = sensors[2]
            bench.reading(density.label, value=1.5)
            assert not any(isinstance(sample, Fault) for sample in bench.of())


@pytest.mark.parametrize("echoes", [True, False])
def test_an_echoing_adapter(tmp_path, echoes):
    with ModbusBus(tmp_path / "bus", {1: MappedSensor(SUPMEA, lambda _: 7)}, echoes) as bus:
        wrong = instrument("modbus", bus.path, registers=SUPMEA, echo=not echoes)
        with Bench(tmp_path, wrong) as b:
            b.fault("set echo = true" if echoes else "remove echo = true")
            b.update(instrument("modbus", bus.path, registers=SUPMEA, echo=echoes, timeout=0.2))
            b.reading(value=7)


def test_a_late_reply_never_passes_for_another_register(tmp_path):
    late = threading.Event()

    def value(quantity):
        if quantity == "ph" and late.is_set():
            late.clear()
            bus.pause(0.45)  # past the timeout and into the next try
        bus.pause(0.01)
        return {"temperature": 30, "ph": 4.5}[quantity]

    with ModbusBus(tmp_path / "bus", {1: MappedSensor(SUPMEA, value)}) as bus:
        settings = instrument("modbus", bus.path, registers=SUPMEA, timeout=0.25)
        with Bench(tmp_path, settings) as b:
            for _ in range(2):
                b.reading()
                late.set()
                until(lambda: not late.is_set())
            b.reading()
    right = Reading("temperature", 30), Reading("ph", 4.5)
    assert {sample for sample in b.of() if isinstance(sample, tuple)} == {right}


class RepeatingBus(ModbusBus):
    """Sends a reply again while the sensor works on the next one, as a radio link may."""

    repeat_before = 0  # this request, counted from 1
    _requests, _last = 0, b""

    def receive(self, data):
        self._requests += 1
        if self._requests == self.repeat_before:
            self.send(self._last)
        super().receive(data)

    def send(self, data):
        self._last = data
        super().send(data)


@pytest.mark.parametrize(
    ("values", "repeat_before"), [((1, 2, 3), 2), ((1, 2, 3), 4), ((1, 1, 3), 2), ((0, 0, 0), 3)]
)
def test_a_repeated_reply_never_passes_for_another_register(tmp_path, values, repeat_before):
    registers = {name: Register(at, "int16") for at, name in enumerate("abc")}
    truth = dict(zip(registers, values, strict=True))
    with RepeatingBus(tmp_path / "bus", {1: MappedSensor(registers, truth.get)}) as bus:
        bus.reply_time, bus.repeat_before = 0.2, repeat_before
        with Bench(tmp_path, instrument("modbus", bus.path, registers=registers, timeout=1)) as b:
            for _ in range(2):
                b.reading()
    right = tuple(Reading(*item) for item in truth.items())
    assert {sample for sample in b.of() if isinstance(sample, tuple)} == {right}


def test_pymodbus_agrees_with_the_emulators(tmp_path):
    mapped = MappedSensor(SUPMEA, {"temperature": -1.5, "ph": 7}.get)
    sensors = {1: ArcSensor(lambda: 4.25, lambda: 30), 2: mapped}
    with ModbusBus(tmp_path / "bus", sensors) as bus, ModbusSerialClient(str(bus.path)) as client:
        block = client.read_input_registers(2089, count=10).registers
        as_float = client.convert_from_registers(block[2:4], client.DATATYPE.FLOAT32, "little")
        assert (block[:2], as_float) == ([0x1000, 0], 4.25)
        assert client.read_holding_registers(2091, count=2).exception_code == 2
        assert client.write_register(0, 1, device_id=2).exception_code == 1
        assert client.read_holding_registers(0, count=2, device_id=2).registers == [65521, 700]


def test_the_driver_reads_a_pymodbus_server_through_a_url(tmp_path):
    port = free_port()
    device = SimDevice(1, [SimData(0, values=[250, 700], datatype=DataType.REGISTERS)])
    settings = instrument("modbus", f"socket://127.0.0.1:{port}", registers=SUPMEA)
    with Bench(tmp_path, settings) as bench:
        bench.fault("refused")
        with serving(device, port, framer=FramerType.RTU):
            read = bench.next(lambda sample: isinstance(sample, tuple))
    assert read == (Reading("temperature", 25), Reading("ph", 7))


def test_pymodbus_takes_every_kind_of_write_as_rtu():
    port = free_port()
    bits = [SimData(0, values=[False] * 16, datatype=DataType.BITS)]
    words = [SimData(0, values=[0, 0, 0], datatype=DataType.REGISTERS)]
    settings = instrument("modbus", f"socket://127.0.0.1:{port}", registers=SUPMEA, timeout=5.0)
    with serving(SimDevice(1, (bits, bits, words, words)), port, framer=FramerType.RTU):
        device = ModbusDevice(Line(settings), settings)
        device.write_coil(9, True)
        device.write_register(0, 65_535)
        device.write_registers(1, [1, 700])
        assert device.read_bits(0, 11) == [at == 9 for at in range(11)]
        assert device.read(0, 3) == h("FFFF 0001 02BC")
        device.close()


@pytest.mark.parametrize("reply", ["02 06 0004 0384", "01 06 0005 0384", "01 06 0004 0000"])
def test_a_write_is_confirmed_only_by_its_own_echo(reply):
    with pytest.raises(InstrumentError):
        ModbusDevice(ScriptedLine(PH, [with_crc(h(reply))]), PH).write_register(4, 900)


def test_a_write_that_is_answered_with_another_value_is_not_blamed_on_the_wiring():
    with pytest.raises(InstrumentError, match="set coil 4, but answers with another value"):
        ModbusDevice(ScriptedLine(PH, [with_crc(h("01 05 0004 FF00"))]), PH).write_coil(4, False)


@pytest.mark.parametrize(
    ("kind", "code", "data", "near"),
    [
        ("int16", 0x8000, "8000", "8001"),
        ("int16", -32768, "8000", "8001"),
        ("uint16", -1, "FFFF", "FFFE"),
        ("int32", 0x80000000, "8000 0000", "0000 8000"),
        ("float32", 0x7F7FFFFF, "7F7F FFFF", "4120 0000"),
    ],
)
def test_a_code_for_no_reading_may_be_written_as_the_manual_prints_it(kind, code, data, near):
    register = Register(0, kind, invalid=(code,))
    assert decode("level", register, h(data)).status is Status.FAILURE
    assert decode("level", register, h(near)).status is Status.NORMAL


@pytest.mark.parametrize(("before", "after"), [("00", ""), ("", "00"), ("FF 00", "FF")])
def test_glitches_around_a_reply_cost_no_reading_even_after_a_failure(before, after):
    replies = [with_crc(h(f"01 03 02 {word}")) for word in ("00FA", "00FA", "02BC")]
    settings = instrument("modbus", "x", registers=SUPMEA)
    driver = scripted(settings, *(h(before) + reply + h(after) for reply in replies))
    driver.close()
    driver.connect()
    assert list(driver.poll()) == [(Reading("temperature", 25), Reading("ph", 7))]
