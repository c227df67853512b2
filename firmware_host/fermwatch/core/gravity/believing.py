"""Which of a hydrometer's points are of the beer. It may lie in sanitiser, or on foam."""

from collections.abc import Sequence
from statistics import median_low

from fermwatch.core.gravity.course import Point
from fermwatch_device.durations import HOUR

WATER = 2.0  # °P: first points under this are not of wort
FIRST = 12  # points, whose median is what the batch began at
JUMP = 1.5  # °P, by which bubbles can move it from one point to the next
FASTEST = 1 / HOUR  # °P a second: more than any yeast ferments
BEACHED = 4.0  # °P: after a sudden fall this large, only another jump ends the doubt


def believable(points: Sequence[Point]) -> list[Point]:
    """Those that can follow from the first level of wort, by a fall that yeast could cause."""
    runs = [run for run in _runs(points) if len(run) > 1]
    first = [value for run in runs for _, value in run if value >= WATER][:FIRST]
    if not first:
        return []
    kept = [(points[0][0], median_low(first))]
    for run in runs:
        last = kept[-1]
        if _can_follow(last, run[0]) or last[1] - run[0][1] <= BEACHED:
            start = next((i for i, point in enumerate(run) if _can_follow(last, point)), len(run))
            kept += run[start:]
    return kept[1:]


def _runs(points: Sequence[Point]) -> list[list[Point]]:
    """The stretches between jumps."""
    runs: list[list[Point]] = []
    for point in points:
        if runs and _can_follow(runs[-1][-1], point):
            runs[-1].append(point)
        else:
            runs.append([point])
    return runs


def _can_follow(before: Point, point: Point) -> bool:
    return -JUMP <= before[1] - point[1] <= JUMP + FASTEST * (point[0] - before[0])
