"""The card and the graph of a spectral model, with one calibration for each analyte."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import onnx
from msgspec.structs import replace

from fermwatch.models.card import Q_RESIDUAL, Card, Check, Condition, Output
from fermwatch_device.samples import Floats
from fermwatch_export.export import verified
from fermwatch_export.graph import Graph
from fermwatch_export.spectra.calibration import Calibration
from fermwatch_export.spectra.dataset import Dataset, probe_inputs
from fermwatch_export.spectra.domain import REJECT
from fermwatch_export.spectra.findings import cautions, figures, provisional

FINGERPRINT_POINTS = 6
_ADVICE = (
    "Check the optics and the instrument's settings; if it persists, process samples must be added "
    "to the calibration"
)
CHECKS = (
    Check(
        "t2",
        1.0,
        "The spectrum is at the edge of what the model was trained on (T²)",
        REJECT,
        f"The spectrum is far beyond what the model was trained on (T²). {_ADVICE}",
    ),
    Check(
        Q_RESIDUAL,
        1.0,
        "The spectrum has features that the model has not seen (Q residual)",
        REJECT,
        f"The spectrum is unlike those that the model was trained on (Q residual). {_ADVICE}",
    ),
)


@dataclass(frozen=True)
class Analyte:
    calibration: Calibration
    data: Dataset


class Parameters(msgspec.Struct):
    fingerprints: list[int] = []  # of the training spectra, so that `validate` knows them again
    lab_values: dict[str, list[float]] = {}  # likewise, of each provisional output
    usual: dict[str, tuple[float, ...]] = {}  # each output's usual T² and Q, for `transfer`

    @classmethod
    def of(cls, card: Card) -> "Parameters":
        return msgspec.json.decode(card.parameters, type=cls)

    def encoded(self) -> msgspec.Raw:
        return msgspec.Raw(msgspec.json.encode(self))


def build(
    analytes: Sequence[Analyte], path: Path, simulated: bool, conditions: Sequence[Condition] = ()
) -> bytes:
    """The content of the model file."""
    datasets = [one.data for one in analytes]
    several = len(analytes) > 1
    checks, notes, readable = list[Check](), list[str](), list[str]()
    for one in analytes:
        name = one.data.output.name
        prefix = f"{name}: " if several else ""
        checks += [replace(check, output=name) if several else check for check in CHECKS]
        notes += [prefix + line for line in cautions(one.calibration, one.data)]
        readable += [prefix + line for line in _in_words(one)]
    seen = {mark for one in datasets for mark in fingerprints(one.training.spectra)}
    outputs = tuple(map(_output, analytes))
    lab_values = {
        output.name: np.unique(one.training.y).tolist()
        for output, one in zip(outputs, datasets, strict=True)
        if output.provisional
    }
    usual = {one.data.output.name: one.calibration.interval.usual for one in analytes}
    card = Card(
        family="spectra",
        method=analytes[0].calibration.method,
        data="simulated" if simulated else "measured",
        data_hash=datasets[0].digest,
        inputs=(datasets[0].spectral, *probe_inputs(datasets)),
        outputs=outputs,
        checks=tuple(checks),
        conditions=tuple(conditions),
        notes=tuple(notes),
        readable=tuple(readable),
        parameters=Parameters(sorted(seen), lab_values, usual).encoded(),
    )
    # Far from the others, as a spoiled spectrum is, Q is lost in rounding.
    x = datasets[0].training.x[analytes[0].calibration.counted]
    expected = np.hstack([one.calibration.predict(x) for one in analytes])
    graph = _join([one.calibration.graph() for one in analytes], x.shape[1])
    return verified(graph, card, x, expected[:, card_order(len(analytes))], path)


def fingerprints(spectra: Floats) -> list[int]:
    """A number for each spectrum, which most often survives saving the table anew."""
    step = -(-spectra.shape[1] // FINGERPRINT_POINTS)
    texts = (_listed(row[::step], 5) for row in spectra)
    return [zlib.crc32(text.encode()) for text in texts]


def card_order(analytes: int) -> list[int]:
    """Each analyte has five columns. A card wants all values and bounds first, then all checks."""
    columns = np.arange(5 * analytes).reshape(-1, 5)
    return [*columns[:, :3].flat, *columns[:, 3:].flat]


def _join(graphs: Sequence[onnx.ModelProto], width: int) -> onnx.ModelProto:
    if len(graphs) == 1:
        return graphs[0]
    graph = Graph(width)
    first, *others = (graph.include(one, graph.x) for one in graphs)
    return graph.finish(first.beside(*others).columns(card_order(len(graphs))))


def _output(analyte: Analyte) -> Output:
    calibration = analyte.calibration
    return replace(
        analyte.data.output,
        validation=figures(calibration),
        floor=calibration.training.floor,
        provisional=provisional(calibration),
    )


def _in_words(analyte: Analyte) -> Iterator[str]:
    blend, axis = analyte.calibration.nested.blend, np.array(analyte.data.spectral.axis)
    for name, member in blend.members.items():
        yield f"{blend.weights[name]:.0%} {name}"
        if member.selection and len(blend.members) == 1:
            chosen = member.selection.chosen
            yield f"Wavelengths: {_listed(axis[chosen[chosen < len(axis)]], 6)}"
    if blend.guide:
        yield f"Beyond the range it follows: {blend.guide.name}"
    if lone := blend.lone_mixture:
        mixture = lone[1]
        for number, (prior, mean) in enumerate(zip(mixture.priors, mixture.means, strict=True)):
            yield f"Gaussian {number + 1}, over the scores and then the target"
            yield from (f"  prior {prior:.3f}", f"  mean {_listed(mean)}")
            yield from (f"  covariance {_listed(row)}" for row in mixture.covariances[number])


def _listed(values: Floats, digits: int = 4) -> str:
    return " ".join(f"{value:.{digits}g}" for value in values)
