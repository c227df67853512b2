"""Several analytes, tables and ranges; probe readings; fixed PLS; confirming a model."""

import csv
import json
import re
from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy.signal import savgol_filter
from sklearn.cross_decomposition import PLSRegression

from fermwatch.models.card import Condition
from fermwatch.models.estimate import Cause
from fermwatch.models.runner import load_model
from fermwatch_device.errors import InputError
from fermwatch_device.samples import Spectrum
from fermwatch_export.cli.transfer import transfer
from fermwatch_export.spectra.estimator import Calibrator
from fermwatch_export.spectra.layout import coarse, layout_of
from fermwatch_export.spectra.pretreatment import FIRST
from fermwatch_export.spectra.statistics import rmse
from rig.commands import fermwatch
from rig.mixtures import AXIS, BANDS, mixtures, write
from rig.training import command

X, Y, BATCH = mixtures()
NEW, NEW_Y, _ = mixtures(seed=1)


def acid(x):
    """The third absorber, which has a band of its own."""
    return 5 * (x[:, 45] - x[:, -1])


def trained(folder, *tables, **options):
    path = folder / "m.onnx"
    command("spectra", *tables, output=path, **{"target": "sugar", "method": "pls"} | options)
    return load_model(path)


def values(model, x, axis=None):
    return np.array([[one.value for one in row] for row in model.predict_spectra(x, axis, "")])


def test_two_analytes_share_a_file_and_are_judged_apart(tmp_path, capsys):
    sparse = np.where(np.arange(48) % 3, np.nan, acid(X))
    table = write(tmp_path / "t.csv", X, batch=BATCH, sugar=Y, **{'"2,3-diol (mM)"': sparse})
    model = trained(tmp_path, table, target=["sugar", "2,3-diol"], **{"as": "2,3-diol=acid"})
    outputs = [(one.name, one.unit, bool(one.provisional)) for one in model.card.outputs]
    assert outputs == [("sugar", "", False), ("acid", "mM", True)]
    np.testing.assert_allclose(values(model, NEW), np.c_[NEW_Y, acid(NEW)].clip(0), atol=0.04)
    sugar, other = model.predict_spectrum(Spectrum(X.mean(0) + 3 * BANDS[0]))
    assert sugar.value == pytest.approx(3.5, abs=0.1)
    assert (sugar.has(Cause.UNLIKE), other.has(Cause.UNLIKE)) == (False, True)

    capsys.readouterr()
    new = write(tmp_path / "v.csv", NEW, sugar=NEW_Y, acid=acid(NEW))
    command("validate", tmp_path / "m.onnx", new, "--json")
    results = map(json.loads, capsys.readouterr().out.splitlines())
    assert [one["quantity"] for one in results] == ["sugar", "acid"]
    first, second = write(tmp_path / "a.csv", X[:12]), write(tmp_path / "b.csv", 1.2 * X[:12] + 0.1)
    transfer(str(tmp_path / "m.onnx"), first, second, tmp_path / "b.onnx")
    moved = values(load_model(tmp_path / "b.onnx"), 1.2 * NEW + 0.1)
    np.testing.assert_allclose(moved, values(model, NEW), atol=0.01)


def test_tables_with_other_headers_and_axes_join(tmp_path):
    finer = np.linspace(1090, 1710, 125)
    resampled = np.array([np.interp(finer, AXIS, row) for row in X[32:]])
    tables = [
        write(tmp_path / "a.csv", X[:32], batch=BATCH[:32], **{"Glc (g/L)": Y[:32]}),
        write(tmp_path / "samples.csv", resampled, finer, glucose=Y[32:]),
        write(tmp_path / "other.csv", NEW, ethanol=NEW_Y),
    ]
    model = trained(tmp_path, *tables, target="Glc", **{"as": "Glc=glucose"})
    figures = model.card.outputs[0].validation
    assert (figures["samples"], figures["groups"], figures["rmse"] < 0.02) == (48, 5, True)
    assert "other.csv: Left out whole" in (tmp_path / "m.html").read_text()


@pytest.mark.parametrize(
    ("axis", "header", "cause"),
    [
        (AXIS + 100, "sugar", r"b.csv: it does not fit a.csv.* --range"),
        (AXIS, "Sugar (mg/L)", "b.csv: column .* is in mg/L, but the first is in g/L"),
    ],
)
def test_tables_that_do_not_fit_are_refused(tmp_path, axis, header, cause):
    first = write(tmp_path / "a.csv", X, **{"sugar (g/L)": Y})
    with pytest.raises(InputError, match=cause):
        trained(tmp_path, first, write(tmp_path / "b.csv", NEW, axis, **{header: NEW_Y}))


@pytest.mark.parametrize("method", ["auto", "pls"])
def test_two_ranges_leave_out_a_saturated_band(tmp_path, method):
    x = X.copy()
    x[:, 25:35] = np.nan
    table = write(tmp_path / "t.csv", x, sugar=Y)
    model = trained(tmp_path, table, range=["1450:1700", "1100:1340"], method=method)
    assert model.card.inputs[0].axis == (*AXIS[:25], *AXIS[35:])
    new = write(tmp_path / "new.csv", np.where(np.isnan(x), 99, NEW))
    rows = csv.DictReader(fermwatch("predict", tmp_path / "m.onnx", new).stdout.splitlines())
    assert rmse(np.array([float(row["value"]) for row in rows]) - NEW_Y) < 0.02


def test_no_filter_or_bin_reaches_across_a_gap():
    layout = layout_of(np.r_[0:501, 700:1003].astype(float))
    steps = np.r_[np.zeros(501), np.ones(303)][None]
    assert layout.segments == (501, 303)
    np.testing.assert_allclose(steps @ FIRST.filter(layout), 0, atol=1e-12)
    assert coarse(layout)(steps)[0] == pytest.approx([0] * 167 + [1] * 101)
    assert layout_of(np.sort(1e7 / np.linspace(4000, 10000, 200))).segments == (200,)


@pytest.mark.parametrize("method", ["auto", "pls"])
def test_a_probe_reading_corrects_what_the_spectrum_cannot_show(tmp_path, method):
    warmth, new_warmth = np.random.default_rng(5).uniform(20, 40, (2, 48))
    x, new = (a + np.outer(t - 30, BANDS[0]) / 50 for a, t in ((X, warmth), (NEW, new_warmth)))
    table = write(tmp_path / "t.csv", x, sugar=Y, **{"Temp (°C)": warmth})
    options = {"as": "Temp=temperature", "valid": "ph=4:6:30m", "method": method}
    model = trained(tmp_path, table, inputs="Temp", **options)
    assert model.card.conditions == (Condition("ph", 4, 6, 0.5),)
    new_warmth[-2:] = np.nan, 60
    table = write(tmp_path / "new.csv", new, temperature=new_warmth)
    *rows, missing, hot = csv.DictReader(
        fermwatch("predict", tmp_path / "m.onnx", table).stdout.splitlines()
    )
    assert rmse(np.array([float(row["value"]) for row in rows]) - NEW_Y[:-2]) < 0.02
    assert (missing["reason"], hot["value"]) == ("temperature is missing", "")


def test_fixed_pls_is_scikit_learns_and_shows_its_insides(tmp_path):
    treated, new = (savgol_filter(x, 7, 2, 1) for x in (X, NEW))
    peer = PLSRegression(3, scale=False).fit(treated, Y)
    table = write(tmp_path / "t.csv", X, sugar=Y)
    model = trained(tmp_path, table, components=3, pretreatment="d1:7")
    np.testing.assert_allclose(model.run(NEW)[:, 0], peer.predict(new), atol=1e-8)

    fitted = Calibrator("pls", components=3, pretreatment="d1:7").fit(X, Y)
    np.testing.assert_allclose(NEW @ fitted.coef_ + fitted.intercept_, peer.predict(new), atol=1e-6)
    explained = peer.x_scores_ @ peer.x_loadings_.T
    np.testing.assert_allclose(fitted.scores_ @ fitted.loadings_.T, explained, atol=1e-8)
    curved = Calibrator("gmr").fit(X, Y)
    assert curved.coef_ @ BANDS.T == pytest.approx([1, 0, 0], abs=0.05)
    np.testing.assert_allclose(curved.scores_, (X - X.mean(0)) @ curved.loadings_)


def test_only_enough_good_new_samples_confirm_a_provisional_model(tmp_path):
    assert trained(tmp_path, write(tmp_path / "t.csv", X[:20], sugar=Y)).card.outputs[0].provisional
    old, new = tmp_path / "m.onnx", tmp_path / "confirmed.onnx"
    for x, y, cause in [
        (NEW[:10], NEW_Y, "fewer than 20"),
        (NEW, NEW_Y + 0.1, "the intervals hold only"),
        (NEW, NEW_Y + 0.1, "its bias"),
        (X[:20] + 1e-3, Y, "scanned again"),
        (np.r_[NEW[:5], X[:20]], np.r_[NEW_Y[:5], Y], "trained on 20 of these"),
    ]:
        with pytest.raises(InputError, match=f"stays provisional, since .*{cause}"):
            command("validate", old, write(tmp_path / "v.csv", x, sugar=y), confirm=new)
        assert not new.exists()
    command("validate", old, write(tmp_path / "v.csv", NEW, sugar=NEW_Y), confirm=new)
    before, after = (load_model(one).predict_spectrum(Spectrum(X.mean(0)))[0] for one in (old, new))
    assert (before.status, after.status, after.value) == ("OFF_SPEC", "NORMAL", before.value)


def test_the_report_says_what_it_is_of(tmp_path):
    names = [f"2027 spring campaign, tank {number}" for number in BATCH]
    table = write(tmp_path / "spring.csv", X, batch=[f'"{name}"' for name in names], sugar=Y)
    model = trained(tmp_path, table)
    text = re.sub("<[^>]*>", "", html := (tmp_path / "m.html").read_text())
    for fact in model.source, date.today().isoformat(), "spring.csv", *names:
        assert fact in text
    assert "<details" not in html


def test_samples_that_were_scanned_three_times_over_do_not_vouch_for_themselves(tmp_path):
    rng = np.random.default_rng(0)
    x = np.tile(rng.normal(1, 0.1, (12, len(AXIS))), (3, 1)) + rng.normal(0, 0.01, (36, len(AXIS)))
    table = write(tmp_path / "t.csv", x, sugar=np.tile(rng.uniform(0, 40, 12), 3))
    assert trained(tmp_path, table).card.outputs[0].validation["r2"] < 0.5


def test_the_verdict_says_why_an_interval_is_narrower_than_the_error(data, tmp_path, capsys):
    table = pd.read_csv(data / "spectra" / "tecator.csv").query("split == 'train'")
    table.to_csv(tmp_path / "t.csv", index=False)
    trained(tmp_path, tmp_path / "t.csv", target="fat", method="auto")
    assert "comes from a few samples" in capsys.readouterr().out


def test_the_verdict_says_when_ageing_makes_the_interval_wide(tmp_path, capsys):
    x = X + 100 * BANDS[1]
    figures = trained(tmp_path, write(tmp_path / "t.csv", x, sugar=Y)).card.outputs[0].validation
    assert f"raise the error to {figures['aged_rmse']:.3g}." in "".join(capsys.readouterr())
