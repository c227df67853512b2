"""One regression on pre-treated spectra. A calibration is a weighted mean of these."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np

from fermwatch_device.samples import Floats
from fermwatch_export.graph import Tensor
from fermwatch_export.spectra.cars import Selection
from fermwatch_export.spectra.pretreatment import Scatter


class Curve(Protocol):
    """A non-linear function of a few scores."""

    def predict(self, z: Floats) -> Floats: ...
    def graph(self, z: Tensor) -> Tensor: ...


class Name(NamedTuple):
    """Candidates that differ only in `size` compete for one place in a blend."""

    regressor: str
    pretreatment: str
    size: str = ""

    def __str__(self) -> str:
        return ", ".join(filter(None, self))


@dataclass(frozen=True, eq=False)
class Member:
    """Filter, selection and projection are all linear, and are folded into `weights`."""

    scatter: Scatter
    weights: Floats  # a column for each score; with no curve, the one score is the prediction
    offset: Floats
    curve: Curve | None = None
    selection: Selection | None = None

    def scores(self, corrected: Floats) -> Floats:
        return corrected @ self.weights + self.offset


def predict_each(members: Iterable[Member], x: Floats) -> Floats:
    """A column for each member."""
    corrected = cache(lambda scatter: scatter(x))
    columns = []
    for member in members:
        z = member.scores(corrected(member.scatter))
        columns.append(member.curve.predict(z) if member.curve else z[:, 0])
    return np.column_stack(columns)
