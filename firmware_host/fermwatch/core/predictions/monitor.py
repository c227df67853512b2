"""Decides when each of a vessel's models runs."""

import math

from fermwatch.contract.messages import Event, Reading, timestamp
from fermwatch.core.model import takes_spectra
from fermwatch.core.monitor import BatchChange, Context, Monitor
from fermwatch.core.now import Downtime, Now
from fermwatch.core.predictions.past import BatchPast, PredictionState
from fermwatch.core.predictions.running import RunningModel
from fermwatch.core.values import Present
from fermwatch.core.wiring import Wiring
from fermwatch_device.durations import MINUTE
from fermwatch_device.samples import Fault, Sample, Spectrum

AGING_PERIOD = 15.0  # seconds between runs of a model that no instrument feeds
TALLY_PERIOD = MINUTE  # between two looks at the batch's past
REDOSED = "Fresh enzyme was added"  # the message of a redose's event
SUDDEN = 1.0  # K from one temperature to the next, after which the past is looked at at once


def aging_lasts(now: Now) -> float:
    """Steady seconds for which a value that no instrument feeds holds."""
    return 4 * max(AGING_PERIOD, now.speed)


class PredictionMonitor(Monitor):
    name = "predictions"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._state, wiring = self.restore(PredictionState), context.wiring
        models = [*wiring.models, *wiring.candidates]
        self._past = BatchPast(context, self._state, models)
        # A model of inactivation runs first, since it scales what others give.
        models.sort(key=lambda model: not model.card.decay)
        self._running = [RunningModel(model, context, self._past) for model in models]
        self._spectral = [each for each in self._running if takes_spectra(each.model)]
        self._tabular = [each for each in self._running if not takes_spectra(each.model)]
        self._spectrometer = wiring.spectrometer
        self._spectrum_lasts = wiring.stale_after(wiring.spectrometer) if wiring.spectrometer else 0
        self.follows = ("temperature",) if self._past.heat else ()
        self._aging_due = self._tally_due = -math.inf
        self._temperature = math.inf  # at the last look at the past

    @classmethod
    def applies(cls, wiring: Wiring) -> bool:
        return bool(wiring.models)

    def take_sample(self, label: str, sample: Sample, now: Now) -> None:
        if label != self._spectrometer:
            return
        expires = now.steady + self._spectrum_lasts * now.speed
        for each in self._spectral:
            if isinstance(sample, Spectrum):
                each.run(sample, now, expires)
            elif isinstance(sample, Fault):
                each.set_values(each.model.withhold(sample.status, sample.reason), now, expires)

    def take_value(self, quantity: str, present: Present, now: Now) -> None:
        value = present.estimate.value
        moved = value is not None and abs(value - self._temperature) > SUDDEN
        if moved or now.steady >= self._tally_due:
            self._temperature = math.inf if value is None else value
            self._tally(now)

    def derive(self, stage: int, now: Now) -> None:
        values = self.context.values
        for each in self._tabular:
            inputs = each.measured_inputs
            if each.stage == stage and not values.fresh.isdisjoint(inputs) and each.has_heard_all():
                each.run(None, now, min(values.present[quantity].expires for quantity in inputs))

    def tick(self, now: Now) -> None:
        if now.steady >= self._tally_due:
            self._tally(now)
        if now.steady < self._aging_due:
            return
        for each in self._tabular:
            if not each.measured_inputs and each.has_heard_all():
                each.run(None, now, now.steady + aging_lasts(now))
                self._aging_due = now.steady + AGING_PERIOD

    def change_batch(self, change: BatchChange, now: Now) -> None:
        self._state.outside.clear()
        self._past.start_afresh(self._state.dosed if change.kind == "mended" else None)
        if change.kind != "mended":
            self._steady_afresh()
        self._aging_due = self._tally_due = now.steady
        self.tick(now)

    def add_downtime(self, downtime: Downtime) -> None:
        self._past.add_downtime(downtime)

    def redose(self, at: float, now: Now, user: str | None = None) -> str:
        """Fresh enzyme was added at this steady time. Gives what follows from that, in words.

        Raises ValueError to refuse.
        """
        if not self._past.heat:
            raise ValueError("No table model of this vessel takes the temperature")
        if self.context.saved.state != "in_use":
            raise ValueError(f"The vessel is {self.context.saved.state}: start a batch")
        if at < self.context.saved.contents.started:
            raise ValueError("That is before the batch's start")
        last = self._state.dosed
        self._past.start_afresh(at)
        self._steady_afresh()
        ts = timestamp(wall := now.wall_at(at))
        self.context.send(
            Event(ts=ts, kind="model", message=REDOSED, entered=now.ts, user=user), wall
        )
        self._tally(now)
        done = f"{REDOSED}, so earlier heat no longer counts"
        if last is not None and last > at:
            done += f". This takes the place of the dose at {timestamp(now.wall_at(last))[:16]}Z"
        if any(heat.voids for heat in self._past.heat.values()):
            done += ". The batch has been too hot since then, so there is still no value"
        return done

    def late_readings(self, spectrum: Spectrum, now: Now) -> list[Reading]:
        """Predictions for a spectrum from the past. They touch no alarm and no present value."""
        values, measured = self.context.values, now.wall - spectrum.age
        of_contents = self.context.facts.is_of_contents(now.steady_at(measured))
        readings = []
        for each in self._spectral:
            for name, estimate in zip(each.outputs, each.predict_late(spectrum, now), strict=True):
                finished = values.finished(name, estimate, adjusted=of_contents)
                readings.append(values.reading(name, finished, measured, measured))
        return readings

    def _steady_afresh(self) -> None:
        for each in self._running:
            each.forget()

    def _tally(self, now: Now) -> None:
        self._tally_due = now.steady + TALLY_PERIOD
        self._past.tally(now)
