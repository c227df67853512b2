"""The two-stage way, for one curve along each of two inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fermwatch_device.samples import Floats
from fermwatch_export.fis import anfis
from fermwatch_export.fis.sugeno import Bells, Counts, Sugeno

LEAST_ON_ARM = 4
CURVE_POINTS = 17  # on each arm, where a curve stands in for data


@dataclass(frozen=True)
class Cross:
    centre: Floats  # the value at which each input was held while the other was varied

    def curves(
        self, x: Floats, y: Floats, levels: Sequence[Floats], counts: Counts | None
    ) -> list[Sugeno]:
        """Stage one: a one-input system for each arm."""
        arms = [x[:, 1 - i] == self.centre[1 - i] for i in (0, 1)]
        return [
            anfis.fit(x[arm][:, [i]], y[arm], [levels[i]], counts=counts and (counts[i],))
            for i, arm in enumerate(arms)
        ]

    def join(self, curves: Sequence[Sugeno], y: Floats) -> Sugeno:
        """Stage two: effects multiply, as on an enzyme's rate, or add if a value is negative."""
        first, second = (curve.consequents[:, 0] for curve in curves)
        meeting = [curve.predict(self.centre[None, [i]])[0] for i, curve in enumerate(curves)]
        if y.min() >= 0 and min(meeting) > 0:
            table = np.outer(first, second) / np.mean(meeting)
        else:
            table = np.add.outer(first, second) - np.mean(meeting)
        a, b = (curve.bells for curve in curves)
        bells = Bells(
            a.counts + b.counts,
            np.concatenate([a.centres, b.centres]),
            np.concatenate([a.widths, b.widths]),
            np.concatenate([a.slopes, b.slopes]),
        )
        return Sugeno(bells, table.reshape(-1, 1))

    def along(self, curves: Sequence[Sugeno], levels: Sequence[Floats]) -> tuple[Floats, Floats]:
        """Points on both arms, closely spaced, and the curves' values there."""
        x = np.tile(self.centre, (2, CURVE_POINTS, 1))
        for i in (0, 1):
            x[i, :, i] = np.linspace(levels[i][0], levels[i][-1], x.shape[1])
        values = [curve.predict(x[i][:, [i]]) for i, curve in enumerate(curves)]
        return x.reshape(-1, 2), np.concatenate(values)


def find_cross(x: Floats) -> Cross | None:
    points = np.unique(x, axis=0)
    if points.shape[1] != 2:
        return None
    tallies = (np.unique(column, return_counts=True) for column in points.T)
    centre = np.array([values[counts.argmax()] for values, counts in tallies])
    held = points == centre
    is_cross = held.any(axis=1).all() and held.sum(axis=0).min() >= LEAST_ON_ARM
    return Cross(centre) if is_cross else None
