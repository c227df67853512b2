"""The filter over time, on simulated scans whose noise is 1."""

import numpy as np
import pytest

from fermwatch.contract.messages import Reading
from rig.core import Tank
from rig.models import od_model, spectrum
from rig.scans import COURSES, smoothed

NOISE = np.random.default_rng(7).normal(size=600)
VESSEL = """models = ["od.onnx"]
instruments = [{ driver = "spectrum-link", port = "c", every = "1m" }]
limits.od600 = { high = 2, delay = "0s" }
"""


@pytest.mark.parametrize("name", ["steady", "ramp", "slow batch", "fast batch", "runs out"])
def test_it_cuts_the_noise_threefold_and_the_error_with_it(name):
    errors = smoothed(COURSES[name] + NOISE, 2.0)[0] - COURSES[name]
    assert np.diff(errors).std() < np.diff(NOISE).std() / 3
    assert np.sqrt(np.mean(errors**2)) < 0.6


@pytest.mark.parametrize("name", COURSES)
def test_its_interval_holds_even_where_noise_is_the_models_whole_error(name):
    _, lower, upper = smoothed(COURSES[name] + NOISE, 1.0)
    assert np.mean((lower <= COURSES[name]) & (COURSES[name] <= upper)) >= 0.95


@pytest.mark.parametrize(("every", "held"), [(10, 2), (240, 1), (600, 0)])
def test_a_step_is_followed_within_two_scans_or_five_minutes(every, held):
    truth = np.where(np.arange(600) < 300, 0.0, 20.0)
    level, lower, upper = smoothed(truth + NOISE, 2.0, every)
    assert np.flatnonzero(abs(level - truth) > 5).tolist() == list(range(300, 300 + held))
    assert ((lower < truth) & (truth < upper)).all()


@pytest.mark.parametrize("size", [3, 5, 20])
def test_its_interval_holds_in_the_very_scans_after_a_feed(size):
    truth = size * (1 - np.arange(20_000) % 50 / 50)
    _, lower, upper = smoothed(truth + np.random.default_rng(3).normal(size=truth.size), 1.0)
    covered = ((lower <= truth) & (truth <= upper)).reshape(-1, 50)
    assert covered[:, :3].mean() >= 0.95


def test_a_level_that_is_held_against_the_latest_scan_is_not_normal(tmp_path):
    od_model(tmp_path / "od.onnx")
    values = 1 + 0.03 * NOISE + 0.6 * (np.arange(600) >= 40)
    tank = Tank(tmp_path, VESSEL).run(60, spectrum=lambda i: spectrum(values[i]))
    readings = tank.said(Reading)
    assert [i for i, each in enumerate(readings) if each.status != "NORMAL"] == [40, 41]
    assert "jumped" in readings[40].reason


def test_samples_that_really_differ_are_left_alone():
    assert smoothed(10 * NOISE, 1.0)[0].tolist() == (10 * NOISE).tolist()


@pytest.mark.parametrize("gaps", [0.05, np.random.default_rng(0).uniform(5, 280, 600)])
def test_spectra_in_a_burst_or_by_hand_are_filtered_only_on_request(gaps):
    assert smoothed(NOISE, 2.0, gaps)[0].tolist() == NOISE.tolist()
    assert smoothed(NOISE, 2.0, gaps, only_if_timed=False)[0].std() < 0.5


def test_values_without_noise_are_left_alone():
    course = COURSES["slow batch"]
    assert smoothed(course, 2.0)[0] == pytest.approx(course, abs=0.01)


@pytest.mark.parametrize(("setting", "raised"), [("", []), ("filter = false", ["od600_high"])])
def test_a_bubble_raises_nothing_unless_the_filter_is_off(tmp_path, setting, raised):
    od_model(tmp_path / "od.onnx")
    values = 1 + 0.03 * NOISE
    values[[0, 40, 41]] = 1.9, 3, 3
    tank = Tank(tmp_path, VESSEL + setting).run(60, spectrum=lambda i: spectrum(values[i]))
    assert tank.raised() == raised
    assert tank.said(Reading)[40].upper == pytest.approx(3.1)
    assert tank.run(3, spectrum=spectrum(3)).state("od600_high") == "UNACK"


def test_a_feed_that_starts_a_steep_rise_is_held_only_once():
    truth = 15.0 * (np.arange(100) - 49).clip(0, 30)
    level, _, _ = smoothed(truth + NOISE[:100], 2.0)
    assert np.flatnonzero(abs(level - truth) > 8).tolist() == [50, 51]
