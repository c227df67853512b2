"""A vessel takes a sample, a command or a tick, with the time, and leaves messages to be taken."""

import math

from fermwatch.messages import Bias, Info, Message, Priority, QuantityInfo, Reading
from fermwatch.models.runner import Estimate
from fermwatch.process import advice, batches, verdict
from fermwatch.process.alarms import Panel
from fermwatch.process.instruments import Supervisor
from fermwatch.process.lab import Chart, assess
from fermwatch.process.memory import Contents, VesselMemory
from fermwatch.process.now import Now
from fermwatch.process.values import Values, aging_lasts
from fermwatch.process.watch import Watch, bounds_of
from fermwatch.process.wiring import Wiring
from fermwatch.requests import Correct, EndBatch, Lab, SetState, StartBatch
from fermwatch_device.samples import Fault, Sample, Spectrum
from fermwatch_device.status import SEVERITY, Status


class Vessel:
    def __init__(self, name: str, wiring: Wiring, memory: VesselMemory | None, now: Now) -> None:
        self.name, self.wiring, self.settings = name, wiring, wiring.settings
        self.memory = memory = memory or VesselMemory(Contents(now.steady, now.steady))
        self._out: list[Message] = []
        self._told_baselines: list[float | None] = []
        self.panel = Panel(memory.alarms, _alarms(wiring), self.send, now, memory.state != "in_use")
        self.values = Values(wiring, memory, self.panel, self.send, now)
        self.adviser = advice.Adviser(self.values)
        after = self.settings.unavailable_after
        self.instruments = {
            each.label: Supervisor(each, self.panel, self._priority(each.label), after, now)
            for each in self.settings.instruments
        }
        predicted = {q: source.name for q, source in wiring.sources.items() if source.model}
        kept = {q: chart for q, chart in memory.charts.items() if chart.source == predicted.get(q)}
        memory.charts = {q: kept.get(q) or Chart(source) for q, source in predicted.items()}

    def take(self) -> list[Message]:
        """The messages since the last call."""
        out, self._out = self._out, []
        return out

    def send(self, message: Message) -> None:
        message.vessel, message.simulated = self.name, self.settings.simulated
        if message.batch is None and (batch := self.memory.running):
            message.batch = batch.name
        self._out.append(message)

    def receive(self, label: str, sample: Sample, now: Now) -> None:
        instrument, values = self.instruments[label], self.values
        expires = now.steady + instrument.lasts
        if isinstance(sample, Spectrum):
            odd = label == self.wiring.spectrometer and values.set_spectrum(sample, now, expires)
            instrument.report(Status.NORMAL, None, now, odd)
        elif isinstance(sample, Fault):
            instrument.report(sample.status, sample.reason, now)
            nothing = Estimate(None, None, None, sample.status, sample.reason)
            for quantity in instrument.quantities.values():
                if quantity in self.wiring.sources:
                    values.set(quantity, nothing, now, expires)
            if label == self.wiring.spectrometer:
                values.lose_spectrum(sample.status, sample.reason, now, expires)
        else:
            status, reason = Status.NORMAL, None
            for reading in sample:
                if name := instrument.quantities.get(reading.quantity):
                    given = Estimate(reading.value, None, None, reading.status, reading.reason)
                    if given.value is not None and not math.isfinite(given.value):
                        given = Estimate(None, None, None, Status.FAILURE, "It sent no number")
                    values.set(name, given, now, expires)
                    if SEVERITY[given.status] > SEVERITY[status]:
                        status, reason = given.status, given.reason
            instrument.report(status, reason, now)
        self._derive(now)

    def receive_late(self, label: str, spectrum: Spectrum, now: Now) -> None:
        """For a spectrum too old to be live. Its messages belong in the back-fill."""
        if label == self.wiring.spectrometer:
            for reading in self.values.late_readings(spectrum, now.wall - spectrum.age):
                self.send(reading)

    def tick(self, now: Now) -> None:
        """Call about once a second: whatever happens for want of an event happens here."""
        self.panel.tick(now)
        for label, instrument in self.instruments.items():
            if reason := instrument.silence(now):
                self.receive(label, Fault(reason), now)
            self.values.expire(instrument.quantities.values(), now, instrument.lasts)
        self._derive(now, aging=now.steady >= self.values.aging_due)
        self.values.report_missing(now)
        self.adviser.tick(now)
        if self._baselines() != self._told_baselines:  # limits on a rise have moved with them
            self._tell_info(now)

    def change_batch(self, command: StartBatch | EndBatch | SetState, now: Now) -> str:
        contents = self.memory.contents
        done = batches.change(self.memory, self.wiring, command, now)
        self.send(batches.batch_message(self.memory, now))
        in_use = self.memory.state == "in_use"
        if not in_use:
            self.panel.suppress(True, now)
        if not in_use or self.memory.contents.tracks is not contents.tracks:
            for name in self.panel.records.keys() - {i.alarm for i in self.instruments.values()}:
                self.panel.clear(name, now)
        self.panel.suppress(not in_use, now)
        self._derive(now, aging=True)
        self.adviser.restart(now)
        return done

    def add_lab(self, lab: Lab, at: float, then: Reading | None, now: Now) -> None:
        """`then` is the quantity's reading at the time of sampling."""
        chart = self.memory.charts.get(lab.quantity)
        if chart and then and then.value is not None and then.source == chart.source:
            chart.add(at, then.value, lab.value)
            self._tell_bias(lab.quantity, now)
        dead = {"dead_cells": lab.value, "viability": 100 - lab.value}.get(lab.quantity)
        contents, sampled = self.memory.contents, now.steady_at(at)
        earlier = contents.count.age - 1 if contents.count else -1
        if dead is not None and sampled - contents.started >= earlier:
            contents.count = verdict.counted(contents, dead, sampled, now)
            self.adviser.restart(now)

    def correct(self, command: Correct, now: Now) -> str:
        quantity = command.quantity
        if not (chart := self.memory.charts.get(quantity)):
            raise ValueError(f"No model of this vessel predicts {quantity}")
        offer = self._assess(quantity, now).correction
        if command.undo and not chart.offset():
            raise ValueError(f"{quantity} has no correction")
        if not command.undo and offer is None:
            raise ValueError(f"No correction is on offer: {quantity} has no significant bias")
        offset = 0.0 if command.undo else chart.offset() + (offer or 0.0)
        chart.offsets = [*chart.offsets[-50:], (now.wall, offset)]
        self._tell_bias(quantity, now)
        return (
            f"{quantity} is now corrected by {offset:+.3g}"
            if offset
            else f"{quantity} is now uncorrected"
        )

    def announce(self, now: Now) -> None:
        """Says all that is retained, but for readings."""
        self._tell_info(now)
        self.send(batches.batch_message(self.memory, now))
        self.panel.announce(now)
        for quantity in self.memory.charts:
            self._tell_bias(quantity, now)
        self.adviser.restart(now)

    def topics(self) -> list[str]:
        """All that this vessel may leave retained."""
        leaves = ["info", "batch", *["spectrum"] * bool(self.wiring.spectrometer)]
        leaves += [f"reading/{quantity}" for quantity in self.wiring.sources]
        leaves += [f"bias/{quantity}" for quantity in self.memory.charts]
        leaves += [f"alarm/{name}" for name in self.panel.records]
        return [f"{self.name}/{leaf}" for leaf in leaves + self.adviser.topics()]

    def info(self, now: Now) -> Info:
        quantities = []
        for quantity, source in self.wiring.sources.items():
            track = self.memory.contents.tracks.get(quantity)
            bounds = bounds_of(
                self.values.watches[quantity].limits, track.baseline if track else None
            )
            limits = (bounds.get(suffix) for suffix in ("low_low", "low", "high", "high_high"))
            quantities.append(
                QuantityInfo(
                    quantity,
                    source.unit,
                    source.name,
                    bool(source.model),
                    self._lasts(quantity, now) / now.speed,
                    *limits,
                )
            )
        return Info(
            ts=now.ts,
            vessel=self.name,
            simulated=self.settings.simulated,
            kind=self.settings.kind,
            quantities=quantities,
            alarms=list(self.panel.records),
            models=[model.source for model in self.wiring.models],
            properties=self.wiring.properties,
            max_shelve_s=float(self.settings.max_shelve),
        )

    def carry_on_from(self, old: "Vessel") -> None:
        """Takes over the live state of this vessel as it was before a change of config."""
        sources = self.wiring.sources
        self.values.present = {q: p for q, p in old.values.present.items() if q in sources}
        for label, new in self.instruments.items():
            if (before := old.instruments.get(label)) and before.instrument == new.instrument:
                new.status, new.reason, new.heard = before.status, before.reason, before.heard

    def add_downtime(self, seconds: float | None, boot: float) -> None:
        """The node was off, up to steady time `boot`, for this much longer. None: unknown."""
        contents = self.memory.contents
        if contents.since < boot:
            contents.downtime_unknown = seconds is None
            contents.started -= seconds or 0.0
        self.panel.add_downtime(seconds or 0.0, boot)

    def redate(self, shift: float, boot: float) -> None:
        """The wall clock has been wrong by `shift` since steady time `boot`."""
        self.panel.redate(shift, boot)
        if (batch := self.memory.batch) and self.memory.contents.since >= boot:
            batch.started += shift
            batch.ended = None if batch.ended is None else batch.ended + shift

    def _derive(self, now: Now, aging: bool = False) -> None:
        self.values.infer(now, aging)
        if (growth := self.settings.growth) and growth.quantity in self.values.fresh:
            self.adviser.follow_growth(now)
        self.values.fresh.clear()

    def _assess(self, quantity: str, now: Now) -> Bias:
        model = self.wiring.sources[quantity].model
        assert model
        error = next(
            o.validation.get("rmse", 0.0) for o in model.card.outputs if o.name == quantity
        )
        return assess(self.memory.charts[quantity], quantity, error, now.ts)

    def _tell_bias(self, quantity: str, now: Now) -> None:
        self.send(self._assess(quantity, now))

    def _baselines(self) -> list[float | None]:
        tracks = self.memory.contents.tracks
        rising = (
            q for q, limits in self.settings.limits.items() if limits.rise or limits.rise_high
        )
        return [tracks[q].baseline if q in tracks else None for q in rising]

    def _tell_info(self, now: Now) -> None:
        self._told_baselines = self._baselines()
        self.send(self.info(now))

    def _lasts(self, quantity: str, now: Now) -> float:
        source = self.wiring.sources[quantity]
        if not source.model:
            return self.instruments[source.name].lasts
        if source.model.align:
            return self.instruments[self.wiring.spectrometer or ""].lasts
        inputs = self.values.tabular[source.model]
        return min((self._lasts(name, now) for name in inputs), default=aging_lasts(now))

    def _priority(self, label: str) -> Priority:
        """Without its thermometer, a storage tank is not watched at all."""
        source = self.wiring.sources.get("temperature")
        return (
            "high"
            if self.settings.kind == "storage" and source and source.name == label
            else "medium"
        )


def _alarms(wiring: Wiring) -> list[str]:
    settings = wiring.settings
    names = [f"{instrument.label}_failure" for instrument in settings.instruments]
    for quantity in wiring.sources:
        names += Watch.alarms(quantity, settings.limits.get(quantity), quantity in settings.drift)
        names.append(f"{quantity}_unavailable")
    return names + advice.alarms(wiring)
