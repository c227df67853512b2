"""Whether a vessel's settings fit the quantities that it has. Each function raises ValueError."""

from fermwatch.config.kinds import DEFAULTS
from fermwatch.config.profiles import FINISHED
from fermwatch.config.vessel import Limits, VesselSettings
from fermwatch.contract.quantities import (
    set_point_of,
)
from fermwatch.core.sources import Source, there_is, unit_and_conversion
from fermwatch_device.units import same_unit


def check_settings(settings: VesselSettings, sources: dict[str, Source]) -> None:
    live = [quantity for quantity, limits in settings.limits.items() if not limits.lab]
    named = [quantity for quantity in (*live, *settings.drift) if quantity not in settings.optional]
    if settings.growth:
        named.append(settings.growth.quantity)
    for quantity in named:
        if quantity in sources and sources[quantity].shadow_of:
            raise ValueError(f"{quantity} is a candidate's value, and so can have no settings")
        if quantity not in sources:
            hint = ". If only the lab measures it, add lab = true" if quantity in live else ""
            if DEFAULTS[settings.kind].stores_yeast and quantity in ("dead_cells", "viability"):
                hint = ". The limit for the lab's counts is pitching.max_dead_cells"
            raise ValueError(f"it has settings for {quantity}, but {there_is(sources)}{hint}")
    measurable = {*sources, *settings.limits, "gravity", "attenuation", FINISHED}
    for step in (step for steps in settings.profiles.values() for step in steps):
        if step.until and step.until.quantity not in measurable:
            raise ValueError(
                f"step {step.name} ends by {step.until.quantity}, but {there_is(sources)}. "
                f"If only the lab measures it, add limits.{step.until.quantity}.lab = true"
            )
    for tables in (settings.limits, settings.drift):
        for quantity, table in tables.items():
            given = sources[quantity].unit if quantity in sources else ""
            if not same_unit(unit_and_conversion(quantity, table.unit)[0], given):
                raise ValueError(f"its settings for {quantity} are in {table.unit}, not {given}")


def check_control(settings: VesselSettings, sources: dict[str, Source]) -> None:
    taken = {*sources, *settings.limits, *(each.label for each in settings.instruments)}
    for name in (*map(set_point_of, settings.control), *settings.outputs):
        if name in taken:
            raise ValueError(f"{name} is the name of an output or a set point, and of more besides")
        taken.add(name)
    for quantity, loop in settings.control.items():
        if quantity not in sources:
            raise ValueError(f"it controls {quantity}, but {there_is(sources)}")
        if loop.set_point is not None and quantity in settings.limits:
            _check_within(quantity, loop.set_point, settings.limits[quantity])
        for step in (step for steps in settings.profiles.values() for step in steps):
            if quantity in step.set_points:
                loop.check_set_point(step.set_points[quantity])


def _check_within(quantity: str, set_point: float, limits: Limits) -> None:
    """Outputs stop at the outer limits, so a set point past them could never be held."""
    for sign, names in ((-1, ("low_low", "low")), (1, ("high_high", "high"))):
        outer = next((name for name in names if getattr(limits, name) is not None), None)
        if outer and sign * (set_point - (limit := getattr(limits, outer))) >= 0:
            raise ValueError(
                f"control.{quantity}.set_point ({set_point:g}) must be "
                f"{'below' if sign > 0 else 'above'} limits.{quantity}.{outer} ({limit:g})"
            )
