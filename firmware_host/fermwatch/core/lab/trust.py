"""Whether a node's own lab results bear out a provisional model, and how a candidate compares."""

import math
from collections.abc import Sequence
from statistics import pstdev
from typing import NamedTuple

from fermwatch.core.lab.chart import ENOUGH, Chart, Point, rms
from fermwatch.models.card import Output
from fermwatch.models.trust import POOR_R2

MOST_MISSED = 0.2  # of the intervals. True 95 % intervals pass this 99 times in 100
LEAST_SPAN = 0.5  # of the range of the model's own lab values
MOST_ERROR = math.sqrt(1 - POOR_R2)  # of the deviation of the lab's values
SLACK = 1.25  # by which the error may grow before trust is lost, so that it does not come and go


def review_trust(chart: Chart, output: Output) -> str | None:
    """Brings `chart.borne_out` up to date. Gives what is lacking, if anything is."""
    points = chart.points()
    lacking = _lacking(points, output, chart.borne_out)
    if lacking:
        chart.borne_out = None
    elif chart.borne_out is None:
        chart.borne_out = pstdev(point.predicted - point.error for point in points)
    return lacking


def _lacking(points: Sequence[Point], output: Output, earned: float | None) -> str | None:
    if len(points) < ENOUGH:
        return f"it has {len(points)} of the {ENOUGH} lab results that it needs"
    missed = [not point.covered for point in points]
    if sum(missed) > MOST_MISSED * len(points):
        return f"{sum(missed)} of {len(points)} lab results lay outside its intervals"
    if sum(missed[-3:]) >= 2:
        return "two of the last three lab results lay outside its intervals"
    values = [point.predicted - point.error for point in points]
    error = rms([point.error for point in points])
    # Once earned, trust does not lapse just because the process holds steady.
    if earned is not None and error <= SLACK * MOST_ERROR * earned:
        return None
    figures = output.validation
    span = figures.get("span", figures.get("highest", 0.0) - figures.get("lowest", 0.0))
    if max(values) - min(values) < LEAST_SPAN * span:
        return "the lab results cover less than half of its range"
    if error >= MOST_ERROR * pstdev(values):
        return f"its error, {error:.3g}, is over half of the deviation of the lab results"
    return None


class Contest(NamedTuple):
    """Two models on the lab results that both have a prediction for."""

    samples: int
    rmse: float
    live_rmse: float
    unanswered: int  # results since the first of those, at which only the live model had a value

    def __str__(self) -> str:
        text = (
            f"RMSE {self.rmse:.3g}, against {self.live_rmse:.3g} for the live model, "
            f"on the same {self.samples} lab results"
        )
        return f"{text}. It had no value for {self.unanswered} more" if self.unanswered else text


def contest(candidate: Chart, live: Chart) -> Contest | None:
    ours, theirs = dict(candidate.errors), live.distinct_errors()
    if not (both := sorted(ours.keys() & theirs.keys())):
        return None
    unanswered = sum(at > both[0] for at in theirs.keys() - ours.keys())
    errors = (rms([each[at] for at in both]) for each in (ours, theirs))
    return Contest(len(both), next(errors), next(errors), unanswered)
