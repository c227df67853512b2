"""A weighted mean of members, with what corrects it beyond the range."""

from dataclasses import dataclass

import numpy as np

from fermwatch_device.samples import Floats
from fermwatch_export.graph import Tensor
from fermwatch_export.spectra.extrapolation import Guide, Stretch
from fermwatch_export.spectra.gmr import Mixture, mixtures_graph
from fermwatch_export.spectra.members import Member, Name, Scores, each_graph, predict_each

DISAGREEMENT = 2.0  # members share part of their error, so their spread understates it

Weights = dict[Name, float]


@dataclass(frozen=True)
class Blend:
    members: dict[Name, Member]
    weights: Weights
    stretch: Stretch | None = None
    guide: Guide | None = None

    @property
    def lone_mixture(self) -> tuple[Member, Mixture] | None:
        first, *others = self.members.values()
        return (first, first.curve) if isinstance(first.curve, Mixture) and not others else None

    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        """Values, and a variance for each: a lone GMR's own, or that between the members."""
        if lone := self.lone_mixture:
            member, mixture = lone
            values, variances = mixture.moments(member.scores(member.preparation(x)))
        else:
            each = predict_each(self.members.values(), x)
            weights = np.array([self.weights[name] for name in self.members])
            values = each @ weights
            variances = DISAGREEMENT * (each - values[:, None]) ** 2 @ weights
        if self.stretch:
            values = self.stretch(values)
        if self.guide:
            values = self.guide.hold(values, predict_each([self.guide.member], x))
        return values, variances

    def graph(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        """As `predict`. One member that is no mixture has no variance."""
        members = list(self.members.values())
        scores = Scores([*members, self.guide.member] if self.guide else members, x)
        variance: Tensor | None = None
        if lone := self.lone_mixture:
            member, mixture = lone
            value, variance = mixtures_graph([mixture], scores.of(member))
        else:
            each = each_graph(members, scores)
            weights = np.array([[self.weights[name]] for name in self.members])
            value = each.affine(weights)
            if len(members) > 1:
                apart = each.affine(np.eye(len(members)) - weights)
                variance = apart.squared().affine(DISAGREEMENT * weights)
        if self.stretch:
            value = self.stretch.graph(value)
        if self.guide:
            value = self.guide.graph(value, scores.of(self.guide.member))
        return value, variance
