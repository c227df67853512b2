"""Readings thinned for drawing. Each point keeps its extremes, so no excursion vanishes."""

from collections.abc import Iterator

import numpy as np

from fermwatch.contract.queries import TrendResult
from fermwatch.store.source import Source
from fermwatch_device.samples import Floats

GAP = 3  # usual steps between two points, past which the line is broken


def trend(source: Source, topic: str, start: float, end: float, points: int) -> TrendResult:
    width = max((end - start) / points, 0.001)
    # For each point: the sums and weights of time, value, lower and upper, and the extremes.
    sums, weights = np.zeros((2, 4, points + 1))
    least, most = np.full((2, points + 1), np.nan)
    for counts, means, lows, highs in _parts(source, topic, start, end, width):
        places = np.clip((means[0] - start) // width, 0, points).astype(np.intp)
        for row, mean in enumerate(means):
            known = ~np.isnan(mean)
            sums[row] += np.bincount(places[known], (counts * mean)[known], points + 1)
            weights[row] += np.bincount(places[known], counts[known], points + 1)
        np.fmin.at(least, places, lows)
        np.fmax.at(most, places, highs)
    times, mean, lower, upper = sums / np.where(weights > 0, weights, np.nan)
    mean = np.clip(mean, least, most)  # against rounding
    table = np.array([times, mean, least, most, lower, upper])[:, weights[0] > 0]
    steps = np.diff(table[0])
    if len(steps):
        before = np.flatnonzero(steps > GAP * sorted(steps.tolist())[(len(steps) - 1) // 2])
        gaps = np.full((len(table), len(before)), np.nan)
        gaps[0] = table[0, before] + steps[before] / 2
        table = np.insert(table, before + 1, gaps, axis=1)
    return TrendResult(*np.where(np.isnan(table), np.array(None), table).tolist())


def _parts(
    source: Source, topic: str, start: float, end: float, width: float
) -> Iterator[tuple[Floats, Floats, Floats, Floats]]:
    """Counts; means of time, value, lower and upper; least; and most: of readings or of blocks."""
    for first, until, blocks, summaries in source.windows(topic, start, end, summed=width):
        if summaries:
            begins, ends, counts, mean, least, most, lower, upper = np.array(summaries, float).T
            yield counts, np.array([(begins + ends) / 2000, mean, lower, upper]), least, most
        if blocks:
            times = np.concatenate([block.times for block in blocks])
            fields = [
                np.concatenate([block.floats(field) for block in blocks])
                for field in ("value", "lower", "upper")
            ]
            means = np.array([times / 1000, *fields])[:, (times >= first) & (times < until)]
            yield np.ones(means.shape[1]), means, means[1], means[1]
