"""What a vessel does with lab results: it charts its models against them, and notes dead cells."""

from fermwatch.messages import Bias, Reading
from fermwatch.process.lab import Chart, assess
from fermwatch.process.now import Now
from fermwatch.process.values import Values
from fermwatch.process.verdict import counted
from fermwatch.requests import Correct, Lab

MAX_CORRECTIONS = 50  # that are remembered, to undo them in a prediction from the past


class GrabSamples:
    def __init__(self, values: Values) -> None:
        self.values, memory, sources = values, values.memory, values.wiring.sources
        self.errors = {
            output.name: output.validation.get("rmse", 0.0)
            for model in values.wiring.models
            for output in model.card.outputs
        }
        kept = {(quantity, chart.source): chart for quantity, chart in memory.charts.items()}
        self.charts = memory.charts = {
            q: kept.get((q, sources[q].name)) or Chart(sources[q].name) for q in self.errors
        }

    def add(self, lab: Lab, at: float, then: Reading | None, now: Now) -> None:
        """`then` is the quantity's reading at the time of sampling. Raises ValueError to refuse."""
        dead = {"dead_cells": lab.value, "viability": 100 - lab.value}.get(lab.quantity)
        if dead is not None and not 0 <= dead <= 100:
            raise ValueError(f"{lab.quantity} is a percentage, from 0 to 100")
        chart = self.charts.get(lab.quantity)
        if chart and then and then.value is not None and then.source == chart.source:
            chart.add(at, then.value, lab.value)
            self.values.send(self._assess(lab.quantity, now))
        contents, sampled = self.values.memory.contents, now.steady_at(at)
        latest = contents.count.age if contents.count else 0.0
        if dead is not None and sampled - contents.started > latest - 1:
            contents.count = counted(self.values, dead, sampled, now)

    def correct(self, command: Correct, now: Now) -> str:
        """What was done, in words. Raises ValueError to refuse."""
        quantity = command.quantity
        if not (chart := self.charts.get(quantity)):
            raise ValueError(f"No model of this vessel predicts {quantity}")
        if command.undo:
            if not chart.offset():
                raise ValueError(f"{quantity} has no correction")
            offset, done = 0.0, f"{quantity} is now uncorrected"
        elif (offer := self._assess(quantity, now).correction) is None:
            raise ValueError(f"No correction is on offer: {quantity} has no significant bias")
        else:
            offset = chart.offset() + offer
            done = f"{quantity} is now corrected by {offset:+.3g}"
        chart.offsets = [*chart.offsets, (now.wall, offset)][-MAX_CORRECTIONS:]
        self.values.send(self._assess(quantity, now))
        return done

    def announce(self, now: Now) -> None:
        for quantity in self.charts:
            self.values.send(self._assess(quantity, now))

    def _assess(self, quantity: str, now: Now) -> Bias:
        return assess(self.charts[quantity], quantity, self.errors[quantity], now.ts)
