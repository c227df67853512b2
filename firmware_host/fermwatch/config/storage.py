"""Refuses a storage vessel's settings under which spoilt yeast would be called fit."""

from fermwatch.config.vessel import Limits
from fermwatch_device.durations import DAY, HOUR, spoken

# The most that is no slip, such as °F for °C, or viability for dead cells.
MOST: dict[str, dict[str, float]] = {
    "temperature": {"high": 15, "high_high": 25, "cool_down_from": 45},  # °C
    "ph": {"high": 7, "high_high": 7, "baseline_high": 7, "rise": 1.5, "rise_high": 2},
    "dead_cells": {"high": 50},  # percent
}
LEAST_VIABILITY = 50  # percent
LONGEST = {"delay": 6 * HOUR, "cool_down": 2 * DAY}  # of the temperature. It may be "d" for "m"


def check_storage_limits(quantity: str, limits: Limits) -> None:
    """Raises ValueError with the cause."""
    for key, most in MOST.get(quantity, {}).items():
        if (value := getattr(limits, key)) is None or value <= most:
            continue
        if quantity == "temperature":
            raise ValueError(
                f"`{key}` is {value:g} °C, but for stored yeast it may be at most {most} °C. "
                f'If you mean Fahrenheit, write {key} = "{value:g} °F"'
            )
        raise ValueError(f"`{key}` is {value:g}, but for stored yeast it may be at most {most:g}")
    for key, longest in LONGEST.items():
        if quantity == "temperature" and getattr(limits, key) > longest:
            raise ValueError(f"for stored yeast, `{key}` may be at most {spoken(longest)}")
    if quantity == "viability" and limits.low is not None and limits.low < LEAST_VIABILITY:
        raise ValueError(f"`low` is a percentage, and must be at least {LEAST_VIABILITY}")
