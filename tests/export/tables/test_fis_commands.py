"""`fis` and `rules` as users call them, and the reading of tables that `ann` shares."""

import numpy as np
import pytest

from fermwatch.models.card import Condition
from fermwatch.models.runner import load_model
from fermwatch_device.errors import InputError
from fermwatch_device.files import read_table
from fermwatch_export.cli.fis import fis
from fermwatch_export.cli.rules import rules
from fermwatch_export.tabular.experiment import select
from rig.commands import fermwatch, train

BUILTIN = "builtin:beta-glucosidase"
ASSAY = "pH,Temp (°C),Rate (U),buffer,ions\n" + "".join(
    f"{ph},{t},{9 - (ph - 5) ** 2 - ((t - 50) / 15) ** 2:.3f},{'ab'[ph > 5]},1\n"
    for ph in range(3, 8)
    for t in range(30, 71, 10)
)


@pytest.fixture
def assay(tmp_path):
    (path := tmp_path / "assay.csv").write_text(ASSAY, encoding="utf-8")
    return path


@pytest.fixture
def exported(tmp_path):
    rules(BUILTIN, path := tmp_path / "rules.csv")
    return path


def test_from_a_table_to_a_model_its_report_and_its_rules(assay, tmp_path):
    assay.write_text(ASSAY + "4,45,,a,1\n", encoding="utf-8")
    path = tmp_path / "m.onnx"
    names = "--inputs", "ph,temp", "--target", "rate", "--as", "temp=temperature"
    done = train("fis", assay, *names, "--valid", "ions=0:2:30m", "--simulated", "-o", path)
    assert "line 27" in done.stderr
    model = load_model(path)
    assert [(i.name, i.unit) for i in model.card.inputs] == [("ph", ""), ("temperature", "°C")]
    assert (model.card.data, model.card.conditions) == (
        "simulated",
        (Condition("ions", 0, 2, 0.5),),
    )
    assert model.predict_inputs([5.5, 50])[0].value == pytest.approx(8.75, abs=0.3)
    assert "If ph is " in fermwatch("inspect", path).stdout
    report = path.with_suffix(".html").read_text(encoding="utf-8")
    assert report.count("<img") == 3
    assert "The highest rate is" in report
    assert "simulated data" in report


@pytest.mark.parametrize("order", [0, 1])
def test_rules_that_come_back_unchanged_give_the_same_model(order, assay, tmp_path):
    old, table, new = (tmp_path / name for name in ("old.onnx", "rules.csv", "new.onnx"))
    fis(assay, "ph", "rate", old, order=order, functions="3")
    rules(str(old), table)
    head, *lines = table.read_text().splitlines()
    table.write_text("\n".join([head, *reversed(lines)]).upper())
    rules(str(old), new, table)
    x = np.linspace(3, 7, 9)[:, None]
    assert load_model(new).run(x) == pytest.approx(load_model(old).run(x), abs=1e-5)


def test_an_edit_moves_the_value_and_widens_the_interval(exported, tmp_path):
    exported.write_text(exported.read_text().replace(",1.25", ",4"))
    rules(BUILTIN, tmp_path / "new.onnx", exported)
    old, new = (
        load_model(m).predict_inputs([4.5, 37])[0] for m in (BUILTIN, tmp_path / "new.onnx")
    )
    assert new.value > old.value + 0.5
    assert new.upper - new.value > old.upper - old.value
    with pytest.raises(InputError, match="may hold edits"):
        rules(BUILTIN, exported)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("\nlow,medium,2.75", "", "no rule for ph low and temperature medium"),
        ("\nlow,medium,", "\nlow,low,", "line 9: line 8 already has this rule"),
        ("\nlow,medium,", "\nlow,warm,", "line 9, column 'temperature': 'warm' is not one of"),
        ("2.75", "", "line 9: this rule has no usable value"),
        ("2.75", "much", "line 9.*'much' is not a number"),
        ("temperature", "heat", "no column 'temperature'"),
    ],
)
def test_a_bad_rule_table_is_named(old, new, cause, exported, tmp_path):
    exported.write_text(exported.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"rules.csv: .*{cause}"):
        rules(BUILTIN, tmp_path / "new.onnx", exported)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"inputs": "ph,salt"}, "no column 'salt'"),
        ({"inputs": "ph,rate"}, "named twice"),
        ({"inputs": "ph,buffer"}, "'buffer' holds names"),
        ({"inputs": "ph,ions"}, "'ions' is the same in every row"),
        ({"inputs": ""}, "name 1 to"),
        ({"functions": "9"}, "takes 2 to 7"),
        ({"functions": "many"}, "write it as 5"),
        ({"two_stage": True}, "needs order 0 and a cross"),
        ({"span": ["ph=3:12"]}, "go with --rules"),
        ({"valid": ["temperature=4:2"]}, "write it as temperature=2:4"),
        ({"valid": ["temperature=2:4:soon"]}, "not a duration"),
        ({"group": "buffer"}, "has 2 groups"),
    ],
)
def test_bad_options_are_named(options, cause, assay, tmp_path):
    with pytest.raises(InputError, match=cause):
        fis(
            assay,
            **{"inputs": "ph,temp", "target": "rate", "output": tmp_path / "m.onnx"} | options,
        )
    assert [path.name for path in tmp_path.iterdir()] == ["assay.csv"]


def test_the_table_cannot_be_overwritten(assay):
    with pytest.raises(InputError, match="one of the inputs"):
        fis(assay, "ph", "rate", assay)


def test_a_slip_in_a_number_does_not_turn_its_column_into_categories(assay):
    assay.write_text(ASSAY.replace("\n4,40,", "\nfour,40,"), encoding="utf-8")
    with pytest.raises(InputError, match=r"line 8.*'four' is not a number"):
        select(read_table(assay), ["ph"], ["rate"])


def test_categories_ignore_case_and_may_be_numbers_or_none(tmp_path):
    (path := tmp_path / "t.csv").write_text("tuff,strain,y\nNone,34,1\nnone,70,2\nclay,34,3\n")
    data = select(read_table(path), ["tuff", "strain"], ["y"], categorical=["strain"])
    assert [factor.categories for factor in data.inputs] == [("clay", "None"), ("34", "70")]
    assert data.x.tolist() == [[1, 0], [1, 1], [0, 0]]
    assert data.notes[0] == "Only line 4 has the tuff 'clay': is it a slip?"
