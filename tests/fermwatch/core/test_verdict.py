from datetime import UTC, datetime

import pytest

from fermwatch.contract.commands import EndBatch, StartBatch
from fermwatch.contract.messages import Verdict
from fermwatch_device.samples import Fault
from rig.core import STORAGE, Tank
from rig.models import viability_model

GOOD = {"temperature": 3, "ph": 4.2}


@pytest.fixture
def brink(tmp_path):
    tank = Tank(tmp_path, STORAGE + 'pitching = {notice_age="1d", test_age="1d", max_age="2d"}')
    tank.do(StartBatch(name="G4"))
    return tank.run(400, **GOOD)


def verdict(tank):
    last = tank.said(Verdict)[-1]
    return f"{last.verdict}: {last.reasons}"


def count(tank, percent, hours_ago=0):
    tank.lab("dead_cells", percent, hours_ago)
    return verdict(tank)


def test_it_follows_the_age(brink):
    assert verdict(brink).startswith("fit: Stored for 6.")
    assert verdict(brink.run(1100, **GOOD)).startswith("test_first: Stored for 25 h")
    assert count(brink, 1).startswith("fit")
    assert verdict(brink.run(1400, **GOOD)).startswith("do_not_pitch: Stored for 48 h")


def test_warmth_counts_in_degree_hours(brink):
    brink.run(120, temperature=7, ph=4.2).run(30, **GOOD)
    assert verdict(brink) == "test_first: 6 degree-hours above 4 °C"
    assert count(brink, 1, hours_ago=4).startswith("test_first")  # sampled before the warm spell
    assert count(brink, 1).startswith("fit")
    brink.run(180, temperature=19, ph=4.2).run(30, **GOOD)
    assert verdict(brink) == "do_not_pitch: 51 degree-hours above 4 °C"


@pytest.mark.parametrize(("ph", "expected"), [(4.55, "test_first"), (4.75, "do_not_pitch")])
def test_a_ph_rise_counts(brink, ph, expected):
    assert verdict(brink.run(15, temperature=3, ph=ph)).startswith(f"{expected}: pH has risen")


def test_a_count_answers_no_later_doubt(brink):
    assert count(brink, 1).startswith("fit")
    assert verdict(brink.run(15, temperature=3, ph=4.55)).startswith("test_first")
    assert count(brink, 1).startswith("fit")
    with pytest.raises(ValueError, match="percentage"):
        count(brink, -1)


def test_a_bad_count_stands(brink):
    assert count(brink, 8) == "do_not_pitch: 8 % dead cells counted"
    assert verdict(brink.run(1500, **GOOD)).startswith("do_not_pitch: 8 % dead cells counted")


def test_it_is_never_fit_for_want_of_data(brink, tmp_path):
    assert verdict(brink.run(1, temperature=3, ph=Fault("Gone"))).startswith("unknown")
    assert verdict(brink.run(1, temperature=Fault("Gone"), ph=4.2)).startswith("unknown")
    brink.run(180, ph=4.2).run(10, **GOOD)
    assert verdict(brink).startswith("test_first: No temperature record for 3")
    assert verdict(Tank(tmp_path).run(30, **GOOD)).startswith("unknown: No batch was started")


@pytest.mark.parametrize(("hours_ago", "expected"), [(5, "fit"), (9, "test_first")])
def test_a_batch_named_late_keeps_the_record_that_it_has(tmp_path, hours_ago, expected):
    tank = Tank(tmp_path).run(300, **GOOD)
    started = datetime.fromtimestamp(tank.now.wall - hours_ago * 3600, UTC)
    tank.do(StartBatch(name="G4", started=started))
    assert verdict(tank.run(10, **GOOD)).startswith(expected)


@pytest.mark.parametrize(
    ("hours", "expected"),
    [(24, "fit: "), (58, "test_first: 4.8 % dead"), (61, "do_not_pitch: 5.1 % dead")],
)
def test_predicted_viability_counts_as_dead_cells_do(tmp_path, hours, expected):
    viability_model(tmp_path / "alive.onnx")
    tank = Tank(tmp_path, STORAGE + 'models = ["alive.onnx"]\npitching.max_gap = "9d"')
    started = datetime.fromtimestamp(tank.now.wall - hours * 3600, UTC)
    tank.do(StartBatch(name="G4", started=started))
    assert verdict(tank.run(6, **GOOD)).startswith(expected)


@pytest.mark.parametrize(("minutes", "expected"), [(30, "do_not_pitch"), (5, "fit")])
def test_a_count_belongs_to_a_batch_that_is_entered_after_it(tmp_path, minutes, expected):
    tank = Tank(tmp_path).run(200, **GOOD)
    count(tank, 9)
    started = datetime.fromtimestamp(tank.run(10, **GOOD).now.wall - 60 * minutes, UTC)
    tank.do(StartBatch(name="G4", started=started))
    assert verdict(tank.run(6, **GOOD)).startswith(expected)


def test_a_result_that_has_no_effect_says_so(brink):
    def enter(quantity, hours_ago):
        return brink.lab(quantity, 9, hours_ago)

    assert "no probe, model or limit here uses deadcells" in enter("deadcells", 0)
    assert "older than the batch" in enter("dead_cells", 9)
    assert enter("dead_cells", 0).startswith('The verdict is now "do not pitch"')
    brink.do(EndBatch())
    assert "holds no yeast now" in enter("dead_cells", 0)


@pytest.mark.parametrize("back", [{"ph": 5.0}, {"temperature": 18}])
def test_a_probe_that_returns_with_bad_news_is_believed_at_once(brink, back):
    brink.run(60, **GOOD | dict.fromkeys(back, Fault("No reply")))
    assert verdict(brink.run(1, **GOOD | back)).startswith("test_first")
