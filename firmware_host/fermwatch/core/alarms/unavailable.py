"""An alarm for a quantity that has had no value for a while, where no other alarm explains it."""

from msgspec import Struct

from fermwatch.core.monitor import Context, Monitor
from fermwatch.core.now import Now
from fermwatch.core.values import Present
from fermwatch_device.durations import spoken
from fermwatch_device.status import Status


class UnavailableState(Struct):
    since: dict[str, float] = {}  # the steady time, for each quantity that has no value


class UnavailableMonitor(Monitor):
    name = "unavailable"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._since = self.restore(UnavailableState).since
        self._alarms = {
            q: context.alarms.declare(f"{q}_unavailable")
            for q, source in context.wiring.sources.items()
            if not source.shadow_of
        }

    def tick(self, now: Now) -> None:
        alarms, after = self.context.alarms, self.context.wiring.settings.unavailable_after
        for quantity, present in self.context.values.present.items():
            if not (alarm := self._alarms.get(quantity)):
                continue
            if present.estimate.value is not None:
                if quantity in self._since or alarms.records[alarm].active:
                    self._since.pop(quantity, None)
                    alarms.clear(alarm, now)
            elif self._is_explained(quantity, present):
                self._since.pop(quantity, None)
            elif now.steady - self._since.setdefault(quantity, now.steady) >= after:
                message = f"No {quantity} for {spoken(after)}. {present.estimate.reason}"
                action = f"Until it is back, measure {quantity} by hand"
                alarms.set(alarm, now, "low", message, action)

    def _is_explained(self, quantity: str, present: Present) -> bool:
        """The alarm belongs at the root: an instrument, or an input."""
        source, values = self.context.wiring.sources[quantity], self.context.values
        return (
            present.estimate.status is Status.CHECK_FUNCTION
            or present.odd_spectrum
            or self.context.alarms.active(f"{source.instrument}_failure")
            or any(q in values.present and values.value(q) is None for q in source.needs)
        )
