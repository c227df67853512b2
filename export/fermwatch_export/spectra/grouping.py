"""Finds the rows that would vouch for each other in a validation: rescans, and neighbours."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial.distance import cdist

from fermwatch_device.samples import Floats
from fermwatch_export.spectra.folds import Integers
from fermwatch_export.spectra.pca import principal_axes

LEAST_SAMPLES = 8  # for a pattern among them to mean anything
REPEAT = 0.05  # of the spectra's deviation: two scans of one sample differ by less
ROWS_TRIED = 100  # in the search for rescans
RESCANNED = 0.2  # of the rows: if more have a twin in another group, that is no chance
MOST_SCANS = 12  # of one sample, that can be found by their spectra alone
APART = 4  # times as far as a sample's own scans, at least, lie those of all other samples
LAB_SCATTER = 0.25  # of the lab values' deviation: two analyses of one sample differ by less
# Von Neumann's ratio is 1 for samples in random order, and near 0 for a smooth series.
SMOOTH_TARGET, SMOOTH_SPECTRA = 0.15, 0.45
SERIES_COMPONENTS = 4


def label_scans(names: Sequence[str], x: Floats, y: Floats) -> Integers:
    """A label for each sample. Scans often have no name, or one each, so a row that repeats the
    lab value before it with much the same spectrum counts as that sample too.
    """
    labels, near = label_groups(names, x), REPEAT * np.linalg.norm(x.std(0))
    for row in np.flatnonzero(y[1:] == y[:-1]):
        if np.linalg.norm(x[row + 1] - x[row]) < near:
            labels[labels == labels[row + 1]] = labels[row]
    return labels


def label_groups(names: Sequence[str], x: Floats) -> Integers:
    """Rows of one name share a label. A row that is a copy of an earlier one takes that one's."""
    named: dict[str | int, int] = {}
    seen: dict[int, int] = {}
    labels = [named.setdefault(name or row, row) for row, name in enumerate(names)]
    return np.array(
        [seen.setdefault(hash(x[row].tobytes()), label) for row, label in enumerate(labels)]
    )


def sample_values(spectra: Floats, y: Floats) -> Floats:
    """The lab values, with those of one sample made equal where it was analysed with each scan.

    Its scans then show as a tight cluster of spectra. Some rows of any table lie close together by
    chance, so clusters count only if most rows are in one.
    """
    tried = _rows_tried(len(y))
    if np.mean([len(rows) > 1 for rows in _clusters(spectra, y, tried)]) <= 1 / 2:
        return y
    values = y.copy()
    for row, cluster in enumerate(_clusters(spectra, y, np.arange(len(y)))):
        values[row] = values[cluster.min()]
    return values


def _clusters(spectra: Floats, y: Floats, rows: Integers) -> Iterator[Integers]:
    """Each row with its nearest neighbours, if they stand apart and have about its lab value."""
    centred, scatter = spectra - spectra.mean(0), LAB_SCATTER * y.std()
    squares = np.einsum("ij,ij->i", centred, centred)
    for part in np.array_split(rows, -(-len(rows) // ROWS_TRIED)):
        squared_distances = squares[part, None] + squares - 2 * centred[part] @ centred.T
        for row, squared in zip(part, squared_distances.clip(0), strict=True):
            squared[row] = np.inf
            nearest = squared.argsort()[: min(MOST_SCANS, len(y) - 1)]
            gaps = np.flatnonzero(squared[nearest[1:]] > APART**2 * squared[nearest[:-1]])
            near = nearest[: gaps.max(initial=-1) + 1]
            yield np.append(near[abs(y[near] - y[row]) < scatter], row)


def _rows_tried(count: int) -> Integers:
    return np.arange(0, count, -(-count // ROWS_TRIED))


def has_rescans(groups: Integers, spectra: Floats, y: Floats) -> bool:
    """Whether samples seem to have been scanned again, as part of another group.

    A rescan has a twin: of the other groups' spectra, the most alike has the very same lab value.
    The twins must have many values, since every batch may start at zero.
    """
    tried = _rows_tried(len(y))
    distances = cdist(spectra[tried], spectra)
    distances[groups[tried, None] == groups] = np.inf
    twinned = (y[distances.argmin(1)] == y[tried]) & np.isfinite(distances.min(1))
    return bool(twinned.mean() > RESCANNED and len(np.unique(y[tried[twinned]])) >= LEAST_SAMPLES)


def join_equal_values(scans: Integers, y: Floats) -> Integers:
    """The labels, with those of samples that share a lab value made one."""
    labels = scans.copy()
    for value in np.unique(y):
        joined = labels[y == value]
        labels[np.isin(labels, joined)] = joined[0]
    return labels


def first_with_value(y: Floats) -> Integers:
    """For each row, the first row that has its lab value."""
    _, first, which = np.unique(y, return_index=True, return_inverse=True)
    rows: Integers = first[which]
    return rows


def is_precise(value: float) -> bool:
    """Three digits or more. Different samples may be made up to one round value."""
    return float(f"{value:.2g}") != value


def is_series(spectra: Floats, y: Floats, scans: Integers) -> bool:
    """Whether the rows follow each other as the samples of one run do.

    The lab values of a sorted table are smooth too. In a run, so is a part of the spectra that
    the lab values do not explain.
    """
    first = np.unique(scans, return_index=True)[1]
    spectra, y = spectra[first], y[first]
    if len(y) < LEAST_SAMPLES or np.ptp(y) == 0 or _von_neumann(y) > SMOOTH_TARGET:
        return False
    curve = np.linalg.qr(np.vander((y - y.mean()) / y.std(), 3)).Q
    rest = spectra - curve @ (curve.T @ spectra)
    scores = rest @ principal_axes(rest, SERIES_COMPONENTS)[0]
    return bool(_von_neumann(scores).min() < SMOOTH_SPECTRA)


def _von_neumann(series: Floats) -> Floats:
    ratios: Floats = np.mean(np.diff(series, axis=0) ** 2, axis=0) / (2 * series.var(0) + 1e-300)
    return ratios
