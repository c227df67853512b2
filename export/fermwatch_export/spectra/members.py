"""One regression on pre-treated spectra. A calibration is a weighted mean of these."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np

from fermwatch_device.samples import Floats
from fermwatch_export.graph import Tensor
from fermwatch_export.spectra.cars import Selection
from fermwatch_export.spectra.gmr import Mixture
from fermwatch_export.spectra.pretreatment import Scatter

DISAGREEMENT = 2.0  # members share part of their error, so their spread understates it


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


Weights = dict[Name, float]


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

    def scores_graph(self, corrected: Tensor) -> Tensor:
        used = np.flatnonzero(self.weights.any(1))
        if 0 < len(used) < len(self.weights) / 4:  # as CARS leaves it
            return corrected.op("Gather", used, axis=1).affine(self.weights[used], self.offset)
        return corrected.affine(self.weights, self.offset)


@dataclass(frozen=True)
class Blend:
    members: dict[Name, Member]
    weights: Weights

    @property
    def lone_mixture(self) -> tuple[Member, Mixture] | None:
        first, *others = self.members.values()
        return (first, first.curve) if isinstance(first.curve, Mixture) and not others else None

    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        """Values, and the doubt about each: a lone GMR's variance, or that between the members."""
        if lone := self.lone_mixture:
            member, mixture = lone
            return mixture.moments(member.scores(member.scatter(x)))
        each = predict_each(self.members.values(), x)
        weights = np.array([self.weights[name] for name in self.members])
        values = each @ weights
        return values, DISAGREEMENT * (each - values[:, None]) ** 2 @ weights

    def graph(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        scatters = {member.scatter.kind: member.scatter for member in self.members.values()}
        corrected = {kind: scatter.graph(x) for kind, scatter in scatters.items()}
        columns = []
        for member in self.members.values():
            z = member.scores_graph(corrected[member.scatter.kind])
            if lone := self.lone_mixture:
                return lone[1].moments_graph(z)
            columns.append(member.curve.graph(z) if member.curve else z)
        if len(columns) == 1:
            return columns[0], None
        each = columns[0].op("Concat", *columns[1:], axis=1)
        weights = np.array([[self.weights[name]] for name in self.members])
        value = each @ weights
        apart = each - value
        return value, (apart * apart) @ (DISAGREEMENT * weights)


def predict_each(members: Iterable[Member], x: Floats) -> Floats:
    """A column for each member."""
    corrected = cache(lambda scatter: scatter(x))
    columns = []
    for member in members:
        z = member.scores(corrected(member.scatter))
        columns.append(member.curve.predict(z) if member.curve else z[:, 0])
    return np.column_stack(columns)
