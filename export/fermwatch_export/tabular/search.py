"""The best conditions for a model, by trying every point of a grid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from fermwatch.models.card import Category, Number
from fermwatch.models.runner import Model
from fermwatch_device.errors import InputError
from fermwatch_device.samples import Floats

MAX_POINTS, USUAL_POINTS, USUAL_STEPS = 1_000_000, 20_000, 40
CHUNK = 1024  # rows in a run of the graph
RESOLUTION = 50  # trade-offs closer than this share of a goal's range count as one
MAX_FRONT = 500


@dataclass(frozen=True)
class GridPoint:
    inputs: dict[str, float | str]
    outputs: dict[str, dict[str, float]]  # value, lower and upper
    extrapolated: bool
    reason: str | None


@dataclass(frozen=True)
class Optimum:
    points: int
    best: dict[str, GridPoint]  # for each goal
    trade_offs: list[GridPoint]  # no goal can gain but at another's cost; the most even comes first


def search(
    model: Model, goals: Mapping[str, int], given: Mapping[str, Floats], show: int = 8
) -> Optimum:
    """A goal is 1 to maximise, -1 to minimise. Inputs with no `given` values span their range."""
    names = [output.name for output in model.card.outputs]
    axes = _axes(model.scalar_inputs, given)
    count = prod(map(len, axes))
    if count > MAX_POINTS:
        raise InputError(f"the grid has over {MAX_POINTS:,} points: hold an input with --fix")

    def points(numbers: np.ndarray) -> Floats:
        indices = np.unravel_index(numbers, [len(axis) for axis in axes])
        return np.column_stack([axis[index] for axis, index in zip(axes, indices, strict=True)])

    columns = [3 * names.index(goal) for goal in goals]
    chunks = np.array_split(np.arange(count), -(-count // CHUNK))
    merit = np.vstack([model.run(points(chunk))[:, columns] for chunk in chunks])
    merit *= list(goals.values())
    if not np.isfinite(merit).all():
        raise InputError("the model gives no numbers this far outside its range")
    merit = (merit - merit.min(axis=0)) / np.maximum(np.ptp(merit, axis=0), 1e-300)

    front = _front(merit) if len(goals) > 1 else np.array([], int)
    front = front[np.argsort(-merit[front].min(axis=1), kind="stable")]
    front = front[spread_out(merit[front], show)]
    best = [_grid_point(model, x) for x in points(merit.argmax(axis=0))]
    trade_offs = [_grid_point(model, x) for x in points(front)]
    return Optimum(count, dict(zip(goals, best, strict=True)), trade_offs)


def spread_out(points: Floats, count: int) -> list[int]:
    """From the first point on, always the one farthest from those already taken."""
    if len(points) <= count:
        return list(range(len(points)))
    taken, distances = [0], np.full(len(points), np.inf)
    while len(taken) < count:
        distances = np.minimum(distances, ((points - points[taken[-1]]) ** 2).sum(axis=1))
        taken.append(int(distances.argmax()))
    return taken


def _axes(inputs: Sequence[Number | Category], given: Mapping[str, Floats]) -> list[Floats]:
    axes = {f.name: np.arange(float(len(f.categories))) for f in inputs if isinstance(f, Category)}
    axes |= given
    free = [f for f in inputs if isinstance(f, Number) and f.name not in axes]
    room = USUAL_POINTS / prod(map(len, axes.values()))
    steps = int(np.clip(room ** (1 / max(len(free), 1)) - 1, 2, USUAL_STEPS))
    axes |= {f.name: _round_steps(f.low, f.high, steps) for f in free}
    return [axes[f.name] for f in inputs]


def _round_steps(low: float, high: float, most: int) -> Floats:
    """Both ends, and between them values that one could set in a lab."""
    sizes = np.array([1, 2, 2.5, 5, 10]) * 10 ** np.floor(np.log10((high - low) / most))
    step = sizes[sizes >= (high - low) / most * (1 - 1e-9)][0]
    inner = np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step
    return np.unique([low, *tidy(inner).clip(low, high), high])


def tidy(values: Floats) -> Floats:
    """0.3 for 0.30000000000000004, which would lie outside a range that ends at 0.3."""
    return np.array([float(f"{value:.12g}") for value in values])


def _front(merit: Floats) -> np.ndarray:
    """Points that no other beats on every goal. The best of those left is always such a point."""
    cells = (merit * RESOLUTION).astype(np.int8)
    left, front = np.lexsort((-merit.sum(axis=1), -cells.sum(axis=1))), list[int]()
    while len(left) and len(front) < MAX_FRONT:
        front.append(left[0])
        left = left[(cells[left] > cells[left[0]]).any(axis=1)]
    return np.array(front)


def _grid_point(model: Model, x: Floats) -> GridPoint:
    row, inputs = model.run(x[None])[0].tolist(), model.scalar_inputs
    values = {
        f.name: f.categories[int(value)] if isinstance(f, Category) else value
        for f, value in zip(inputs, x.tolist(), strict=True)
    }
    outputs = {
        output.name: dict(zip(("value", "lower", "upper"), row[3 * i : 3 * i + 3], strict=True))
        for i, output in enumerate(model.card.outputs)
    }
    found = model.predict_inputs(list(values.values()))[0]
    return GridPoint(values, outputs, found.is_suspect, found.reason if found.is_suspect else None)
