"""One regression on pre-treated spectra. A calibration is a weighted mean of these."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np
from scipy.sparse import csr_array

from fermwatch_device.samples import Floats
from fermwatch_export.graph import Tensor
from fermwatch_export.spectra.cars import Selection
from fermwatch_export.spectra.gmr import Mixture, mixtures_graph
from fermwatch_export.spectra.gp import Process, bumps_graph
from fermwatch_export.spectra.pretreatment import Preparation


class Curve(Protocol):
    """A non-linear function of a few scores."""

    def predict(self, z: Floats) -> Floats: ...


class Name(NamedTuple):
    """Candidates that differ only in `size` compete for one place in a blend."""

    regressor: str
    pretreatment: str
    size: str = ""

    def __str__(self) -> str:
        return ", ".join(filter(None, self))


class Latent(NamedTuple):
    """What it takes to work out a PLS member's scores and loadings again."""

    filter: csr_array
    components: int


@dataclass(frozen=True, eq=False)
class Member:
    """Filter, selection and projection are all linear, and are folded into `weights`."""

    preparation: Preparation
    weights: Floats  # a column for each score; with no curve, the one score is the prediction
    offset: Floats
    curve: Curve | None = None
    selection: Selection | None = None
    latent: Latent | None = None

    def scores(self, prepared: Floats) -> Floats:
        predicted: Floats = prepared @ self.weights + self.offset
        return predicted


def predict_each(members: Iterable[Member], x: Floats) -> Floats:
    """A column for each member."""
    prepared = cache(lambda preparation: preparation(x))
    columns = []
    for member in members:
        z = member.scores(prepared(member.preparation))
        columns.append(member.curve.predict(z) if member.curve else z[:, 0])
    return np.column_stack(columns)


class Scores:
    """The scores of several members in a graph. Those with one preparation share a product."""

    def __init__(self, members: Iterable[Member], x: Tensor) -> None:
        sharing = defaultdict(list)
        for member in dict.fromkeys(members):
            sharing[member.preparation, _is_sparse(member.weights)].append(member)
        binned = next(iter(sharing))[0].binning.graph(x)
        prepared = cache(lambda preparation: preparation.graph(x, binned))
        self.parts: dict[Tensor, list[Member]] = {}
        for (preparation, sparse), group in sharing.items():
            source, weights = prepared(preparation), np.hstack([one.weights for one in group])
            if sparse:
                used = np.flatnonzero(weights.any(1))
                source, weights = source.columns(used), weights[used]
            self.parts[source.affine(weights, np.hstack([one.offset for one in group]))] = group
        first, *others = self.parts
        self.all = first.beside(*others)
        order = [member for group in self.parts.values() for member in group]
        ends = np.cumsum([len(member.offset) for member in order])
        self.width = int(ends[-1])
        self.columns = dict(zip(order, np.split(np.arange(self.width), ends[:-1]), strict=True))

    def of(self, member: Member) -> Tensor:
        """One member's scores. Linear steps that follow fold into their product."""
        part, group = next(item for item in self.parts.items() if member in item[1])
        own = np.concatenate([[one is member] * len(one.offset) for one in group])
        return part if len(group) == 1 else part.affine(np.eye(len(own))[:, own])


def _is_sparse(weights: Floats) -> bool:
    """As CARS leaves them."""
    return bool(0 < weights.any(1).sum() < len(weights) / 4)


def each_graph(members: Sequence[Member], scores: Scores) -> Tensor:
    """A column for each member. Curves of one kind share their nodes."""
    mixtures: dict[int, dict[Member, Mixture]] = defaultdict(dict)  # by the number of Gaussians
    processes: dict[int, dict[Member, Process]] = defaultdict(dict)  # by the number of scores
    linear, offsets = np.zeros((scores.width, len(members))), np.zeros(len(members))
    for place, member in enumerate(members):
        if isinstance(member.curve, Mixture):
            mixtures[len(member.curve.priors)][member] = member.curve
            continue
        linear[scores.columns[member][-1], place] = 1
        if isinstance(member.curve, Process):
            processes[len(member.offset)][member] = member.curve
            offsets[place] = member.curve.intercept
        else:
            assert member.curve is None, "this curve cannot be exported"
    curved, owners = [], list[Member]()
    for mixed in mixtures.values():
        z = scores.all.columns(np.concatenate([scores.columns[member] for member in mixed]))
        curved.append(mixtures_graph(list(mixed.values()), z)[0])
        owners += mixed
    for alike in processes.values():
        picks = np.array([scores.columns[member][:-1] for member in alike])
        curved.append(bumps_graph(list(alike.values()), scores.all, picks))
        owners += alike
    places = np.eye(len(members))[[members.index(owner) for owner in owners]]
    return scores.all.beside(*curved).affine(np.vstack([linear, places]), offsets)
