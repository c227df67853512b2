"""Calibrations under strain: beyond their range, on an ageing instrument, from one run."""

import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from fermwatch.models.estimate import Cause
from fermwatch_export.spectra.estimator import Calibrator
from fermwatch_export.spectra.extrapolation import Guide, fit_stretch
from fermwatch_export.spectra.intervals import Predictions
from fermwatch_export.spectra.statistics import rmse
from rig.mixtures import AXIS, BANDS, mixtures, one_run

X, Y, BATCH = mixtures()
NEW, NEW_Y, _ = mixtures(batches=30, seed=1)


def published(model, x):
    return [one for [one] in model.predict_spectra(x, None, "")]


@pytest.fixture(scope="module", params=["auto", "gmr", "pls"])
def model(request, tmp_path_factory):
    fitted = Calibrator(request.param).fit(X, Y, BATCH)
    return fitted.save(tmp_path_factory.mktemp("model") / "m.onnx", AXIS, "sugar")


def test_a_value_follows_the_truth_beyond_the_range_and_is_flagged(model):
    truth = np.linspace(1.1, 3.5, 20)
    found = published(model, NEW[:20] + np.outer(truth - NEW_Y[:20], BANDS[0]))
    assert [one.value for one in found] == pytest.approx(truth, rel=0.04)
    assert {tuple(doubt.cause for doubt in one.doubts) for one in found} == {(Cause.ABOVE_RANGE,)}
    assert all(one.lower < lab < one.upper for one, lab in zip(found, truth, strict=True))


def test_none_of_the_analyte_is_normal_and_never_negative(tmp_path):
    x, y = X.copy(), Y.copy()
    x[::8] -= np.outer(Y[::8], BANDS[0])
    y[::8] = 0
    model = Calibrator("pls").fit(x, y.clip(0), BATCH).save(tmp_path / "m", AXIS, "sugar")
    found = published(model, NEW - np.outer(NEW_Y, BANDS[0]))
    assert min(one.value for one in found) == min(one.lower for one in found) == 0
    assert np.mean([one.status == "NORMAL" for one in found]) > 0.95


def test_a_guide_lifts_a_curve_that_bends_back_and_leaves_the_range_alone():
    guide = Guide(None, None, low=0, high=10, slack=1)
    linear, curved = np.array([5.0, 5, 9, 30, 30, -20]), np.array([1.0, 9, 10, 4, 35, 4])
    assert guide.hold(curved, linear[:, None]).tolist() == [1, 9, 10, 19, 35, -9]


@pytest.mark.parametrize(("lowest", "below"), [(10, -10), (0, -7)])
def test_a_stretch_undoes_the_pull_to_the_mean_beyond_the_range_alone(lowest, below):
    y = lowest + np.linspace(0, 10, 11)
    stretch = fit_stretch(y, -0.2 * (y - y.mean()))  # predictions follow 0.8 of the truth
    predicted = lowest + np.array([-7.0, 2, 8, 17])
    expected = [below, 2, 8, 20]
    assert stretch(predicted) - lowest == pytest.approx(expected)


@pytest.mark.parametrize(
    "aged",
    [
        0.985 * NEW,
        NEW - 0.003 + 1e-5 * (AXIS - 1400),
        CubicSpline(AXIS, NEW, axis=1)(AXIS - 1.5),
        gaussian_filter1d(NEW, 0.45, axis=1, mode="nearest"),
    ],
    ids=["gain", "baseline", "axis", "bandwidth"],
)
def test_an_ageing_instrument_stays_normal_and_within_its_interval(model, aged):
    value, lower, upper, *distances = model.run(aged).T
    assert np.mean(np.max(distances, axis=0) <= 1) > 0.95
    assert np.mean((lower <= NEW_Y) & (upper >= NEW_Y)) > 0.9
    if model.card.method == "auto":  # with no allowance for ageing, the shift doubles its error
        assert rmse(value - NEW_Y) < 1.7 * rmse(model.run(NEW)[:, 0] - NEW_Y)


@pytest.mark.parametrize("groups", [None, ["B1"] * 40], ids=["unnamed", "named"])
def test_one_run_is_held_out_in_stretches_and_is_provisional(groups, tmp_path):
    x, y = one_run()
    fitted = Calibrator("pls").fit(x, y, groups)
    stretches = [np.flatnonzero(fold).tolist() for fold in fitted.calibration_.nested.folds]
    assert stretches == np.arange(40).reshape(5, 8).tolist()
    [found] = published(fitted.save(tmp_path / "m", AXIS, "sugar"), x[20:21])
    assert (found.status, found.value) == ("OFF_SPEC", pytest.approx(y[20], abs=0.05))
    assert found.reason == "The model is provisional: it knows only one run"


def test_a_table_sorted_by_its_lab_values_is_no_run():
    order = np.argsort(Y)
    assert Calibrator("pls").fit(X[order], Y[order]).provisional_ == ()


@pytest.mark.parametrize("method", ["auto", "pls", "paper"])
@pytest.mark.parametrize("groups", [None, [0] * 8, [0] * 4 + [1] * 4])
def test_eight_samples_give_a_provisional_trend(method, groups, tmp_path):
    model = Calibrator(method).fit(X[:8], Y[:8], groups).save(tmp_path / "m", AXIS, "sugar")
    assert "it rests on 8 samples, and needs 24" in model.card.outputs[0].provisional
    assert all(one.status == "OFF_SPEC" for one in published(model, NEW))
    if method != "paper":
        assert np.corrcoef(model.run(NEW)[:, 0], NEW_Y)[0, 1] > 0.8


def test_a_model_of_noise_is_provisional():
    reasons = Calibrator("pls").fit(X, np.random.default_rng(0).uniform(size=48)).provisional_
    assert ["poorly" in reasons[0], "wider" in reasons[1]] == [True, True]


def test_a_batch_that_would_get_no_value_is_left_out_of_the_figures_and_named(tmp_path):
    x = X.copy()
    x[:8] += np.exp(-(((AXIS - 1230) / 15) ** 2))
    fitted = Calibrator("pls").fit(x, Y, BATCH)
    assert rmse(fitted.held_out_ - Y) > 3 * fitted.rmse_
    assert fitted.rmse_ == pytest.approx(rmse((fitted.held_out_ - Y)[8:]))
    notes = fitted.save(tmp_path / "m", AXIS, "sugar").card.notes
    assert any("8 of the 48 spectra were too unlike" in note for note in notes)


def test_batches_that_all_differ_are_all_counted():
    bumps = np.exp(-(((AXIS - np.linspace(1150, 1650, 6)[:, None]) / 15) ** 2))
    fitted = Calibrator("pls").fit(X + bumps[BATCH], Y, BATCH)
    assert fitted.rmse_ == pytest.approx(rmse(fitted.held_out_ - Y))


def rescanned(samples, times):
    """Spectra that say nothing of their lab values, so only a leak can predict them."""
    rng = np.random.default_rng(0)
    x = np.tile(rng.normal(size=(samples, 61)), (times, 1))
    return x + rng.normal(0, 0.01, x.shape), np.tile(rng.uniform(size=samples), times)


@pytest.mark.parametrize("batches_a_scan", [1, 4])
def test_rescans_under_other_batch_names_do_not_vouch_for_each_other(batches_a_scan, tmp_path):
    x, y = rescanned(28, 3)
    fitted = Calibrator("pls").fit(x, y, np.arange(84) // (28 // batches_a_scan))
    assert fitted.rmse_ > 0.8 * y.std()
    card = fitted.save(tmp_path / "m", AXIS, "sugar").card
    assert card.outputs[0].provisional
    assert card.outputs[0].validation["samples"] == 28
    assert "scanned in several batches" in card.notes[0]


@pytest.mark.parametrize("groups", [None, np.arange(3).repeat(28)])
def test_rescans_that_were_each_analysed_again_do_not_vouch_for_each_other(groups):
    x, y = rescanned(28, 3)
    y += np.random.default_rng(1).normal(0, 0.005, len(y))
    fitted = Calibrator("pls").fit(x, y, groups)
    assert fitted.rmse_ > 0.8 * y.std()
    assert fitted.calibration_.training.samples == 28


def test_one_rescanned_batch_is_held_out_with_its_original():
    x = np.vstack([X, X[:16] + np.random.default_rng(0).normal(0, 1e-3, (16, 61))])
    fitted = Calibrator("pls").fit(x, np.r_[Y, Y[:16]], np.r_[BATCH, BATCH[:16] + 6])
    folds = fitted.calibration_.nested.folds
    assert (folds[:, :16] == folds[:, 48:]).all()


@pytest.mark.parametrize("groups", [None, np.arange(3).repeat(10)])
def test_ten_samples_scanned_three_times_are_ten(groups):
    x = np.tile(X[:10], (3, 1)) + np.random.default_rng(0).normal(0, 1e-3, (30, 61))
    reasons = Calibrator("pls").fit(x, np.tile(Y[:10], 3), groups).provisional_
    assert "it rests on 10 samples, and needs 24" in reasons


def test_batches_that_all_start_at_zero_are_no_rescans():
    x, y = X.copy(), Y.copy()
    for first in 0, 1, 2:
        x[first::8], y[first::8] = X[first] + 0.01 * (X[first::8] - X[first]), 0
    assert not Calibrator("pls").fit(x, y, BATCH).calibration_.training.rescanned


def test_a_disturbance_within_the_limits_widens_the_interval_as_a_bias_grows():
    calibration = Calibrator("pls").fit(X, Y, BATCH).calibration_
    usual = np.quantile(calibration.distances[:, 0], 0.9)
    distances = np.array([[0, 0], [usual, 0], [4 * usual, 0]])
    assert distances.max() < 1
    found = Predictions(np.full(3, 0.5), np.zeros(3), distances)
    calm, ordinary, strange = calibration.interval.half_widths(found)
    assert ordinary < 1.15 * calm
    assert 2 * calm < strange < 2.3 * calm
