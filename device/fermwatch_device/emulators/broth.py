"""Simulated near-infrared spectra of a yeast broth: absorption bands over scatter by the cells.

The bands lie where water, glucose and ethanol absorb. Their heights are plausible for a path of
half a millimetre, but are not measured: a model trained on these suits no real instrument.
"""

import numpy as np

from fermwatch_device.samples import Axis, Floats

ANTARIS = Axis(np.arange(1037, 2594) * 15798 / 4096, "cm-1")
"""The 1557 points of a Thermo Antaris II, which are multiples of its laser's wavenumber."""


def _bands(*bands: tuple[float, float, float]) -> Floats:
    """Each is its centre and standard deviation in cm⁻¹, and its height."""
    centre, width, height = np.array(bands).T
    summed: Floats = np.exp(-0.5 * ((ANTARIS.points[:, None] - centre) / width) ** 2) @ height
    return summed


_WATER = _bands(
    (3650, 330, 2.9), (5170, 130, 1.75), (4950, 260, 0.55), (5600, 200, 0.16),
    (6900, 190, 0.48), (6550, 330, 0.2), (8400, 300, 0.03), (10300, 300, 0.012),
)  # fmt: skip
_PER_KELVIN = _bands((7080, 80, 0.003), (6700, 220, -0.002), (5250, 60, 0.007), (4950, 150, -0.004))
_GLUCOSE = _bands((4300, 35, 2e-4), (4400, 40, 3e-4), (4730, 130, 6e-4), (6300, 260, 1.5e-4))
_ETHANOL = _bands((4335, 25, 9e-4), (4410, 28, 1.1e-3), (5780, 45, 2e-4), (5920, 45, 2.5e-4))
_CELLS = _bands((4600, 50, 0.004), (4860, 60, 0.005), (5800, 90, 0.002))
_SLOPE = ANTARIS.points / 7000


def absorbance(
    *,
    od: float,
    glucose: float,
    ethanol: float,
    warming: float,
    path: float,
    gas: float,
    noise: np.random.Generator,
) -> Floats:
    """Solutes are in g/l, `warming` in kelvin, and `gas` is the share of the beam in a bubble."""
    displaced = 1 - 6e-4 * glucose - 1.2e-3 * ethanol
    liquid = displaced * _WATER + warming * _PER_KELVIN + glucose * _GLUCOSE + ethanol * _ETHANOL
    seen = od * noise.normal(1, 0.008)  # the cells in the beam come and go
    scatter = 0.22 * seen / (1 + 0.12 * seen) * _SLOPE**1.1  # multiple scattering bends the line
    lamp = noise.normal(0.04, 0.003) + noise.normal(0, 0.001) * _SLOPE
    broth = path * (liquid * (1 + 0.02 * seen) + seen * _CELLS) + scatter + lamp
    light = (1 - gas) * 10**-broth + gas * 0.5
    values: Floats = -np.log10(np.abs(light + noise.normal(0, 2e-5, len(light))))
    return values
