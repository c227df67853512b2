"""What a node makes of doubtful values, provisional models and corrections."""

import math
from itertools import pairwise

import msgspec
import numpy as np
import pytest

from fermwatch.contract.commands import Correct, EndBatch, StartBatch
from fermwatch.contract.messages import Bias, Event, Forecast, Growth, Reading
from fermwatch.core.lab.chart import Chart, Point
from fermwatch.core.lab.monitor import BiasMonitor
from fermwatch.core.lab.trust import contest
from fermwatch.core.monitor import ResultChange
from rig.core import PROBES, START, STORAGE, Tank
from rig.models import aging_model, od_model, spectrum

VESSEL = """models = ["od.onnx"]
instruments = [{ driver = "spectrum-link", port = "c", every = "1m" }]
"""
CALIBRATED = {"lowest": 0.5, "highest": 8.0}


@pytest.fixture
def fermenter(tmp_path):
    def build(settings="", **output):
        od_model(tmp_path / "od.onnx", **output)
        tank = Tank(tmp_path, VESSEL + settings)
        tank.do(StartBatch(name="B1"))
        return tank

    return build


def read(tank, value, oddness=0.0):
    """After a pause, so that the filter has nothing to go on."""
    tank.t += 301
    return tank.run(1, spectrum=spectrum(value, oddness)).said(Reading)[-1]


def sample(tank, predicted, lab):
    tank.lab("od600", lab, reading=read(tank, predicted))
    return tank.said(Bias)[-1]


def correct(tank):
    return tank.vessel.monitor(BiasMonitor).correct(Correct(quantity="od600"), tank.now)


def changes(values):
    return sum(a != b for a, b in pairwise(values))


@pytest.mark.parametrize(("edge", "inward"), [(8.05, -1), (0.45, 1)])
def test_the_status_does_not_flicker_at_the_edge_of_the_range(fermenter, edge, inward):
    tank = fermenter("filter = false", figures=CALIBRATED)
    noise = np.random.default_rng(0).normal(0, 0.025, 200)
    tank.run(200, spectrum=lambda minute: spectrum(edge + noise[minute]))
    assert changes([reading.status for reading in tank.said(Reading)]) <= 1
    assert "calibrated range" in tank.said(Reading)[-1].reason
    assert read(tank, edge + 0.2 * inward).status == "NORMAL"


def test_nor_does_it_at_the_end_of_an_inputs_range(tmp_path):
    tank = Tank(tmp_path, PROBES + 'models = ["builtin:beta-glucosidase"]')
    tank.run(40, ph=5.5, temperature=lambda minute: 30 + 0.1 * math.sin(minute))
    readings = tank.said(Reading, quantity="enzyme_activity")
    assert changes([reading.status for reading in readings]) == 1
    assert None not in [reading.value for reading in readings]
    tank.run(1, ph=5.5, temperature=32)
    assert tank.said(Reading, quantity="enzyme_activity")[-1].status == "NORMAL"


@pytest.mark.parametrize(("value", "oddness"), [(0.1, 0), (1, 2)])
def test_a_suspect_value_raises_an_alarm_but_clears_none(fermenter, value, oddness):
    tank = fermenter("limits.od600.high = 5", figures=CALIBRATED)
    assert tank.run(3, spectrum=spectrum(9)).state("od600_high") == "UNACK"
    assert tank.run(5, spectrum=spectrum(value, oddness)).state("od600_high") == "UNACK"
    assert tank.run(3, spectrum=spectrum(1)).state("od600_high") == "RTNUN"


def test_a_provisional_model_clears_the_alarm_that_it_raised(fermenter):
    settings = "limits.od600.high = 5\nlimits.dry.high = 2.5\nformulas.dry.formula = 'od600 / 2'"
    tank = fermenter(settings, figures=CALIBRATED, provisional=("one run",))
    tank.run(3, spectrum=spectrum(6))
    assert tank.run(3, spectrum=spectrum(0.1)).state("od600_high") == "UNACK"
    assert tank.run(3, spectrum=spectrum(1)).state("od600_high") == "RTNUN"
    assert (tank.said(Reading)[-1].status, tank.state("dry_high")) == ("OFF_SPEC", "RTNUN")


@pytest.mark.parametrize(("highest", "phase"), [(3.0, "growth"), (8.0, "stationary")])
def test_saturated_optics_do_not_end_growth(fermenter, highest, phase):
    tank = fermenter(
        "growth = { quantity = 'od600', target = 7 }", figures=CALIBRATED | {"highest": highest}
    )
    tank.run(900, spectrum=lambda minute: spectrum(min(0.6 * math.exp(minute / 200), 3.3)))
    growth = tank.said(Growth)[-1]
    assert (growth.phase, growth.rate is None) == (phase, phase == "growth")
    assert ("growth_stalled" in tank.raised()) == (phase == "stationary")


def test_a_provisional_model_shows_a_trend_but_gives_no_forecast(fermenter, tmp_path):
    tank = fermenter("growth = { quantity = 'od600', target = 3 }", provisional=("one run",))
    tank.run(240, spectrum=lambda minute: spectrum(0.6 * math.exp(minute / 200)))
    growth = tank.said(Growth)[-1]
    assert (growth.rate, growth.time_to_target) == (pytest.approx(0.3, rel=0.1), None)

    aging_model(tmp_path / "aging.onnx", provisional=("it validated poorly",))
    brink = Tank(tmp_path, STORAGE + 'models = ["aging.onnx"]')
    brink.do(StartBatch(name="G4", properties={"medium": "wort"}))
    forecast = brink.run(10, temperature=3, ph=4.2).said(Forecast)[-1]
    assert forecast.hours_left is None
    assert "provisional: it validated poorly" in forecast.message


def test_the_lab_bears_out_a_provisional_model_and_takes_that_back(fermenter):
    tank = fermenter(figures=CALIBRATED, provisional=("it rests on one run",))
    for number in range(10):
        assert read(tank, 3).status == "OFF_SPEC"
        level = 1 + 0.6 * number
        bias = sample(tank, level + 0.03 * (-1) ** number, level)
    assert not bias.provisional
    tank.restart()
    assert read(tank, 3).status == "NORMAL"
    assert read(tank, 9).reason == "The value is above the calibrated range, 0.5 to 8"
    for number in range(20):  # a process that holds steady gives no cause for doubt
        sample(tank, 3 + 0.03 * (-1) ** number, 3)
    assert (sample(tank, 3.5, 3).provisional, read(tank, 3).status) == (False, "NORMAL")
    assert (sample(tank, 2.5, 3).provisional, read(tank, 3).status) == (True, "OFF_SPEC")
    earned, lost = (event.message for event in tank.said(Event, kind="model"))
    assert earned.startswith("10 lab results bear out od@")
    assert "is provisional again: two of the last three" in lost


@pytest.mark.parametrize(
    ("levels", "error", "figures", "lacking"),
    [
        (np.linspace(3, 5, 12), 0.01, CALIBRATED, "less than half of its range"),
        (np.linspace(1, 7, 12), 0.2, CALIBRATED, "12 of 12 lab results lay outside"),
        (np.linspace(1, 1.2, 12), 0.09, {}, "over half of the deviation"),
    ],
)
def test_weak_evidence_earns_no_trust(fermenter, levels, error, figures, lacking):
    tank = fermenter(figures=figures, provisional=("one run",))
    for number, level in enumerate(levels.tolist()):
        bias = sample(tank, level + error * (-1) ** number, level)
    assert lacking in bias.message
    assert read(tank, 4).status == "OFF_SPEC"


@pytest.fixture
def biased(fermenter):
    """It reads 2 too low, by five results from 5 to 7."""
    tank = fermenter(floor=0.0)
    for lab, error in zip((5, 5.5, 6, 6.5, 7), (2.1, 1.9, 2, 2.05, 1.95), strict=True):
        sample(tank, lab - error, lab)
    return tank


def test_a_correction_shows_widens_the_interval_and_keeps_to_its_range(biased):
    assert correct(biased) == "od600 is now corrected by +2, from 4.69 to 7.26, in this batch"
    biased.restart()
    inside = read(biased, 4)
    assert (inside.value, inside.correction) == pytest.approx((6, 2))
    assert inside.status == "NORMAL"
    assert inside.upper - inside.lower > 1
    outside = read(biased, 0)
    assert (outside.value, outside.correction) == (0, None)
    assert (outside.status, outside.upper) == ("MAINTENANCE_REQUIRED", pytest.approx(2.1))
    assert "holds only from 4.69 to 7.26" in outside.reason


def test_its_range_follows_the_results_that_agree_with_it(biased):
    correct(biased)
    sample(biased, 7, 9)
    assert read(biased, 6.5).value == pytest.approx(8.5)
    sample(biased, 1, 1)
    assert read(biased, 1).value == 1


def test_noise_at_the_end_of_its_range_does_not_switch_it(biased):
    correct(biased)
    values = [read(biased, 5.265 + 0.04 * (-1) ** number).value for number in range(1, 9)]
    assert min(values) > 7


def test_a_correction_ends_with_its_batch(biased):
    correct(biased)
    biased.do(EndBatch())
    biased.run(1).do(StartBatch(name="B2"))
    reading = read(biased, 4)
    assert (reading.value, reading.status) == (4, "MAINTENANCE_REQUIRED")
    assert "has ended: it held for one batch" in biased.said(Event, kind="model")[0].message
    assert biased.said(Bias)[-1].correction is None
    with pytest.raises(ValueError, match="3 lab results of this batch"):
        correct(biased)
    for lab in (3, 4, 5):
        bias = sample(biased, lab - 1.8, lab)
    assert bias.correction == pytest.approx(1.8)


def test_a_correction_ends_when_its_results_are_withdrawn(biased):
    correct(biased)
    for result in biased.vessel.saved.results[:3]:
        event = Event(ts=result.ts, kind="lab", message="", entered="", id=result.id)
        event.quantity, event.value = "od600", result.value
        biased.vessel.revise_result("v", ResultChange(event, None, None), biased.now)
    assert read(biased, 4.8).value == 4.8


def test_a_correction_in_mid_batch_leaves_growth_as_it_was(fermenter):
    tank = fermenter("growth = { quantity = 'od600', target = 12 }")

    def grow(minutes):
        return tank.run(minutes, spectrum=lambda _: spectrum(2 + (tank.t / 3600) / 2))

    for _ in range(6):
        then = grow(120).said(Reading)[-1]
        tank.lab("od600", then.value - 1.5, reading=then)
    before = tank.said(Growth)[-1]
    correct(tank)
    after = grow(40).said(Growth)[-1]
    assert tank.said(Reading)[-1].correction == pytest.approx(-1.5)
    assert after.rate == pytest.approx(before.rate, rel=0.15)
    assert after.time_to_target > before.time_to_target
    grow(300)
    assert [event.message for event in tank.said(Event, kind="phase")][-1:] == ["Growth has begun"]
    assert tank.raised() == []


@pytest.mark.parametrize(("since", "value"), [(30, 1.5), (-3600, 1)])
def test_a_correction_from_the_first_release_holds_for_its_own_batch(fermenter, since, value):
    tank = fermenter()
    then = msgspec.structs.replace(read(tank, 1), value=1.5)  # as that release corrected it
    source = tank.wiring.models[0].source
    chart = {"source": source, "errors": [[START + 9, -0.5]], "offsets": [[START + since, 0.5]]}
    tank.vessel.saved.monitors["bias"] = {"charts": {"od600": chart | {"significant": False}}}
    tank.run(1).restart()
    tank.vessel.announce(tank.now)
    assert (tank.vessel.unreadable, read(tank, 1).value) == ([], value)
    tank.lab("od600", 1.5, reading=then)
    assert tank.said(Bias)[-1].bias == pytest.approx(value - 1.5)


def test_a_value_that_rises_out_of_a_corrections_range_hides_no_alarm(fermenter):
    tank = fermenter("filter = false\nlimits.od600 = { high = 7.1, high_high = 8 }")
    for lab, error in zip((5, 5.5, 6, 6.5, 7), (2.1, 1.9, 2, 2.05, 1.95), strict=True):
        sample(tank, lab - error, lab)
    correct(tank)
    assert tank.run(3, spectrum=spectrum(5.2)).state("od600_high") == "UNACK"
    tank.run(3, spectrum=spectrum(6.5))
    assert tank.said(Reading)[-1].value == 6.5
    assert (tank.state("od600_high"), tank.state("od600_high_high")) == ("UNACK", "UNACK")


def test_two_samples_that_are_entered_five_times_earn_no_trust(fermenter):
    tank = fermenter(figures=CALIBRATED, provisional=("one run",))
    for level in (1, 7):
        tank.t += 301
        for number in range(5):
            then = tank.run(1, spectrum=spectrum(level + 0.01 * (-1) ** number)).said(Reading)[-1]
            tank.lab("od600", level, reading=then)
    assert "it has 2 of the 10 lab results" in tank.said(Bias)[-1].message
    assert tank.said(Bias)[-1].samples == 2


def test_a_model_that_scatters_far_past_its_interval_is_not_normal_though_unbiased(fermenter):
    tank = fermenter()
    for number in range(10):
        assert read(tank, 2).status == "NORMAL"
        bias = sample(tank, 2, 2 + 0.4 * (-1) ** number)
    assert not bias.significant
    assert bias.message == "Errs by 0.4 on 10 lab results, against 0.05 when new"
    assert read(tank, 2).status == "MAINTENANCE_REQUIRED"


def test_a_result_that_was_entered_twice_counts_once_against_a_candidate():
    candidate, live = Chart("new"), Chart("old")
    for at in 0.0, 1.0, 2.0, 3600.0:
        candidate.add(Point(at, 0.5, 2.5, True))
        live.add(Point(at, 0.1, 2.1, True))
    assert contest(candidate, live) == (2, 0.5, pytest.approx(0.1), 0)
