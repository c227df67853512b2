"""A reading that freezes, on simulated sensors and on measured logs of healthy ones."""

import msgspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fermwatch.core.alarms.frozen import FrozenState, frozen_for
from rig.tanks import KINDS, tank

HOURS = np.arange(0, 72, 1 / 60)


def frozen_at(hours, values):
    """The hours at which the reading is called frozen."""
    state, readings = FrozenState(), zip(hours.tolist(), values.tolist(), strict=True)
    return [hour for hour, value in readings if frozen_for(state, hour * 3600, value)]


def sensed(truth, noise, step):
    return np.round(np.random.default_rng(0).normal(truth, noise) / step) * step


def stuck(hours, values, onset):
    return np.where(hours < onset, values, values[np.searchsorted(hours, onset)])


@pytest.mark.parametrize(("every", "within"), [(0.2, 2), (5, 2), (60, 2), (900, 5)])
def test_a_noisy_sensor_that_freezes_is_found_at_any_pace(every, within):
    onset = 100 * every / 3600
    hours = np.arange(0, onset + within + 1, every / 3600)
    values = stuck(hours, sensed(np.full(hours.size, 2.5), 0.02, 0.001), onset)
    found = frozen_at(hours, values)
    assert found[0] == pytest.approx(onset + within, abs=0.3)
    assert found[-1] == hours[-1]


def test_a_quiet_sensor_that_freezes_in_a_cycling_tank_is_found_later():
    values = sensed(2.5 + 0.3 * np.sin(HOURS * 7), 0.01, 0.0625)
    assert not frozen_at(HOURS, values)
    assert frozen_at(HOURS, stuck(HOURS, values, 20))[0] == pytest.approx(32, abs=0.3)


@pytest.mark.parametrize("step", [0.0625, 0.1, 0.5])
@pytest.mark.parametrize("every", [1, 15])
@pytest.mark.parametrize(
    "corners",
    [
        [(0, 4)],  # constant from the start
        [(0, 4.5), (20, 4.5), (21, 4)],  # flickers between two steps, then sits on one
        [(0, 200), (2, 60), (4, 4)],  # a fast cool-down
        [(0, 200), (30, 4)],  # a slow one
    ],
)
def test_a_coarse_sensor_in_a_steady_tank_is_left_alone(corners, every, step):
    hours = HOURS[::every]
    truth = step * np.interp(hours, *zip(*corners, strict=True))
    assert not frozen_at(hours, sensed(truth, step / 10, step).round(3))


@pytest.mark.parametrize("kind", KINDS)
def test_healthy_tanks_never_freeze(kind):
    log = tank(0, KINDS[kind], days=2)
    assert not any(frozen_at(log.hours, values) for values in log.values.values())


@pytest.mark.parametrize("name", ["yeast_online.csv", "bacillus_online.csv"])
def test_measured_fermenters_that_rest_for_hours_never_freeze(data, name):
    for _, run in pd.read_csv(data / "logs" / name, parse_dates=["timestamp"]).groupby("batch"):
        hours = (run.timestamp - run.timestamp.min()).dt.total_seconds() / 3600
        assert not any(frozen_at(hours, run[column]) for column in run.columns[2:])


def test_a_gap_is_no_evidence():
    values = stuck(HOURS, sensed(np.full(HOURS.size, 2.5), 0.02, 0.001), 10)
    seen = (HOURS < 10.5) | (HOURS > 30)
    assert frozen_at(HOURS[seen], values[seen])[0] == pytest.approx(31, abs=0.1)


def test_it_ends_with_a_change_and_a_second_freeze_is_found_as_soon():
    values = stuck(HOURS, sensed(np.full(HOURS.size, 2.5), 0.02, 0.001), 10)
    values[HOURS >= 30] += 0.001
    found = np.array(frozen_at(HOURS, values))
    assert found[found >= 30][0] == pytest.approx(32, abs=0.1)


@pytest.mark.parametrize(("twitch", "found"), [(10.7, [22.7]), (11.9, [23.9])])
def test_a_last_twitch_does_not_hide_it(twitch, found):
    values = stuck(HOURS, sensed(np.full(HOURS.size, 2.5), 0.02, 0.001), 10)
    values[twitch <= HOURS] += 0.001
    assert frozen_at(HOURS, values)[:1] == pytest.approx(found, abs=0.1)


@given(st.lists(st.tuples(st.floats(-1e9, 1e9), st.floats(-1e12, 1e12))))
def test_any_readings_leave_a_state_that_can_be_saved(readings):
    state = FrozenState()
    for t, value in readings:
        frozen_for(state, t, value)
        assert msgspec.json.decode(msgspec.json.encode(state), type=FrozenState) == state
