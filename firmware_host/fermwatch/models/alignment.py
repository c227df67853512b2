"""Bringing a spectrum onto a model's axis and into its y unit."""

from functools import lru_cache

import numpy as np

from fermwatch.models.card import Spectral
from fermwatch_device.resampling import Mismatch, Step, convert, regrid
from fermwatch_device.samples import Axis, Floats

__all__ = ["Aligner", "Mismatch"]


class Aligner:
    def __init__(self, wanted: Spectral) -> None:
        self.wanted = wanted
        self.axis = Axis(np.array(wanted.axis), wanted.axis_unit)
        self._plan = lru_cache(maxsize=32)(self._make_plan)

    def __call__(self, values: Floats, axis: Axis | None, y_unit: str) -> Floats:
        """One spectrum, or a row each, as the graph takes them."""
        plan = self._plan(axis, values.shape[-1], y_unit)
        if isinstance(plan, str):
            raise Mismatch(plan)
        for step in plan:
            values = step(values)
        return values

    def _make_plan(self, axis: Axis | None, count: int, y_unit: str) -> tuple[Step, ...] | str:
        """The steps to take, or why there are none. Either is worked out once for a source."""
        expected = len((axis or self.axis).points)
        if count != expected:
            owner = "its axis" if axis else "the model"
            return f"The spectrum has {count} points, {owner} {expected}"
        try:
            steps = (convert(y_unit, self.wanted.y_unit), self._regridding(axis))
        except Mismatch as error:
            return str(error)
        return tuple(step for step in steps if step)

    def _regridding(self, axis: Axis | None) -> Step | None:
        """None if the spectrum has the model's points already."""
        if axis is None:
            return None
        step, places = regrid(axis, self.axis), np.arange(float(len(axis.points)))
        return None if np.array_equal(step(places), places) else step
