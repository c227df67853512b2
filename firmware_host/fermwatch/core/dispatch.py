"""Calls a vessel's monitors, so that an error in one costs no more than its own results."""

from contextlib import suppress
from functools import partial

from fermwatch.core.alarms.instruments import InstrumentMonitor
from fermwatch.core.kinds import monitors_of
from fermwatch.core.monitor import Context, Monitor
from fermwatch.core.now import Downtime, Now
from fermwatch.core.predictions.monitor import PredictionMonitor
from fermwatch.core.values import BROKEN, Present
from fermwatch.models.estimate import Estimate
from fermwatch_device.samples import Sample


class Dispatch:
    def __init__(self, context: Context, now: Now) -> None:
        self._context, self._now = context, now
        self.inputs = InstrumentMonitor(context, now)
        self.unbuilt: dict[str, Exception] = {}
        self.monitors = self._build()
        self._hooks = {
            hook: [
                (monitor, getattr(monitor, hook))
                for monitor in self.monitors
                if getattr(type(monitor), hook) is not getattr(Monitor, hook)
            ]
            for hook, default in vars(Monitor).items()
            if callable(default)
        }
        self._followers = {
            quantity: [monitor for monitor in self.monitors if quantity in monitor.follows]
            for quantity in context.wiring.sources
        }
        context.values.hand_on = self._hand_on
        for monitor in self.monitors:
            for quantity in context.values.adjusters.keys() & monitor.adjusts:
                context.values.adjusters[quantity].append(partial(self._adjust, monitor))

    def take_sample(self, label: str, sample: Sample, now: Now) -> None:
        self._now = now
        for monitor, take_sample in self._hooks["take_sample"]:
            try:
                take_sample(label, sample, now)
            except Exception as error:
                self._fail(monitor, error)
        self._derive()

    def tick(self, now: Now) -> None:
        self._now = now
        self._call("tick", now)

    def each(self, hook: str, now: Now, *args: object) -> None:
        """Calls each monitor that has this method, with `args` and then the time."""
        self._now = now
        self._call(hook, *args, now)

    def add_downtime(self, downtime: Downtime) -> None:
        self._call("add_downtime", downtime)

    def _build(self) -> list[Monitor]:
        monitors: list[Monitor] = []
        wiring = self._context.wiring
        for kind in monitors_of(wiring.settings):
            try:
                if kind.applies(wiring):
                    monitors.append(kind(self._context))
            except Exception as error:
                self.unbuilt[kind.name] = error
        # A spectrometer's status depends on what the models made of its spectrum.
        monitors.insert(sum(isinstance(m, PredictionMonitor) for m in monitors), self.inputs)
        return monitors

    def _hand_on(self, quantity: str, present: Present, now: Now) -> None:
        context = self._context
        try:
            context.facts.take_value(quantity, present, now)
        except Exception as error:
            context.failures.add("facts", error, now)
        if context.saved.state == "in_use":
            for monitor in self._followers[quantity]:
                try:
                    monitor.take_value(quantity, present, now)
                except Exception as error:
                    self._fail(monitor, error)

    def _adjust(self, monitor: Monitor, quantity: str, estimate: Estimate) -> Estimate:
        try:
            return monitor.adjust(quantity, estimate)
        except Exception as error:
            self._context.failures.add(monitor.name, error, self._now)
            return BROKEN

    def _call(self, hook: str, *args: object) -> None:
        fresh = self._context.values.fresh
        for monitor, method in self._hooks[hook]:
            try:
                method(*args)
            except Exception as error:
                self._fail(monitor, error)
            if fresh and hook != "derive":
                self._derive()

    def _derive(self) -> None:
        if self._hooks["derive"]:
            for stage in range(self._context.wiring.last_stage + 1):
                self._call("derive", stage, self._now)
        self._context.values.fresh.clear()

    def _fail(self, monitor: Monitor, error: Exception) -> None:
        self._context.failures.add(monitor.name, error, self._now)
        with suppress(Exception):
            monitor.withhold(self._now)
