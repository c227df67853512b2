"""What a fuzzy model's card keeps, so that its rules can be edited without the training table."""

from typing import Self

import numpy as np
from msgspec import Struct

from fermwatch_device.samples import Floats
from fermwatch_export.fis.sugeno import Bells, Counts, Sugeno
from fermwatch_export.spectra.folds import Mask
from fermwatch_export.tabular.experiment import Experiment


class Stored(Struct, frozen=True):
    counts: Counts
    centres: list[float]
    widths: list[float]
    slopes: list[float]
    consequents: list[list[float]]
    x: list[list[float]]
    measured: list[float]
    held_out: list[float]
    fold: list[int]
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls, system: Sugeno, data: Experiment, folds: Mask, held_out: Floats, notes: tuple[str, ...]
    ) -> Self:
        bells = system.bells
        return cls(
            counts=bells.counts,
            centres=bells.centres.tolist(),
            widths=bells.widths.tolist(),
            slopes=bells.slopes.tolist(),
            consequents=system.consequents.tolist(),
            x=data.x.tolist(),
            measured=data.y[:, 0].tolist(),
            held_out=held_out[:, 0].tolist(),
            fold=folds.argmax(axis=0).tolist(),
            notes=notes,
        )

    @property
    def system(self) -> Sugeno:
        bells = Bells(self.counts, *map(np.array, (self.centres, self.widths, self.slopes)))
        return Sugeno(bells, np.array(self.consequents))
