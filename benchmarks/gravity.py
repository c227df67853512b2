"""Finish times on simulated fermentations, beside a straight line to the usual attenuation."""

import numpy as np

from fermwatch.config.gravity import GravitySettings
from fermwatch.core.gravity.course import assess, original_gravity
from fermwatch.core.gravity.finish import doubt_on_finish
from fermwatch_device.durations import HOUR
from rig.worts import ferment, forecasts

SEEDS = range(1000, 1200)  # the forecast was designed on seeds under 100


def first_stop(wort, left):
    """Where the gravity first looks finished: whether that is believed, and the °P truly left.

    The hydrometer keeps its reading from when `left` °P are left, if that is above zero.
    """
    read, settings = wort.read.copy(), GravitySettings()
    if left:
        hangs = np.argmax(wort.true <= wort.true[-1] + left)
        read[hangs:] = read[hangs]
    points = list(zip((wort.hours * HOUR).tolist(), read.tolist(), strict=True))
    original = original_gravity(points)
    for last in range(48, len(points), 6):
        progress = assess(points[:last], original, settings, None)
        if progress.phase == "finished":
            doubt = doubt_on_finish(points[:last], progress, settings, 0.0)
            return doubt is None, wort.true[last] - wort.true[-1]
    return None


def report_finishes(worts):
    for left in (0, 0.5, 1, 1.5, 2):
        stops = [stop for wort in worts if (stop := first_stop(wort, left))]
        believed = [rest for is_believed, rest in stops if is_believed]
        name = f"hangs with {left} °P left" if left else "sound hydrometer"
        print(
            f"simulated, {name:24} {len(stops)} look finished, {len(believed)} believed; "
            f"over 0.3 °P truly left in {sum(rest > 0.3 for _, rest in stops)} and "
            f"{sum(rest > 0.3 for rest in believed)}, at most {max(believed, default=0):.1f} °P"
        )


def main():
    worts = [ferment(seed) for seed in SEEDS]
    for name, by_hand in (("hydrometer", False), ("once a day by hand", True)):
        rows = np.array([row for wort in worts for row in forecasts(wort, by_hand)])
        true, value, lower, upper, line = rows.T
        print(
            f"simulated, {name:20} {len(rows)} of {3 * len(worts)} answered  "
            f"median error {np.median(abs(value / true - 1)):.0%} "
            f"(line {np.median(abs(line / true - 1)):.0%})  "
            f"covered {np.mean((lower <= true) & (true <= upper)):.0%}"
        )
    report_finishes(worts)


if __name__ == "__main__":
    main()
