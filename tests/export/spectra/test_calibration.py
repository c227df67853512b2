"""Whole calibrations, through the Python interface."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from fermwatch.models.runner import load_model
from fermwatch_device.errors import InputError
from fermwatch_device.samples import Spectrum
from fermwatch_device.status import Status
from fermwatch_export.export import export
from fermwatch_export.graph import Graph
from fermwatch_export.spectra.estimator import Calibrator
from fermwatch_export.spectra.layout import Layout
from fermwatch_export.spectra.methods import METHODS
from fermwatch_export.spectra.nesting import cross_validate
from fermwatch_export.spectra.statistics import rmse
from fermwatch_export.spectra.training_set import training_set
from rig.mixtures import AXIS, BANDS, mixtures

X, Y, BATCH = mixtures()
NEW, NEW_Y, _ = mixtures(batches=60, seed=1)


@pytest.fixture(scope="module")
def pls():
    return Calibrator("pls").fit(X, Y, BATCH)


@pytest.fixture(scope="module")
def model(pls, tmp_path_factory):
    return pls.save(tmp_path_factory.mktemp("model") / "m.onnx", AXIS, "sugar")


@pytest.mark.parametrize("method", METHODS)
def test_each_method_predicts_new_samples_as_its_card_says(method, tmp_path):
    fitted = Calibrator(method).fit(X, Y, BATCH)
    fitted.save(tmp_path / "m.onnx", AXIS, "sugar", unit="g/L", simulated=True)
    model = load_model(tmp_path / "m.onnx")
    value, lower, upper, *distances = model.run(NEW).T
    error = rmse(value - NEW_Y)
    assert error < (0.2 if method == "paper" else 0.02)  # SNV discards the absolute scale
    assert 0.5 < model.card.outputs[0].validation["rmse"] / error < 1.6
    assert np.mean((lower <= NEW_Y) & (upper >= NEW_Y)) > 0.88
    assert np.mean(np.max(distances, axis=0) > 1) < 0.02
    published = [(one.lower, one.upper) for [one] in model.predict_spectra(NEW, None, "")]
    np.testing.assert_allclose(published, fitted.predict_interval(NEW))
    assert (model.card.data, model.card.method) == ("simulated", method)


@pytest.mark.parametrize(
    ("method", "batches"), [("pls", 2), ("pls", 6), ("cars-pls", 3), ("paper", 3), ("auto", 3)]
)
def test_no_lab_value_or_other_spectrum_of_a_fold_shapes_its_predictions(method, batches):
    x, y, batch = mixtures(batches, 12)
    training = training_set(x, y, Layout((61,)), batch.astype(str).tolist())
    first = cross_validate(METHODS[method], training, 0)
    fold = first.folds[0]
    watched, changed = np.flatnonzero(fold).reshape(2, -1)
    x[changed] = x[changed, ::-1]
    second = cross_validate(METHODS[method], replace(training, y=np.where(fold, 5 - 9 * y, y)), 0)
    np.testing.assert_array_equal(first.values[0, watched], second.values[0, watched])
    np.testing.assert_array_equal(first.variances[0, watched], second.variances[0, watched])
    assert not np.allclose(first.values[0, ~fold], second.values[0, ~fold])


def test_one_large_group_and_two_tiny_ones_can_be_validated():
    assert Calibrator("gmr").fit(X, Y, [0] * 43 + [1] * 4 + [2]).rmse_ < Y.std()


def test_wavelength_selection_finds_nothing_in_noise():
    rng = np.random.default_rng(0)
    y = rng.normal(size=40)
    assert Calibrator("paper").fit(rng.normal(size=(40, 300)), y).rmse_ > 0.95 * y.std()


def test_the_seed_decides_the_file(tmp_path):
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        Calibrator("paper", seed).fit(X, Y, BATCH).save(tmp_path / name, AXIS, "sugar")
    a, b, c = ((tmp_path / name).read_bytes() for name in "abc")
    assert a == b != c


def test_an_ever_stranger_spectrum_gets_a_wider_interval_then_a_warning_then_no_value(model):
    stranger = np.exp(-(((AXIS - 1420) / 15) ** 2))
    sizes = np.geomspace(1e-3, 1, 60)
    found = [model.predict_spectrum(Spectrum(X.mean(0) + size * stranger))[0] for size in sizes]
    stages = list(dict.fromkeys((one.status, one.value is not None) for one in found))
    assert stages == [(Status.NORMAL, True), (Status.OFF_SPEC, True), (Status.OFF_SPEC, False)]
    widths = [one.upper - one.lower for one in found if one.value is not None]
    assert widths == sorted(widths)
    assert widths[-1] > 1.5 * widths[0]


@pytest.mark.parametrize(
    "values", [np.zeros(61), np.full(61, 0.7), 10 ** -X[0], X[0][::-1], X[0] + 9 * BANDS[0]]
)
def test_a_flat_transmitted_reversed_or_extreme_spectrum_gets_no_value(model, values):
    assert model.predict_spectrum(Spectrum(values.copy()))[0].value is None


def test_a_spoiled_training_spectrum_does_not_switch_the_checks_off():
    x = X.copy()
    x[5] += np.random.default_rng(0).normal(0, 0.5, 61)
    odd = NEW[:1] + 0.1 * np.exp(-(((AXIS - 1420) / 15) ** 2))
    assert Calibrator("pls").fit(x, Y, BATCH).distances(odd).max() > 3


def test_a_spoiled_training_spectrum_does_not_let_its_like_pass():
    x = X.copy()
    x[10] = 10 ** -x[10]
    assert Calibrator("pls").fit(x, Y, BATCH).distances(10**-NEW).max(1).min() > 3


def test_a_few_samples_of_another_process_do_join_the_domain():
    other = NEW + np.exp(-(((AXIS - 1420) / 30) ** 2))
    fitted = Calibrator("pls").fit(np.r_[X, other[:4]], np.r_[Y, NEW_Y[:4]], np.r_[BATCH, [9] * 4])
    assert fitted.distances(other).max() < 3


@pytest.mark.parametrize(
    "disturbance",
    [np.gradient(NEW, axis=1), (AXIS - 1100) / 600, np.exp(-(((AXIS - 1230) / 30) ** 2))],
    ids=["wavelength shift", "baseline", "fouling"],
)
def test_a_value_given_under_a_warning_has_an_interval_that_holds_the_truth(disturbance):
    fitted = Calibrator("pls").fit(*mixtures(noise=0.01))
    result = np.vstack(
        [fitted.calibration_.predict(NEW + size * disturbance) for size in np.geomspace(0.01, 9)]
    )
    warned = np.abs(result[:, 3:].max(1) - 2) < 1
    inside = np.abs(result[:, 0] - np.resize(NEW_Y, len(result))) <= result[:, 2] - result[:, 0]
    assert inside[warned].mean() > 0.93


@pytest.mark.parametrize("method", METHODS)
def test_the_least_and_most_degenerate_data_still_exports(method, tmp_path):
    x, _, _ = mixtures(2, 6, noise=0)
    y = np.r_[np.zeros(11), 1.0]  # constant in some folds
    model = (
        Calibrator(method)
        .fit(x[:, 10:15], y, np.arange(12) // 6)
        .save(tmp_path / "m", AXIS[10:15], "y")
    )
    assert any("do not use it" in note for note in model.card.notes)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_units_do_not_matter(pls, scale, tmp_path):
    model = Calibrator("pls").fit(X * scale, Y / scale, BATCH).save(tmp_path / "m", AXIS, "y")
    np.testing.assert_allclose(
        model.run(NEW * scale)[:, 0].clip(0) * scale, pls.predict(NEW), atol=1e-6
    )


def test_it_is_a_scikit_learn_estimator(pls):
    assert cross_val_score(clone(pls), X, Y, cv=2).min() > 0.99
    with pytest.warns(UserWarning, match="1 spectra are too unlike"):
        pls.predict(X[:1, ::-1])


@pytest.mark.parametrize(
    ("x", "y", "groups", "cause"),
    [
        (X[:7], Y[:7], None, "7 usable samples are too few"),
        (X[BATCH], Y, None, "only 6 spectra differ"),
        (X, 0 * Y, None, "same in every sample"),
        (X, Y, np.arange(48) > 2, "groups are too few"),
        (X[:, :3], Y, None, "at least 5 points"),
    ],
)
def test_unusable_data_is_refused(x, y, groups, cause):
    with pytest.raises(ValueError, match=cause):
        Calibrator().fit(x, y, groups)


def test_a_graph_that_disagrees_with_its_trainer_replaces_no_model(pls, model, tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(b"good")
    graph = Graph(61)
    rounded = graph.x.cast(np.float16).cast(np.float64)
    lossy = graph.finish(graph.include(pls.calibration_.graph(), rounded))
    narrower = replace(
        pls.calibration_, interval=replace(pls.calibration_.interval, factor=1.0)
    ).graph()
    for wrong in lossy, narrower:
        with pytest.raises(InputError, match="graph and trainer differ"):
            export(wrong, model.card, X, pls.calibration_.predict(X), path)
    assert path.read_bytes() == b"good"


def long_spectra(x):
    return np.array([np.interp(np.linspace(0, 60, 300), np.arange(61), row) for row in x])


@pytest.mark.parametrize("method", ["pls", "paper"])
def test_long_spectra_get_exact_values_and_checks_and_spoiled_ones_get_none(method, tmp_path):
    fitted = Calibrator(method).fit(long_spectra(X), Y, BATCH)
    model = fitted.save(tmp_path / "m.onnx", np.arange(300.0), "sugar")
    near_and_far = long_spectra(np.vstack([NEW, NEW + 4 * (NEW - NEW.mean(0))]))
    found, expected = model.run(near_and_far), fitted.calibration_.predict(near_and_far)
    np.testing.assert_allclose(found[:, 0], expected[:, 0], atol=1e-9)
    np.testing.assert_allclose(found[:, 3:], expected[:, 3:], rtol=1e-6, atol=1e-9)
    for fault, reason in (np.nan, "missing"), (1e15, "impossibly"), (1e300, "impossibly"):
        spoiled = near_and_far[:2].copy()
        spoiled[:, 299] = fault
        [alone], [[first], _] = (
            model.predict_spectrum(Spectrum(spoiled[0])),
            model.predict_spectra(spoiled, None, ""),
        )
        assert (alone.status, first) == (Status.FAILURE, alone)
        assert reason in alone.reason


def test_spectra_of_tiny_numbers_are_exported_exactly(tmp_path):
    x = 1e-30 * long_spectra(X)
    fitted = Calibrator("pls").fit(x, Y, BATCH)
    model = fitted.save(tmp_path / "m.onnx", np.arange(300.0), "sugar")
    np.testing.assert_allclose(model.run(x), fitted.calibration_.predict(x), rtol=1e-6, atol=1e-9)
