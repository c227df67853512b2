"""Forecast times on measured growth curves, beside a straight-line extrapolation."""

import time

import numpy as np

from fermwatch.core.growth.curve import Curve
from fermwatch.core.growth.state import GrowthState
from fermwatch.core.growth.tracking import curve
from rig.cultures import (
    DEVELOPED_ON,
    SHAPES,
    algae,
    counted,
    coverage,
    errors,
    followed,
    forecasts,
    monod,
    plateaus,
    rates,
    yeast,
)
from rig.data import FOLDER


def report(name, batches):
    rows = np.concatenate(batches)
    if np.isnan(rows[:, 1]).all():
        print(f"{name:44} {len(batches):2} batches, 0 of {len(rows)} answered")
        return
    ours, line = errors(rows)
    print(
        f"{name:44} {len(batches):2} batches, {len(ours)} of {len(rows)} answered  "
        f"median error {np.median(ours):4.0%} (line {np.median(line):4.0%})  "
        f"mean {np.minimum(ours, 1).mean():4.0%} (line {np.minimum(line, 1).mean():4.0%})  "
        f"in the interval {coverage(rows):4.0%}"
    )


def earlier(batches, name):
    """Up to three batches of the same assay, as if they had been run before and marked good."""
    assay = name.rpartition("_")[0]
    names = [other for other in batches if other < name and other.rpartition("_")[0] == assay]
    return [Curve(*batches[other].tolist()) for other in names[-3:]]


def report_simulated():
    rng = np.random.default_rng(2)
    for shape in SHAPES:
        report(f"{shape}, simulated", [forecasts(*counted(shape, rng)) for _ in range(30)])
    for shape in SHAPES[:3]:
        rows = np.array([row for _ in range(60) for row in plateaus(shape, rng)])
        late = (rows[:, 1] - rows[:, 0])[~np.isnan(rows[:, 1])]
        print(f"plateau, {shape}, simulated: {late.size} of {len(rows)} answered", end="")
        if late.size:
            print(
                f"  median error {np.median(abs(late)):.1f} h, bias {np.median(late):+.1f} h  "
                f"in the interval {coverage(rows):4.0%}",
                end="",
            )
        print()
    for shape in SHAPES:
        rows = np.array([row for every in (3, 12) * 5 for row in rates(shape, rng, every)])
        print(
            f"rate, {shape}, simulated: {len(rows)} answers  in the interval {coverage(rows):4.0%}"
        )


def report_cost():
    (hours, values), state = monod(hours=48), GrowthState()
    followed(hours, values, state=state)
    for good in ([], [curve(state)] * 3):
        start = time.process_time()
        for _ in range(5):
            followed(hours, values, good, target=6.0)
        cost = (time.process_time() - start) / 5 / hours.size
        print(
            f"{cost * 1e6:.0f} µs a value, on a simulated batch of 48 h read once a minute, "
            f"with {len(good)} good batches"
        )


def main() -> None:
    print("Errors are shares of the true time left, capped at 100 % for the mean.")
    print("The line is the best in hindsight of those through the last 2, 3, 5 or all samples.")
    pooled = []
    for culture, batches in (("algae", algae(FOLDER)), ("yeast", yeast(FOLDER))):
        held_out = [name for name in batches if not name.startswith(DEVELOPED_ON)]
        pooled += (alone := [forecasts(*batches[name]) for name in held_out])
        report(f"{culture}, held out", alone)
        report(
            f"{culture}, held out, with earlier batches",
            [forecasts(*batches[name], earlier(batches, name)) for name in held_out],
        )
        rest = [batch for name, batch in batches.items() if name not in held_out]
        report(f"{culture}, developed on", [forecasts(*batch) for batch in rest])
    report("both, held out", pooled)
    report_simulated()
    report_cost()


if __name__ == "__main__":
    main()
