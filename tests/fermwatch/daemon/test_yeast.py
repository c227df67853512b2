"""The verdict, moves and mended entries, through a node's commands. All readings are simulated."""

import re

import pytest

from fermwatch.contract.messages import Batch, Verdict
from fermwatch.contract.yeast import Crop, in_order_of_use, kilograms, read_gravity, read_volume
from fermwatch.models.card import Category, Number, Output
from fermwatch_device.durations import DAY
from fermwatch_device.samples import Reading
from fermwatch_device.status import Status
from rig.commands import fermwatch
from rig.machine import Machine
from rig.models import aging_model, linear_model

RTD = 'instruments = [{{ driver = "ezo-rtd", port = "{}", every = "1m" }}]\n'
BRINK = 'kind = "storage"\ndrift.temperature = false\n' + RTD
CELLAR = (
    BRINK.format("a")
    + f"[vessels.w]\n{BRINK.format('b')}pitching.max_generation = 5\n"
    + f"[vessels.x]\n{BRINK.format('c')}[vessels.fv]\n{RTD.format('d')}"
)


@pytest.fixture
def pi(tmp_path):
    machine = Machine(tmp_path, CELLAR)
    yield machine
    assert not machine.node.alarms.active("internal_error")
    machine.close()


@pytest.fixture
def crop(pi):
    pi.do("start_batch", name="G4", strain="W-34/70", generation=4, ph=4.25, kg=100)
    pi.run(60)
    assert verdict(pi).startswith("fit")
    return pi


def verdict(pi, vessel="v"):
    last = pi.latest[f"{vessel}/verdict"]
    return f"{last.verdict}: {last.reasons}"


def count(pi, percent, ago=None, vessel="v"):
    at = ago and pi.ago(ago)
    return pi.do("lab", vessel=vessel, quantity="dead_cells", value=percent, at=at).result["id"]


def test_a_tank_with_only_a_thermometer_is_fit_and_says_what_was_not_measured(crop):
    assert verdict(crop).endswith(
        "Kept at or below 4 °C; pH is not measured; Dead cells were not counted"
    )


def test_frozen_yeast_is_condemned_for_good(crop):
    crop.run(10, -4.0)
    crop.run(60)
    count(crop, 1)
    assert verdict(crop) == "do_not_pitch: 10 min at or below -1 °C, where it may freeze"
    assert crop.latest["v/alarm/do_not_pitch"].priority == "high"


def test_it_is_not_fit_during_an_alarms_delay_or_on_a_doubtful_probe(crop):
    crop.run(1, 5.8)
    assert verdict(crop) == "test_first: It is above 4 °C"
    crop.run(20)
    crop.node.receive(crop.vessel, "ezo-rtd", (Reading("temperature", 3, Status.OFF_SPEC, "Odd"),))
    crop.node.flush(crop.node.tick())
    assert verdict(crop) == "unknown: The temperature reading is doubtful"


def test_old_yeast_is_not_made_new_by_a_change_of_state(crop):
    crop.true += 8 * DAY
    crop.do("end_batch")
    crop.do("set_state", state="in_use")
    crop.run(30)
    assert verdict(crop).startswith("unknown: No batch was started")


@pytest.mark.parametrize("state", ["in_use", "empty"])
def test_a_back_dated_batch_gets_what_a_timely_one_would(pi, state):
    pi.do("start_batch", vessel="x", name="timely")
    if state == "empty":
        pi.do("set_state", state=state)
    for minutes, celsius in ((90, 3.0), (60, 14.0), (30, 3.0)):
        pi.run(minutes, celsius, x=celsius)
    pi.do("start_batch", name="late", started=pi.ago(180))
    assert verdict(pi) == verdict(pi, "x") == "test_first: 10 degree-hours above 4 °C"


@pytest.mark.parametrize(
    ("celsius", "expected"),
    [
        (12.0, "fit: Stored for 3 h; Its cool-down from 12 °C took 40 min; Otherwise at or below"),
        (30.0, "test_first: 40 min at or above 25 °C; 17.3 degree-hours above 4 °C"),
        (45.0, "do_not_pitch: 40 min at or above 40 °C"),
    ],
)
def test_a_cool_down_is_stated_and_excuses_no_heat(pi, celsius, expected):
    pi.do("start_batch", name="G4")
    pi.run(40, celsius)
    pi.run(142)
    assert verdict(pi).startswith(expected)


def test_a_count_stays_with_its_own_crop(crop):
    crop.run(60, 9.0)
    crop.run(30)
    count(crop, 1)
    crop.run(5)
    crop.do("end_batch")
    assert "overlaps batch G4" in crop.ask("start_batch", name="G5", started=crop.ago(60)).message
    crop.do("set_state", state="in_use")
    count(crop, 1)
    crop.run(5)
    crop.do("set_state", state="empty")
    crop.do("start_batch", name="G5", started=crop.ago(5))
    assert "Dead cells were not counted" in verdict(crop)


@pytest.mark.parametrize(
    ("ago", "expected"), [(100, "test_first"), (50, "test_first"), (20, "fit")]
)
def test_a_count_settles_only_the_warmth_before_its_sample(crop, ago, expected):
    crop.run(60, 9.0)
    crop.run(30)
    count(crop, 1, ago)
    assert verdict(crop).startswith(expected)


def test_a_slip_in_a_count_is_mended_by_entering_it_again_for_that_minute(crop):
    minute = crop.ago(0)
    crop.true += 40
    count(crop, 1.2)
    reply = crop.do("lab", quantity="dead_cells", value=12, at=minute, user="bob")
    assert reply.message.startswith(
        'Mended dead_cells 1.2 to dead_cells 12. The verdict is now "do'
    )
    with crop.history() as history:
        (stands,) = [event for _, event in history.events("v") if event.kind == "lab"]
    assert (stands.value, stands.user, stands.mended_by) == (12, "ann", "bob")
    crop.do("mend", entry=stands.id, value=2)
    assert verdict(crop).startswith("fit")
    assert crop.latest["v/alarm/do_not_pitch"].state == "RTNUN"


def test_a_bad_count_stands_until_it_is_withdrawn(crop):
    slip = count(crop, 12)
    crop.run(5)
    count(crop, 1)
    assert verdict(crop) == "do_not_pitch: 12 % dead cells counted"
    crop.start()
    crop.do("withdraw", entry=slip)
    crop.run(1)
    assert verdict(crop).startswith("fit")
    assert "no standing note or lab result" in crop.ask("withdraw", entry=slip).message


@pytest.mark.parametrize(
    ("quantity", "value", "expected", "alarm"),
    [
        ("ph", 5.4, "do_not_pitch: pH 5.40 in the lab, past 4.75", "ph_high_high"),
        ("ph", 4.6, "test_first: pH has risen past 4.55", "ph_high"),
        ("viability", 60, "do_not_pitch: 40 % dead cells counted", "do_not_pitch"),
        ("viability", 92, "do_not_pitch: 8 % dead cells counted", "viability_low"),
        ("temperature", 11, "test_first: 11 °C was measured by hand", "temperature_high"),
    ],
)
def test_a_lab_result_feeds_limits_and_the_verdict(crop, quantity, value, expected, alarm):
    assert alarm in crop.do("lab", quantity=quantity, value=value).message
    assert verdict(crop).startswith(expected)
    assert crop.latest[f"v/alarm/{alarm}"].state == "UNACK"


@pytest.mark.parametrize(
    ("command", "args", "cause"),
    [
        ("lab", {"quantity": "ph", "value": 45}, "at most 14"),
        ("lab", {"quantity": "od600", "value": -3}, "at least 0"),
        ("lab", {"quantity": "od_660", "value": -3}, "at least 0"),
        ("end_batch", {"name": "G3"}, "the running batch is G4, not G3"),
        ("mend_batch", {"batch": "G4", "ph": 7}, "cannot be the beer's"),
        ("move", {"to": "v"}, "two different vessels"),
        ("move", {"to": "w", "kg": 101}, "holds only 100 kg"),
    ],
)
def test_a_slip_is_refused(crop, command, args, cause):
    reply = crop.ask(command, **args)
    assert not reply.ok
    assert cause in reply.message


def test_a_name_is_used_again_only_on_purpose(crop):
    crop.do("end_batch")
    assert "has had a batch g4 before" in crop.ask("start_batch", name="g4").message
    crop.do("start_batch", name="G4", reuse_name=True)


def test_a_batch_is_mended_resumed_and_withdrawn(crop):
    crop.run(60, 9.0)
    crop.run(30)
    crop.do("end_batch")
    crop.run(5)
    crop.do("mend_batch", batch="G4", resume=True, name="G5")
    assert verdict(crop) == "test_first: 5 degree-hours above 4 °C"
    reply = crop.do("mend_batch", batch="G5", started=crop.ago(30), unset=["strain"])
    assert "strain W-34/70 → none" in reply.message
    assert verdict(crop).startswith("fit: Stored for under an hour")
    crop.do("end_batch")
    crop.do("start_batch", name="G6")
    crop.do("mend_batch", batch="G5", name="G3")
    crop.do("mend_batch", batch="G6", withdraw=True)
    assert verdict(crop).startswith("unknown: No batch was started")
    with crop.history() as history:
        assert [(b.batch, b.strain) for b in history.batches("v")] == [("G3", None)]


def test_a_transfer_takes_the_past_along(crop):
    crop.run(60, 9.0)
    crop.run(30)
    assert "60 kg are left" in crop.do("move", to="w", kg=40).message
    crop.run(30)
    crop.start()
    crop.run(1)
    assert verdict(crop, "w") == verdict(crop) == "test_first: 5 degree-hours above 4 °C"
    batch, age = crop.latest["w/batch"], crop.latest["w/verdict"].age_hours
    assert (batch.batch, batch.strain, batch.generation, batch.ph, batch.kg) == (
        "G4",
        "W-34/70",
        4,
        4.25,
        40,
    )
    assert age == pytest.approx(181 / 60, abs=0.02)


def test_a_late_result_follows_the_yeast(crop):
    crop.do("move", to="w")
    crop.run(30)
    crop.do("move", vessel="w", to="x")
    assert (verdict(crop), verdict(crop, "x")[:3]) == ("unknown: The vessel is empty", "fit")
    late = count(crop, 12, ago=45)
    assert verdict(crop, "x") == "do_not_pitch: 12 % dead cells counted in v"
    crop.do("withdraw", entry=late)
    assert verdict(crop, "x").startswith("fit")
    crop.do("mend_batch", batch="G4", started=crop.ago(8 * 1440))
    assert verdict(crop, "x").startswith("do_not_pitch: Stored for 8 days")


def test_a_top_up_takes_the_worse_of_both_pasts(crop):
    crop.do("start_batch", vessel="w", name="old", started=crop.ago(5 * 1440), generation=6, kg=10)
    count(crop, 1)
    crop.run(20)
    crop.do("move", vessel="w", to="v", override="Generation 6 is allowed in v")
    assert verdict(crop).startswith(
        "test_first: Stored for 5 days (part 2 of 2); No temperature record"
    )
    batch = crop.latest["v/batch"]
    assert (batch.strain, batch.generation, batch.kg) == ("W-34/70 + unknown", 6, 110)
    count(crop, 1)
    assert verdict(crop).startswith("fit")


def test_pitching_and_harvesting_count_generations(crop):
    count(crop, 9)
    assert "--override" in crop.ask("move", to="fv", kg=20).message
    crop.do("move", to="fv", kg=20, name="F1", override="Nothing else to hand")
    assert "OVERRIDDEN: Nothing else to hand" in crop.latest["fv/event"].message
    crop.do("move", vessel="fv", to="w", name="G5")
    crop.run(10)
    batch = crop.latest["w/batch"]
    assert (batch.strain, batch.generation, verdict(crop, "w")[:3]) == ("W-34/70", 5, "fit")
    assert [step[12:] for step in batch.ancestry.split("; ")] == [
        "Harvested batch F1 from fv to w",
        "Pitched 20 kg of batch G4 from v to fv",
    ]
    crop.do("mend_batch", vessel="w", batch="G5", generation=6)
    assert verdict(crop, "w") == "do_not_pitch: Generation 6, past the limit of 5"


def test_a_voided_model_stays_void_after_a_move(tmp_path):
    aging_model(tmp_path / "aging.onnx")
    model = 'models = ["aging.onnx"]\n'
    pi = Machine(tmp_path, f"{BRINK.format('a')}{model}[vessels.w]\n{BRINK.format('b')}{model}")
    pi.do("start_batch", name="G4", properties={"medium": "wort"})
    pi.run(60)
    pi.run(130, 5.0)
    pi.do("move", to="w")
    pi.run(2)
    assert "outside 2 to 4 °C" in pi.latest["w/reading/dead_cells"].reason


def test_strain_and_generation_reach_models(tmp_path):
    inputs = Category("strain", ("A", "B")), Number("generation", "", 0, 20)
    outputs = (Output("vitality", "", {"rmse": 1}),)
    linear_model(
        tmp_path / "m.onnx", [[10] * 3, [1] * 3], [0, -1, 1], inputs, outputs, data="measured"
    )
    pi = Machine(tmp_path, BRINK.format("a") + 'models = ["m.onnx"]')
    pi.do("start_batch", name="G4", strain="B", generation=4)
    assert pi.latest["v/reading/vitality"].value == 14


def test_the_oldest_fit_crop_of_a_strain_is_used_first():
    def crop(vessel, strain, fitness, hours):
        batch = Batch(ts="", state="in_use", state_code=0, strain=strain)
        said = Verdict(
            ts="", verdict=fitness, verdict_code=0, reasons="", valid_until="", age_hours=hours
        )
        return Crop("n", vessel, batch, said)

    crops = [crop("a", "B", "fit", 10), crop("b", "B", "test_first", 99), crop("c", "b", "fit", 30)]
    crops.append(crop("d", "A", "do_not_pitch", 1))
    assert [each.vessel for each in in_order_of_use(crops)] == ["d", "c", "a", "b"]


def test_the_kilograms_to_pitch():
    # 2,000 l at 12 °P need 24e12 live cells, and a kilogram has 0.96e12.
    assert kilograms(read_volume("20 hl"), read_gravity("12P"), 1.0, 1000, 96) == pytest.approx(25)
    assert read_gravity("1.048") == pytest.approx(11.9, abs=0.02)
    for text in ("20", "hl", "-3hl"):
        with pytest.raises(ValueError, match="no volume"):
            read_volume(text)


def test_a_cool_down_excuses_a_hand_reading_only_if_the_probe_was_as_warm(pi):
    pi.do("start_batch", name="G4")
    pi.run(5, 9.0)
    pi.do("lab", quantity="temperature", value=10)
    pi.run(15)
    assert verdict(pi).startswith("fit")
    assert "It raised temperature_high" in pi.do("lab", quantity="temperature", value=12).message
    assert verdict(pi).startswith("test_first: 12 °C was measured by hand")


@pytest.mark.parametrize(("edge", "said"), [(2.0, "fit"), (15.0, "test_first")])
def test_a_gap_may_have_been_as_warm_as_its_edge(crop, edge, said):
    crop.run(6, edge)
    crop.reboot(off=100 * 60)
    crop.run(20)
    assert verdict(crop).startswith(said)


def test_a_top_up_that_looks_like_a_slip_needs_a_reason(crop):
    crop.do("start_batch", vessel="w", name="other", strain="US-05")
    assert "mixes strain US-05 into W-34/70" in crop.ask("move", vessel="w", to="v").message
    count(crop, 9, vessel="w")
    assert 'in w is "do not pitch"' in crop.ask("move", vessel="w", to="v").message
    crop.do("move", vessel="w", to="v", override="To be dumped together")
    assert verdict(crop).startswith("do_not_pitch: 9 % dead cells counted in w")


def test_yeast_is_not_moved_into_contents_that_have_no_batch(crop):
    crop.do("start_batch", vessel="w", name="slip")
    assert "still in use" in crop.do("mend_batch", vessel="w", batch="slip", withdraw=True).message
    assert "set-state w empty" in crop.ask("move", to="w").message


def test_a_mended_start_says_what_it_did_to_the_verdict(crop):
    count(crop, 9, ago=50)
    said = crop.do("mend_batch", batch="G4", started=crop.ago(30)).message
    assert said.endswith('no longer count: 1. The verdict in v is now "fit"')


@pytest.mark.parametrize("late", [False, True])
def test_a_bad_count_in_the_cone_goes_with_the_harvest(pi, late):
    pi.do("start_batch", vessel="fv", name="F1")
    pi.run(60)
    if not late:
        count(pi, 40, ago=30, vessel="fv")
    pi.do("move", vessel="fv", to="v")
    pi.run(20)
    if late:
        count(pi, 40, ago=50, vessel="fv")
    assert verdict(pi) == "test_first: 40 % dead cells counted in fv, before the harvest"
    count(pi, 2)
    assert verdict(pi).startswith("fit")


def test_a_mended_generation_follows_the_yeast(crop):
    crop.do("move", to="fv", kg=20, name="F1")
    crop.do("move", vessel="fv", to="w", name="G5")
    said = crop.do("mend_batch", batch="G4", strain="US-05", generation=12).message
    assert 'The verdict in w is now "do not pitch"' in said
    assert (crop.latest["w/batch"].strain, crop.latest["w/batch"].generation) == ("US-05", 13)


def test_a_count_from_after_a_back_dated_move_settles_nothing_since(crop):
    crop.do("start_batch", vessel="w", name="other")
    crop.do("end_batch", vessel="w")
    crop.run(60)
    crop.run(10, w=30.0)
    crop.run(30)
    count(crop, 2)
    crop.do("move", to="w", at=crop.ago(60))
    assert verdict(crop, "w").startswith("test_first")


@pytest.mark.parametrize("results", [[2.1], [4.8, 5.05]])
def test_a_lab_ph_that_is_not_of_sound_slurry_is_not_fit(pi, results):
    pi.do("start_batch", name="G4")
    for ph in results:
        pi.run(20)
        pi.do("lab", quantity="ph", value=ph)
    assert verdict(pi) == f"test_first: pH {ph:.2f} in the lab is not usual for slurry"


def test_an_alarm_does_not_go_on_quoting_a_withdrawn_result(crop):
    slip = crop.do("lab", quantity="ph", value=5.4).result["id"]
    crop.run(20)
    crop.do("lab", quantity="ph", value=4.6)
    crop.do("withdraw", entry=slip)
    assert crop.latest["v/alarm/ph_high"].message.startswith("In the lab, pH 4.60")


WITH_PH = """kind = "storage"
drift = { temperature = false, ph = false }
instruments = [
  { driver = "ezo-rtd", port = "a", every = "1m" },
  { driver = "ezo-ph", port = "b", every = "1m" },
]
"""
DIP = [(60, 4.5 - 0.04 * hour) for hour in range(12)]


@pytest.mark.parametrize(
    ("course", "said"),
    [
        ([*DIP, (60, 4.6)], "fit: .*limit of 4.80"),
        ([(300, 4.7), (60, 4.2)], "test_first: Its pH at the start is not known$"),
        ([(90, 4.2), (30, 5.0), (60, 4.25)], "do_not_pitch: pH has risen past 4.70$"),
        ([(90, 4.2), (8, 7.0)], "unknown: pH 7.00 is not that of yeast slurry$"),
        ([(90, 4.2), (8, 7.0), (30, 4.25)], "fit"),
        ([(90, 4.2), (120, 2.0), (30, 4.2)], "test_first: For .* not that of yeast slurry$"),
        ([(90, 4.75), (30, 4.95)], "test_first: pH is above 4.8, which is high for slurry$"),
    ],
)
def test_only_the_slurrys_own_rise_in_ph_is_called_one(tmp_path, course, said):
    pi = Machine(tmp_path, WITH_PH)
    pi.do("start_batch", name="G4")
    for ph in (ph for minutes, ph in course for _ in range(minutes)):
        pi.true += 60
        pi.node.receive(pi.vessel, "ezo-rtd", (Reading("temperature", 2 + pi.true % 7 / 100),))
        pi.node.receive(pi.vessel, "ezo-ph", (Reading("ph", ph + pi.true % 7 / 2000),))
        pi.node.flush(pi.node.tick())
    assert re.match(said, verdict(pi))
    pi.close()


@pytest.mark.parametrize("kg", [None, 20])
def test_a_top_up_that_was_entered_by_mistake_is_undone_even_after_a_restart(crop, kg):
    pi = crop
    pi.do("start_batch", vessel="w", name="A7", strain="US-05", generation=2, kg=50)
    pi.run(60)
    count(pi, 20, vessel="w")
    assert "no top-up to undo" in pi.ask("move", vessel="w", to="v", undo=True).message
    pi.do("move", vessel="w", to="v", kg=kg, override="I am sure")
    pi.run(2)
    assert verdict(pi).startswith("do_not_pitch")
    pi.start()
    assert "was from w" in pi.ask("move", vessel="x", to="v", undo=True).message
    assert "whole top-up" in pi.ask("move", vessel="w", to="v", undo=True, kg=3).message
    pi.do("move", vessel="w", to="v", undo=True)
    pi.run(2)
    ours, theirs = pi.latest["v/batch"], pi.latest["w/batch"]
    assert (ours.strain, ours.generation, ours.kg, ours.ancestry) == ("W-34/70", 4, 100, "")
    assert (theirs.batch, theirs.state, theirs.kg) == ("A7", "in_use", 50)
    assert verdict(pi).startswith("fit")
    assert verdict(pi, "w").startswith("do_not_pitch")
    assert not pi.ask("move", vessel="w", to="v", undo=True).ok


@pytest.mark.parametrize(
    ("meanwhile", "weights", "said"),
    [
        (("mend_batch", {"vessel": "w", "batch": "A7", "kg": 50}), (100, None), "in w was changed"),
        (("move", {"to": "fv", "kg": 30}), (None, 50), "in v was changed to 90 kg"),
        (("end_batch", {"vessel": "w"}), (100, 30), "has ended, so nothing was put back"),
    ],
)
def test_an_undo_invents_no_weight(crop, meanwhile, weights, said):
    crop.do("start_batch", vessel="w", name="A7", strain="W-34/70", generation=2, kg=50)
    crop.run(60)
    crop.do("move", vessel="w", to="v", kg=20)
    crop.run(5)
    crop.do(meanwhile[0], **meanwhile[1])
    assert said in crop.do("move", vessel="w", to="v", undo=True).message
    assert (crop.latest["v/batch"].kg, crop.latest["w/batch"].kg) == weights


def test_a_mixtures_reasons_say_which_part_they_are_about(crop):
    crop.do("start_batch", vessel="w", name="A7", strain="W-34/70", generation=2, kg=50)
    crop.run(60)
    count(crop, 2, vessel="w")
    crop.run(1)
    crop.do("move", vessel="w", to="v")
    crop.run(1)
    assert "; Kept at or below 4 °C; " in verdict(crop)
    assert "Dead cells were not counted (part 1 of 2)" in verdict(crop)
    assert "2 % dead cells counted (part 2 of 2)" in verdict(crop)


def test_a_restore_does_not_make_condemned_yeast_fit(crop, tmp_path):
    fermwatch("backup", "-o", "node.zip", cwd=tmp_path)
    count(crop, 20)
    crop.close()
    assert "Enter again" in fermwatch("restore", "node.zip", cwd=tmp_path).stdout
    crop.start()
    crop.run(2)
    assert verdict(crop).startswith("test_first: The node was restored from a backup")
    assert any("restored from a backup of 20" in event.message for event in crop.events)
    count(crop, 1)
    crop.start()
    crop.run(2)
    assert verdict(crop).startswith("fit")


def test_yeast_whose_transfer_was_withdrawn_is_not_fit_with_no_batch(crop):
    crop.do("move", to="w", name="T")
    crop.run(60)
    crop.do("mend_batch", vessel="w", batch="T", withdraw=True)
    crop.run(1)
    assert verdict(crop, "w").startswith("unknown: No batch was started")


def test_a_top_up_is_undone_after_its_source_was_renamed(crop):
    crop.do("start_batch", vessel="w", name="A7", strain="US-05", kg=50)
    crop.run(5)
    crop.do("move", vessel="w", to="v", kg=20, override="A slip")
    crop.do("mend_batch", batch="G4", strain="Blend")
    crop.reload(CELLAR.replace("[vessels.w]", '[vessels.y]\nrenamed_from = "w"'))
    assert "strain was mended" in crop.do("move", vessel="y", to="v", undo=True).message
    assert (crop.latest["v/batch"].kg, crop.latest["y/batch"].kg) == (100, 50)


def test_a_thermometer_is_not_called_unvaried_for_a_day_that_it_did_not_see(pi):
    pi.do("start_batch", name="G4", started=pi.ago(30 * 60))
    pi.run(20)
    count(pi, 2)
    assert verdict(pi).startswith("fit")
    assert "has shown only" not in verdict(pi)
