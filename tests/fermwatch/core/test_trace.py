"""The brief record of a quantity's course, against a plain sum of its readings."""

import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fermwatch.core.facts.trace import RunningTotal, Trace, exposure

# Each reading stands for too long to be taken for a spike.
READINGS = st.lists(st.tuples(st.integers(121, 4000), st.sampled_from([2.0, 2.1, 3.0, 9.0, None])))


@given(READINGS)
def test_the_time_at_each_level_adds_up_however_often_it_is_asked_for(readings):
    trace, running, expected, time = Trace(), RunningTotal(0.0), Counter(), 0.0
    for seconds, value in readings:
        trace.add("temperature", time, value, math.inf, (0.5, 4.0))
        time += seconds
        if value is not None:
            expected[value] += seconds
        spans = trace.until("temperature", time)
        assert running.exposure(spans, time) == pytest.approx(dict(expected))
        assert exposure(spans, 0.0, time) == pytest.approx(dict(expected))


def test_an_excursion_in_a_quiet_week_is_known_to_the_minute():
    trace = Trace()
    for time in range(0, 7 * 86400, 15):
        value = 9.0 if 300_000 <= time < 300_600 else round(2.5 + math.sin(time / 900), 2)
        trace.add("temperature", time, value, time + 60, (0.5, 4.0))
    assert len(trace.spans) < 70
    assert exposure(trace.spans, 299_940, 300_660)[9.0] == 600
