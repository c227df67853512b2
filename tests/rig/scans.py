"""Simulated courses of a concentration, scan by scan, in units of the scan-to-scan noise."""

import numpy as np

from fermwatch.core.predictions.steadying import SteadyOutput
from fermwatch.models.card import Output
from fermwatch.models.estimate import Estimate

SCANS = np.arange(600)
COURSES = {
    "steady": np.zeros(600),
    "ramp": 0.5 * SCANS,
    "slow batch": 100 / (1 + np.exp((SCANS - 300) / 40)),
    "fast batch": 100 / (1 + np.exp((SCANS - 300) / 5)),
    "runs out": np.maximum(100 - 0.4 * SCANS, 0),
    "small steps": 3.0 * (SCANS // 50 % 2),
    "feeds": 20 - 0.2 * (SCANS % 100),
    "cycle": 5 * np.sin(SCANS / 5),
    "wandering": np.cumsum(np.random.default_rng(0).normal(0, 0.5, 600)),
}


def smoothed(values, error, every=60.0, only_if_timed=True):
    """The filtered values, and the bounds of their intervals. `every` may be a list of gaps."""
    steady = SteadyOutput(Output("x", "", {"rmse": error}), None if only_if_timed else True)
    times, half = np.cumsum(np.broadcast_to(every, len(values))), 1.96 * error
    scans = (Estimate(value, value - half, value + half) for value in values.tolist())
    found = map(steady.take, scans, times.tolist())
    return np.transpose([(each.value, each.lower, each.upper) for each in found])
