"""Forecast times on measured growth curves, beside a straight-line extrapolation."""

import time

import numpy as np

from fermwatch.process.growth import Curve
from rig.cultures import DEVELOPED_ON, algae, coverage, errors, followed, forecasts, monod, yeast
from rig.data import FOLDER


def report(name, batches):
    rows = np.concatenate(batches)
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
    hours, values = monod(hours=48)
    start = time.process_time()
    followed(hours, values, target=6.0)
    cost = (time.process_time() - start) / hours.size
    print(f"{cost * 1e6:.0f} µs a value, on a simulated batch of 48 h read once a minute")


if __name__ == "__main__":
    main()
