"""The light that an emulated spectrometer's detector sees."""

from collections.abc import Callable

import numpy as np

from fermwatch_device.samples import Floats, Spectrum

Source = Callable[[], Spectrum | None]
"""The absorbance of what is in the light path, on an axis with a unit. None is the blank."""


def light(sample: Spectrum | None, nm: Floats) -> Floats:
    """From 0 to 1: a lamp's broad hump, less what the sample absorbs."""
    lamp: Floats = np.exp(-(((nm - 1500) / 1200) ** 2))
    if sample is None or sample.axis is None:
        return lamp
    points = 1e7 / sample.axis.points if sample.axis.unit == "cm-1" else sample.axis.points
    order = np.argsort(points)
    passed: Floats = lamp * 10 ** -np.interp(nm, points[order], sample.values[order])
    return passed
