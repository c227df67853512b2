"""Limit alarms in an untidy cellar. All readings are simulated."""

import math
import random

import pytest

from fermwatch.contract.commands import Shelve, StartBatch, Unshelve
from fermwatch.contract.messages import Alarm, Info, Reading, Verdict, epoch_seconds
from fermwatch_device import samples
from fermwatch_device.durations import HOUR, Duration
from fermwatch_device.errors import InputError
from fermwatch_device.status import Status
from rig.core import START, STORAGE, Tank

FAHRENHEIT = """instruments = [{ driver = "modbus", name = "ezo-rtd", port = "a", every = "1m", \
registers.temperature = { unit = "°F", address = 0, type = "int16" } }]
"""


@pytest.fixture
def brink(tmp_path):
    tank = Tank(tmp_path, STORAGE + "drift = { temperature = false, ph = false }")
    tank.do(StartBatch(name="G4"))
    return tank


def minute_of(tank, alarm):
    return (epoch_seconds(tank.said(Alarm, alarm=alarm, state="UNACK")[0].ts) - START) / 60


def noise(level, sigma, seed=0):
    draw = random.Random(seed)
    return lambda _: round(draw.gauss(level, sigma), 3)


@pytest.mark.parametrize(
    "course",
    [
        lambda m: 5.5 + 2 * math.sin(m / 1.5),
        noise(4.3, 0.3),
        lambda m: 12 if m % 5 else 0,
        lambda m: 12 if m % 5 else samples.Fault("No reply"),
        lambda m: 12 if m % 9 < 3 else 3,
    ],
    ids=["cycles", "hovers", "drops to 0", "drops out", "a third of the time"],
)
def test_a_value_that_comes_and_goes_raises_its_alarm_once(brink, course):
    brink.run(400, temperature=3, ph=4.2).run(600, temperature=course, ph=4.2)
    assert brink.raised().count("temperature_high") == 1
    assert minute_of(brink, "temperature_high") < 400 + 60
    assert all(epoch_seconds(v.ts) <= START + 405 * 60 for v in brink.said(Verdict, verdict="fit"))


def test_lone_spikes_never_add_up(brink):
    brink.run(2000, temperature=lambda m: 3 if m % 7 else (30, -9)[m % 2], ph=4.2)
    assert brink.raised() == []
    assert brink.said(Verdict)[-1].verdict == "fit"


@pytest.mark.parametrize("air", [10, 30, 55])
def test_room_air_on_the_probe_excuses_no_warm_tank(brink, air):
    brink.run(air, temperature=20, ph=4.2).run(200, temperature=10, ph=4.2)
    assert minute_of(brink, "temperature_high_high") <= max(air + 45, 75)


def test_a_cool_down_ends_for_good_once_the_tank_has_been_cold(brink):
    brink.run(15, temperature=20, ph=4.2).run(35, temperature=2, ph=4.2)
    assert brink.run(11, temperature=5, ph=4.2).raised() == ["temperature_high"]


def test_heat_is_no_cool_down(brink):
    assert "temperature_high_high" in brink.run(11, temperature=30, ph=4.2).raised()


@pytest.mark.parametrize("given", [None, 4.2])
@pytest.mark.parametrize(
    "start",
    [
        lambda m: 7 if m < 40 else 4.2,
        lambda m: 4.2 + 2.8 * math.exp(-m / 15),
        lambda m: 2.4 if m < 40 else 4.2,
    ],
    ids=["rinse water", "mixing slowly", "acid sanitiser"],
)
def test_what_the_probe_stood_in_is_no_baseline(tmp_path, start, given):
    tank = Tank(tmp_path, STORAGE + "drift.ph = false")
    tank.do(StartBatch(name="G4", ph=given))
    assert tank.run(20, temperature=3, ph=start).said(Verdict)[-1].verdict != "fit"
    assert tank.run(280, temperature=3, ph=lambda m: start(m + 20)).raised() == []
    assert tank.said(Verdict)[-1].verdict == "fit"
    assert tank.run(15, temperature=3, ph=4.62).raised() == ["ph_high"]
    assert tank.run(15, temperature=3, ph=5.0).said(Verdict)[-1].verdict == "do_not_pitch"


def test_yeast_that_is_spoilt_from_the_start_is_not_its_own_baseline(brink):
    assert "ph_high" in brink.run(75, temperature=3, ph=5.0).raised()
    assert not brink.said(Verdict, verdict="fit")


def test_a_frozen_reading_is_its_instruments_failure_and_no_record(brink):
    brink.run(400, temperature=noise(2.5, 0.05), ph=noise(4.2, 0.01))
    brink.run(200, temperature=2.5, ph=noise(4.2, 0.01))
    assert brink.raised() == ["ezo-rtd_failure"]
    assert "stuck at 2.5 °C" in brink.said(Alarm, alarm="ezo-rtd_failure")[-1].message
    assert brink.said(Reading, quantity="temperature")[-1].value is None
    brink.run(10, temperature=noise(2.5, 0.05), ph=noise(4.2, 0.01))
    assert brink.said(Verdict)[-1].reasons == "No temperature record for 3.4 h"


@pytest.mark.parametrize(
    ("own", "low_low"),
    [("{}", -1), ("{low = -1}", None), ("{low = false}", None), ("{low = -0.5}", -1)],
)
def test_storage_has_an_outer_low_limit_unless_the_users_own_reaches_it(tmp_path, own, low_low):
    tank = Tank(tmp_path, f"{STORAGE}limits.temperature = {own}").run(11, temperature=-4, ph=4.2)
    assert tank.wiring.limits["temperature"].low_low == low_low
    alarms = tank.said(Alarm, alarm="temperature_low_low")
    assert [alarm.priority for alarm in alarms] == ([] if low_low is None else ["high"])


def test_a_doubtful_value_raises_an_alarm_but_clears_none(brink):
    def doubtful(value):
        return (samples.Reading("temperature", value, Status.OFF_SPEC, "Noisy"),)

    brink.run(60, temperature=3, ph=4.2).run(11, temperature=doubtful(5), ph=4.2)
    assert brink.run(30, temperature=doubtful(2), ph=4.2).state("temperature_high") == "UNACK"
    assert brink.run(11, temperature=2, ph=4.2).state("temperature_high") == "RTNUN"


def test_fahrenheit_is_converted_once(tmp_path):
    tank = Tank(tmp_path, f'kind = "storage"\n{FAHRENHEIT}').run(60, temperature=37.4)
    last = tank.said(Reading)[-1]
    assert (last.value, last.unit, tank.raised()) == (3, "°C", [])
    own = 'limits.temperature = { high = "41 °F", low = "1 °C", deadband = "0.9 degF" }'
    tank = Tank(tmp_path, FAHRENHEIT + own).run(3, temperature=50)
    limits = tank.wiring.limits["temperature"]
    assert (limits.low, limits.high, limits.deadband) == (1, 5, 0.5)
    assert tank.said(Alarm)[-1].message == "10 °C is above the limit of 5 °C"
    tank.vessel.announce(tank.now)
    assert tank.said(Info)[-1].quantities[0].unit == "°C"


@pytest.mark.parametrize(
    ("vessel", "cause"),
    [
        (FAHRENHEIT + "limits.temperature.high = 4", 'write high = "4 °F" or "4 °C"'),
        (FAHRENHEIT + "drift.temperature.min_change = 1", "ambiguous"),
        (FAHRENHEIT + 'limits.temperature.high = "4 bar"', "no unit of temperature"),
        ('kind = "storage"\n' + FAHRENHEIT.replace(".temperature", ".temp"), "needs temperature"),
        ('kind = "storage"', "limits.temperature = false"),
        (FAHRENHEIT + "limits.acid.high = 4", "add lab = true"),
    ],
)
def test_a_config_that_would_watch_the_wrong_thing_is_refused(tmp_path, vessel, cause):
    with pytest.raises(InputError, match=cause):
        Tank(tmp_path, vessel)


def test_a_value_at_its_limit_is_not_said_to_be_above_it(brink):
    brink.run(60, temperature=3, ph=4.2).run(11, temperature=4.02, ph=4.2)
    assert brink.said(Alarm)[-1].message == "4 °C has reached the limit of 4 °C"


def test_a_shelving_keeps_who_did_it_and_when(brink):
    brink.run(60, temperature=3, ph=4.2).run(11, temperature=5, ph=4.2)
    shelve, shelved = Shelve(alarm="temperature_high", duration=Duration(HOUR)), brink.now.ts
    brink.vessel.alarms.obey(shelve, "ann", brink.now, HOUR)
    brink.run(12, temperature=2, ph=4.2).run(12, temperature=5, ph=4.2)
    last = brink.said(Alarm, alarm="temperature_high")[-1]
    assert (last.state, last.active, last.user, last.since) == ("SHLVD", True, "ann", shelved)
    brink.vessel.alarms.obey(Unshelve(alarm="temperature_high"), "bob", brink.now, HOUR)
    assert (brink.said(Alarm)[-1].state, brink.said(Alarm)[-1].user) == ("UNACK", None)


def test_a_ph_probe_that_is_left_in_acid_raises_an_alarm(brink):
    brink.run(120, temperature=noise(2.5, 0.02), ph=noise(4.2, 0.005))
    brink.run(30, temperature=noise(2.5, 0.02), ph=noise(2.0, 0.005))
    brink.run(150, temperature=noise(2.5, 0.02), ph=noise(4.2, 0.005))
    assert brink.raised() == []
    brink.run(40, temperature=noise(2.5, 0.02), ph=noise(2.0, 0.005)).restart()
    brink.run(40, temperature=noise(2.5, 0.02), ph=noise(2.0, 0.005))
    assert minute_of(brink, "ph_implausible") == 361
    brink.run(12, temperature=noise(2.5, 0.02), ph=noise(4.2, 0.005))
    assert brink.state("ph_implausible") == "RTNUN"


def test_the_verdict_says_that_its_thermometer_has_never_moved(brink):
    brink.run(25 * 60, temperature=2.5, ph=4.2)
    assert "has shown only 2.5 °C" in brink.said(Verdict, verdict="fit")[-1].reasons
    brink.lab("temperature", 2.7)
    assert "has shown only" not in brink.said(Verdict)[-1].reasons


PLC = """instruments = [{ driver = "modbus", name = "plc", port = "a", every = "1m", registers = { \
do = { unit = "%", address = 0, type = "int16" }, stirrer = { address = 1, type = "int16" }, \
weight = { address = 2, type = "int16" } } }]
"""


@pytest.mark.parametrize(
    ("oxygen", "weight_moves", "failed"),
    [(31.4, False, {"do", "stirrer", "weight"}), (31.4, True, {"do"}), (0, False, set())],
    ids=["the PLC stops", "one sensor stops", "the oxygen is used up"],
)
def test_a_frozen_reading_fails_with_all_that_stopped_with_it(
    tmp_path, oxygen, weight_moves, failed
):
    tank, live = Tank(tmp_path, PLC), noise(30, 1)
    for minute in range(400):
        tank.t += 60
        stopped = minute > 200
        weight = 200 if stopped and not weight_moves else minute
        values = {"do": oxygen if stopped else live(minute), "stirrer": 300, "weight": weight}
        tank.vessel.receive("plc", tuple(map(samples.Reading, values, values.values())), tank.now)
    assert {reading.quantity for reading in tank.said(Reading, status=Status.FAILURE)} == failed


@pytest.mark.parametrize("hours", [1, 5, 30])
def test_weak_sanitiser_is_neither_good_news_nor_a_new_baseline(brink, hours):
    brink.run(hours * 60, temperature=3, ph=4.2).run(2, temperature=3, ph=3.2)
    assert brink.said(Verdict)[-1].verdict == "unknown"
    assert brink.run(90, temperature=3, ph=3.2).raised() == ["ph_implausible"]
    assert brink.run(60, temperature=3, ph=4.2).raised() == ["ph_implausible"]
    assert "was not that of yeast slurry" in brink.said(Verdict)[-1].reasons
    assert brink.run(15, temperature=3, ph=4.55).raised()[-1] == "ph_high"


def test_a_probe_that_began_in_weak_sanitiser_condemns_no_yeast(brink):
    brink.run(90, temperature=3, ph=3.2)
    assert not brink.said(Verdict, verdict="fit")
    assert brink.run(60, temperature=3, ph=4.2).raised() == []
    assert "under its limit of 4.50" in brink.said(Verdict)[-1].reasons


@pytest.mark.parametrize(("given", "verdict"), [(3.3, "fit"), (None, "test_first")])
def test_a_slow_rise_condemns_the_yeast_of_a_sour_beer(tmp_path, given, verdict):
    tank = Tank(tmp_path, STORAGE + "drift.ph = false")
    tank.do(StartBatch(name="G4", ph=given))
    assert tank.run(90, temperature=3, ph=3.3).said(Verdict)[-1].verdict == verdict
    tank.run(480, temperature=3, ph=lambda m: 3.3 + m / 600)
    assert tank.said(Verdict)[-1].verdict == "do_not_pitch"


@pytest.mark.parametrize("level", [3.55, 3.59])
def test_noise_does_not_lift_a_probe_out_of_weak_sanitiser(brink, level):
    brink.run(600, temperature=3, ph=4.2).run(900, temperature=3, ph=noise(level, 0.02))
    assert brink.state("ph_implausible") == "UNACK"
    assert brink.run(60, temperature=3, ph=4.2).raised() == ["ph_implausible"]
    assert brink.vessel.facts.baseline("ph") == 4.2


@pytest.mark.parametrize(
    ("before", "acid"), [(600, 2.5), (1800, 3.3), (0, 3.3), (1300, 3.3), (1800, 3.6)]
)
def test_a_probe_that_comes_back_from_sanitiser_is_not_drifting(tmp_path, before, acid):
    tank = Tank(tmp_path)
    tank.do(StartBatch(name="G4"))
    tank.run(before, temperature=3, ph=noise(4.2, 0.005))
    tank.run(360, temperature=3, ph=noise(acid, 0.005))
    tank.run(1500, temperature=3, ph=noise(4.2, 0.005))
    assert "ph_drift" not in tank.raised()
    tank.run(480, temperature=3, ph=lambda minute: 4.2 + minute / 2400)
    assert "ph_drift" in tank.raised()


def test_the_verdict_says_that_its_thermometer_has_stopped_moving(brink):
    brink.run(60, temperature=2.1, ph=4.2).lab("temperature", 2.2)
    assert "has shown" not in brink.run(23 * 60, temperature=2.5, ph=4.2).said(Verdict)[-1].reasons
    assert "only 2.5 °C" in brink.run(5 * 60, temperature=2.5, ph=4.2).said(Verdict)[-1].reasons


@pytest.mark.parametrize(("start", "dip"), [(4.1, 3.55), (4.0, 3.45), (4.1, 3.7), (3.8, 3.55)])
def test_a_dip_on_the_first_day_does_not_clear_a_rise(brink, start, dip):
    brink.run(120, temperature=3, ph=start).run(660, temperature=3, ph=lambda m: start + m / 1100)
    assert brink.said(Verdict)[-1].verdict == "do_not_pitch"
    brink.run(35, temperature=3, ph=dip).run(120, temperature=3, ph=start + 0.6)
    assert brink.said(Verdict)[-1].verdict == "do_not_pitch"
    assert brink.vessel.facts.baseline("ph") == pytest.approx(start, abs=0.01)


def test_a_dip_in_weak_sanitiser_condemns_no_healthy_yeast(brink):
    brink.run(300, temperature=3, ph=4.0).run(35, temperature=3, ph=3.45)
    assert brink.said(Verdict)[-1].verdict == "unknown"
    assert brink.run(120, temperature=3, ph=4.0).said(Verdict)[-1].verdict == "fit"
