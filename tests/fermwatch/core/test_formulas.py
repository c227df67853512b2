import json
import math
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fermwatch.contract.commands import EndBatch, MendBatch, StartBatch
from fermwatch.contract.messages import Reading as Published
from fermwatch.contract.messages import timestamp
from fermwatch.core.formulas.integral import Integral
from fermwatch.core.formulas.window import MAX_POINTS, Window
from fermwatch.core.now import Downtime
from fermwatch.models.card import Number, Output
from fermwatch.models.estimate import Estimate
from fermwatch_device.errors import InputError
from fermwatch_device.samples import Fault, Reading
from fermwatch_device.status import Status
from rig.commands import fermwatch
from rig.core import PROBES, START, Tank
from rig.models import linear_model

ENZYME = 'models = ["builtin:beta-glucosidase"]\n'


def tank(folder, more="", started=True, **formulas):
    lines = "".join(f"formulas.{name} = '{text}'\n" for name, text in formulas.items())
    made = Tank(folder, PROBES + lines + more)
    if started:
        made.do(StartBatch(name="b1"))
    return made


def last(made, quantity="x"):
    return made.said(Published, quantity=quantity)[-1]


def test_a_result_is_no_better_than_its_worst_input(tmp_path):
    made = tank(tmp_path, x="temperature * ph").run(1, temperature=20, ph=4.5)
    assert (last(made).value, last(made).status, last(made).source) == (90, "NORMAL", "formula")
    made.run(1, temperature=20, ph=(Reading("ph", 4.0, Status.MAINTENANCE_REQUIRED, "Worn"),))
    assert (last(made).value, last(made).status) == (80, "MAINTENANCE_REQUIRED")
    assert last(made).reason == "ph: Worn"
    made.run(30, temperature=20, ph=Fault("Unplugged"))
    assert (last(made).value, last(made).reason) == (None, "No ph: Unplugged")
    assert made.raised() == ["ezo-ph_failure"]


def test_limits_and_the_unavailable_alarm_hold_for_a_formula(tmp_path):
    made = tank(tmp_path, "limits.x.high = 5", x="1 / (ph - 4)").run(3, temperature=20, ph=4.1)
    assert made.raised() == ["x_high"]
    assert "x_unavailable" in made.run(12, temperature=20, ph=4.0).raised()


def test_a_known_quantity_that_cannot_be_is_a_failure(tmp_path):
    more = 'formulas.gravity = { formula = "1 + ph / 100 + 1000 * (ph - 4)", unit = "SG" }'
    made = tank(tmp_path, more).run(1, temperature=20, ph=4)
    assert last(made, "gravity").value == pytest.approx(10, abs=0.01)
    wrong = last(made.run(1, temperature=20, ph=5), "gravity")
    assert (wrong.value, wrong.status) == (None, "FAILURE")
    assert wrong.reason == "Its formula gives 1001.05 for gravity, which cannot be"


def test_the_batch_gives_its_age_and_properties(tmp_path):
    more = "properties.volume = 2"
    made = tank(tmp_path, more, False, x="age * volume + batch.og", d="days", ph2="ph * volume")
    made.run(1, temperature=20, ph=4)
    assert (last(made).value, last(made, "ph2").value) == (None, 8)
    with pytest.raises(ValueError, match="og must be a number"):
        made.do(StartBatch(name="b1", properties={"og": "high"}))
    made.do(StartBatch(name="b1", properties={"og": 12.0, "volume": 3.0}))
    made.run(360, temperature=20, ph=4)
    assert (last(made).value, last(made, "d").value, last(made, "ph2").value) == (30, 0.25, 12)


def test_an_integral_restarts_with_the_batch_and_survives_a_restart(tmp_path):
    made = tank(tmp_path, x="integral(temperature)").run(60, temperature=20, ph=4)
    made.restart()
    made.run(60, temperature=20, ph=4)
    assert (last(made).value, last(made).status, last(made).reason) == (40, "NORMAL", None)
    made.do(EndBatch())
    assert last(made).value is None
    made.run(600, temperature=5, ph=4).do(StartBatch(name="b2"))
    assert last(made).value == 0
    assert last(made.run(30, temperature=10, ph=4)).value == 5


@pytest.mark.parametrize("gap", ["fault", "off"])
def test_a_gap_is_not_bridged_in_silence(tmp_path, gap):
    made = tank(tmp_path, x="integral(temperature)", m="mean(temperature, 1h)")
    made.run(60, temperature=20, ph=4)
    if gap == "fault":
        assert last(made.run(19, temperature=Fault("Unplugged"), ph=4)).value is None
    else:
        made.t += 19 * 60
        made.restart()
    made.run(1, temperature=20, ph=4)
    assert (last(made).value, last(made).status) == (pytest.approx(80 / 3), "OFF_SPEC")
    assert "gap of 20 min" in last(made).reason
    assert last(made, "m").reason == "Its mean has values for only 40 min of 60 min"
    made.run(2000, temperature=20, ph=4)
    assert (last(made).status, last(made, "m").status) == ("NORMAL", "NORMAL")
    assert "gap of 20 min" in last(made).reason


def test_an_integral_remembers_doubtful_values(tmp_path):
    doubtful = (Reading("ph", 4.0, Status.OFF_SPEC, "Too hot"),)
    made = tank(tmp_path, x="integral(ph)").run(10, temperature=20, ph=doubtful)
    made.run(60, temperature=20, ph=4)
    assert (last(made).status, last(made).reason[:23]) == ("OFF_SPEC", "Its integral has 10 min")


@pytest.mark.parametrize(("hours", "total", "status"), [(2, 40, "NORMAL"), (30, 400, "OFF_SPEC")])
def test_a_back_dated_batch_counts_from_its_start(tmp_path, hours, total, status):
    made = tank(tmp_path, started=False, x="integral(temperature)").run(1201, temperature=20, ph=4)
    started = datetime.fromtimestamp(made.now.wall - hours * 3600, UTC)
    made.do(StartBatch(name="b1", started=started))
    assert (last(made).value, last(made).status) == (pytest.approx(total), status)


PER_LITRE = {"cer": "temperature / volume", "x": "integral(cer)", "r": "rate(cer, 20m)"}


def mend(made, **properties):
    made.vessel.mend_batch(MendBatch(batch="b1", properties=properties), made.now)


def test_what_was_summed_with_a_wrong_property_is_not_normal(tmp_path):
    made = tank(tmp_path, "properties.volume = 5", t="integral(temperature)", **PER_LITRE)
    made.run(60, temperature=20, ph=4)
    mend(made, volume=10.0)
    assert last(made).status == "OFF_SPEC"
    made.restart()
    made.run(12, temperature=20, ph=4)
    assert (last(made).status, last(made, "t").status) == ("OFF_SPEC", "NORMAL")
    assert "60 min from before a start time, property or formula changed" in last(made).reason
    assert last(made, "r").value == 0
    mend(made, volume=5.0)
    assert "12 min from before" in last(made).reason
    made.do(EndBatch())
    made.do(StartBatch(name="b2", properties={"volume": 2.0}))
    made.run(30, temperature=20, ph=4)
    assert (last(made).value, last(made).status, last(made).reason) == (5, "NORMAL", None)


def test_a_short_time_with_a_far_wrong_property_counts_by_its_area(tmp_path):
    made = tank(tmp_path, "properties.volume = 0.005", **PER_LITRE).run(2, temperature=20, ph=4)
    mend(made, volume=5.0)
    assert last(made.run(300, temperature=20, ph=4)).status == "OFF_SPEC"


@pytest.mark.parametrize(
    ("cer", "status"), [("temperature/volume", "NORMAL"), ("60 * temperature / volume", "OFF_SPEC")]
)
def test_an_integral_notices_that_the_formula_under_it_was_corrected(tmp_path, cer, status):
    made = tank(tmp_path, "properties.volume = 5", **PER_LITRE).run(30, temperature=20, ph=4)
    made.wiring = tank(tmp_path, "properties.volume = 5", **PER_LITRE | {"cer": cer}).wiring
    made.restart()
    assert last(made.run(5, temperature=20, ph=4)).status == status


def test_downtime_that_is_learnt_late_is_a_gap_too():
    integral = Integral()
    for t in (0, 60, 120, 180):
        integral.add(Estimate(6.0), t, t + 180, 0)
    integral.add_downtime(Downtime(3420, boot=100))
    found = integral.result(Estimate(6.0), -3420)
    assert (found.value, found.status) == (6, "OFF_SPEC")


def test_a_rate_waits_for_half_its_span_and_copes_with_slow_readings(tmp_path):
    made = tank(tmp_path, x="rate(temperature, 20m)", y="rate(temperature, 10s)")
    made.run(10, temperature=lambda minute: 20 + minute / 30, ph=4)
    assert (last(made).value, last(made, "y").value) == (None, pytest.approx(2))
    made.run(20, temperature=lambda minute: 20 + (10 + minute) / 30, ph=4)
    assert (last(made).value, last(made).status) == (pytest.approx(2), "NORMAL")


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(30, 600), st.floats(-50, 50)), min_size=8, max_size=60))
def test_functions_over_time_agree_with_pandas_and_numpy(steps):
    times, values = np.cumsum([step for step, _ in steps]), [value for _, value in steps]
    window, integral, span = Window(), Integral(), 1800
    for t, value in zip(times.tolist(), values, strict=True):
        window.add(Estimate(value), t, t + 600, span)
        integral.add(Estimate(value), t, t + 600, None)
    now = Estimate(0.0)
    rolling = pd.Series(values, pd.to_datetime(times, unit="s")).rolling("30min")
    for function in ("mean", "median"):
        expected = getattr(rolling, function)().iloc[-1]
        assert window.result(function, now, span, 0).value == pytest.approx(expected, abs=1e-9)
    area = np.trapezoid(values, times / 3600)
    assert integral.result(now, None).value == pytest.approx(area, abs=1e-9)
    if times[-1] - times[0] >= span / 2:
        recent = times > times[-1] - span
        slope = np.polyfit(times[recent] / 3600, np.array(values)[recent], 1)[0]
        assert window.result("rate", now, span, 0).value == pytest.approx(slope, abs=1e-6)


def test_the_past_takes_bounded_room():
    window, integral = Window(), Integral()
    for t in range(0, 200_000, 10):
        window.add(Estimate(t / 3600), t, t + 30, 86_400)
        integral.add(Estimate(1.0), t, t + 30, 0)
    assert max(len(window.points), len(integral.marks)) <= MAX_POINTS + 1
    assert window.result("rate", Estimate(0.0), 86_400, 0).value == pytest.approx(1)


def test_formulas_and_models_feed_each_other_once_a_reading(tmp_path):
    probes = PROBES.replace('"1m" },', '"1m", rename = { temperature = "wall" } },', 1)
    formulas = 'formulas.x = "enzyme_activity / 2 + wall"\nformulas.temperature = "wall + 10"\n'
    made, plain = Tank(tmp_path, probes + ENZYME + formulas), Tank(tmp_path, PROBES + ENZYME)
    made.run(3, ph=5.5).run(1, temperature=30)
    count = len(made.said(Published, quantity="x"))
    made.run(1, temperature=35)
    activity = last(plain.run(1, temperature=45, ph=5.5), "enzyme_activity").value
    assert last(made).value == pytest.approx(activity / 2 + 35)
    assert len(made.said(Published, quantity="x")) == count + 1


@pytest.mark.parametrize(
    ("more", "formulas", "cause"),
    [
        ("", {"x": "y + 1", "y": "integral(x)"}, "circle: ., which needs ., which needs ."),
        ("", {"x": "x"}, "circle: x, which needs x"),
        ("", {"ph": "temperature"}, "both ezo-ph and formula give ph"),
        ("", {"x": "pH"}, "formulas.x: there is no pH: did you mean ph"),
        ("formulas.x = { formula = 'ph', units = '%' }", {}, "did you mean `unit`"),
    ],
)
def test_a_config_that_cannot_work_is_refused(tmp_path, more, formulas, cause):
    with pytest.raises(InputError, match=cause):
        tank(tmp_path, more, **formulas)


def test_a_circle_through_a_model_is_refused(tmp_path):
    probe = 'instruments = [{ driver = "ezo-ph", port = "b" }]\n'
    with pytest.raises(InputError, match="circle"):
        Tank(tmp_path, probe + ENZYME + 'formulas.temperature = "enzyme_activity"')


def test_the_numbers_are_the_same_live_in_a_replay_and_in_a_table(tmp_path):
    formulas = {"x": "integral(temperature * ph) + rate(ph, 10m) * volume", "m": "median(x, 5m)"}
    lines = [f'formulas.{name} = "{text}"' for name, text in (formulas | {"h": "age"}).items()]
    both = 'instruments = [{ driver = "hamilton-ph", port = "a", every = "1m" }]'
    made = Tank(tmp_path, "\n".join([both, "properties.volume = 3", *lines]))
    lines, live = ["time,batch,temperature,ph,x"], []
    for minute in range(80):
        made.t += 60
        if minute % 40 == 0:
            if minute:
                made.do(EndBatch())
            made.do(StartBatch(name=f"b{minute}"))
        values = round(20 + math.sin(minute / 5), 3), round(5 - minute / 100, 3)
        sample = Reading("temperature", values[0]), Reading("ph", values[1])
        made.vessel.receive("hamilton-ph", sample, made.now)
        lines.append(f"{timestamp(START + made.t)},b{minute // 40 * 40},{values[0]},{values[1]},0")
        live.append([last(made, name) for name in "xmh"])
    (log := tmp_path / "log.csv").write_text("\n".join(lines))
    replay = ("replay", log, "--config", tmp_path / "fermwatch.toml")

    played = map(json.loads, fermwatch(*replay, "--json", "--all").stdout.splitlines())
    replayed = {(m["ts"], m["quantity"], m["value"]) for m in played if "valid_until" in m}
    assert {(one.ts, one.quantity, one.value) for row in live for one in row} <= replayed

    fermwatch(*replay, "--table", tmp_path / "table.csv")
    table = pd.read_csv(tmp_path / "table.csv")
    sound = [[one.value if one.status == "NORMAL" else math.nan for one in row] for row in live]
    np.testing.assert_allclose(table[["x", "m", "h"]], sound, rtol=1e-12)
    assert table["m"].count() > 40

    (lab := tmp_path / "lab.csv").write_text("batch;hours;biomass\nb40;0,505;2,5\nb0;9;1\n")
    done = fermwatch(*replay, "--table", tmp_path / "table.csv", "--lab", lab)
    [row] = pd.read_csv(tmp_path / "table.csv").to_dict("records")
    assert (row["batch"], row["biomass"], row["x"]) == ("b40", 2.5, pytest.approx(sound[70][0]))
    assert "lab.csv: line 3: the log has no values from its time" in done.stderr


def test_a_table_says_why_a_formula_is_empty(tmp_path):
    tank(tmp_path, x="ph * batch.og", m="mean(ph, 10)", fine="2 * ph")
    rows = [f"{timestamp(START + 60 * minute)},20,4" for minute in range(5)]
    (log := tmp_path / "log.csv").write_text("\n".join(["time,temperature,ph", *rows]))
    config, table = tmp_path / "fermwatch.toml", tmp_path / "table.csv"
    notes = fermwatch("replay", log, "--config", config, "--table", table).stderr
    assert "x is empty in every row: No batch was started with its og" in notes
    assert "m is empty in every row: Its mean has values for only 4 min of 10 h" in notes
    assert "fine" not in notes


def test_what_was_summed_with_a_wrong_age_is_not_normal(tmp_path):
    made = tank(tmp_path, a="age", x="integral(a)", t="integral(temperature)")
    made.run(60, temperature=20, ph=4).restart()
    assert last(made.run(2, temperature=20, ph=4)).status == "NORMAL"
    made.vessel.mend_batch(
        MendBatch(batch="b1", started=datetime.fromtimestamp(START + 1800, UTC)), made.now
    )
    made.run(2, temperature=20, ph=4)
    assert (last(made).status, last(made, "t").status) == ("OFF_SPEC", "NORMAL")
    made.do(EndBatch())
    made.do(StartBatch(name="b2"))
    assert last(made.run(30, temperature=20, ph=4)).status == "NORMAL"


def test_what_a_model_gave_with_a_wrong_property_is_not_normal(tmp_path):
    inputs = Number("temperature", "°C", 0, 40), Number("volume", "", 0, 20)
    outputs = (Output("uptake", "", {"rmse": 0.25}),)
    path = tmp_path / "m.onnx"
    linear_model(path, np.ones((2, 3)), [0, -0.5, 0.5], inputs, outputs, data="measured")
    made = tank(tmp_path, 'properties.volume = 5\nmodels = ["m.onnx"]', x="integral(uptake)")
    assert last(made.run(60, temperature=20, ph=4)).status == "NORMAL"
    mend(made, volume=10.0)
    assert last(made.run(2, temperature=20, ph=4)).status == "OFF_SPEC"
    assert "from before a start time, property" in last(made).reason
