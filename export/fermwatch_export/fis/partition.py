"""Membership functions that stay ordered and overlapping, however they are tuned.

Learning moves the borders between neighbours, not centres and widths. Each function reaches at
least from its lower border to its upper one, so neighbours cross at a membership of 0.5 or more;
and no border can move far enough to meet the next.
"""

from collections.abc import Sequence

import numpy as np

from fermwatch_device.samples import Floats
from fermwatch_export.fis.sugeno import Bells, Counts, Sugeno, antecedents

SHIFT = 0.45  # how far a border may move, as a share of the way to the nearest other
OVERLAP = (1.0, 1.25, 2.0)  # a function's width over that between its borders: least, start, most
LOOSE_OVERLAP = (0.35, 1.25, 4.0)  # keeps the order, but lets a function draw back from its borders
SLOPE = (1.0, 1.5, 6.0)  # least, start, most


class Partition:
    """Maps a vector of knobs to functions. With all at zero, they are spread evenly over `levels`.

    The knobs are the borders' shifts, then each function's log overlap, then its log slope.
    """

    def __init__(self, levels: Sequence[Floats], counts: Counts, loose: bool = False) -> None:
        self.counts, self.overlap = counts, LOOSE_OVERLAP if loose else OVERLAP
        borders = [_borders(*pair) for pair in zip(levels, counts, strict=True)]
        self.borders = np.concatenate(borders)
        gaps = [np.diff(edges, prepend=-np.inf, append=np.inf) for edges in borders]
        self.room = np.concatenate([np.minimum(gap[:-1], gap[1:]) for gap in gaps])
        self.below = np.arange(sum(counts)) + np.repeat(np.arange(len(counts)), counts)
        self.size = len(self.borders) + 2 * sum(counts)

    def limits(self) -> Floats:
        """The least and the most of each knob, a row each."""
        logs = [np.log([low / start, high / start]) for low, start, high in (self.overlap, SLOPE)]
        repeats = [len(self.borders), len(self.below), len(self.below)]
        return np.repeat([[-SHIFT, SHIFT], *logs], repeats, axis=0)

    def bells(self, knobs: Floats) -> Bells:
        borders = self.borders + self.room * knobs[: len(self.borders)]
        overlap, slope = np.exp(knobs[len(self.borders) :]).reshape(2, -1)
        low, high = borders[self.below], borders[self.below + 1]
        widths = (high - low) / 2 * self.overlap[1] * overlap
        return Bells(self.counts, (low + high) / 2, widths, SLOPE[1] * slope)

    def gradient(self, knobs: Floats, system: Sugeno, x: Floats, pull: Floats) -> Floats:
        """Of `pull @ system.predict(x)` by the knobs, with the consequents held."""
        bells = system.bells
        strengths, levels = bells.strengths(x), system.levels(x)
        value = (strengths * levels).sum(axis=1, keepdims=True)
        by_log_membership = (strengths * (levels - value)) @ antecedents(self.counts).T
        common = pull[:, None] * by_log_membership * (1 - bells.memberships(x)) * 2 * bells.slopes
        offsets = bells.offsets(x)
        offsets[offsets == 0] = 1  # on a centre `common` is zero, as is the limit of each term
        by_centre = (common / offsets).sum(axis=0) / bells.widths
        by_log_width = common.sum(axis=0)
        by_log_slope = -(common * np.log(np.abs(offsets))).sum(axis=0)
        borders = self.borders + self.room * knobs[: len(self.borders)]
        by_span = by_log_width / (borders[self.below + 1] - borders[self.below])
        by_border = np.zeros(len(borders))
        by_border[self.below] += by_centre / 2 - by_span
        by_border[self.below + 1] += by_centre / 2 + by_span
        return np.concatenate([by_border * self.room, by_log_width, by_log_slope])


def _borders(levels: Floats, count: int) -> Floats:
    """Centres follow the measured levels, so a dilution series gets functions where its data is."""
    centres = np.interp(np.linspace(0, len(levels) - 1, count), np.arange(len(levels)), levels)
    middles = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - middles[0]], middles, [2 * centres[-1] - middles[-1]]])
