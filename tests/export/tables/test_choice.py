"""Polynomials as methods, provisional table models, margins, and `validate` on a table."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from fermwatch.models.runner import load_model
from fermwatch_device.errors import InputError
from fermwatch_device.files import read_table
from fermwatch_export.cli.ann import ann
from fermwatch_export.cli.fis import fis
from fermwatch_export.cli.optimise import optimise
from fermwatch_export.cli.rules import rules
from fermwatch_export.cli.validate import validate
from fermwatch_export.tabular import polynomial
from fermwatch_export.tabular.experiment import select
from fermwatch_export.tabular.model_file import save
from rig.tabular import experiment, fit_quadratic

GRID = np.array(list(product(np.linspace(3, 7, 5), np.linspace(30, 70, 5))))
RELEASED = Path(__file__).parents[2] / "released" / "0.1.0"


def write(path, header, *columns):
    np.savetxt(path, np.column_stack(columns), "%.4f", ",", header=header, comments="")
    return path


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


def test_a_quadratic_agrees_with_scikit_learns(tmp_path):
    y = np.sin(GRID[:, 0]) * GRID[:, 1]
    model = save(polynomial.train(experiment(GRID, y), "quadratic"), tmp_path / "m.onnx")
    between = GRID[:-6] + np.array([0.3, 4])
    assert model.run(between)[:, 0] == pytest.approx(fit_quadratic(GRID, y)(between))


@pytest.mark.parametrize(
    ("y", "method"),
    [
        (GRID @ [1, 0.1], "linear"),
        (9 - (GRID[:, 0] - 5) ** 2 + GRID.prod(axis=1) / 50, "quadratic"),
        (1 + np.tanh(4 * (GRID[:, 0] - 5.5)) + 0 * GRID[:, 1], "ANFIS of order 0"),
    ],
)
def test_fis_takes_what_validates_best_and_keeps_its_rules_readable(tmp_path, y, method):
    table = write(tmp_path / "t.csv", "ph,temperature,rate", GRID, y + 0.01 * noise(25, 2))
    fis(table, "ph,temperature", "rate", path := tmp_path / "m.onnx")
    card = load_model(path).card
    assert (card.method, card.outputs[0].provisional) == (method, ())
    assert card.outputs[0].validation["rmse"] <= card.outputs[0].validation["linear_rmse"]
    rules(str(path), tmp_path / "rules.csv")
    rules(str(path), tmp_path / "edited.onnx", tmp_path / "rules.csv")
    assert load_model(tmp_path / "edited.onnx").card.family == "fis"


def test_each_output_gets_its_own_method_unless_one_is_asked_for(tmp_path):
    x = np.linspace(0, 6, 48)
    table = write(tmp_path / "t.csv", "x,line,wave", x, x + 0.001 * noise(48), np.sin(x))
    ann(table, "x", "line,wave", path := tmp_path / "m.onnx", epochs=400)
    model = load_model(path)
    assert model.card.method == "linear, ensemble"
    line, wave = model.predict_inputs([1.5])
    assert (line.value, wave.value) == (pytest.approx(1.5, abs=0.001), pytest.approx(1, abs=0.15))
    ann(table, "x", "line", path, method="ensemble", epochs=40)
    assert "a linear model does better" in load_model(path).card.notes[0]


def test_a_polynomial_takes_categories(tmp_path):
    rows = (
        f"{m},{d},{1 + d * (1 + i)}\n" for i, m in enumerate(("wort", "water")) for d in range(6)
    )
    (table := tmp_path / "t.csv").write_text("medium,days,dead\n" + "".join(rows) + "wort,6,7.01\n")
    ann(table, "medium,days", "dead", path := tmp_path / "m.onnx", method="quadratic")
    assert load_model(path).predict_inputs(["water", 2.5])[0].value == pytest.approx(6, abs=0.02)


def test_just_past_its_range_a_table_model_gives_a_flagged_value(tmp_path):
    days = np.arange(17.0)
    table = write(tmp_path / "t.csv", "days,dead", days, days / 2 + 0.05 * noise(17))
    fis(table, "days", "dead", path := tmp_path / "m.onnx", method="linear")
    new, old = load_model(path), load_model(RELEASED / "enzyme.onnx")
    for model, inside, near, far in (
        (new, [16], [16.04], [18]),
        (old, [5.5, 70], [5.5, 70.5], [5.5, 75]),
    ):
        inside, near, far = (model.predict_inputs(each)[0] for each in (inside, near, far))
        assert (inside.status, near.status, far.value) == ("NORMAL", "OFF_SPEC", None)
        assert near.value == pytest.approx(inside.value, rel=0.1)


def test_a_model_of_noise_is_provisional_and_gives_no_advice(tmp_path):
    table = write(tmp_path / "t.csv", "ph,temperature,rate", GRID, 5 + noise(25))
    fis(table, "ph,temperature", "rate", path := tmp_path / "m.onnx")
    [estimate] = load_model(path).predict_inputs([5, 50])
    assert (estimate.status, estimate.is_suspect) == ("OFF_SPEC", False)
    assert "validated poorly" in estimate.reason
    report = path.with_suffix(".html").read_text(encoding="utf-8")
    assert "The highest" not in report
    assert "optimum" not in report
    with pytest.raises(InputError, match="cannot advise on rate"):
        optimise(str(path), maximise=["rate"])


def test_new_rows_bear_out_a_provisional_model_but_its_own_do_not(tmp_path, capsys):
    few, more = np.arange(6.0), np.linspace(0, 5, 24)
    own = few, 2 * few + 1 + 0.2 * noise(6)
    fis(
        write(tmp_path / "t.csv", "days,dead", *own),
        "days",
        "dead",
        path := tmp_path / "m.onnx",
        method="linear",
    )
    assert load_model(path).card.outputs[0].provisional == ("it rests on 6 rows, and needs 8",)
    again = write(tmp_path / "again.csv", "days,dead", *(np.tile(each, 4) for each in own))
    with pytest.raises(InputError, match="trained on 24 of these rows"):
        validate(str(path), again, confirm=tmp_path / "good.onnx")
    for days, cause in (few, "24 of the 24 rows repeat"), ([0.5, 4.5], "2 new conditions"):
        x = np.resize(days, 24)
        again = write(tmp_path / "again.csv", "days,dead", x, 2 * x + 1 + 0.1 * noise(24, 1))
        with pytest.raises(InputError, match=cause):
            validate(str(path), again, confirm=tmp_path / "good.onnx")
    capsys.readouterr()
    new = write(tmp_path / "new.csv", "days,dead", more, 2 * more + 1 + 0.1 * noise(24, 1))
    validate(str(path), new, confirm=tmp_path / "good.onnx", as_json=True)
    assert json.loads(capsys.readouterr().out)["statistics"]["rmsep"] < 0.2
    assert load_model(tmp_path / "good.onnx").predict_inputs([2])[0].status == "NORMAL"


def test_replicates_whose_inputs_were_measured_do_not_vouch_for_each_other(tmp_path):
    x = np.repeat(GRID, 3, axis=0) + np.c_[0.02 * noise(75, 1), 0.2 * noise(75, 2)]
    data = experiment(x, np.repeat(noise(25), 3))
    assert data.conditions.tolist() == np.repeat(np.arange(25), 3).tolist()
    model = save(polynomial.train(data, "linear"), tmp_path / "m.onnx")
    assert not model.predict_inputs([4.5, 45])[0].is_suspect


@pytest.mark.parametrize("levels", [[0, 0.01, 0.1, 1, 10], np.arange(100), noise(50)])
def test_close_levels_are_no_replicates(levels):
    x = np.array(levels, float)[:, None]
    assert experiment(x, x[:, 0]).conditions.max() + 1 == len(x)


def test_a_group_is_one_however_it_is_spelled(tmp_path):
    (path := tmp_path / "t.csv").write_text("crop,days,dead\nA 1,0,1\na1,1,2\nB,2,3\nC,3,5\n")
    data = select(read_table(path), ["days"], ["dead"], group="crop")
    assert data.batches.tolist() == [0, 0, 1, 2]
