"""Hands a lab result to the vessels that it bears on, and says what it changed."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from fermwatch.contract.messages import Event, Fitness, Reading, epoch_seconds
from fermwatch.contract.quantities import QUANTITIES, SHADOW, conversion, plausible_range
from fermwatch.contract.units import SPECIFIC_GRAVITY, plain_unit
from fermwatch.contract.yeast import in_words
from fermwatch.core.gravity.believing import JUMP
from fermwatch.core.monitor import ResultChange
from fermwatch.core.now import Now
from fermwatch.core.pitching.monitor import PitchingMonitor
from fermwatch.core.vessel import Vessel
from fermwatch.core.wiring import Wiring
from fermwatch_device.units import same_unit

FAR = 2  # widths of a prediction's interval, past which a lab result may be a slip


def own_unit(wiring: Wiring, quantity: str, earlier: Iterable[Event]) -> str:
    """The vessel's, or else the one that its earlier lab results were given in."""
    used = (event.unit for event in earlier if event.quantity == quantity and event.unit)
    return wiring.unit(quantity) or next(used, "")


def in_own_unit(own: str, quantity: str, value: float, unit: str | None) -> float:
    """Raises ValueError if the unit does not fit, or is needed and missing."""
    if (
        quantity == "gravity"
        and unit is None
        and SPECIFIC_GRAVITY[0] <= value <= SPECIFIC_GRAVITY[1]
    ):
        if round(value, 2) == value:  # nobody gives °P to three decimals
            raise ValueError(f"Gravity {value:g} could be SG or °P: add its unit")
        unit = "SG"
    if change := conversion(quantity, unit or "", own):
        return round(change.forward(value), 2)
    units = (QUANTITIES[quantity].units if quantity in QUANTITIES else None) or {}
    given, wanted = plain_unit(unit or ""), plain_unit(own)
    if not same_unit(given, wanted) and (given not in units or units[given] != units.get(wanted)):
        raise ValueError(f"This vessel has {quantity} in {own}, not in {unit}")
    return value


def check_result(quantity: str, value: float) -> None:
    """Raises ValueError for a value that can only be a slip."""
    if quantity.startswith(SHADOW):
        raise ValueError(f"Enter it as {quantity.removeprefix(SHADOW)}, which scores both models")
    least, most = plausible_range(quantity)
    if quantity == "viability" and 0 < value <= 1:
        raise ValueError(f"viability is a percentage: for {value:g}, enter {100 * value:g}")
    if least <= value <= most:
        return
    unit = QUANTITIES[quantity].unit if quantity in QUANTITIES else ""
    if unit == "%":
        raise ValueError(f"{quantity} is a percentage, from {least:g} to {most:g}")
    bound = f"at least {least:g}" if value < least else f"at most {most:g}"
    given = f"{value:g} {unit}".rstrip()
    raise ValueError(f"{quantity} cannot be {given}: it is {bound} {unit}".rstrip())


def revise_result(
    own: Vessel, vessels: Iterable[Vessel], change: ResultChange, now: Now
) -> list[str]:
    """`own` is where the sample was drawn. Its yeast may have moved on to any of `vessels`."""
    remarks, reached = [], False
    for vessel in vessels:
        fitness, active = fitness_of(vessel), _active(vessel)
        if not vessel.revise_result(own.name, change, now):
            continue
        where = "" if vessel is own else f" in {vessel.name}"
        reached |= vessel is not own
        if (after := fitness_of(vessel)) and (vessel is not own or own.saved.state == "in_use"):
            verb = "is still" if after == fitness else "is now"
            remarks.append(f'The verdict{where} {verb} "{in_words(after)}"')
        if raised := sorted(_active(vessel) - active):
            remarks.append(f"It raised {', '.join(raised)}{where}")
    if change.added and not reached:
        remarks[:0] = _signs_of_a_slip(own, change.added, change.reading, now)
    return remarks


def _signs_of_a_slip(
    vessel: Vessel, result: Event, then: Reading | None, now: Now
) -> Iterator[str]:
    """A result that has no effect, or a strange one, may be a slip in its name, time or value."""
    quantity, wiring = str(result.quantity), vessel.wiring
    sampled = now.steady_at(epoch_seconds(result.ts))
    used = [*wiring.sources, *wiring.limits]
    if wiring.kind.stores_yeast:
        used += ["dead_cells", "viability", "slurry_cells"]
    else:
        used += ["dead_cells", "viability", "gravity"]
    if quantity not in used:
        yield f"It is on record, though no probe, model or limit here uses {quantity} yet"
        for meant in get_close_matches(quantity, used, 1):
            yield f"If you meant {meant}, mend it"
    elif wiring.kind.stores_yeast and vessel.saved.state != "in_use":
        yield "The vessel holds no yeast now, so this bears on no verdict"
    elif wiring.kind.stores_yeast and not vessel.facts.is_of_contents(sampled):
        yield "It is older than the batch, so the verdict does not use it"
    elif quantity == "gravity" and result.value is not None:
        earlier = [each.value for each in vessel.facts.results(quantity) if each.id != result.id]
        if earlier and result.value > max(earlier) + JUMP:
            yield f"Its highest was {max(earlier):g} °P until now. If this is a slip, mend it"
    elif quantity in wiring.sources and wiring.sources[quantity].model:
        if then is None or then.value is None:
            yield "The model has no value from that time, so this does not check it"
        elif result.value is not None and _is_far(result.value, then):
            yield "That is far outside the model's interval. If it is a slip, mend it"


def _is_far(value: float, then: Reading) -> bool:
    if then.lower is None or then.upper is None:
        return False
    room = FAR * (then.upper - then.lower)
    return not then.lower - room <= value <= then.upper + room


def fitness_of(vessel: Vessel) -> Fitness | None:
    monitors = (each for each in vessel.monitors if isinstance(each, PitchingMonitor))
    return next((monitor.fitness for monitor in monitors), None)


def _active(vessel: Vessel) -> set[str]:
    return {name for name, record in vessel.alarms.records.items() if record.active}
