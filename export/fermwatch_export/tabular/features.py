"""Inputs on a common scale: a number from 0 to 1 over its range, a category as one-hot columns."""

from collections.abc import Sequence

import numpy as np

from fermwatch.models.card import Number
from fermwatch_device.samples import Floats
from fermwatch_export.graph import Tensor
from fermwatch_export.tabular.experiment import Factor


class Features:
    def __init__(self, inputs: Sequence[Factor]) -> None:
        columns: list[tuple[int, float, float, bool]] = []
        for index, factor in enumerate(inputs):
            if isinstance(factor, Number):
                columns.append((index, factor.low, factor.high - factor.low, True))
            else:
                columns += [(index, code, 1, False) for code in range(len(factor.categories))]
        source, self.origin, self.span, self.numeric = map(np.array, zip(*columns, strict=True))
        self.weights = np.eye(len(inputs))[:, source] / self.span

    def __call__(self, x: Floats) -> Floats:
        shifted: Floats = x @ self.weights - self.origin / self.span
        shifted[:, ~self.numeric] = shifted[:, ~self.numeric] == 0
        return shifted

    def trace(self, x: Tensor) -> Tensor:
        shifted = x.affine(self.weights, -self.origin / self.span)
        if self.numeric.all():
            return shifted
        matches = shifted.op("Equal", 0.0).cast(np.float64)
        chosen = x.graph.constant(self.numeric, np.bool_).op("Where", shifted, matches)
        return Tensor(x.graph, chosen.name, np.float64)
