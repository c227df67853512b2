"""The rules under which an output may be on, with simulated devices."""

import os
from itertools import pairwise

import pytest

from fermwatch.contract.commands import Ack, EndBatch, SetMode, SetPoint, SetState, StartBatch
from fermwatch.core.control.loop import ControlLoop
from fermwatch_device.durations import Duration
from fermwatch_device.samples import Fault, Reading
from fermwatch_device.status import Status
from rig.core import PROBES
from rig.mishaps import Run
from rig.outputs import ControlRig

BOARD = 'driver = "modbus", port = "tcp://127.0.0.1:1", board = "waveshare", lease = "1m"'
TANK = f"""{PROBES}limits.temperature = {{ low_low = 2, high_high = 25 }}
outputs.glycol = {{ {BOARD}, coil = 0, min_on = "3m", min_off = "5m" }}
outputs.heater = {{ {BOARD}, coil = 1 }}
control.temperature = {{ set_point = 12, up = "heater", down = "glycol" }}
"""
REACTOR = f"""{PROBES}
outputs.base = {{ {BOARD}, coil = 0, flow = 30, dose = 5, max_per_hour = 20, max_per_batch = 30 }}
control.ph = {{ set_point = 6, up = "base" }}
"""
RUNS = int(os.environ.get("FERMWATCH_MISHAP_RUNS", "60"))


def mode(name, quantity="temperature", **more):
    return SetMode(quantity=quantity, mode=name, **more)


def rising(start, per_minute):
    values = iter(start + per_minute * step / 6 for step in range(10**6))
    return lambda: next(values)


@pytest.fixture
def heating(tmp_path):
    rig = ControlRig(tmp_path, TANK).run(1, temperature=10.0)
    assert rig.device("heater").on
    return rig


def test_no_promise_is_broken_whatever_goes_wrong(tmp_path):
    starts = 0
    for seed in range(RUNS):
        run = Run(tmp_path, seed).play()
        assert not list(run.breaches()), seed
        starts += sum(len(device.stretches) for device in run.rig.devices.values())
    assert starts > 10 * RUNS


@pytest.mark.parametrize(
    ("sample", "reason"),
    [
        (Fault("Its cable is cut"), "No good temperature: Its cable is cut"),
        ((Reading("temperature", 10.0, Status.OFF_SPEC, "Odd"),), "No good temperature: Odd"),
    ],
)
def test_a_bad_value_stops_an_output_at_once_and_is_an_alarm(heating, sample, reason):
    heating.run(1 / 6, temperature=sample)
    assert not heating.device("heater").on
    loop = heating.latest["control/temperature"]
    assert (loop.mode, loop.working, loop.reason) == ("auto", False, reason)
    assert "temperature_not_controlled" in heating.run(11, temperature=sample).active()
    assert "temperature_not_controlled" not in heating.run(1, temperature=10.0).active()
    assert heating.device("heater").on


def test_a_probe_that_is_due_for_calibration_still_drives(tmp_path):
    due = (Reading("temperature", 10.0, Status.MAINTENANCE_REQUIRED, "Due"),)
    assert ControlRig(tmp_path, TANK).run(1, temperature=due).device("heater").on


def test_a_formula_of_a_probe_that_needs_maintenance_still_drives(tmp_path):
    derived = REACTOR.replace("control.ph", "control.trimmed")
    derived += 'formulas.trimmed = { formula = "ph + 0.1", unit = "" }'
    due = (Reading("ph", 5.0, Status.MAINTENANCE_REQUIRED, "Due"),)
    rig = ControlRig(tmp_path, derived).run(5, ph=due)
    assert rig.latest["reading/trimmed"].status is Status.MAINTENANCE_REQUIRED
    assert rig.device("base").stretches


@pytest.mark.parametrize("state", ["empty", "cleaning"])
def test_nothing_runs_in_a_vessel_that_is_not_in_use(heating, state):
    heating.vessel.change_batch(SetState(state=state), heating.node.now())
    assert not heating.run(1 / 6, temperature=10.0).device("heater").on
    assert heating.run(1, temperature=10.0).latest["reading/heater"].value == 0


def test_an_error_in_the_loop_leaves_every_output_safe(heating, monkeypatch):
    monkeypatch.setattr(ControlLoop, "_drive", lambda *_: 1 / 0)
    heating.node.report_fault = lambda *_: None
    assert not heating.run(1 / 6, temperature=10.0).device("heater").on
    assert not heating.latest["control/temperature"].working


def test_manual_stops_at_the_outer_limit_and_ends_by_itself(tmp_path):
    rig = ControlRig(tmp_path, TANK).run(1, temperature=12.0)
    rig.obey(mode("manual", output="heater", duration=Duration(600)))
    assert rig.run(1, temperature=24.9).device("heater").on
    assert not rig.run(1 / 6, temperature=25.1).device("heater").on
    assert rig.latest["control/temperature"].reason == "heater is held off at the limit of 25 °C"
    assert rig.run(9, temperature=12.0).latest["control/temperature"].mode == "auto"


def test_a_short_manual_run_keeps_the_minimum_on_time(tmp_path):
    rig = ControlRig(tmp_path, TANK).run(1, temperature=12.0)
    rig.obey(mode("off"))
    rig.obey(mode("manual", output="glycol", duration=Duration(30)))
    ((start, end),) = rig.run(5, temperature=12.0).device("glycol").stretches
    assert (end - start, rig.latest["control/temperature"].mode) == (180, "off")


def test_the_minimum_off_time_holds_across_a_kill_but_a_reload_stops_nothing(tmp_path):
    rig = ControlRig(tmp_path, TANK).run(1, temperature=14.0)
    rig.reload()
    rig.run(1, temperature=14.0)
    ((started, _),) = rig.device("glycol").stretches
    assert started <= 20
    rig.start()
    rig.run(2, temperature=14.0)
    assert "waits" in rig.latest["control/temperature"].reason
    (_, stopped), (again, _) = rig.run(10, temperature=14.0).device("glycol").stretches
    assert again - stopped >= 300


def test_heating_with_no_effect_stops_until_a_user_resumes_it(heating):
    assert heating.run(80, temperature=10.0).device("heater").on
    assert "temperature_no_effect" in heating.run(12, temperature=10.0).active()
    heating.start()
    heating.vessel.change_batch(StartBatch(name="B1"), heating.node.now())
    assert not heating.run(30, temperature=10.0).device("heater").on
    heating.obey(mode("auto"))
    assert heating.run(1, temperature=10.0).device("heater").on
    assert "temperature_no_effect" not in heating.active()


def test_a_probe_that_often_fails_does_not_hide_a_heater_with_no_effect(heating):
    for _ in range(6):
        heating.run(25, temperature=10.0).run(1, temperature=Fault("Loose"))
    assert "temperature_no_effect" in heating.active()


def test_swapped_outputs_are_found_as_the_wrong_way(heating):
    heating.run(70, temperature=rising(10, -0.05))
    assert heating.active() & {"temperature_wrong_way", "temperature_no_effect"} == {
        "temperature_wrong_way"
    }
    assert not heating.device("heater").on


def test_cooling_with_no_effect_goes_on_and_its_alarm_ends_when_it_works(tmp_path):
    rig = ControlRig(tmp_path, TANK).run(95, temperature=14.0)
    assert "temperature_no_effect" in rig.active()
    assert rig.device("glycol").on
    assert "temperature_no_effect" not in rig.run(20, temperature=rising(14, -0.02)).active()


def test_an_output_that_sticks_is_an_alarm_and_bars_the_other(heating):
    heater = heating.device("heater")
    heater.stuck, heater.stretches[-1][1] = True, float("inf")
    heating.run(30, temperature=13.5)
    assert "heater_failure" in heating.active()
    assert not heating.device("glycol").stretches


def test_an_output_that_will_not_go_on_or_whose_thread_hangs_is_an_alarm(tmp_path):
    rig = ControlRig(tmp_path, TANK)
    rig.device("glycol").stuck = True
    assert "glycol_failure" in rig.run(2, temperature=14.0).active()
    rig.device("glycol").stuck = False
    assert "glycol_failure" not in rig.run(6, temperature=14.0).active()
    rig.threads.clear()
    assert "glycol_failure" in rig.run(2, temperature=14.0).active()


def test_a_set_point_keeps_to_its_limits_and_ends_with_the_batch(heating):
    for value, cause in ((60, "outside -2 to 45"), (30, "stops at the limit of 25 °C")):
        with pytest.raises(ValueError, match=cause):
            heating.obey(SetPoint(quantity="temperature", value=value))
    heating.vessel.change_batch(StartBatch(name="B1"), heating.node.now())
    assert heating.obey(SetPoint(quantity="temperature", value=18)).endswith("12 °C → 18 °C")
    heating.start()
    assert heating.run(1, temperature=10.0).latest["reading/temperature_set_point"].value == 18
    heating.vessel.change_batch(EndBatch(), heating.node.now())
    assert heating.run(1, temperature=10.0).latest["reading/temperature_set_point"].value == 12


def test_a_profile_gives_the_set_point_and_without_one_the_loop_is_off(tmp_path):
    text = TANK.replace("set_point = 12, ", "") + 'profiles = ["ale"]\n[[profiles.ale]]\n'
    rig = ControlRig(tmp_path, text + 'name = "main"\nset_points.temperature = 18')
    assert "no set point" in rig.run(1, temperature=10.0).latest["control/temperature"].reason
    assert not rig.device("heater").stretches
    rig.vessel.change_batch(StartBatch(name="B1"), rig.node.now())
    assert rig.run(1, temperature=10.0).device("heater").on
    assert rig.latest["control/temperature"].set_point_from == "profile"


def test_doses_wait_for_mixing_and_keep_to_their_limits(tmp_path):
    rig, ph = ControlRig(tmp_path, REACTOR), rising(4, 0.005)
    doses = rig.run(50, ph=ph).device("base").stretches
    assert [end - start for start, end in doses] == [10] * 4
    assert min(b[0] - a[1] for a, b in pairwise(doses)) >= 120
    assert "base_dose_limit" in rig.active()
    rig.start()
    assert rig.run(150, ph=ph).latest["reading/base"].value == 30
    assert rig.latest["control/ph"].reason == "base has reached its limit of 30 mL in a batch"
    rig.vessel.change_batch(StartBatch(name="B2"), rig.node.now())
    assert rig.run(1, ph=ph).latest["reading/base"].value == 5


def test_dosing_with_no_effect_stops(tmp_path):
    rig = ControlRig(tmp_path, REACTOR.replace("= 20", "= 500").replace("= 30 }", "= 900 }"))
    assert "ph_no_effect" in rig.run(120, ph=5.0).active()
    assert len(rig.device("base").stretches) <= 10


def test_no_dose_is_given_that_could_be_forgotten(tmp_path):
    rig = ControlRig(tmp_path, REACTOR)
    rig.disk_works = False
    assert not rig.run(5, ph=5.0).device("base").stretches
    rig.disk_works = True
    rig.start(state_lost=True)
    assert not rig.run(15, ph=5.0).device("base").stretches
    assert "ph_not_controlled" in rig.active()
    rig.obey(mode("auto", "ph"))
    assert rig.run(1, ph=5.0).device("base").stretches


def test_a_horn_is_silenced_by_acknowledging_and_a_lamp_is_not(tmp_path):
    text = f"""{PROBES}limits.temperature.high = 20
    outputs.horn = {{ {BOARD}, coil = 0, follows = "unacknowledged" }}
    outputs.lamp = {{ {BOARD}, coil = 1, follows = "active" }}
    outputs.siren = {{ {BOARD}, coil = 2, follows = "active", priority = "high" }}"""
    rig = ControlRig(tmp_path, text)

    def on(temperature):
        rig.run(1, temperature=temperature, ph=4.0)
        return [name for name in ("horn", "lamp", "siren") if rig.device(name).on]

    assert (on(15.0), on(22.0)) == ([], ["horn", "lamp"])
    rig.vessel.alarms.obey(Ack(), "ann", rig.node.now(), 0)
    assert (on(22.0), on(15.0)) == (["lamp"], [])


def test_pid_holds_a_load_and_does_not_wind_up(tmp_path):
    valve = 'driver = "modbus", port = "tcp://127.0.0.1:1", register = 0, full = 1000, lease = "1m"'
    text = f"""{PROBES}outputs.valve = {{ {valve} }}
    control.temperature = {{ set_point = 12, down = "valve" }}"""
    rig, seen = ControlRig(tmp_path, text), [20.0]

    def temperature():  # a load of 0.9 K/h, and a valve that takes 3 K/h
        seen.append(seen[-1] + (0.9 - 0.03 * rig.device("valve").read()) / 360)
        return seen[-1]

    rig.run(12 * 60, temperature=temperature)
    assert min(seen) > 12 - 0.05 * 8  # wound up, it would overshoot by several K
    assert seen[-1] == pytest.approx(12, abs=0.02)
    assert rig.latest["reading/valve"].value == pytest.approx(30, abs=1)
    assert not {name for name in rig.raised if name.startswith("temperature")}
