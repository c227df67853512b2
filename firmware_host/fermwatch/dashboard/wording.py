"""Quantities, values and forecasts as an operator reads them."""

import math

from fermwatch.client.place import Place
from fermwatch.contract.messages import Event, Growth, InstrumentHealth, Reading, epoch_seconds
from fermwatch.contract.quantities import QUANTITIES
from fermwatch.scale import CELSIUS, Scale
from fermwatch.spelling import awaits_first_reading, title
from fermwatch_device.durations import HOUR, MINUTE, spoken
from fermwatch_device.status import Status

SOON = 2 * MINUTE  # no forecast is finer than this
STATUS = {
    Status.NORMAL: "",
    Status.MAINTENANCE_REQUIRED: "Maintenance required",
    Status.OFF_SPEC: "Off spec",
    Status.CHECK_FUNCTION: "Function check",
    Status.FAILURE: "Failure",
}
ALARM_STATE = {
    "UNACK": "New",
    "ACKED": "Acknowledged",
    "RTNUN": "Cleared",
    "SHLVD": "Shelved",
    "OOSRV": "Out of service",
    "DSUPR": "Suppressed",
    "NORM": "Over",
}


def status_word(of: Reading | InstrumentHealth) -> str:
    return "Not known yet" if awaits_first_reading(of.reason) else STATUS[of.status]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def number(value: float) -> str:
    """Three significant digits, or all before the point."""
    if value and not 1e-3 <= abs(value) < 1e6:
        return f"{value:.2e}"
    places = 2 - math.floor(math.log10(abs(value))) if value else 1
    return f"{value:.{max(places, 0)}f}"


def unit_of(vessel: Place, quantity: str) -> str:
    known = QUANTITIES[quantity].unit if quantity in QUANTITIES else ""
    return next((about.unit for about in vessel.quantities if about.quantity == quantity), known)


def amount(vessel: Place, quantity: str, value: float, scale: Scale) -> str:
    unit = unit_of(vessel, quantity)
    return f"{number(scale.value(value, unit))} {scale.unit(unit)}".rstrip()


def signed(vessel: Place, quantity: str, difference: float, scale: Scale) -> str:
    unit, sign = unit_of(vessel, quantity), "+" if difference > 0 else "−"
    return f"{sign}{number(abs(scale.difference(difference, unit)))} {scale.unit(unit)}".rstrip()


def lab_result(vessel: Place, entry: Event, scale: Scale) -> str:
    """With all the digits that were entered."""
    name = entry.quantity or ""
    unit = unit_of(vessel, name)
    return f"{title(name)} {scale.value(entry.value or 0, unit):.6g} {scale.unit(unit)}".rstrip()


def interval(reading: Reading, scale: Scale = CELSIUS) -> str:
    if reading.lower is None or reading.upper is None:
        return ""
    lower, upper = (scale.value(bound, reading.unit) for bound in (reading.lower, reading.upper))
    return f"{number(lower)} to {number(upper)}"


def harvest(growth: Growth, now: float) -> tuple[str, list[str], float | None]:
    """The answer, its details, and the hours that are left."""
    passed = max(now - epoch_seconds(growth.ts), 0) / HOUR
    details = [f"{growth.phase.capitalize()} phase"] if growth.phase else []
    if growth.rate is not None and growth.doubling_time and growth.phase == "growth":
        doubling = spoken(growth.doubling_time * HOUR)
        details = [f"Growing at {growth.rate:.2g} /h, doubling in {doubling}"]
    goal = f"{title(growth.quantity)} {growth.target:g}" if growth.target else ""
    if growth.time_to_target == 0:
        return f"{goal} is reached", details, None
    for what, name in ((goal, "time_to_target"), ("Plateau", "time_to_plateau")):
        hours, *bounds = (getattr(growth, name + end) for end in ("", "_lower", "_upper"))
        if hours:
            if None not in bounds:
                details[:0] = _between(*((bound - passed) * HOUR for bound in bounds))
            if (hours - passed) * HOUR < SOON:
                return f"{what} is due", details, None
            return f"{what} in about {spoken((hours - passed) * HOUR)}", details, hours - passed
    if growth.phase == "stationary":
        return "Growth has ended", details, None
    return "No forecast yet", details, None


def _between(soonest: float, latest: float) -> list[str]:
    """Seconds from now."""
    if latest < SOON:
        return []
    if soonest < SOON or spoken(soonest) == spoken(latest):
        return [f"Within {spoken(latest)}"]
    return [f"Between {spoken(soonest)} and {spoken(latest)} from now"]
