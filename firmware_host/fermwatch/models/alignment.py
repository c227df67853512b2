"""Bringing a spectrum onto a model's axis."""

from fermwatch.models.card import Spectral
from fermwatch_device.samples import Axis, Floats


class Mismatch(ValueError):
    """The spectrum is not one that the model can take. The text is for the operator."""


class Aligner:
    def __init__(self, wanted: Spectral) -> None:
        self.wanted = wanted

    def __call__(self, values: Floats, axis: Axis | None, y_unit: str) -> Floats:
        """One spectrum, or a row each, as the graph takes them."""
        if values.shape[-1] != len(self.wanted.axis):
            raise Mismatch(
                f"The spectrum has {values.shape[-1]} points, the model {len(self.wanted.axis)}"
            )
        return values
