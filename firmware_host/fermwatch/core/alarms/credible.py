"""Whether an instrument's readings can be believed: they must be possible, and not frozen."""

from collections.abc import Iterable

from fermwatch.contract.commands import LARGEST
from fermwatch.contract.quantities import QUANTITIES, is_biomass, plausible_range
from fermwatch.core.alarms.frozen import FrozenState, all_frozen_for, frozen_for
from fermwatch.core.monitor import Context
from fermwatch.core.now import Now
from fermwatch.core.wiring import Source
from fermwatch.core.wording import amount
from fermwatch_device.durations import spoken
from fermwatch_device.units import same_unit

TOLERANCE = 0.05  # of a quantity's plausible range, by which a probe near its end may overshoot

# What sensors measure, with the values at which they may be clipped, and so rightly stand still.
# Any other quantity, such as a stirrer's speed, may stand still at any value.
MAY_FREEZE: dict[str, tuple[float, ...]] = {
    "temperature": (),
    "ph": (),
    "gravity": (),
    "do": (0, 100),
    "dissolved_oxygen": (0, 100),
    "co2": (0, 100),
    "pressure": (0,),
}


class Credibility:
    """For the quantities of one instrument."""

    def __init__(
        self, quantities: Iterable[str], saved: dict[str, FrozenState], context: Context
    ) -> None:
        self._facts, sources = context.facts, context.wiring.sources
        self._sources = {q: sources[q] for q in quantities if q in sources}
        self._ranges = {q: credible_range(q, source) for q, source in self._sources.items()}
        self._states = {
            quantity: saved.setdefault(state_key(quantity, source), FrozenState())
            for quantity, source in self._sources.items()
        }
        self._frozen: set[str] = set()  # by their own past

    def objection(self, quantity: str, value: float, now: Now) -> str | None:
        """Takes in a reading, in its source's unit, and says why it cannot be believed."""
        least, most = self._ranges[quantity]
        if not least <= value <= most:
            return f"It gives {value:g} for {quantity}, which cannot be"
        seconds = frozen_for(self._states[quantity], now.steady, value)
        if seconds and _may_freeze(quantity, value):
            self._frozen.add(quantity)
            return f"{self._retract(quantity, value, seconds, now)}, though it used to vary"
        if not self._frozen:
            return None
        self._frozen.discard(quantity)
        states = [state for state in self._states.values() if state.value is not None]
        if self._frozen and (seconds := all_frozen_for(states, now.steady)):
            return f"{self._retract(quantity, value, seconds, now)}, like all of its readings"
        return None

    def _retract(self, quantity: str, value: float, seconds: float, now: Now) -> str:
        source = self._sources[quantity]
        if change := source.conversion:
            value = change.forward(value)
        self._facts.retract(quantity, value, now.steady - seconds)
        return f"It has been stuck at {amount(quantity, value, source.unit)} for {spoken(seconds)}"


def state_key(quantity: str, source: Source) -> str:
    return f"{source.name}/{quantity}"


def _may_freeze(quantity: str, value: float) -> bool:
    if quantity in MAY_FREEZE:
        return value not in MAY_FREEZE[quantity]
    return is_biomass(quantity) and value != 0


def credible_range(quantity: str, source: Source) -> tuple[float, float]:
    """In the unit that its source gives."""
    known = QUANTITIES.get(quantity)
    if not known or (source.unit and not known.unit):
        return -LARGEST, LARGEST
    if not known.keeps_unit and not same_unit(source.unit, known.unit):
        return -LARGEST, LARGEST
    least, most = plausible_range(quantity, source.unit)
    margin = TOLERANCE * (most - least)
    least, most = max(least - margin, -LARGEST), min(most + margin, LARGEST)
    change = source.conversion
    return (change.back(least), change.back(most)) if change else (least, most)
