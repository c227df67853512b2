import json
import math
import time
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fermwatch_device.drivers import ezo_calibration
from fermwatch_device.emulators.ezo import EzoPhEmulator, EzoRtdEmulator
from fermwatch_device.errors import InstrumentError
from fermwatch_device.samples import Fault, Reading
from fermwatch_device.status import Status
from rig.bench import Bench, instrument
from rig.scripted import scripted
from rig.waiting import until

RTD, PH = instrument("ezo-rtd", "x"), instrument("ezo-ph", "x", temperature=25.0)


@pytest.fixture
def rtd(tmp_path):
    with EzoRtdEmulator(tmp_path / "rtd", lambda: 21.5) as emulator:
        yield emulator


@pytest.fixture
def ph(tmp_path):
    with EzoPhEmulator(tmp_path / "ph", lambda: 5.25) as emulator:
        yield emulator


def test_the_data_sheets_exchanges():
    driver = scripted(RTD, bytes.fromhex("39 2E 35 36 30 0D 2A 4F 4B 0D"))
    assert driver.measure() == 9.56
    assert driver.station.line.written == [bytes.fromhex("52 0D")]
    driver = scripted(PH, b"*OK\r8.910\r")
    assert driver.measure(19.5) == 8.91
    assert driver.station.line.written == [b"RT,19.50\r"]


@given(st.integers(-126_000, 1_254_000), st.data())
def test_a_reading_is_found_in_any_order_of_lines(thousandths, data):
    lines = data.draw(st.permutations([f"{thousandths / 1000:.3f}", "*OK", "*UV"]))
    reply = "".join(f"{line}\r" for line in lines).encode()
    assert scripted(RTD, reply).measure() == thousandths / 1000


@given(st.binary(max_size=300) | st.text("0123456789.-*OKe_n\r", max_size=30).map(str.encode))
def test_only_a_whole_number_with_its_ok_is_a_reading(reply):
    try:
        value = scripted(RTD, reply).measure()
    except InstrumentError:
        return
    assert b"*ok\r" in reply.lower() and f"{abs(value):.2f}"[:-1].encode() in reply


@pytest.mark.parametrize("damaged", [b"5.123", b"35.123", b"-1023.000", b"25.523", b"25.183"])
def test_one_damaged_number_is_outvoted_even_at_first(damaged):
    replies = [text + b"\r*OK\r" for text in (damaged, b"25.123", b"25.124")]
    assert list(scripted(RTD, *replies).poll()) == [(Reading("temperature", 25.124),)]


def test_a_line_without_end_is_dropped_at_once():
    driver = scripted(RTD, b"1" * 100_000)
    with pytest.raises(InstrumentError, match="garbled"):
        driver.measure()


@pytest.mark.parametrize(
    "state",
    [
        {},
        {"says_ok": False},
        {"asleep": True, "says_ok": False},
        {"scale": "f", "every": 0.005},
        {"scale": "k", "continuous": False, "_pending": b"\xff"},
    ],
)
def test_any_state_that_a_circuit_was_left_in(tmp_path, rtd, state):
    vars(rtd).update(state)
    with Bench(tmp_path, instrument("ezo-rtd", rtd.path)) as bench:
        assert until(bench.of)[0] == (Reading("temperature", 21.5),)


def test_kelvin_is_not_taken_for_celsius_over_one_flipped_bit():
    lines = "", "", "?i,RTD,2.01\r", "?Cal,1\r", "?S,c\r", "?S,k\r", "", "?S,c\r", "?S,c\r"
    driver = scripted(RTD, *(f"{line}*OK\r".encode() for line in lines))
    driver.connect()
    assert b"S,c\r" in driver.station.line.written


def test_queued_lines_are_not_taken_for_a_fresh_reading(tmp_path, rtd):
    with Bench(tmp_path, instrument("ezo-rtd", rtd.path, every=0.3)) as bench:
        bench.reading()
        rtd.say(*["21.400"] * 200)
        assert bench.reading().value == 21.5


def test_a_reset_in_mid_run_loses_neither_scale_nor_compensation(tmp_path, rtd, ph):
    both = instrument("ezo-ph", ph.path), instrument("ezo-rtd", rtd.path, every=0.3)
    with Bench(tmp_path, *both, temperature=31.0) as bench:
        bench.reading("ezo-rtd")
        ph.reset()
        rtd.reset()
        rtd.scale = "f"
        assert bench.reading("ezo-rtd").value == 21.5
        until(lambda: ph.compensation == 31)


@pytest.mark.parametrize(("scale", "celsius"), [("f", 3.0), ("k", 3.0), ("f", -39.5)])
def test_a_silent_change_of_scale_never_gives_a_wrong_value(tmp_path, rtd, scale, celsius):
    rtd.value = lambda: celsius
    with Bench(tmp_path, instrument("ezo-rtd", rtd.path)) as bench:
        bench.reading()
        rtd.scale = scale
        until(lambda: rtd.scale == "c")
        bench.reading()
    assert set(bench.of()) == {(Reading("temperature", celsius),)}


def test_a_true_jump_is_given_once_the_scale_is_known(tmp_path, rtd):
    with Bench(tmp_path, instrument("ezo-rtd", rtd.path)) as bench:
        bench.reading()
        bench.reading()
        assert rtd.commands.count("s,?") == 2
        rtd.value = lambda: 37.4
        bench.reading(value=37.4)
        assert rtd.commands.count("s,?") == 4


def test_the_scale_is_checked_after_a_calibration_that_spans_a_restart(tmp_path, rtd):
    with Bench(tmp_path, instrument("ezo-rtd", rtd.path)) as bench:
        bench.ask("begin")
    with Bench(tmp_path, instrument("ezo-rtd", rtd.path)) as bench:
        bench.fault("calibrated")
        rtd.scale = "f"
        bench.ask("end")
        bench.reading()
    assert {s for s in bench.of() if isinstance(s, tuple)} == {(Reading("temperature", 21.5),)}


@pytest.mark.parametrize("state", [{}, {"says_ok": False}, {"asleep": True, "says_ok": False}])
def test_early_firmware_is_read_compensated_and_calibrated(tmp_path, ph, rtd, state):
    for circuit in (ph, rtd):
        vars(circuit).update(state, early_firmware=True)
    both = instrument("ezo-ph", ph.path), instrument("ezo-rtd", rtd.path)
    with Bench(tmp_path, *both, temperature=8.0) as bench:
        assert until(bench.of)[0] == (Reading("ph", 5.25),)
        assert until(lambda: bench.of("ezo-rtd"))[0] == (Reading("temperature", 21.5),)
        assert ph.compensation == 8
        ph.value = lambda: 7.0
        bench.ask("begin")
        details = bench.ask("point", value=7.0)[2]
    assert (details["acid_slope"], details["offset_mv"]) == (99.7, None)
    assert ph.commands.count("rt,8.00") == 1


def test_no_probe_is_a_failure_and_not_a_frozen_tank(tmp_path, rtd):
    rtd.value = lambda: None
    with Bench(tmp_path, instrument("ezo-rtd", rtd.path)) as bench:
        bench.fault("No probe")
        assert all(isinstance(sample, Fault) for sample in bench.of())


def test_swapped_ports_are_noticed(tmp_path, ph):
    with Bench(tmp_path, instrument("ezo-rtd", ph.path)) as bench:
        bench.fault("EZO-pH circuit, not an EZO-RTD")


def test_a_bad_supply_is_off_spec():
    [(reading,)] = scripted(RTD, b"20.000\r*UV\r*OK\r", b"20.000\r*OK\r").poll()
    assert (reading.value, reading.status) == (20, Status.OFF_SPEC)


def test_ph_uses_the_set_temperature_without_a_thermometer(tmp_path, ph):
    with Bench(tmp_path, instrument("ezo-ph", ph.path, temperature=4.0)) as bench:
        assert bench.reading() == Reading("ph", 5.25)
        assert ph.compensation == 4


def test_ph_with_no_temperature_at_all_asks_for_one(tmp_path, ph):
    with Bench(tmp_path, instrument("ezo-ph", ph.path)) as bench:
        reading = bench.reading()
        assert (reading.value, reading.status) == (5.25, Status.MAINTENANCE_REQUIRED)
        assert "25 °C" in reading.reason and "`temperature`" in reading.reason
        bench.acquisition.set_temperature(bench.key, 2.0)
        bench.reading(status=Status.NORMAL)


def test_ph_waits_for_the_first_temperature_and_is_off_spec_once_that_fails(tmp_path, ph):
    with Bench(tmp_path, instrument("ezo-ph", ph.path, every=2.0), temperature=None) as bench:
        until(lambda: "cal,?" in ph.commands)
        bench.acquisition.set_temperature(bench.key, 30.0)
        assert until(bench.of)[0] == (Reading("ph", 5.25),)
        bench.acquisition.set_temperature(bench.key, None)
        assert bench.reading(status=Status.OFF_SPEC).value == 5.25
        assert ph.compensation == 30


def test_a_thermometer_taken_out_of_the_config_is_forgotten(tmp_path, rtd, ph):
    probe = instrument("ezo-ph", ph.path)
    with Bench(tmp_path, probe, instrument("ezo-rtd", rtd.path), temperature=8.0) as bench:
        until(lambda: ph.compensation == 8)
        bench.update(probe)
        until(lambda: ph.compensation == 25)


def test_calibration_takes_the_midpoint_first_and_is_recorded(tmp_path, ph):
    ph.points, ph.error, ph.value = 0, 0.15, lambda: 4.0
    with Bench(tmp_path, instrument("ezo-ph", ph.path, temperature=25.0)) as bench:
        bench.reading(status=Status.MAINTENANCE_REQUIRED)
        assert not bench.ask("point", value=4.0)[0]
        assert bench.ask("begin")[0]
        assert bench.fault().status is Status.CHECK_FUNCTION
        assert "comes first" in bench.ask("point", value=4.0)[1]
        assert "wrong standard" in bench.ask("point", value=7.0)[1]
        assert not bench.ask("point", value="7\rFactory")[0]
        ph.value = lambda: 7.0
        assert bench.ask("point", value=7.0)[0]
        ph.value = lambda: 4.0
        assert bench.ask("point", value=4.0)[2]["acid_slope"] == 99.7
        bench.ask("end")
        assert bench.reading() == Reading("ph", 4.0)
    assert [c for c in ph.commands if c.startswith("cal,") and c != "cal,?"] == [
        "cal,mid,7.00",
        "cal,low,4.00",
    ]
    [file] = tmp_path.glob("instruments/*/calibration.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"time": time.time() - 31 * 86400}))
    with Bench(tmp_path, instrument("ezo-ph", ph.path, temperature=25.0)) as bench:
        assert "31 days" in bench.reading(value=4.0, status=Status.MAINTENANCE_REQUIRED).reason
        assert bench.acquisition.details(bench.key)["offset_mv"] == -0.89


def test_a_calibration_that_is_far_out_can_be_erased(tmp_path, ph):
    ph.error, ph.value = 3, lambda: 7.0
    with Bench(tmp_path, instrument("ezo-ph", ph.path, temperature=25.0)) as bench:
        bench.ask("begin")
        assert "--clear" in bench.ask("point", value=7.0)[1]
        assert bench.ask("clear")[0] and bench.ask("point", value=7.0)[0]


def test_a_restart_in_mid_calibration_publishes_no_buffer(tmp_path, ph):
    with Bench(tmp_path, instrument("ezo-ph", ph.path, temperature=25.0)) as bench:
        bench.ask("begin")
    with Bench(tmp_path, instrument("ezo-ph", ph.path, temperature=25.0)) as bench:
        assert until(bench.of)[0].status is Status.CHECK_FUNCTION
        bench.ask("end")
        bench.reading()


def test_measuring_resumes_if_the_user_walks_away(tmp_path, rtd, monkeypatch):
    monkeypatch.setattr(ezo_calibration, "WALKED_AWAY", 0.5)
    with Bench(tmp_path, instrument("ezo-rtd", rtd.path)) as bench:
        bench.ask("begin")
        bench.reading()
        assert Fault("It is being calibrated", Status.CHECK_FUNCTION) in bench.of()


def test_a_probe_left_in_a_buffer_does_not_pass_for_the_vessels(tmp_path, ph, monkeypatch):
    monkeypatch.setattr(ezo_calibration, "WALKED_AWAY", 0.1)
    with Bench(tmp_path, instrument("ezo-ph", ph.path, temperature=25.0)) as bench:
        bench.ask("begin")
        ph.value = lambda: 7.0
        assert "--done" in bench.reading(value=7.0, status=Status.OFF_SPEC).reason
    with Bench(tmp_path, instrument("ezo-ph", ph.path, temperature=25.0)) as bench:
        assert bench.reading().status is Status.OFF_SPEC
        ph.value = lambda: 5.3
        assert bench.reading(value=5.3).status is Status.NORMAL


@pytest.mark.parametrize(("vessel", "buffer"), [(4.15, 4.0), (7.1, 7.0)])
def test_a_buffer_like_the_vessel_does_not_pass_for_it(tmp_path, ph, monkeypatch, vessel, buffer):
    monkeypatch.setattr(ezo_calibration, "WALKED_AWAY", 0.1)
    ph.value = lambda: vessel
    with Bench(tmp_path, instrument("ezo-ph", ph.path, temperature=25.0)) as bench:
        bench.ask("begin")
        ph.value = lambda: buffer
        assert bench.reading(value=buffer).status is Status.OFF_SPEC
        bench.ask("end")
        bench.reading(status=Status.NORMAL)


def test_a_probe_that_was_never_calibrated_here_falls_due_too(tmp_path, ph):
    with Bench(tmp_path, instrument("ezo-ph", ph.path, temperature=25.0)) as bench:
        assert bench.reading().status is Status.NORMAL
    [file] = tmp_path.glob("instruments/*/first-use")
    file.write_text(str(float(file.read_text()) - 31 * 86400))
    with Bench(tmp_path, instrument("ezo-ph", ph.path, temperature=25.0)) as bench:
        assert "31 days" in bench.reading(status=Status.MAINTENANCE_REQUIRED).reason


def test_a_point_that_was_damaged_on_its_way_is_not_recorded(tmp_path, ph):
    ph.value, receive = lambda: 7.0, ph.receive
    ph.receive = lambda data: receive(data.replace(b"mid,7.00", b"mid,7.40"))
    with Bench(tmp_path, instrument("ezo-ph", ph.path, temperature=25.0)) as bench:
        bench.ask("begin")
        assert "set this point again" in bench.ask("point", value=7.0)[1]
        assert bench.acquisition.details(bench.key)["calibrated"] is None


def ph_statuses(values, polls=30):
    driver = scripted(PH, *(b"*OK\r%.3f\r" % value for value in values))
    return [next(driver.poll())[0].status for _ in range(polls)]


def test_ph_that_swings_within_seconds_is_off_spec():
    swinging = [7 + 0.15 * math.sin(2.3 * step) for step in range(200)]
    assert set(ph_statuses(swinging)[15:]) == {Status.OFF_SPEC}


def test_ph_that_changes_fast_or_is_a_little_noisy_is_normal():
    random = Random(0)
    assert set(ph_statuses(3 + 0.05 * step for step in range(200))) == {Status.NORMAL}
    assert set(ph_statuses((random.gauss(5, 0.015) for _ in range(900)), 300)) == {Status.NORMAL}
