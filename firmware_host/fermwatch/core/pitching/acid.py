"""An alarm for a pH that is too low for this slurry. One that is too high has its limit alarm."""

from msgspec import Struct, field

from fermwatch.core.delay import Delay
from fermwatch.core.monitor import BatchChange, Context, Monitor
from fermwatch.core.now import Now
from fermwatch.core.pitching.ph import ELSEWHERE
from fermwatch.core.values import Present
from fermwatch.core.wiring import Wiring
from fermwatch.core.wording import amount


class AcidState(Struct):
    last: float = 0.0  # the steady time of the last value
    changing: Delay = field(default_factory=Delay)  # towards raising the alarm, or clearing it


class AcidMonitor(Monitor):
    name = "acid"
    follows = ("ph",)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._state, self._limits = self.restore(AcidState), context.wiring.limits["ph"]
        self._alarm = context.alarms.declare("ph_implausible")

    @classmethod
    def applies(cls, wiring: Wiring) -> bool:
        """Not where a low limit of the user's would say the same."""
        limits = wiring.settings.limits.get("ph")
        return limits is not None and limits.baseline_low is not None and limits.low is None

    def take_value(self, quantity: str, present: Present, now: Now) -> None:
        if (ph := present.estimate.value) is None:
            return
        state, alarms, facts = self._state, self.context.alarms, self.context.facts
        active = alarms.records[self._alarm].active
        in_acid = ph < facts.lowest_credible("ph", active)
        if in_acid == active and not state.changing.holding and not state.changing.seconds:
            return
        step, state.last = min(now.steady - state.last, present.expires - now.steady), now.steady
        delay = self._limits.delay if active else ELSEWHERE
        if not state.changing.passed(in_acid != active, step, delay):
            return
        state.changing = Delay()
        if active:
            alarms.clear(self._alarm, now)
        else:
            message = f"{amount('ph', ph, '')} is too low for slurry, so a rise would not be seen"
            action = "Check that the probe is in the yeast, and that no acid has got in"
            alarms.set(self._alarm, now, "low", message, action)

    def change_batch(self, change: BatchChange, now: Now) -> None:
        if change.kind != "mended":
            self._state.changing = Delay()
