"""The four spectral commands. Most cases call them in this process, which spares the imports."""

import json
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from fermwatch.models.runner import load_model
from fermwatch_device.errors import InputError
from fermwatch_device.files import read_samples
from fermwatch_export.cli.spectra import Method, spectra
from fermwatch_export.cli.transfer import transfer
from fermwatch_export.spectra.dataset import Choice, select
from fermwatch_export.spectra.estimator import Calibrator
from fermwatch_export.spectra.methods import METHODS
from fermwatch_export.spectra.model_file import Parameters
from fermwatch_export.spectra.standardising import standardise
from fermwatch_export.spectra.statistics import rmse
from rig.commands import train
from rig.mixtures import AXIS, mixtures, write
from rig.training import command

X, Y, BATCH = mixtures()
NEW, NEW_Y, _ = mixtures(seed=1)
NAMES = [f"s{i}" for i in range(len(Y))]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.onnx"
    Calibrator("gmr").fit(X, Y, BATCH).save(path, AXIS, "sugar", unit="g/L")
    return str(path)


def selected(path, group=None):
    return select([read_samples(path)], Choice(["sugar"], group))[0].training


def test_every_method_is_on_the_command_line():
    assert list(Method) == list(METHODS)


def test_training_names_what_it_left_out_or_doubts_and_writes_a_report(tmp_path):
    x, y = X.copy(), Y.copy()
    x[1, 30], x[2], y[3], y[20] = np.nan, 0.5, np.nan, y[20] + 2
    x[0, 0] = np.nan  # outside the range
    batch = [f"<script>$\\{number}$" for number in BATCH]
    table = write(tmp_path / "t.csv", x, id=NAMES, batch=batch, **{"Sugar (g/L)": y})
    options = ["--group", "batch", "--range", "1650:1150", "--as", "sugar=glucose", "--simulated"]
    done = train(
        "spectra",
        table,
        "--target",
        "sugar",
        "--method",
        "pls",
        *options,
        "-o",
        tmp_path / "m.onnx",
    )
    assert "1 with missing values in the spectrum: line 3 (s1)" in done.stderr
    assert "1 with a flat spectrum: line 4 (s2)" in done.stderr
    assert "1 with no Sugar (g/L): line 5 (s3)" in done.stderr
    assert "Suspect, but kept: line 22 (s20): lab value" in done.stderr
    card = load_model(tmp_path / "m.onnx").card
    [output], axis = card.outputs, card.inputs[0].axis
    assert (output.name, output.unit, output.validation["samples"]) == ("glucose", "g/L", 45)
    assert (axis[0], axis[-1], card.data) == (1150, 1650, "simulated")

    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda name, attributes: tags.append((name, dict(attributes)))
    parser.feed(html := (tmp_path / "m.html").read_text(encoding="utf-8"))
    assert [found["src"][:5] for _, found in tags if "src" in found] == ["data:"] * 6
    assert "script" not in dict(tags)
    assert html.index("simulated") < html.index("RMSEP") < html.index("<img")
    assert "line 22 (s20)" in html


def test_without_groups_the_card_says_that_the_error_may_flatter(tmp_path):
    table = write(tmp_path / "t.csv", X, sugar=Y)
    command("spectra", table, target="sugar", output=tmp_path / "m.onnx", method="paper")
    card = load_model(tmp_path / "m.onnx").card
    assert "may flatter" in card.notes[0]
    assert any(line.startswith("Wavelengths") for line in card.readable)


def test_repeated_scans_and_copied_rows_share_a_fold(tmp_path):
    x = np.vstack([X[:4], X[2]])
    table = write(tmp_path / "t.csv", x, sample=list("aabcd"), sugar=Y[:5])
    assert selected(table).groups.tolist() == [0, 0, 2, 3, 2]


def test_scans_with_no_name_share_a_fold_and_count_once(tmp_path):
    x = X[:16].repeat(3, 0) + np.random.default_rng(0).normal(0, 1e-3, X.shape)
    y = np.r_[0, 0, Y[2:16]].repeat(3)  # two samples with one lab value
    data = selected(write(tmp_path / "t.csv", x, sugar=y))
    assert (data.groups.tolist(), data.samples) == (np.arange(0, 48, 3).repeat(3).tolist(), 16)


def test_a_batch_is_one_however_it_is_spelled(tmp_path):
    table = write(tmp_path / "t.csv", X[:4], batch=["B1", "b 1", "B2", "b1"], sugar=Y)
    assert selected(table, "batch").groups.tolist() == [0, 0, 2, 0]


def test_a_group_for_each_sample_may_flatter_too(tmp_path):
    table = write(tmp_path / "t.csv", X, id=NAMES, sugar=Y)
    command("spectra", table, target="sugar", output=tmp_path / "m.onnx", group="id", method="pls")
    assert "may flatter" in load_model(tmp_path / "m.onnx").card.notes[0]


def test_a_gap_in_most_spectra_is_named(tmp_path):
    x = X.copy()
    x[10:, 40:44] = np.nan
    with pytest.raises(InputError, match=r"4 points from 1500 to 1530: .* --range"):
        command(
            "spectra",
            write(tmp_path / "t.csv", x, sugar=Y),
            target="sugar",
            output=tmp_path / "m.onnx",
        )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target": "od"}, "t.csv: no column 'od'"),
        ({"group": "run"}, "t.csv: no column 'run'"),
        ({"range": "900-1000"}, "write it as LO:HI"),
        ({"range": "4000:9000"}, "run from 1100 to 1700"),
        ({"range": "1100:1120"}, "t.csv: a spectrum needs at least 5 points"),
        ({"target": "empty"}, "no row can be used"),
        ({"as": "sugar=Bad Name"}, "a quantity's name"),
        ({"as": "batch=run"}, "uses only sugar"),
        ({"as": "glucose"}, "write it as COL=quantity"),
        ({"target": "sugar,Sugar"}, "named twice"),
        ({"inputs": "steady"}, "state its range with --valid"),
        ({"inputs": "rpm"}, "no column 'rpm'"),
        ({"components": 3}, "only for the method pls"),
        ({"method": "pls", "components": 0}, "1 to 50 components"),
        ({"method": "pls", "pretreatment": "snv+"}, "as in snv"),
        ({"method": "pls", "pretreatment": "d1:4"}, "an odd number"),
        ({"valid": "temperature=4:2"}, "write it as temperature=2:4"),
        ({"output": "t.csv"}, "one of the inputs"),
        ({"output": "lab.csv"}, "not named .onnx"),
        ({"target": "typo", "method": "pls"}, "not replaced: the new model is too poor"),
        ({"output": "m.html"}, "is a model file"),
        ({"output": "none/m.onnx"}, "folder does not exist"),
    ],
)
def test_bad_input_names_its_cause_and_changes_no_file(tmp_path, options, cause):
    typo = np.r_[100 * Y[0], Y[1:]]
    table = write(
        tmp_path / "t.csv", X, batch=BATCH, sugar=Y, empty=Y * np.nan, typo=typo, steady=0 * Y
    )
    for name in "m.onnx", "lab.csv":
        (tmp_path / name).write_bytes(b"good")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    options = {"target": "sugar", **options, "output": tmp_path / options.get("output", "m.onnx")}
    with pytest.raises(InputError, match=cause):
        command("spectra", table, **options)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_compare_ranks_our_methods_and_the_rivals(tmp_path, capsys):
    x, y, batch = mixtures(3, 15)
    command("compare", write(tmp_path / "t.csv", x, batch=batch, sugar=y), "--json", target="sugar")
    rows = json.loads(capsys.readouterr().out)
    errors = {row["method"]: row["rmse"] for row in rows}
    assert set(errors) == {*METHODS, "kpls", "svr", "elm"}
    assert list(errors.values()) == sorted(errors.values())
    assert max(errors["kpls"], errors["svr"], errors["elm"]) < 0.04
    assert all(row["interval_width"] > 2 * row["rmse"] for row in rows)


def test_validate_passes_good_samples(model, tmp_path, capsys):
    command("validate", model, write(tmp_path / "v.csv", NEW, sugar=NEW_Y))
    assert "Bias, slope and SEP pass" in capsys.readouterr().out


def test_validate_finds_a_bias_and_counts_scans_and_rejections(model, tmp_path, capsys):
    x = np.vstack([NEW, NEW, NEW[0, ::-1]])
    y = np.r_[NEW_Y, NEW_Y, 1] - 0.05
    command(
        "validate",
        model,
        write(tmp_path / "v.csv", x, sample=[*NAMES, *NAMES, "odd"], hplc=y),
        "--json",
        target="hplc",
    )
    result = json.loads(capsys.readouterr().out)
    assert result["statistics"]["bias"] == pytest.approx(0.05, abs=0.01)
    assert (result["statistics"]["samples"], result["rejected"]) == (48, 1)
    assert "too high" in result["findings"][0]


def test_validate_names_a_mistyped_lab_value(model, tmp_path, capsys):
    command(
        "validate", model, write(tmp_path / "v.csv", NEW, id=NAMES, sugar=np.r_[NEW_Y[:-1], 7.5])
    )
    assert "intervals: line 49 (s47), lab 7.5, predicted" in capsys.readouterr().out


def test_validate_refuses_other_units_and_unnamed_lab_values(model, tmp_path):
    with pytest.raises(InputError, match="is in mg/L, but the model gives g/L"):
        command("validate", model, write(tmp_path / "v.csv", NEW, **{"sugar (mg/L)": NEW_Y}))
    with pytest.raises(InputError, match="--target"):
        command("validate", model, write(tmp_path / "v.csv", NEW, hplc=NEW_Y))


def second_instrument(x):
    """Another gain and baseline, and a wavelength scale that is 4 nm off."""
    return 1.15 * np.array([np.interp(AXIS + 4, AXIS, row) for row in x]) + AXIS / 9000


def test_a_transfer_undoes_gain_shift_and_baseline_and_can_be_repeated(model, tmp_path):
    first = write(tmp_path / "a.csv", X[:12], id=NAMES[:12])
    second = write(tmp_path / "b.csv", second_instrument(X[12::-1]), id=NAMES[12::-1])
    transfer(model, first, second, tmp_path / "b.onnx")
    old, moved = load_model(model), load_model(tmp_path / "b.onnx")
    assert rmse(old.run(second_instrument(NEW))[:, 0] - NEW_Y) > 0.05
    result = moved.run(second_instrument(NEW))
    assert rmse(result[:, 0] - NEW_Y) < 1.3 * rmse(old.run(NEW)[:, 0] - NEW_Y)
    assert np.mean(result[:, 3:].max(1) > 1) < 0.05
    assert moved.run(second_instrument(NEW[:, ::-1]))[:, 3:].max(1).min() > 3
    transfer(str(tmp_path / "b.onnx"), second, first, tmp_path / "back.onnx")
    assert rmse(load_model(tmp_path / "back.onnx").run(NEW)[:, 0] - NEW_Y) < 0.02


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (X[:3], X[:3], "a transfer takes 5"),
        (X[:4].repeat(3, 0) + 1e-3 * NEW[:12], NEW[:12], "4 of its samples"),
        (X[:12], X[:12], "the very spectra"),
        (X[:12], X[:13], "name them in an id column"),
        (X[:12], second_instrument(X[12:24]), "pair the same samples"),
        (second_instrument(X[:12]), X[:12], "the first instrument's"),
    ],
)
def test_a_transfer_refuses_bad_pairs(model, tmp_path, first, second, cause):
    tables = write(tmp_path / "a.csv", first), write(tmp_path / "b.csv", second)
    with pytest.raises(InputError, match=cause):
        transfer(model, *tables, tmp_path / "b.onnx")
    assert not (tmp_path / "b.onnx").exists()


def test_corn_moves_to_a_second_instrument_with_15_samples(data, tmp_path):
    tables = [pd.read_csv(data / "spectra" / f"corn_{name}.csv") for name in ("m5", "mp5")]
    m5, mp5 = (np.ascontiguousarray(table.iloc[:, 3:]) for table in tables)
    axis, y = tables[0].columns[3:].astype(float), tables[0].protein.to_numpy()
    known = (tables[0].split == "train").to_numpy()
    Calibrator("pls").fit(m5[known], y[known]).save(tmp_path / "m5.onnx", axis, "protein")
    standards = [write(tmp_path / f"{i}.csv", x[known][::4], axis) for i, x in enumerate((m5, mp5))]
    transfer(str(tmp_path / "m5.onnx"), *standards, tmp_path / "mp5.onnx")
    moved = load_model(tmp_path / "mp5.onnx").run(mp5[~known])
    full = Calibrator("pls").fit(mp5[known], y[known]).predict(mp5[~known])
    assert rmse(moved[:, 0] - y[~known]) <= 1.2 * rmse(full - y[~known])
    assert moved[:, 3:].max() <= 3
    within = (moved[:, 1] > y[known].min()) & (moved[:, 2] < y[known].max())  # else it is widened
    normal = moved[(moved[:, 3:].max(1) <= 1) & within]
    halves = (normal[:, 2] - normal[:, 0]) / rmse(full - y[~known])
    usual = Parameters.of(load_model(tmp_path / "mp5.onnx").card).usual["protein"]
    assert halves[(normal[:, 3:] <= usual).all(1)].max() < 4
    assert halves.max() < 4.5  # a spectrum that is stranger than usual gets a wider interval
    unmoved = load_model(tmp_path / "m5.onnx").run(mp5)
    inside = (unmoved[:, 1] <= y) & (y <= unmoved[:, 2])
    assert np.mean(inside | (unmoved[:, 3:].max(1) > 3)) > 0.9


def test_no_correction_is_chosen_by_luck(data):
    """On some of these sets, a rich correction does best when left out, and badly on the rest."""
    tables = [pd.read_csv(data / "spectra" / f"corn_{name}.csv") for name in ("m5", "mp5")]
    m5, mp5 = (np.ascontiguousarray(table.iloc[:, 3:]) for table in tables)
    known = np.flatnonzero(tables[0].split == "train")
    predict = Calibrator("pls").fit(m5[known], tables[0].protein[known]).calibration_.predict
    for pairs in known.reshape(-1, 15):
        correction, held_out = standardise(m5[pairs], mp5[pairs], lambda x: predict(x)[:, 0])
        stated = rmse((predict(held_out) - predict(m5[pairs]))[:, 0])
        assert rmse((predict(correction(mp5)) - predict(m5))[:, 0]) < 1.5 * stated


def test_a_transfer_refuses_tables_in_the_wrong_order(model, tmp_path):
    bump, loaded = np.exp(-(((AXIS - 1500) / 15) ** 2)), load_model(model)
    others = (X[:12] + size * bump for size in np.geomspace(1e-4, 1, 100))
    unusual = next(x for x in others if np.median(loaded.run(x)[:, 3:].max(1)) > 1)
    tables = write(tmp_path / "a.csv", unusual), write(tmp_path / "b.csv", X[:12])
    with pytest.raises(InputError, match="own instrument first"):
        transfer(model, *tables, tmp_path / "b.onnx")


def test_a_bench_calibration_gives_no_value_for_a_real_broth(data, tmp_path):
    table, path = data / "spectra" / "dtu_calibration.csv", tmp_path / "m.onnx"
    command("spectra", table, target="glucose_g_l", output=path, range="950:1550", method="pls")
    inline = read_samples(data / "spectra" / "dtu_fermentation.csv")
    found = [one for [one] in load_model(path).predict_spectra(inline.spectra, inline.axis, "")]
    assert {one.value for one in found} == {None}
    assert all("process samples must be added" in one.reason for one in found[:-3])  # then flat


def test_validate_says_when_the_intervals_hold_too_few(model, tmp_path, capsys):
    found = load_model(model).run(NEW)
    y = found[:, 0].copy()
    y[0:8:2], y[1:8:2] = found[0:8:2, 2] + 1e-3, found[1:8:2, 1] - 1e-3
    command("validate", model, write(tmp_path / "v.csv", NEW, sugar=y))
    assert "intervals hold only 83% of the lab values" in capsys.readouterr().out


@pytest.mark.parametrize("valid", [None, ["temperature=28:32"]])
def test_training_says_when_nothing_checks_the_temperature(valid, tmp_path, capsys):
    table, output = write(tmp_path / "t.csv", X, sugar=Y), tmp_path / "m.onnx"
    spectra([table], ["sugar"], output, method="pls", pretreatment="none", valid=valid)
    assert ("does not check the temperature" in capsys.readouterr().out) == (valid is None)
