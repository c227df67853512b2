"""A sheet of lab results, their units, and a past batch that is predicted again."""

import csv
import time

import pytest

from fermwatch.cli.history import history, samples
from fermwatch.cli.lab_sheet import read_results
from fermwatch.cli.repredict import repredict
from fermwatch.cli.status import _reading
from fermwatch.contract.messages import Batch, epoch_seconds, timestamp
from fermwatch.report.batch import batch_report
from fermwatch_device.errors import InputError
from fermwatch_device.files import FileOptions, read_samples, read_table
from rig.cellar import VESSEL, Cellar
from rig.commands import run
from rig.machine import Machine
from rig.models import aging_model, od_model, spectrum

NOON = epoch_seconds("2026-03-01T12:00:00Z")
RUNNING = Batch(ts="", state="in_use", state_code=0, batch="B1", started=timestamp(NOON))
FERMENTER = """instruments = [{ driver = "spectrum-link", port = "c", every = "10m" }]
models = ["old.onnx"]
"""


def read(tmp_path, text, *renames):
    (path := tmp_path / "lab.csv").write_text(text, encoding="utf-8")
    table = read_table(path, FileOptions(layout="rows", has_spectra=False))
    results = read_results(table, "fv1", [RUNNING], renames)
    return [((r.at - NOON) / 3600, r.quantity, r.value, r.unit) for r in results]


@pytest.mark.parametrize(
    "text",
    [
        "sample,time,OD600,Glucose (g/L),by\n1,2026-03-01T13:00Z,1.5,,ann\n"
        "2,2026-03-01T14:30Z,,<0.2,bob",
        "Time (h);OD600;Glucose [g/L]\n1;1,4;\n1;1,6;n.d.\n2,5;;0,1\n",
        "vessel,batch,hours,od600,glucose (g/L)\nFV1,B1,1,1.5,\nfv2,X,1,9,9\nfv1,B1,2.5,,0.1\n",
        "time,analyte,result,unit\n2026-03-01T14:30Z,Glucose,0.1,g/L\n"
        "2026-03-01T13:00Z,OD600,1.5,\n",
    ],
)
def test_sheets_of_any_shape_give_the_same_results(tmp_path, text):
    assert read(tmp_path, text) == [(1, "od600", 1.5, ""), (2.5, "glucose", 0.1, "g/L")]


def test_columns_can_be_named_and_dropped(tmp_path):
    found = read(tmp_path, "hours,Glc,volume\n1,5,20\n", "glc=glucose:g/L", "volume=")
    assert found == [(1, "glucose", 5, "g/L")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sample,od600\nA,1\n", "needs a column `time`"),
        ("date,od600\n2026-03-01,1\n2026-03-02,2\n", "only dates"),
        ("time,od600\n2026-03-01 10:00,1\n,2\n", "line 3: this result has no time"),
        ("time,od600\n2099-03-01 10:00,1\n", "in the future"),
        ("hours,od600\n1,1\n2,1.2.3\n3,2\n", "line 3.*not a number"),
        ("batch,hours,od600\nB7,1,1\n", "no batch 'B7'"),
        ("tank,hours,od600\nfv2,1,1\n", "no row has fv1"),
    ],
)
def test_a_sheet_that_cannot_be_used_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_a_sheet_can_be_given_again_as_it_grows(tmp_path, broker, listener):
    def sheet(*values):
        rows = (f"{timestamp(start + 600 * i)},{value}\n" for i, value in enumerate(values))
        (tmp_path / "lab.csv").write_text("time,od600\n" + "".join(rows))

    start = round(time.time()) - 3600.5
    with Cellar(tmp_path, broker, listener, VESSEL) as cellar:
        sheet(1, 2, -3)
        refused = run("fermwatch", "lab", "fv1", "lab.csv", cwd=tmp_path, code=2).stderr
        assert "line 4, od600" in refused
        assert "Nothing was entered" in refused
        rows = [f"{timestamp(start + i)},malt,1,{unit}" for i, unit in enumerate(("g/L", "mM"))]
        (tmp_path / "lab.csv").write_text("\n".join(["time,quantity,value,unit", *rows, ""]))
        refused = run("fermwatch", "lab", "fv1", "lab.csv", cwd=tmp_path, code=2).stderr
        assert "in mM, but an earlier result is in g/L. Nothing was entered" in refused
        assert "Lab malt 0.05 mM" in cellar.cli("lab", "fv1", "malt", "<0.1mM").stdout
        sheet(1, 2)
        assert cellar.cli("lab", "fv1", "lab.csv").stdout.endswith("2 entered\n")
        sheet(1, 2.5, 3)
        assert cellar.cli("lab", "fv1", "lab.csv").stdout.endswith(
            "1 unchanged, 1 mended, 1 entered\n"
        )


@pytest.fixture
def machine(tmp_path):
    """Its model has read a fifth too high, all through a batch with five lab results."""
    od_model(tmp_path / "old.onnx", 1.2)
    machine = Machine(tmp_path, FERMENTER)
    machine.do("start_batch", name="B1")
    for od in (5.0, 5.1, 5.2, 5.3, 5.4):
        scan(machine, od)
        machine.do("lab", quantity="od600", value=od)
    yield machine
    machine.close()


def scan(machine, od):
    machine.true += 600
    machine.node.receive(machine.vessel, "spectrum-link", spectrum(od))
    machine.node.flush(machine.node.tick(), sync=True)


def table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_units_are_checked_converted_and_kept_in_the_samples(machine, tmp_path):
    machine.do("lab", quantity="glucose", value=3, unit="g/L")
    assert "in g/L, not in mM" in machine.ask("lab", quantity="glucose", value=9, unit="mM").message
    machine.do("lab", quantity="temperature", value=68, unit="°F")
    samples("v", tmp_path / "s.csv", machine.config.path)
    last = table(tmp_path / "s.csv")[-1]
    assert (last["glucose (g/L)"], last["temperature (°C)"], last["od600"]) == (
        "3.0",
        "20.0",
        "5.4",
    )


def test_a_correction_shows_in_status_history_and_its_own_batchs_report(machine, tmp_path):
    machine.do("correct", quantity="od600")
    scan(machine, 5.2)
    assert "corrected by -1.04" in _reading(machine.latest["v/reading/od600"])
    machine.do("end_batch")
    machine.true += 60
    machine.do("start_batch", name="B2")
    scan(machine, 5.2)
    history("v", output=tmp_path / "h.csv", config=machine.config.path)
    added = [row["correction"] for row in table(tmp_path / "h.csv") if row["kind"] == "reading"]
    assert (added[-3], float(added[-2]), added[-1]) == ("", pytest.approx(-1.04), "")
    with machine.history() as stored:
        first, second = (batch_report(stored, each, machine.true) for each in stored.batches("v"))
    assert ("corrected by -1.04" in first, "corrected by" in second) == (True, False)


def test_a_past_batch_is_predicted_again_and_scored(machine, tmp_path, capsys):
    last = [event for event in machine.events if event.kind == "lab"][-1]
    machine.do("lab", quantity="od600", value=last.value + 0.01, at=last.ts)  # analysed twice
    machine.do("end_batch")
    machine.do("start_batch", name="B2")
    scan(machine, 9)
    od_model(new := tmp_path / "new.onnx", 1.0)
    repredict("v", str(new), "B1", tmp_path / "again.csv", machine.config.path)
    assert [float(row["value"]) for row in table(tmp_path / "again.csv")] == [5, 5.1, 5.2, 5.3, 5.4]
    assert "against 1.04 at the time, on the same 5 lab results" in capsys.readouterr().err
    with pytest.raises(InputError, match="needs ph"):
        repredict("v", "builtin:beta-glucosidase", "B1", None, machine.config.path)


def test_fresh_enzyme_is_on_record_and_counts_when_a_batch_is_predicted_again(tmp_path):
    vessel = """instruments = [{ driver = "ezo-rtd", port = "a", every = "1m" }]
        properties.ph = 5.5
        models = ["builtin:beta-glucosidase"]"""
    machine = Machine(tmp_path, vessel)
    machine.do("start_batch", name="B1")
    machine.run(5, temperature=90.0)
    machine.run(10, temperature=50.0)
    assert machine.latest["v/reading/enzyme_activity"].value is None
    assert "before the batch's start" in machine.ask("redose", at=machine.ago(60)).message
    assert "still no value" in machine.ask("redose", at=machine.ago(14)).message
    machine.do("redose", at=machine.ago(5))
    machine.reboot(10)
    machine.run(1, temperature=50.0)
    assert machine.latest["v/reading/enzyme_activity"].status == "NORMAL"
    repredict("v", "builtin:beta-glucosidase", None, tmp_path / "again.csv", machine.config.path)
    machine.close()
    assert [bool(row["value"]) for row in table(tmp_path / "again.csv")] == [False] * 10 + [
        True
    ] * 6


def test_a_batch_that_had_no_model_is_predicted_by_a_table_model(tmp_path):
    vessel = 'instruments = [{ driver = "ezo-rtd", port = "a", every = "1m" }]'
    machine = Machine(tmp_path, vessel)
    machine.do("start_batch", name="G4", properties={"medium": "wort"})
    machine.run(72)
    machine.run(150, temperature=9.0)
    aging_model(path := tmp_path / "aging.onnx")
    repredict("v", str(path), None, tmp_path / "again.csv", machine.config.path)
    machine.close()
    rows = table(tmp_path / "again.csv")
    assert float(rows[11]["value"]) == pytest.approx(2 / 24)
    assert (rows[-1]["value"], rows[-1]["status"]) == ("", "OFF_SPEC")


def test_a_result_that_may_be_a_slip_is_pointed_out(machine):
    scan(machine, 5.0)
    assert "slip" not in machine.do("lab", quantity="od600", value=6).message
    assert "far outside" in machine.do("lab", quantity="od600", value=60).message
    early = machine.do("lab", quantity="od600", value=6, at=machine.ago(600))
    assert "no value from that time" in early.message
    assert "Enter it as od600" in machine.ask("lab", quantity="shadow_od600", value=6).message


def test_the_samples_are_read_back_with_their_y_unit(tmp_path):
    rows = ["id,y_unit,1,2,3,4,5", "a,%transmittance,9,8,7,8,9", "b,absorbance,1,2,3,2,1"]
    (path := tmp_path / "s.csv").write_text("\n".join(rows[:2]))
    assert read_samples(path).y_unit == "%transmittance"
    path.write_text("\n".join(rows))
    with pytest.raises(InputError, match="in %transmittance and absorbance"):
        read_samples(path)


def test_a_model_that_gave_no_value_is_said_to(tmp_path, capsys):
    vessel = """instruments = [{ driver = "ezo-rtd", port = "a", every = "1m" }]
        properties.ph = 5.5"""
    machine = Machine(tmp_path, vessel)
    machine.do("start_batch", name="B1")
    machine.run(5, temperature=5.0)
    repredict("v", "builtin:beta-glucosidase", None, tmp_path / "again.csv", machine.config.path)
    machine.close()
    assert "gave no value in this batch" in capsys.readouterr().err
