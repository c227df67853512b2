"""Bringing spectra onto another axis, and into another y unit."""

from collections.abc import Callable
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from fermwatch_device.samples import RAMAN, Axis, Floats

Step = Callable[[Floats], Floats]
"""Takes one spectrum, or a row each."""

_FULL_SCALE = {"transmittance": 1, "%transmittance": 100, "reflectance": 1, "%reflectance": 100}
ABSURD = 1e14  # beyond any detector's counts; misread bytes give values like 1e31
_GAP = 8  # times a spectrum's usual step
_NM_TIMES_WAVENUMBER = 1e7
_SAME_POINT = 0.01  # of a step, by which two axes may differ and yet have the same points
_MAX_GAIN = 2  # by which interpolating may magnify the noise


class Mismatch(ValueError):
    """The input is not one that the model can take. The text is for the operator."""


def span(axis: Axis) -> str:
    return f"{axis.points.min():.6g} to {axis.points.max():.6g} {axis.unit}".rstrip()


def regrid(given: Axis, wanted: Axis) -> Step:
    """Raises Mismatch unless `given` covers `wanted` to within half a step.

    Where a unit is missing, the points are taken as they stand, or else as 10⁷/x. A Raman shift
    is never converted. Many files call it plain cm⁻¹, so those two pass for each other.
    """
    units = {given.unit, wanted.unit}
    with np.errstate(divide="ignore"):
        reciprocal = _NM_TIMES_WAVENUMBER / given.points
    if RAMAN in units:
        candidates = [] if "nm" in units else [given.points]
    elif "" in units:
        candidates = [given.points, reciprocal]
    else:
        candidates = [given.points if given.unit == wanted.unit else reciprocal]
    for points in candidates:
        order = np.argsort(points)[: np.isfinite(points).sum()]
        if len(order) > 1 and _covers(points[order], np.sort(wanted.points)):
            return _picking(points[order], order, wanted.points) or _interpolating(
                points[order], order, wanted.points, np.abs(np.diff(given.points[order]))
            )
    raise Mismatch(f"The spectrum covers {span(given)}, but the model needs {span(wanted)}")


def _covers(x: Floats, wanted: Floats) -> bool:
    steps = np.diff(wanted) if len(wanted) > 1 else [0.0]
    below, above = max(x[1] - x[0], steps[0]), max(x[-1] - x[-2], steps[-1])
    half = 0.501  # of a step: a coarser grid of the same instrument ends exactly there
    return bool(x[0] - wanted[0] <= half * below and wanted[-1] - x[-1] <= half * above)


def _picking(x: Floats, order: NDArray[np.intp], wanted: Floats) -> Step | None:
    """For a spectrum that has the wanted points, but for the rounding of either axis."""
    nearest = np.searchsorted((x[1:] + x[:-1]) / 2, wanted)
    found = x[nearest]
    rounded = any(
        np.array_equal(a.round(digits), b) and len(x) == len(wanted)
        for a, b in ((found, wanted), (wanted, found))
        for digits in (0, 1)
    )
    if not rounded and (np.abs(found - wanted) > _SAME_POINT * np.gradient(x)[nearest]).any():
        return None
    index = order[nearest]
    if (np.diff(index) == 1).all():
        return itemgetter((..., slice(int(index[0]), int(index[-1]) + 1)))
    return lambda values: values.take(index, axis=-1)


def _interpolating(x: Floats, order: NDArray[np.intp], wanted: Floats, steps: Floats) -> Step:
    """A cubic through the four nearest points: straight lines would flatten every peak."""
    at = np.clip(wanted, x[0], x[-1])
    left = np.clip(np.searchsorted(x, at, "right") - 1, 0, len(x) - 2)
    share = (at - x[left]) / (x[left + 1] - x[left])
    wide = steps[left] > _GAP * np.median(steps)
    if (missing := wanted[wide & (np.minimum(share, 1 - share) > 1 / _GAP)]).size:
        raise Mismatch(f"The spectrum has a gap at {missing[0]:.6g}, where the model needs it")
    count = min(4, len(x))
    near = np.clip(left - 1, 0, len(x) - count) + np.arange(count)[:, None]
    weights = np.ones(near.shape)
    for i in range(count):
        for j in set(range(count)) - {i}:
            weights[i] *= (at - x[near[j]]) / (x[near[i]] - x[near[j]])
    # On very uneven points a cubic would magnify the noise.
    straight = (near == left) * (1 - share) + (near == left + 1) * share
    weights = np.where(np.abs(weights).sum(0) > _MAX_GAIN, straight, weights)
    index = order[near]
    return lambda values: np.einsum("...ij,ij->...j", values.take(index, axis=-1), weights)


def convert(given: str, wanted: str) -> Step | None:
    """None where there is nothing to do, which is so when either unit is not stated."""
    if given == wanted or not given or not wanted:
        return None
    if given in _FULL_SCALE and wanted == "absorbance":
        return lambda values: absorbance(values / _FULL_SCALE[given])
    if given == "absorbance" and wanted in _FULL_SCALE:
        return lambda values: _FULL_SCALE[wanted] * 10 ** -np.maximum(values, -100)
    if given in _FULL_SCALE and wanted in _FULL_SCALE and given.strip("%") == wanted.strip("%"):
        return lambda values: values * (_FULL_SCALE[wanted] / _FULL_SCALE[given])
    raise Mismatch(f"The spectrum is in {given}, but the model needs {wanted}")


def is_ratio(y_unit: str) -> bool:
    return y_unit in _FULL_SCALE


def absorbance(ratio: Floats) -> Floats:
    """NaN where no light came through."""
    return -np.log10(np.where(ratio > 0, ratio, np.nan))
