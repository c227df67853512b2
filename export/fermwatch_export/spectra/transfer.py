"""Moves a model file to a second instrument, by putting a correction in front of its graph."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from msgspec.structs import replace
from scipy.special import stdtrit

from fermwatch.models.card import FORMAT, Card, Number
from fermwatch.models.runner import Model
from fermwatch_device.errors import InputError
from fermwatch_device.samples import Floats
from fermwatch_export.export import export
from fermwatch_export.graph import Graph, Tensor
from fermwatch_export.spectra.intervals import (
    USUAL_SHARE,
    growth,
    growth_graph,
    past_limits,
    past_limits_graph,
)
from fermwatch_export.spectra.limits import warning_limit
from fermwatch_export.spectra.model_file import Parameters, card_order
from fermwatch_export.spectra.standardising import standardise
from fermwatch_export.spectra.statistics import rmse

MAX_GAP = 0.5  # between the instruments, as a share of the deviation of the samples' values
KEPT_FIGURES = ("samples", "groups", "lowest", "highest")  # the rest held for the first instrument


@dataclass(frozen=True)
class Widening:
    """One analyte's intervals grow by the instruments' remaining disagreement, as do its limits.

    That disagreement also raises T² and Q, and must not count twice. So what the source adds to
    an interval past its usual T² and Q, and past its warning limits, moves out to the new ones.
    """

    gap: float
    margin: float
    limits: Floats  # of T² and Q, as multiples of the source's
    span: float
    usual: Floats  # T² and Q, in the source
    new_usual: Floats

    def __call__(self, y: Floats) -> Floats:
        """From the analyte's five columns."""
        value, distances = y[:, 0], y[:, 3:]
        near = np.abs((y[:, 2] - value) ** 2 - past_limits(distances, self.span))
        near *= growth(distances, self.new_usual) / growth(distances, self.usual)
        half = np.sqrt(near + past_limits(distances / self.limits, self.span) + self.margin**2)
        return np.column_stack([value, value - half, value + half, distances / self.limits])

    def graph(self, y: Tensor) -> Tensor:
        half, distances = y.affine([[-1], [0], [1], [0], [0]]), y.columns([3, 4])
        near = (half.squared() - past_limits_graph(distances, self.span)).op("Abs")
        near *= growth_graph(distances, self.new_usual) / growth_graph(distances, self.usual)
        far = past_limits_graph(distances / self.limits, self.span)
        half = (near + far.affine([[1]], self.margin**2)).op("Sqrt")
        kept = np.diag(np.r_[0, 0, 0, 1 / self.limits])
        kept[0, :3] = 1
        return half.affine_onto([[0, -1, 1, 0, 0]], y.affine(kept))


def transfer(
    model: Model, source: onnx.ModelProto, first: Floats, second: Floats, path: Path
) -> Model:
    card, points = model.card, first.shape[1]
    errors = [output.validation["rmse"] for output in card.outputs]
    correction, held_out = standardise(
        first, second, lambda x: run_by_analyte(model, x)[..., 0] / errors
    )
    before, after = run_by_analyte(model, first), run_by_analyte(model, held_out)
    widenings = [_widening(card, i, before[:, i], after[:, i]) for i in range(len(errors))]
    order = card_order(len(widenings))

    graph = Graph(points + len(model.scalar_inputs))
    corrected = correction.graph(graph.x.columns(np.arange(points)))
    if model.scalar_inputs:
        corrected = corrected.beside(graph.x.columns(np.arange(points, graph.width)))
    y, columns = graph.include(source, corrected), np.argsort(order).reshape(-1, 5)
    head, *tail = (one.graph(y.columns(own)) for one, own in zip(widenings, columns, strict=True))
    moved = graph.finish(head.beside(*tail).columns(order))
    unwidened = run_by_analyte(model, correction(second))
    expected = np.hstack([one(unwidened[:, i]) for i, one in enumerate(widenings)])[:, order]

    digest = hashlib.sha256(card.data_hash.encode() + first.tobytes() + second.tobytes())
    origin = f"Transferred from {model.source} with {len(first)} samples, by {correction}."
    card = _widened(replace(card, data_hash=digest.hexdigest()), widenings, origin)
    return export(moved, card, _with_probes(model, second), expected, path)


def _widened(card: Card, widenings: Sequence[Widening], note: str) -> Card:
    outputs, parameters = [], Parameters.of(card)
    for output, one in zip(card.outputs, widenings, strict=True):
        figures = {name: value for name, value in output.validation.items() if name in KEPT_FIGURES}
        error = float(np.hypot(output.validation["rmse"], one.gap))
        outputs.append(
            replace(output, validation=figures | {"rmse": error, "transfer_rmse": one.gap})
        )
        if output.name in parameters.usual:
            parameters.usual[output.name] = tuple((one.new_usual / one.limits).tolist())
        note += (
            f" For {output.name}, the instruments still differ by {one.gap:.3g}, which the error "
            f"and the intervals include. The limits of T² and Q are {one.limits[0]:.1f} and "
            f"{one.limits[1]:.1f} times as wide."
        )
    return replace(
        card,
        format=FORMAT,
        outputs=tuple(outputs),
        notes=(*card.notes, f"{note} Validate it against the lab."),
        parameters=parameters.encoded(),
    )


def _widening(card: Card, index: int, before: Floats, after: Floats) -> Widening:
    output = card.outputs[index]
    gap = rmse(after[:, 0] - before[:, 0])
    if not gap < MAX_GAP * before[:, 0].std(ddof=1):
        raise InputError(
            f"after correction the instruments still differ by {gap:.3g} in {output.name}, "
            "too much beside the samples' spread. Check that the names pair the same samples, "
            "which span the range"
        )
    shifts = np.abs(after[:, 3:] - before[:, 3:])
    usual = new_usual = np.ones(2)  # an older model's interval has no such term to move
    if stated := Parameters.of(card).usual.get(output.name):
        usual = np.array(stated)
        new_usual = usual + np.quantile(shifts, USUAL_SHARE, axis=0)
    return Widening(
        gap=gap,
        margin=gap * stdtrit(len(before) - 1, 0.975),
        limits=1 + np.apply_along_axis(warning_limit, 0, shifts),
        span=output.validation["highest"] - output.validation["lowest"],
        usual=usual,
        new_usual=new_usual,
    )


def run_by_analyte(model: Model, spectra: Floats) -> Floats:
    """By row and by analyte: value, lower and upper bound, T² and Q."""
    columns = np.argsort(card_order(len(model.card.outputs))).reshape(-1, 5)
    return model.run(_with_probes(model, spectra))[:, columns]


def _with_probes(model: Model, spectra: Floats) -> Floats:
    """Only the instruments are compared, so both get the middle of each probe's range."""
    middles = [(one.low + one.high) / 2 for one in model.scalar_inputs if isinstance(one, Number)]
    return np.ascontiguousarray(np.hstack([spectra, np.tile(middles, (len(spectra), 1))]))
