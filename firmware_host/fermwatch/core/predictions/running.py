"""One model in one vessel: from its inputs to the vessel's present values."""

from msgspec.structs import replace

from fermwatch.core.model import Predictor, takes_spectra
from fermwatch.core.monitor import Context
from fermwatch.core.now import Now
from fermwatch.core.predictions.inputs import gather, no_better_than
from fermwatch.core.predictions.past import BatchPast
from fermwatch.core.predictions.steadying import SteadyInputs, SteadyOutput
from fermwatch.core.values import BROKEN
from fermwatch.models.estimate import Cause, Doubt, Estimate
from fermwatch_device.samples import Spectrum
from fermwatch_device.status import Status


class RunningModel:
    """All that the config settles is looked up once, since a reading waits for `run`."""

    def __init__(self, model: Predictor, context: Context, past: BatchPast) -> None:
        self.model, self._context, self._past = model, context, past
        wiring = context.wiring
        self.outputs = [output.name for output in model.card.outputs]
        self.measured_inputs = {each.name for each in model.card.inputs} & wiring.sources.keys()
        self.stage = wiring.stages[self.outputs[0]]
        self._is_candidate = model in wiring.candidates
        self._judges_optics = takes_spectra(model) and not self._is_candidate
        self._can_be_breached = bool(model.card.conditions) or model in past.heat
        self._residuals = {} if takes_spectra(model) else self._residuals_of_outputs()
        self.forget()

    def forget(self) -> None:
        """From now on, its values are not steadied by earlier ones."""
        model = self.model
        filtered = takes_spectra(model) and self._context.wiring.settings.filter
        self._steady_inputs = SteadyInputs(model.scalar_inputs)
        self._steady_outputs = [SteadyOutput(output, filtered) for output in model.card.outputs]

    def has_heard_all(self) -> bool:
        """At the start, a model waits until each thing that it needs has spoken once."""
        needs = self._context.wiring.sources[self.outputs[0]].needs
        return needs <= self._context.values.present.keys()

    def run(self, spectrum: Spectrum | None, now: Now, expires: float) -> None:
        self.set_values(self._predict(spectrum, now, True), now, expires)

    def set_values(self, estimates: list[Estimate], now: Now, expires: float) -> None:
        if self._can_be_breached and (breach := self._past.breach(self.model)):
            estimates = self.model.withhold(*breach)
        for index, name in enumerate(self.outputs):
            estimate = estimates[index]
            if name in self._residuals:
                estimate = self._inactivated(estimate, self._residuals[name])
            odd = self._judges_optics and bool(estimate.doubts) and estimate.has(Cause.UNLIKE)
            self._context.values.set(name, estimate, now, expires, odd)

    def predict_late(self, spectrum: Spectrum, now: Now) -> list[Estimate]:
        if self.model.scalar_inputs:
            cause = "The spectrum came late, and the model's other inputs have moved on"
            return self.model.withhold(Status.FAILURE, cause)
        if breach := self._past.breach(self.model):
            return self.model.withhold(*breach)
        return self._predict(spectrum, now, live=False)

    def _predict(self, spectrum: Spectrum | None, now: Now, live: bool) -> list[Estimate]:
        model = self.model
        try:
            if spectrum and not model.scalar_inputs:
                found = self._settled(model.predict_spectrum(spectrum), now, live)
            else:
                found = self._predict_with_inputs(spectrum, now)
        except Exception as error:
            if not self._is_candidate:
                self._context.failures.add(f"model {model.source}", error, now)
            return [BROKEN] * len(self.outputs)
        if spectrum and spectrum.doubt:
            return _doubted(found, [Doubt(Cause.INPUT, spectrum.doubt)])
        return found

    def _predict_with_inputs(self, spectrum: Spectrum | None, now: Now) -> list[Estimate]:
        model = self.model
        inputs = gather(model, self._context, now)
        values, state = self._past.decay_inputs(model, inputs) if model.card.decay else inputs
        if values is None:
            return model.withhold(state.status, state.reason)
        if spectrum:
            found = model.predict_spectrum(spectrum, values)
        else:
            found = model.predict_inputs(values)
        if doubts := self._steady_inputs.doubts(values):
            found = _doubted(found, doubts)
        return [no_better_than(state, each) for each in self._settled(found, now, True)]

    def _settled(self, found: list[Estimate], now: Now, live: bool) -> list[Estimate]:
        """Steadied over time, and no longer provisional where the lab has borne them out."""
        estimates = []
        for index, estimate in enumerate(found):
            if live:
                estimate = self._steady_outputs[index].take(estimate, now.steady)
            if estimate.doubts and self.outputs[index] in self._context.borne_out:
                kept = [each for each in estimate.doubts if each.cause is not Cause.PROVISIONAL]
                estimate = estimate.with_doubts(kept)
            estimates.append(estimate)
        return estimates

    def _residuals_of_outputs(self) -> dict[str, str]:
        """For each output that a model of inactivation scales: the residual activity's name."""
        wiring = self._context.wiring
        return {
            name: model.card.outputs[0].name
            for model in wiring.models
            for name in self.outputs
            if model.card.decay
            and (wiring.sources[name].shadow_of or name) in model.card.decay.scales
        }

    def _inactivated(self, estimate: Estimate, residual: str) -> Estimate:
        """A table model gives the activity of fresh enzyme, of which only a part may be left."""
        present = self._context.values.present.get(residual)
        if not present or estimate.value is None:
            return estimate
        left = present.estimate
        if left.value is None:
            return Estimate(None, None, None, left.status, f"No {residual}: {left.reason}")
        scaled = replace(
            estimate,
            value=_share(estimate.value, left.value),
            lower=_share(estimate.lower, left.lower),
            upper=_share(estimate.upper, left.upper),
        )
        return no_better_than(left, scaled, f"{residual}: ")


def _share(whole: float | None, percent: float | None) -> float | None:
    return None if whole is None or percent is None else whole * percent / 100


def _doubted(estimates: list[Estimate], doubts: list[Doubt]) -> list[Estimate]:
    return [
        each if each.value is None else each.with_doubts([*each.doubts, *doubts])
        for each in estimates
    ]
