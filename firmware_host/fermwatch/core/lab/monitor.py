"""Charts each prediction against the lab, and applies the corrections that users ask for."""

import math
from statistics import fmean, stdev

from msgspec import Struct

from fermwatch.contract.commands import Correct
from fermwatch.contract.messages import Bias, Event, epoch_seconds
from fermwatch.core.lab import corrections
from fermwatch.core.lab.chart import (
    Chart,
    Correction,
    finding,
    is_biased,
    is_imprecise,
    point_of,
    rms,
)
from fermwatch.core.lab.trust import Contest, contest, review_trust
from fermwatch.core.monitor import BatchChange, Context, Monitor, ResultChange
from fermwatch.core.now import Now
from fermwatch.core.recorder import SAME_TIME
from fermwatch.core.values import Present, worsened
from fermwatch.core.wiring import Wiring
from fermwatch.models.estimate import Estimate
from fermwatch_device.status import Status


class BiasState(Struct):
    charts: dict[str, Chart] = {}


class BiasMonitor(Monitor):
    name = "bias"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        state, wiring = self.restore(BiasState), context.wiring
        models = *wiring.models, *wiring.candidates
        self._outputs = {output.name: output for model in models for output in model.card.outputs}
        # The lab's quantity for each. A chart stays with its model, whether live or in shadow.
        self._measured = {q: wiring.sources[q].shadow_of or q for q in self._outputs}
        kept = {
            (self._measured.get(quantity, quantity), chart.source): chart
            for quantity, chart in state.charts.items()
        }
        self._charts = state.charts = {}
        for quantity, measured in self._measured.items():
            source = wiring.sources[quantity].name
            chart = self._charts[quantity] = kept.get((measured, source)) or Chart(source)
            if quantity != measured:
                chart.correction = None
            if chart.borne_out is not None:
                context.borne_out.add(quantity)
        self.adjusts = self.follows = list(self._charts)
        self.topics = [f"bias/{quantity}" for quantity in self._charts]
        self._corrected: set[str] = set()  # quantities whose last value was corrected

    @classmethod
    def applies(cls, wiring: Wiring) -> bool:
        return bool(wiring.models)

    def adjust(self, quantity: str, estimate: Estimate) -> Estimate:
        chart = self._charts[quantity]
        if correction := chart.correction:
            assert estimate.value is not None
            output = self._outputs[quantity]
            floor = -math.inf if output.floor is None else output.floor
            # Noise at the end of the range must not switch the correction off and on.
            slack = 2 * output.validation["rmse"] if quantity in self._corrected else 0.0
            if not correction.holds_for(estimate.value, slack):
                return corrections.unsupported(estimate, correction, floor)
            estimate = corrections.corrected(estimate, correction, floor)
        if chart.significant:
            return worsened(estimate, Status.MAINTENANCE_REQUIRED, "It is biased against the lab")
        if chart.imprecise:
            reason = "It differs from the lab by more than its interval says"
            return worsened(estimate, Status.MAINTENANCE_REQUIRED, reason)
        return estimate

    def take_value(self, quantity: str, present: Present, now: Now) -> None:
        if present.estimate.correction is not None:
            self._corrected.add(quantity)
        elif present.estimate.value is not None:
            self._corrected.discard(quantity)

    def take_result(self, change: ResultChange, now: Now) -> None:
        results = [each for each in (change.removed, change.added) if each]
        named = {result.quantity for result in results}
        changed = [quantity for quantity in self._charts if self._measured[quantity] in named]
        for quantity in changed:
            chart, measured = self._charts[quantity], self._measured[quantity]
            if change.removed and change.removed.quantity == measured:
                chart.remove(epoch_seconds(change.removed.ts))
            if change.added and change.added.quantity == measured:
                for then in (change.reading, change.shadow):
                    if then and then.value is not None and then.source == chart.source:
                        chart.add(point_of(chart, then, change.added))
        for quantity in changed:
            self._review(quantity, now)

    def change_batch(self, change: BatchChange, now: Now) -> None:
        for quantity, chart in self._charts.items():
            if change.kind != "mended":
                self._end_correction(quantity, "it held for one batch", now)
            if chart.errors:
                self._review(quantity, now)

    def announce(self, now: Now) -> None:
        for quantity, chart in self._charts.items():
            if chart.offsets and chart.offsets[-1][1]:
                self._adopt_offset(quantity, now)
            self._review(quantity, now)

    def correct(self, command: Correct, now: Now) -> str:
        """What was done, in words. Raises ValueError to refuse."""
        quantity = command.quantity
        if self._measured.get(quantity) != quantity:
            raise ValueError(f"No live model of this vessel predicts {quantity}")
        chart, expected = self._charts[quantity], self._outputs[quantity].validation["rmse"]
        if command.undo:
            if not chart.correction:
                raise ValueError(f"{quantity} has no correction")
            chart.correction, done = None, f"{quantity} is now uncorrected"
        elif not chart.significant:
            if chart.correction:
                raise ValueError(f"{quantity} is corrected already, and has no significant bias")
            raise ValueError(f"No correction is on offer: {quantity} has no significant bias")
        elif offer := corrections.offer(chart, self._started(now), expected):
            chart.correction = offer
            done = f"{quantity} is now corrected by {offer.offset:+.3g}, {corrections.where(offer)}"
        else:
            raise ValueError(
                f"No correction is on offer: it takes {corrections.LEAST_IN_BATCH} lab results "
                "of this batch that agree on the bias"
            )
        self._review(quantity, now)
        return done

    def with_corrections(self) -> set[str]:
        return {quantity for quantity, chart in self._charts.items() if chart.correction}

    def contest(self, shadow: str) -> Contest | None:
        return contest(self._charts[shadow], self._charts[self._measured[shadow]])

    def _review(self, quantity: str, now: Now) -> None:
        """Brings all that rests on a chart up to date, and publishes it."""
        chart, output = self._charts[quantity], self._outputs[quantity]
        expected = output.validation["rmse"]
        if chart.correction:
            own = chart.points(self._started(now))
            if still := corrections.reviewed(chart.correction, own, expected):
                chart.correction = still
            else:
                self._end_correction(quantity, "too few lab results support it", now)
        errors = corrections.present_errors(chart, self._started(now), expected)
        chart.significant = is_biased(errors, expected)
        chart.imprecise = is_imprecise(errors, expected)
        offset = chart.correction.offset if chart.correction else 0.0
        offer = (
            corrections.offer(chart, self._started(now), expected) if chart.significant else None
        )
        message = Bias(
            ts=now.ts,
            quantity=quantity,
            samples=len(errors),
            bias=fmean(errors) if errors else None,
            sep=stdev(errors) if len(errors) > 1 else None,
            rmse=rms(errors) if errors else None,
            significant=chart.significant,
            correction=offer.offset - offset if offer else None,
            offset=offset,
            message=finding(errors, expected),
        )
        if quantity != self._measured[quantity]:
            message.correction = None
            if score := self.contest(quantity):
                message.message = f"{score}. {message.message}"
        if chart.correction:
            message.message += (
                f". Corrected by {offset:+.3g}, {corrections.where(chart.correction)}"
            )
        if output.provisional:
            lacking = self._review_trust(quantity, now)
            message.provisional = bool(lacking)
            message.message += f". Provisional: {lacking}" if lacking else ". The lab bears it out"
        self.context.send(message)

    def _review_trust(self, quantity: str, now: Now) -> str | None:
        chart, borne_out = self._charts[quantity], self.context.borne_out
        lacking = review_trust(chart, self._outputs[quantity])
        if lacking and quantity in borne_out:
            borne_out.remove(quantity)
            self._record(quantity, f"{chart.source} is provisional again: {lacking}", now)
        elif not lacking and quantity not in borne_out:
            borne_out.add(quantity)
            self._record(
                quantity, f"{len(chart.points())} lab results bear out {chart.source}", now
            )
        return lacking

    def _adopt_offset(self, quantity: str, now: Now) -> None:
        """A correction from saved state of format 1 holds to the end of its own batch."""
        chart = self._charts[quantity]
        since, offset = chart.offsets[-1]
        chart.offsets.append((now.wall, 0.0))
        chart.correction = Correction(offset, corrections.UNEXPLAINED * abs(offset), None, None)
        if since < self._started(now) or self.context.saved.state != "in_use":
            self._end_correction(quantity, "it is from an earlier batch", now)

    def _end_correction(self, quantity: str, cause: str, now: Now) -> None:
        chart = self._charts[quantity]
        if chart.correction:
            text = f"The correction of {quantity} by {chart.correction.offset:+.3g} has ended"
            chart.correction = None
            self._record(quantity, f"{text}: {cause}", now)

    def _started(self, now: Now) -> float:
        """The wall time from which lab results are of the present contents."""
        saved = self.context.saved
        if saved.state != "in_use":
            return math.inf
        started = saved.running.started if saved.running else now.wall_at(saved.contents.started)
        return started - SAME_TIME

    def _record(self, quantity: str, text: str, now: Now) -> None:
        self.context.send(
            Event(ts=now.ts, kind="model", message=text, entered=now.ts, quantity=quantity)
        )
