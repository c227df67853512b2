"""How far a condition lies from the nearest one that was measured."""

import numpy as np
from scipy.spatial import KDTree

from fermwatch.models.card import Check
from fermwatch_device.samples import Floats
from fermwatch_export.graph import Tensor
from fermwatch_export.tabular.search import spread_out

MAX_POINTS = 512  # kept in the graph
MARGIN = 1.25  # times the usual spacing of the conditions
SPACING_SHARE = 0.95  # of the conditions have a neighbour within that spacing
LEAST_SPACING = 0.05  # of an input's range
FAR = Check("distance", 1.0, "These conditions are far from all that the model was trained on")


class MeasuredConditions:
    """Its score is the square of the distance over `reach`, so 1 is the limit."""

    def __init__(self, features: Floats, numeric: np.ndarray) -> None:
        points = np.unique(features, axis=0)
        self.points = points[spread_out(points, MAX_POINTS)]
        self.tree = KDTree(self.points)
        spacing = np.quantile(self.tree.query(self.points, 2)[0][:, 1], SPACING_SHARE)
        # The middle of a cell of a full grid is no extrapolation, however uneven the cell's sides.
        steps = [np.median(np.diff(np.unique(column))) for column in features[:, numeric].T]
        self.reach = MARGIN * max(spacing, np.linalg.norm(steps) / 2, LEAST_SPACING)

    def score(self, features: Floats) -> Floats:
        score: Floats = (self.tree.query(features)[0][:, None] / self.reach) ** 2
        return score

    def trace(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Two terms whose sum is the squared distance. The caller's last matrix does the rest."""
        partial = features.affine(-2 * self.points.T, (self.points**2).sum(axis=1))
        return partial.op("ReduceMin", (1,)), features.op("ReduceSumSquare", (1,))
