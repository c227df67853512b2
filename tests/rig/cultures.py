"""Growth curves, simulated and measured, and how well they are forecast. Times are in hours."""

import copy
import csv
from collections import defaultdict

import numpy as np

from fermwatch.config.growth import GrowthSettings
from fermwatch.core.growth.state import GrowthState
from fermwatch.core.growth.tracking import follow
from fermwatch_device.durations import HOUR

# The method's constants were chosen on these; the others are held out.
DEVELOPED_ON = ("NOAx2", "NOAx3", "NOS07", "S2021", "F4", "F5")
SHAPES = ("logistic", "Gompertz", "Monod", "diauxic", "fed-batch")


def monod(rate=0.35, lag=3.0, start=0.1, end=8.0, affinity=0.2, hours=30.0):
    """A simulated batch on one substrate, with Baranyi's lag: hours and biomass, a row a minute."""
    times, biomass = np.arange(0, hours, 1 / 60), [start]
    for awake in 1 / (1 + np.expm1(rate * lag) * np.exp(-rate * times[:-1])):
        left = max(1 - biomass[-1] / end, 0)
        biomass.append(
            biomass[-1] * np.exp(rate * awake * left * (1 + affinity) / (affinity + left) / 60)
        )
    return times, np.array(biomass)


def followed(hours, values, good=(), state=None, **settings):
    """What is said of the batch at each value."""
    state, settings = state or GrowthState(), GrowthSettings("od600", **settings)
    rows = zip(np.asarray(hours).tolist(), np.asarray(values).tolist(), strict=True)
    return [follow(state, settings, hour * HOUR, value, good) for hour, value in rows]


def measured(path, time, value, hours_per_unit):
    """Each batch's hours and values."""
    batches = defaultdict(list)
    with path.open() as file:
        for row in csv.DictReader(file):
            if float(row[value] or 0) > 0:
                batches[row["batch"]].append((float(row[time]) * hours_per_unit, float(row[value])))
    return {name: np.array(sorted(rows)).T for name, rows in batches.items()}


def algae(data):
    return measured(data / "spectra" / "algae.csv", "day", "cells_million_per_ml", 24)


def yeast(data):
    return measured(data / "logs" / "yeast_offline.csv", "t", "cX", 1)


def forecasts(hours, values, good=()):
    """From each sample, the time to each later one that set a clear record, as its target.

    The columns are the true time, ours with its bounds (NaN where it gives none), and straight
    lines through the last 2, 3 and 5 samples and through all.
    """
    records = [i for i in range(3, len(values)) if values[i] > 1.05 * values[:i].max()]
    state, rows = GrowthState(), []
    for now in range(len(values)):
        seen, levels = hours[: now + 1], values[: now + 1]
        for later in (i for i in records if i > now >= 2 and values[i] > 1.2 * levels.max()):
            target = values[later]
            (growth,) = followed(seen[-1:], levels[-1:], good, copy.deepcopy(state), target=target)
            lines = [_line(seen[-count:], levels[-count:], target) for count in (2, 3, 5, now + 1)]
            ours = growth.time_to_target or [np.nan] * 3
            rows.append([hours[later] - hours[now], *ours, *lines])
        followed(seen[-1:], levels[-1:], good, state)
    return np.reshape(rows, (-1, 8))


def _line(hours, values, target):
    slope, level = np.polyfit(hours - hours[-1], values, 1)
    return (target - level) / slope if slope > 0 else np.inf


def errors(rows):
    """Where we gave a forecast: our errors and the best line's, as shares of the true time."""
    given = rows[~np.isnan(rows[:, 1])]
    ours, *lines = np.abs(given[:, [1, 4, 5, 6, 7]] / given[:, :1] - 1).T
    return ours, min(lines, key=np.median)


def coverage(rows):
    true, _, lower, upper = rows[~np.isnan(rows[:, 1]), :4].T
    return np.mean((lower <= true) & (true <= upper))


def simulated(shape, rng):
    """A batch of one of `SHAPES` with random constants: hours and true biomass over 30 h."""
    hours = np.linspace(0, 30, 361)
    lag, rate, fold = rng.uniform(0, 4), rng.uniform(0.25, 0.5), np.exp(rng.uniform(2, 4.5))
    awake = np.log1p(np.expm1(rate * hours) * np.exp(-rate * lag))

    def logistic(grown, fold):
        return fold / (1 + (fold - 1) * np.exp(-grown))

    if shape == "logistic":
        values = logistic(awake, fold)
    elif shape == "Gompertz":
        values = fold ** np.exp(-np.exp(rate * np.e / np.log(fold) * (lag - hours) + 1))
    elif shape == "Monod":
        values = monod(rate, lag, 1.0, fold, rng.uniform(0.05, 0.5), 30.01)[1][::5]
    elif shape == "diauxic":
        second = 1 + rng.uniform(0.5, 2) / (1 + np.exp(-0.5 * (hours - rng.uniform(17, 22))))
        values = logistic(1.6 * awake, fold / 2) * second
    else:
        bend = rng.uniform(0.5, 2.5)
        values = np.exp(np.minimum(awake, bend)) * (1 + np.maximum(awake - bend, 0))
    return hours, 0.1 * values


def counted(shape, rng):
    """10 to 30 noisy samples of a simulated batch, ending about when its growth does."""
    hours, values = simulated(shape, rng)
    last = np.argmax(values > 0.97 * values[-1])
    taken = np.linspace(0, last, rng.integers(10, 31)).astype(int)
    return hours[taken], values[taken] * rng.lognormal(0, rng.uniform(0.02, 0.15), taken.size)


def plateaus(shape, rng):
    """True and forecast times to 95 % of the final level, at each answer past half of it."""
    hours, values = (each[::3] for each in simulated(shape, rng))
    if values[-1] > 1.02 * values[-13]:  # still growing at the end
        return []
    reached = hours[np.argmax(values > 0.95 * values[-1])]
    said = followed(hours, values * rng.lognormal(0, 0.02, values.size))
    return [
        [reached - hour, *(growth.time_to_plateau or [np.nan] * 3)]
        for hour, value, before, growth in zip(hours[1:], values[1:], said, said[1:], strict=False)
        if growth is not before and growth.phase == "growth"
        if value > values[-1] / 2 and hour < reached
    ]


def rates(shape, rng, every):
    """True and estimated rates, at each answer of the growth phase."""
    hours, values = simulated(shape, rng)
    true = np.gradient(np.log(values), hours)[::every]
    said = followed(hours[::every], values[::every] * rng.lognormal(0, 0.02, true.size))
    answers = zip(true[1:], said, said[1:], strict=False)
    return [
        [rate, *new.rate] for rate, old, new in answers if new is not old and new.phase == "growth"
    ]
