"""Sets the values that formulas give."""

import math
from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from fermwatch.core.alarms.credible import credible_range
from fermwatch.core.expressions.formula import AGES, Formula, bounded, evaluate
from fermwatch.core.expressions.syntax import BATCH, OverTime, names_in
from fermwatch.core.formulas.basis import Basis, basis_of
from fermwatch.core.formulas.integral import Integral
from fermwatch.core.formulas.window import Window
from fermwatch.core.monitor import BatchChange, Context, Monitor
from fermwatch.core.now import Downtime, Now
from fermwatch.core.predictions.monitor import AGING_PERIOD, aging_lasts
from fermwatch.core.values import BROKEN, EMPTY, STALE, worsened
from fermwatch.models.estimate import Cause, Doubt, Estimate
from fermwatch_device.status import Status

DIGITS = 10  # significant ones, which leaves out the noise of binary fractions
OFF_FOR_UNKNOWN_TIME = "The node was off for an unknown time"


class FormulaState(Struct):
    """By the quantity, the call as it is written, and its inputs' units."""

    integrals: dict[str, Integral] = {}
    windows: dict[str, Window] = {}
    start: float | None = None  # the steady time that the age last counted from
    starts: int = 0  # how often that has changed


class FormulaMonitor(Monitor):
    name = "formulas"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        sources = context.wiring.sources
        self._formulas = {q: source.formula for q, source in sources.items() if source.formula}
        self._ranges = {q: credible_range(q, sources[q]) for q in self._formulas}
        self._inputs: dict[OverTime, list[str]] = {}
        self._bases: dict[OverTime, Basis] = {}
        self._pasts: dict[OverTime, Integral | Window] = {}
        state, kept = self.restore(FormulaState), FormulaState()
        for quantity, formula in self._formulas.items():
            for number, call in enumerate(formula.over_time):
                inputs = [name for name in names_in(call.argument) if name in formula.inputs]
                twins = sum(other.text == call.text for other in formula.over_time[:number])
                key = f"{quantity} {call.text} {twins} {[sources[name].unit for name in inputs]}"
                past: Integral | Window
                if call.function == "integral":
                    past = kept.integrals[key] = state.integrals.get(key) or Integral()
                else:
                    past = kept.windows[key] = state.windows.get(key) or Window()
                self._inputs[call], self._pasts[call] = inputs, past
                self._bases[call] = basis_of(call, formula, context.wiring)
        state.integrals, state.windows = kept.integrals, kept.windows
        self._state = state
        self._aging_due = -math.inf
        self._restating = False  # the fresh values follow from a change of batch, not a reading

    def derive(self, stage: int, now: Now) -> None:
        values, wiring = self.context.values, self.context.wiring
        if stage == 0:
            self.tick(now)  # so that no formula or model takes an old age
        for quantity, formula in self._formulas.items():
            is_due = wiring.stages[quantity] == stage and values.fresh.intersection(formula.inputs)
            # At the start, a formula waits until each of its inputs has spoken once.
            if is_due and wiring.sources[quantity].needs <= values.present.keys():
                self._set(quantity, formula, () if self._restating else values.fresh, now)
        if stage == wiring.last_stage:
            self._restating = False

    def tick(self, now: Now) -> None:
        if now.steady >= self._aging_due:
            self._aging_due = now.steady + AGING_PERIOD
            for quantity, formula in self._formulas.items():
                if not formula.inputs:
                    self._set(quantity, formula, (), now)

    def change_batch(self, change: BatchChange, now: Now) -> None:
        """No value of the last batch stands while an instrument takes its time."""
        for quantity, formula in self._formulas.items():
            is_affected = formula.is_of_batch or formula.properties
            if is_affected and quantity in self.context.values.present:
                self._restating = True
                self._set(quantity, formula, (), now)

    def withhold(self, now: Now) -> None:
        for quantity in self._formulas:
            self.context.values.set(quantity, BROKEN, now, now.steady + aging_lasts(now))

    def add_downtime(self, downtime: Downtime) -> None:
        self._state.start = None  # it moves, but the ages so far were right
        for past in self._pasts.values():
            past.add_downtime(downtime)

    def _set(self, quantity: str, formula: Formula, fresh: Collection[str], now: Now) -> None:
        expires = self._expires(formula.inputs, now)
        if formula.is_of_batch and self.context.saved.state != "in_use":
            self.context.values.set(quantity, EMPTY, now, expires)
            return
        known: dict[str | OverTime, Estimate] = {
            name: self._input(name, now) for name in formula.inputs
        }
        known.update({name: self._age(AGES[name], now) for name in formula.ages})
        known.update({name: self._property(name) for name in formula.properties})
        for call in formula.over_time:
            present = bounded(evaluate(call.argument, known))
            known[call] = self._over_time(call, present, fresh, expires, now)
        result = bounded(evaluate(formula.term, known))
        least, most = self._ranges[quantity]
        if result.value is not None and not least <= result.value <= most:
            result = _missing(f"Its formula gives {result.value:g} for {quantity}, which cannot be")
        if result.value is not None:
            result = replace(result, value=float(f"{result.value:.{DIGITS}g}") + 0.0)  # no -0
        if result.status is Status.OFF_SPEC and _is_only_provisional(known.values(), result):
            result = result.with_doubts([Doubt(Cause.PROVISIONAL, str(result.reason))])
        self.context.values.set(quantity, result, now, expires)

    def _over_time(
        self, call: OverTime, present: Estimate, fresh: Collection[str], expires: float, now: Now
    ) -> Estimate:
        """It takes in a value only when one of its own inputs is new."""
        past, inputs, contents = self._pasts[call], self._inputs[call], self.context.saved.contents
        is_new = not inputs or any(name in fresh for name in inputs)
        if inputs:
            expires = self._expires(inputs, now)
        past.set_basis(self._described(self._bases[call]))
        if isinstance(past, Window):
            if is_new:
                past.add(present, now.steady, expires, call.span)
            return past.result(call.function, present, call.span, contents.started)
        start = None if contents.found else contents.started
        if is_new:
            past.add(present, now.steady, expires, start)
        result = past.result(present, start)
        if contents.downtime_unknown:
            return worsened(result, Status.OFF_SPEC, OFF_FOR_UNKNOWN_TIME)
        return result

    def _described(self, basis: Basis) -> str:
        """A text that changes whenever a part of the basis does."""
        state, start = self._state, self.context.saved.contents.started
        if state.start not in (None, start):
            state.starts += 1
        state.start, given = start, self._properties() if basis.properties else {}
        values = [given.get(name) for name in basis.properties]
        return f"{values} {state.starts if basis.takes_age else ''} {basis.formulas}"

    def _expires(self, inputs: Collection[str], now: Now) -> float:
        present = self.context.values.present
        expires = min(
            (present[name].expires for name in inputs if name in present), default=-math.inf
        )
        return expires if expires >= now.steady else now.steady + aging_lasts(now)

    def _input(self, name: str, now: Now) -> Estimate:
        if not (present := self.context.values.present.get(name)):
            return _missing(f"No {name}: nothing read yet")
        estimate = present.estimate
        if estimate.value is not None and present.expires < now.steady:
            estimate = STALE
        if estimate.value is None:
            return Estimate(None, None, None, estimate.status, f"No {name}: {estimate.reason}")
        if estimate.reason:
            return replace(estimate, reason=f"{name}: {estimate.reason}")
        return estimate

    def _age(self, unit: float, now: Now) -> Estimate:
        saved = self.context.saved
        if not saved.running:
            return _missing("The age is unknown until a batch is started")
        if saved.contents.downtime_unknown:
            return _missing(f"The age is unknown. {OFF_FOR_UNKNOWN_TIME}")
        return Estimate((now.steady - saved.contents.started) / unit)

    def _properties(self) -> dict[str, float | str | None]:
        batch = self.context.saved.running
        given: dict[str, float | str | None] = {**self.context.wiring.settings.properties}
        if batch:
            own = {"strain": batch.strain, "generation": batch.generation, "kg": batch.kg}
            given |= {key: value for key, value in own.items() if value is not None}
            given |= batch.properties
        return given

    def _property(self, written: str) -> Estimate:
        name = written.removeprefix(BATCH)
        value = self._properties().get(name)
        if value is None:
            return _missing(f"No batch was started with its {name}")
        if isinstance(value, str):
            return _missing(f"The batch's {name} is {value!r}, which is no number")
        return Estimate(float(value))


def _is_only_provisional(parts: Collection[Estimate], result: Estimate) -> bool:
    """Then it can clear its own alarm, as the model's value can."""
    provisional = (part.reason for part in parts if part.has(Cause.PROVISIONAL))
    return result.reason in provisional and not any(part.is_suspect for part in parts)


def _missing(reason: str) -> Estimate:
    return Estimate(None, None, None, Status.FAILURE, reason)
