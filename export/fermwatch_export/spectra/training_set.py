"""What a calibration is fitted to, and which rows must be held out together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fermwatch_device.errors import InputError
from fermwatch_device.samples import Floats
from fermwatch_export.spectra import grouping
from fermwatch_export.spectra.folds import Integers, Mask, blocks, split
from fermwatch_export.spectra.layout import Layout

MIN_SAMPLES, MIN_POINTS, MIN_OUTSIDE_GROUP = 8, 5, 4
MAX_ROWS, MAX_VALUES = 20_000, 40_000_000
MANY_BATCHES = 15  # three to a fold
LEAST_BATCHES = 3  # that must be left once rescans have joined their first batch


@dataclass(frozen=True)
class TrainingSet:
    x: Floats  # spectra, then probe readings
    y: Floats
    layout: Layout
    groups: Integers  # rows with one label share a fold
    samples: int  # repeated scans count once
    batches: Sequence[str] | None = None  # each row's batch by name, if the user gave them
    one_run: bool = False  # then the groups are stretches of time
    rescanned: bool = False  # the same samples seem to lie in several batches
    other_groups: Integers | None = None  # then these keep the scans of each sample together

    @property
    def spectra(self) -> Floats:
        return self.x[:, : self.layout.points]

    @property
    def ends(self) -> tuple[float, float]:
        return float(self.y.min()), float(self.y.max())

    @property
    def floor(self) -> float | None:
        """A quantity whose lab values are never negative is taken to be an amount."""
        return 0.0 if self.y.min() >= 0 else None

    @property
    def has_batches(self) -> bool:
        """Whether there are several, and they are more than a name for each sample."""
        return 1 < len(set(self.batches or ())) < self.samples

    def groupings(self) -> "list[TrainingSet]":
        """Where it is unclear which rows belong together, each way to group them."""
        if self.other_groups is None or not _can_hold_out(self.other_groups):
            return [self]
        settled = replace(self, other_groups=None)
        return [settled, replace(settled, groups=self.other_groups)]

    def folds(self, seed: int) -> Mask:
        """Batches that follow each other are alike. Of many, neighbours are held out together."""
        groups_are_batches = self.has_batches and not self.rescanned
        if self.one_run or (groups_are_batches and len(np.unique(self.groups)) >= MANY_BATCHES):
            return blocks(self.groups)
        return split(self.groups, np.random.default_rng(seed))


def training_set(
    x: Floats,
    y: Floats,
    layout: Layout,
    batches: Sequence[str] | None = None,
    names: Sequence[str] | None = None,
) -> TrainingSet:
    """`names` are those of the samples, which repeated scans share."""
    spectra = x[:, : layout.points]
    scans = grouping.label_scans(names or [""] * len(y), spectra, y)
    single = TrainingSet(x, y, layout, scans, _count_samples(scans, y), batches)
    if batches and len(set(batches)) > 1:
        return _by_batch(single, batches)
    if batches or grouping.is_series(spectra, y, scans):
        return replace(single, groups=blocks(scans).argmax(0), one_run=True)
    values = grouping.sample_values(spectra, y)
    if grouping.has_rescans(scans, spectra, values):
        joined = grouping.join_equal_values(scans, values)
        return replace(single, groups=joined, samples=_count_samples(scans, values, rescanned=True))
    return single


def _by_batch(single: TrainingSet, batches: Sequence[str]) -> TrainingSet:
    """A rescan joins the batch of its first scan. If that leaves too few, samples are held out."""
    scans, y = single.groups, grouping.sample_values(single.spectra, single.y)
    groups = grouping.label_groups(batches, single.spectra)
    if not grouping.has_rescans(groups, single.spectra, y):
        return replace(single, groups=groups)
    joined = groups[grouping.first_with_value(y)]
    if len(np.unique(joined)) < LEAST_BATCHES:
        joined = grouping.first_with_value(y)
    samples = _count_samples(scans, y, rescanned=True)
    return replace(single, groups=groups, samples=samples, rescanned=True, other_groups=joined)


def check(training: TrainingSet) -> None:
    """Raises InputError unless a calibration can be fitted and validated."""
    spectra, y = training.spectra, training.y
    rows, points = spectra.shape
    if rows < MIN_SAMPLES:
        raise InputError(f"{rows} usable samples are too few: a calibration needs {MIN_SAMPLES}")
    if points < MIN_POINTS:
        raise InputError(f"a spectrum needs at least {MIN_POINTS} points, not {points}")
    if rows > MAX_ROWS or spectra.size > MAX_VALUES:
        raise InputError(
            f"{rows} spectra of {points} points are too many: the limits are {MAX_ROWS} spectra "
            f"and {MAX_VALUES} values"
        )
    if len(np.unique(y)) == 1:
        raise InputError("the target is the same in every sample")
    if (spectra == spectra[:, :1]).all(1).any():
        raise InputError("a spectrum is flat")
    if (distinct := len({hash(spectrum.tobytes()) for spectrum in spectra})) < MIN_SAMPLES:
        raise InputError(f"only {distinct} spectra differ; the others are copies")
    if (np.ptp(training.x[:, points:], axis=0) == 0).any():
        raise InputError("an input is the same in every sample: state its range with --valid")
    if not _can_hold_out(training.groups):
        raise InputError(
            f"the groups are too few or too small to hold one out: at least {MIN_OUTSIDE_GROUP} "
            "samples must lie outside the largest. A copy of a spectrum is in its original's group"
        )


def _can_hold_out(groups: Integers) -> bool:
    return bool(len(groups) - np.bincount(groups).max() >= MIN_OUTSIDE_GROUP)


def _count_samples(scans: Integers, y: Floats, rescanned: bool = False) -> int:
    """Names may start afresh in each batch, and then the lab value tells the samples apart."""
    pairs = zip(scans.tolist(), y.tolist(), strict=True)
    return len({y if rescanned and grouping.is_precise(y) else (scan, y) for scan, y in pairs})
