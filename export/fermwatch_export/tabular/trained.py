"""A fitted table model of any family, with what it predicted for the rows that it had not seen."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fermwatch_device.samples import Floats
from fermwatch_export.graph import Tensor
from fermwatch_export.spectra.folds import Mask
from fermwatch_export.tabular.experiment import Experiment
from fermwatch_export.tabular.intervals import TableInterval, bounds, fit_table_interval


@dataclass(frozen=True, eq=False, kw_only=True)
class Trained:
    experiment: Experiment
    family: str
    method: str
    predict: Callable[[Floats], Floats]  # from `x`, a column an output
    trace: Callable[[Tensor, Tensor], Tensor]  # the same in a graph, from `x` or its features
    folds: Mask  # the rows that each round of validation held out
    held_out: Floats  # what was predicted for them then; NaN for any other row
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()  # why it is provisional, whatever its figures
    readable: tuple[str, ...] = ()
    parameters: bytes = b"{}"

    def method_of(self, output: int) -> str:
        """Where the outputs differ in it, `method` lists each one's."""
        methods = self.method.split(", ")
        return methods[output] if len(methods) == len(self.experiment.outputs) else self.method

    @cached_property
    def bounds(self) -> Floats:
        """The least and the most of each output, a row each."""
        pairs = zip(self.experiment.y.T, self.experiment.outputs, strict=True)
        return np.transpose([bounds(measured, output.unit) for measured, output in pairs])

    @cached_property
    def tested(self) -> tuple[Floats, Floats]:
        """Measured and predicted, for the rows that were held out."""
        rows = self.folds.any(axis=0)
        return self.experiment.y[rows], self.held_out[rows].clip(*self.bounds)

    @cached_property
    def intervals(self) -> list[TableInterval]:
        conditions = len(np.unique(self.experiment.conditions[self.folds.any(axis=0)]))
        measured, predicted = self.tested
        return [
            fit_table_interval(measured[:, i], predicted[:, i], conditions, low, high)
            for i, (low, high) in enumerate(self.bounds.T)
        ]
