"""Turns an instrument's samples into values, and raises one alarm for it, however it fails."""

from msgspec import Struct

from fermwatch.contract.messages import InstrumentHealth, Priority
from fermwatch.core.alarms.credible import Credibility, state_key
from fermwatch.core.alarms.frozen import FrozenState
from fermwatch.core.monitor import Context, Monitor
from fermwatch.core.now import Now
from fermwatch.core.values import STALE
from fermwatch.models.estimate import Estimate
from fermwatch.spelling import NOTHING_READ_YET
from fermwatch_device.durations import spoken
from fermwatch_device.instrument import Instrument
from fermwatch_device.samples import Reading, Sample, Spectrum
from fermwatch_device.status import (
    CHECK_FUNCTION,
    CODE,
    FAILURE,
    NORMAL,
    OFF_SPEC,
    SEVERITY,
    Status,
)

RECOVERED = 3  # good samples in a row, so that a loose cable is one alarm and not many


class InstrumentStatus:
    def __init__(self, instrument: Instrument, context: Context, now: Now) -> None:
        self.instrument, self._alarms, wiring = instrument, context.alarms, context.wiring
        self.alarm = context.alarms.declare(f"{instrument.label}_failure", of_batch=False)
        self.lasts = instrument.stale_after() * now.speed
        names = {own: instrument.rename.get(own, own) for own in instrument.measures()}
        self.quantities = {own: name for own, name in names.items() if name}
        self.status = FAILURE
        self.reason: str | None = NOTHING_READ_YET
        self.disbelieved: dict[str, str] = {}  # why, by quantity, until its next reading
        self.heard, self._good = now.steady, 0
        essential = set(wiring.kind.essential) & set(self.quantities.values())
        self._priority: Priority = "high" if essential else "medium"
        self._odd_after = wiring.settings.unavailable_after
        record = context.alarms.records[self.alarm]
        was_odd = record.active and record.priority == "low"
        self._odd = self._odd_after if was_odd else 0.0  # seconds of odd spectra, less good ones

    def report(self, status: Status, reason: str | None, now: Now, odd: bool = False) -> None:
        """Takes the worst status of a sample. `odd` is for a spectrum unlike a calibration's."""
        waited = now.steady - self.heard
        self.status, self.reason, self.heard = status, reason, now.steady
        if status is FAILURE:
            self._good = 0
            action = "Check its cable, power and probe. Until then, measure by hand"
            self._alarms.set(self.alarm, now, self._priority, self._named(reason), action)
        elif status is not CHECK_FUNCTION:
            self._good += 1
            if odd or self._odd:
                step = min(waited, self.lasts)
                self._odd = min(max(self._odd + (step if odd else -step), 0.0), self._odd_after)
            if odd and self._odd >= self._odd_after:
                cause = f"spectra have been unlike the calibration for {spoken(self._odd_after)}"
                action = "Check the optics for fouling or bubbles. If they are clean, recalibrate"
                self._alarms.set(self.alarm, now, "low", self._named(cause), action)
            elif self._good >= RECOVERED and not self._odd:
                self._alarms.clear(self.alarm, now)

    def silence(self, now: Now) -> str | None:
        """The reason for a fault, if the instrument has said nothing for too long."""
        if now.steady - self.heard <= self.lasts:
            return None
        return f"Nothing received for {spoken(self.lasts / now.speed)} or more"

    def health(self, vessel: str, details: dict[str, str | float | None]) -> InstrumentHealth:
        label, driver = self.instrument.label, self.instrument.driver
        code = CODE[self.status]
        return InstrumentHealth(vessel, label, driver, self.status, code, self.reason, details)

    def _named(self, reason: str | None) -> str:
        return f"{self.instrument.label}: {reason}"


class InstrumentsState(Struct):
    frozen: dict[str, FrozenState] = {}  # by source and quantity


class InstrumentMonitor(Monitor):
    """Every vessel has one, whatever its kind."""

    name = "instruments"

    def __init__(self, context: Context, now: Now) -> None:
        super().__init__(context)
        sources = context.wiring.sources
        self.instruments = {
            each.label: InstrumentStatus(each, context, now)
            for each in context.wiring.settings.instruments
        }
        state, keys = self.restore(InstrumentsState), map(state_key, sources, sources.values())
        state.frozen = {key: state.frozen[key] for key in keys if key in state.frozen}
        self._credibility = {
            label: Credibility(each.quantities.values(), state.frozen, context)
            for label, each in self.instruments.items()
        }
        self._spectral = [q for q, source in sources.items() if source.model and source.instrument]

    def take_sample(self, label: str, sample: Sample, now: Now) -> None:
        instrument = self.instruments[label]
        if isinstance(sample, tuple):
            self._take_readings(label, sample, now)
        elif isinstance(sample, Spectrum):
            status = OFF_SPEC if sample.doubt else NORMAL
            instrument.report(status, sample.doubt, now, self._is_odd(label))
        else:
            instrument.report(sample.status, sample.reason, now)
            nothing = Estimate(None, None, None, sample.status, sample.reason)
            for quantity in instrument.quantities.values():
                if quantity in self.context.wiring.sources:
                    self.context.values.set(quantity, nothing, now, now.steady + instrument.lasts)

    def tick(self, now: Now) -> None:
        """An instrument may go on with some of its quantities, and leave out others."""
        values = self.context.values
        for instrument in self.instruments.values():
            for quantity in instrument.quantities.values():
                if (present := values.present.get(quantity)) and present.expires < now.steady:
                    values.set(quantity, STALE, now, now.steady + instrument.lasts)

    def _take_readings(self, label: str, readings: tuple[Reading, ...], now: Now) -> None:
        instrument, credibility = self.instruments[label], self._credibility[label]
        values, expires = self.context.values, now.steady + instrument.lasts
        status, reason = NORMAL, None
        for reading in readings:
            if not (quantity := instrument.quantities.get(reading.quantity)):
                continue
            value = reading.value
            if value is not None and (objection := credibility.objection(quantity, value, now)):
                estimate = Estimate(None, None, None, FAILURE, objection)
                instrument.disbelieved[quantity] = objection
            else:
                estimate = Estimate(value, None, None, reading.status, reading.reason)
                instrument.disbelieved.pop(quantity, None)
            values.set(quantity, estimate, now, expires)
            if estimate.status is not status and SEVERITY[estimate.status] > SEVERITY[status]:
                status, reason = estimate.status, estimate.reason
        if instrument.disbelieved and status is not FAILURE:  # from an earlier sample
            status, reason = FAILURE, next(iter(instrument.disbelieved.values()))
        instrument.report(status, reason, now)

    def _is_odd(self, label: str) -> bool:
        context, present = self.context, self.context.values.present
        if label != context.wiring.spectrometer or context.saved.state != "in_use":
            return False
        return any(present[q].odd_spectrum for q in self._spectral if q in present)
