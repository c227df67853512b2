import itertools
import math

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fermwatch.config.growth import GrowthSettings
from fermwatch.core.growth.state import GrowthFinding, GrowthState
from fermwatch.core.growth.tracking import curve, follow
from fermwatch_device.durations import HOUR
from fermwatch_device.emulators.plant import BATCH, Fermenter
from rig.cultures import (
    DEVELOPED_ON,
    SHAPES,
    algae,
    coverage,
    errors,
    followed,
    forecasts,
    monod,
    plateaus,
    rates,
    simulated,
    yeast,
)


def probed(hours, values, seed=0, every=5):
    """As a probe reads it: with an error that is partly fixed, and the odd bubble."""
    rng = np.random.default_rng(seed)
    values = values * (1 + 0.02 * rng.normal(size=values.size)) + rng.normal(0, 0.01, values.size)
    values[rng.integers(0, values.size, 5)] *= 3
    return hours[::every], values[::every]


def runs(values):
    return [value for value, _ in itertools.groupby(values)]


def finished(**batch):
    state = GrowthState()
    followed(*probed(*monod(**batch), seed=9), state=state)
    return curve(state)


def test_nothing_is_said_before_the_data_support_it():
    assert followed([0, 1], [0.1, 0.2], target=5.0) == [GrowthFinding(), GrowthFinding()]
    flat = followed(np.arange(8), np.full(8, 0.1), target=5.0)[-1]
    assert flat.phase == "lag"
    assert flat.doubling_time is flat.time_to_target is flat.time_to_plateau is None


@pytest.mark.parametrize("doubling", [0.5, 2.0, 48.0])
def test_exponential_growth_gives_its_rate_and_the_time_to_the_target(doubling):
    hours = np.linspace(0, 4 * doubling, 25)
    growth = followed(hours, 0.1 * 2 ** (hours / doubling), target=3.2)[-1]
    assert growth.rate[0] == pytest.approx(math.log(2) / doubling, rel=0.05)
    assert growth.doubling_time[0] == pytest.approx(doubling, rel=0.05)
    time, lower, upper = growth.time_to_target
    assert time == pytest.approx(doubling, rel=0.15)
    assert lower < doubling < upper
    assert growth.time_to_plateau is None


def test_growth_in_a_straight_line_is_not_forecast_as_exponential():
    hours = np.arange(20.0)
    growth = followed(hours, 1 + hours, target=30.0)[-1]
    assert growth.phase == "growth"
    assert growth.time_to_target[0] == pytest.approx(10, rel=0.15)


@pytest.mark.parametrize(("seed", "every"), [(0, 1), (1, 5), (2, 15), (3, 30)])
def test_each_phase_comes_once_and_a_sound_batch_raises_nothing(seed, every):
    hours, values = probed(*monod(lag=8.0, start=0.3, hours=40), seed, every)
    said = followed(hours, values, target=6.0)
    assert runs(each.phase for each in said) == [None, "lag", "growth", "stationary"]
    assert not any(each.stalled or each.strayed for each in said)
    assert said[-1].time_to_target == said[-1].time_to_plateau == (0, 0, 0)


def test_the_plateau_is_forecast_once_growth_slows():
    hours = np.arange(0, 14, 0.5)
    growth = followed(hours, 10 / (1 + np.exp(-0.5 * (hours - 10))))[-1]
    true = 10 + math.log(19) / 0.5 - hours[-1]  # when a logistic curve is at 95 %
    _, lower, upper = growth.time_to_plateau
    assert lower < true < upper
    assert growth.rate[0] == pytest.approx(0.5 / (1 + math.exp(0.5 * (hours[-1] - 10))), rel=0.15)


def test_a_plateau_short_of_the_target_is_one_stall_until_growth_resumes():
    hours = np.arange(0, 40, 1 / 60)
    values = 0.2 * np.exp(0.3 * (np.minimum(hours, 8) + np.clip(hours - 25, 0, 5)))
    said = followed(*probed(hours, values), target=8.0)
    assert runs(bool(each.stalled) for each in said) == [False, True, False]
    assert said[12 * 12].stalled.startswith("Growth has stopped at od600 2.")
    assert said[12 * 12].stalled.endswith("short of the target of 8")
    assert said[12 * 12].time_to_target is None


def test_a_batch_that_never_starts_has_stalled():
    hours = np.arange(0, 30, 1 / 60)
    said = followed(*probed(hours, np.full(hours.size, 0.2)), target=8.0)
    assert not said[23 * 12].stalled
    assert said[-1].stalled.startswith("No growth after")


def test_without_a_target_good_batches_say_what_to_expect():
    short = probed(*monod(end=3.0))
    assert not followed(*short)[-1].stalled
    assert "of good batches" in followed(*short, [finished()])[-1].stalled


@pytest.mark.parametrize(("rate", "word"), [(0.36, None), (0.2, "Behind"), (0.6, "Ahead")])
def test_straying_from_good_batches(rate, word):
    good = [finished(rate=0.33), finished(rate=0.37)]
    said = followed(*probed(*monod(rate=rate, hours=20)), good)
    words = runs(each.strayed and each.strayed.split()[0] for each in said)
    assert [each for each in words if each] == ([word] if word else [])


def test_a_good_batch_foretells_the_plateau_before_any_slowing():
    hours, values = monod()
    true = hours[np.argmax(values > 0.95 * 8)] - 10
    early = probed(hours[:601], values[:601])
    assert followed(*early)[-1].time_to_plateau is None
    growth = followed(*early, [finished()], target=6.0)[-1]
    assert growth.time_to_target[0] == pytest.approx(hours[np.argmax(values > 6)] - 10, rel=0.2)
    assert growth.time_to_plateau[0] == pytest.approx(true, rel=0.25)


def test_a_slower_repeat_of_a_good_batch_is_never_forecast_at_twice_its_time():
    plant, hours, state = Fermenter(), np.arange(0.1, 23.5, 1 / 30), GrowthState()
    first, second = (
        np.array([plant.od600(batch * BATCH + hour * HOUR) for hour in hours]) for batch in (0, 1)
    )
    followed(*probed(hours, first, every=1), state=state)
    said = followed(*probed(hours, second, seed=1, every=1), [curve(state)], target=1.6)
    left = hours[np.argmax(second > 1.6)] - hours
    ratios = [
        each.time_to_target[0] / true
        for each, true in zip(said, left, strict=True)
        if each.time_to_target and true > 3
    ]
    assert len(ratios) > 200
    assert 0.5 < min(ratios) < max(ratios) < 2


def test_a_target_far_beyond_the_data_gets_no_forecast():
    hours = np.linspace(0, 3, 8)
    values = 1.3**hours
    assert followed(hours, values, target=3.0)[-1].time_to_target
    assert followed(hours, values, target=100.0)[-1].time_to_target is None


def test_a_batch_that_still_grows_is_not_said_to_be_at_its_plateau():
    rng = np.random.default_rng(0)
    for shape in ("Gompertz", "logistic", "fed-batch"):
        said = followed(*probed(*simulated(shape, rng), every=3))
        times = [each.time_to_plateau for each in said if each.phase == "growth"]
        assert times
        assert all(time[0] > 0 for time in filter(None, times))


def test_the_state_stays_small_at_any_pace():
    state, hours = GrowthState(), np.concatenate([np.arange(0, 1, 1e-4), np.arange(1, 500, 0.5)])
    followed(hours, 1 + 1e-3 * np.sin(hours), state=state)
    assert len(msgspec.json.encode(state)) < 2500


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 1, 300, 3600, 86400, 3e6]),
            st.sampled_from([-1.0, 0.0, 1e-9, 1.0, 1e12]) | st.floats(0.01, 100),
        ),
        min_size=10,
        max_size=30,
    )
)
@pytest.mark.filterwarnings("error")
def test_any_values_give_ordered_finite_answers_that_survive_a_restart(steps):
    state, wanted, t, good = GrowthState(), GrowthSettings("od600", 50.0), 0.0, []
    for gap, value in steps:
        t += gap
        growth = follow(state, wanted, t, value, good)
        for estimate in filter(None, msgspec.structs.astuple(growth)[:4]):
            assert -math.inf < estimate[1] <= estimate[0] <= estimate[2] < math.inf
        assert msgspec.json.decode(msgspec.json.encode(state), type=GrowthState) == state
        good = good or ([curve(state)] if len(state.hours) > 3 else [])


@pytest.mark.parametrize("bad", [{"target": 0}, {"target": math.nan}, {"tolerance": 20}])
def test_senseless_settings_are_refused(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        GrowthSettings("od600", **bad)


def test_measured_batches_are_forecast_better_than_by_a_straight_line(data):
    batches = (algae(data) | yeast(data)).items()
    held_out = [each for name, each in batches if not name.startswith(DEVELOPED_ON)]
    rows = np.concatenate([forecasts(*batch) for batch in held_out])
    ours, line = errors(rows)
    assert np.median(ours) < np.median(line)
    assert coverage(rows) >= 0.95


def test_the_interval_of_the_rate_holds_through_a_change_of_substrate():
    rng = np.random.default_rng(6)
    assert coverage(np.array([row for _ in range(8) for row in rates("diauxic", rng, 3)])) >= 0.95


def test_the_intervals_of_the_rate_and_the_plateau_hold_on_simulated_batches():
    rng, shapes = np.random.default_rng(5), SHAPES[:3] * 10
    assert coverage(np.array([row for shape in shapes for row in rates(shape, rng, 6)])) >= 0.95
    assert coverage(np.array([row for shape in shapes for row in plateaus(shape, rng)])) >= 0.95


def test_few_counts_give_a_rate_but_no_forecast_unless_they_repeat_a_good_batch():
    hours, values = (each[180:721:120] for each in monod())
    alone = followed(hours, values, target=6.0)[-1]
    assert alone.rate
    assert alone.time_to_target is alone.time_to_plateau is None
    assert followed(hours, values, [finished()], target=6.0)[-1].time_to_target


@pytest.mark.parametrize("every", [1 / 60, 0.25, 1])
def test_noise_around_zero_is_neither_growth_nor_a_stall(every):
    hours = np.arange(0, 120, every)
    rise = 78 / (1 + np.exp(-(hours - 50) / 8))
    said = followed(hours, rise + np.random.default_rng(1).normal(0, 0.6, hours.size), target=75.0)
    assert runs(each.phase for each in said) == [None, "lag", "growth", "stationary"]
    assert not any(each.stalled for each in said)


def test_a_small_rise_that_ends_is_a_stall_only_after_max_lag():
    hours = np.arange(0, 30, 0.1)
    said = followed(hours, 0.2 + 0.1 * np.minimum(hours, 1), target=8.0)
    assert (said[230].phase, said[230].stalled) == ("stationary", None)
    assert said[-1].stalled.startswith("Growth has stopped")


@pytest.mark.parametrize("slip", [10, 0.1])
def test_one_mistyped_count_does_not_hide_growth(slip):
    hours = 24.0 * np.arange(8)
    counts = 0.1 * np.exp(0.02 * hours)
    counts[3] *= slip
    for found in followed(hours, counts)[4:]:
        assert found.rate[0] == pytest.approx(0.02, rel=0.25)
