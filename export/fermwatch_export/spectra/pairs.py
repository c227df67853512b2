"""The samples that two instruments have both measured."""

from collections import defaultdict

import numpy as np

from fermwatch.models.alignment import Mismatch
from fermwatch.models.runner import Model
from fermwatch_device.errors import InputError
from fermwatch_device.files import Table
from fermwatch_device.samples import Floats
from fermwatch_export.spectra.domain import REJECT
from fermwatch_export.spectra.grouping import label_scans
from fermwatch_export.spectra.rows import sift, spectra_of, spectrum_faults
from fermwatch_export.spectra.transfer import run_by_analyte

MIN_PAIRS, MAX_PAIRS = 5, 200


def pair(model: Model, first: Table, second: Table) -> tuple[Floats, Floats, list[str]]:
    """The spectra of the samples that both tables name, on the model's axis, and what was not."""
    numbered = [
        table.sample == [str(i + 1) for i in range(len(table))] for table in (first, second)
    ]
    if all(numbered) and len(first) != len(second):
        cause = (
            f"it has {len(second)} spectra and {first.path} {len(first)}: name them in an id column"
        )
        raise InputError(cause, second.path)
    (ours, notes), (theirs, more) = _by_sample(model, first), _by_sample(model, second)
    notes += more
    if alone := sorted(ours.keys() ^ theirs.keys()):
        notes.append(f"Left out {len(alone)} measured on one instrument only: {', '.join(alone)}")
    both = [name for name in ours if name in theirs]
    old, new = (np.array([spectra[name] for name in both]) for spectra in (ours, theirs))
    # Scans under names of their own would vouch for each other when one is left out.
    labels = label_scans(both, old, np.zeros(len(both))) if both else np.zeros(0, int)
    samples = np.unique(labels)
    if not MIN_PAIRS <= len(samples) <= MAX_PAIRS:
        cause = f"{len(samples)} of its samples are named in {first.path} too; "
        raise InputError(f"{cause}a transfer takes {MIN_PAIRS} to {MAX_PAIRS}", second.path)
    if np.array_equal(old, new):
        raise InputError(f"it holds the very spectra of {first.path}", second.path)
    old_distances, new_distances = (
        run_by_analyte(model, x)[..., 3:].max((1, 2)) for x in (old, new)
    )
    if rejected := ", ".join(np.array(both)[~(old_distances <= REJECT)]):
        cause = f"the model rejects {rejected}. Are these the first instrument's spectra?"
        raise InputError(cause, first.path)
    if np.median(old_distances) > 1 >= np.median(new_distances):
        cause = f"the model finds these spectra unusual, and those of {second.path} not"
        raise InputError(f"{cause}. Name the table of the model's own instrument first", first.path)
    old, new = (np.array([x[labels == label].mean(0) for label in samples]) for x in (old, new))
    return old, new, notes


def _by_sample(model: Model, table: Table) -> tuple[dict[str, Floats], list[str]]:
    """Repeated scans are averaged."""
    assert model.align
    spectra, axis = spectra_of(table)
    try:
        x = model.align(spectra, axis, table.y_unit)
    except Mismatch as error:
        raise InputError(str(error), table.path) from None
    usable, notes = sift(table, spectrum_faults(x))
    scans = defaultdict(list)
    for row in usable:
        scans[table.sample[row]].append(x[row])
    means = {name: np.mean(rows, axis=0) for name, rows in scans.items()}
    return means, [f"{table.path}: {note}" for note in notes]
