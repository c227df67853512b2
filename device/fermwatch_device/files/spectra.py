"""The checks that every spectrum passes, whatever its format."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path

import numpy as np

from fermwatch_device.errors import InputError
from fermwatch_device.files.cells import Texts, texts
from fermwatch_device.files.options import FileOptions
from fermwatch_device.files.table import Table
from fermwatch_device.resampling import ABSURD
from fermwatch_device.samples import MAX_POINTS, RAMAN, Axis, AxisUnit, Floats

BACKGROUND = "single beam"
RAMAN_INTENSITY = "Raman intensity"
MAX_SHIFT = 10_000  # cm⁻¹ to either side of the laser; no band lies beyond about 4,400
_LEAST_SHIFT = 100  # cm⁻¹, which every Raman spectrum passes
_MAX_POINT = 1e7  # nm or cm⁻¹
_OVER_A_FRACTION, _SOME = 2, 0.1  # a value that no fraction has, and the share that must pass it


@dataclass(frozen=True, eq=False)
class Scans:
    """Spectra on one axis, as a file holds them."""

    x: Floats
    y: Floats  # a row each
    unit: AxisUnit
    y_unit: str
    times: Sequence[float | None] = ()  # of each row, in seconds since 1970
    names: Sequence[str] = ()


def settle_units(
    x: Floats, unit: AxisUnit, y_unit: str, options: FileOptions
) -> tuple[AxisUnit, str]:
    """Of the axis and of y. Options come first. Only a Raman shift runs through zero."""
    if not unit and not y_unit and len(x) and x.min() < 0 and x.max() > _LEAST_SHIFT:
        unit = RAMAN
    unit = options.axis_unit or unit
    return unit, options.y_unit or (RAMAN_INTENSITY if unit == RAMAN else y_unit)


def checked_axis(points: Floats, unit: AxisUnit, path: Path, place: str = "") -> Axis:
    """The points in ascending order, if they can be an axis."""
    points = np.sort(points)
    least, most = (-MAX_SHIFT, MAX_SHIFT) if unit == RAMAN else (0, _MAX_POINT)
    if not 2 <= len(points) <= MAX_POINTS:
        cause = f"a spectrum has 2 to {MAX_POINTS} points, and this has {len(points)}"
    elif np.isnan(points[-1]):
        cause = "a point of the axis is missing"
    elif not least <= points[0] <= points[-1] < most:
        cause = f"the axis runs from {points[0]:g} to {points[-1]:g}, which no spectrum's does"
    elif (repeated := points[1:][np.diff(points) == 0]).size:
        cause = f"the axis has {repeated[0]:g} twice"
    else:
        return Axis(points, unit)
    raise InputError(cause, path, place)


def spectra_tables(
    path: Path, found: Sequence[Scans], layout: str, options: FileOptions
) -> list[Table]:
    """One table for each run of spectra that share their axis and units."""
    total = sum(len(scans.y) for scans in found)
    tables, counted = [], 0
    for _, run in groupby(found, lambda scans: (scans.x.tobytes(), scans.unit, scans.y_unit)):
        group = list(run)
        x = group[0].x
        for scans in group:
            if scans.y.shape[1] < len(x) or not len(scans.y):
                cause = f"it declares {len(x)} points and holds {scans.y.shape[1]}"
                raise InputError(f"{cause}: it is incomplete", path)
        unit, y_unit = settle_units(x, group[0].unit, group[0].y_unit, options)
        axis = checked_axis(x, unit, path)
        ascending = np.argsort(x)  # which also leaves any padding behind
        spectra = np.concatenate([scans.y[:, ascending] for scans in group], dtype=np.float64)
        if (absurd := spectra[np.abs(spectra) > ABSURD]).size:
            raise InputError(f"it holds values like {absurd[0]:.3g}, which no spectrum does", path)
        numbered = [f"{path.name}#{counted + row + 1}" for row in range(len(spectra))]
        counted += len(spectra)
        times = [time for scans in group for time in scans.times if time is not None]
        is_timed = len(times) == len(spectra)
        tables.append(
            Table(
                path,
                [path.name] if total == 1 else group[0].names or numbered,
                columns=("time",) if is_timed else (),
                cells=(time_cells(times),) if is_timed else (),
                axis=axis,
                spectra=np.ascontiguousarray(spectra),
                y_unit=options.y_unit or _with_scale(y_unit, spectra),
                layout=layout,
                options=options,
            )
        )
    return tables


def time_cells(seconds: Sequence[float]) -> Texts:
    return texts(datetime.fromtimestamp(time, UTC).isoformat() for time in seconds)


def _with_scale(y_unit: str, spectra: Floats) -> str:
    """Files write "transmittance" for fractions and for percentages alike."""
    is_ratio = y_unit in ("transmittance", "reflectance")
    in_percent = is_ratio and np.mean(spectra > _OVER_A_FRACTION) > _SOME
    return f"%{y_unit}" if in_percent else y_unit
