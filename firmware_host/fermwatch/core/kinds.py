"""A kind of vessel is a list of monitors. `config/kinds.py` has its defaults."""

from collections.abc import Iterator

from fermwatch.config.vessel import VesselSettings
from fermwatch.contract.messages import Kind
from fermwatch.core.alarms.drift.monitor import DriftMonitor
from fermwatch.core.alarms.limits import LimitMonitor
from fermwatch.core.alarms.unavailable import UnavailableMonitor
from fermwatch.core.gravity.monitor import GravityMonitor
from fermwatch.core.growth.monitor import GrowthMonitor
from fermwatch.core.lab.monitor import BiasMonitor
from fermwatch.core.monitor import Monitor
from fermwatch.core.pitching.acid import AcidMonitor
from fermwatch.core.pitching.monitor import PitchingMonitor
from fermwatch.core.predictions.forecast import ForecastMonitor
from fermwatch.core.predictions.monitor import PredictionMonitor

_ANY_VESSEL = (
    BiasMonitor,
    LimitMonitor,
    DriftMonitor,
    UnavailableMonitor,
    GrowthMonitor,
    ForecastMonitor,
)

MONITORS: dict[Kind, tuple[type[Monitor], ...]] = {
    "fermenter": (GravityMonitor,),
    "storage": (AcidMonitor, PitchingMonitor),
}


def monitors_of(settings: VesselSettings) -> Iterator[type[Monitor]]:
    """They are called in this order, so one may rest on what those before it have done.

    Those that few vessels have are imported here, so that a node holds only the code that it uses.
    """
    yield PredictionMonitor
    if settings.formulas:
        from fermwatch.core.formulas.monitor import FormulaMonitor

        yield FormulaMonitor
    yield from _ANY_VESSEL
    yield from MONITORS[settings.kind]
    if settings.profiles:
        from fermwatch.core.profiles.monitor import ProfileMonitor

        yield ProfileMonitor
    if settings.outputs:
        from fermwatch.core.control.monitor import ControlMonitor

        yield ControlMonitor
