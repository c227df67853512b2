"""Which instrument or model gives each quantity of a vessel, and whether they fit together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from fermwatch.config.growth import GrowthSettings
from fermwatch.config.kinds import DEFAULTS, KindDefaults
from fermwatch.config.vessel import Limits, VesselSettings
from fermwatch.contract.quantities import (
    QUANTITIES,
    SHADOW,
    is_biomass,
)
from fermwatch.core.candidates import in_shadow
from fermwatch.core.expressions.formula import Formula
from fermwatch.core.expressions.order import read_formulas, take_ready
from fermwatch.core.model import Predictor, takes_spectra
from fermwatch.core.sources import Source as Source
from fermwatch.core.sources import there_is, unit_and_conversion
from fermwatch.core.wiring_checks import check_control, check_settings
from fermwatch.models.card import HOURS, Category, Number
from fermwatch_device.samples import SPECTRUM
from fermwatch_device.units import same_unit

DAYS = "days"
"""The input that a model takes from the batch's age."""

FORMULA = "formula"
"""The name of the source of what a formula gives."""

BATCH_FIELDS = ("strain", "generation")
"""Inputs that a model takes from the batch's own fields."""


@dataclass(frozen=True)
class Wiring:
    settings: VesselSettings  # less the defaults for quantities that no source gives
    models: Sequence[Predictor]
    sources: dict[str, Source]
    spectrometer: str | None  # the instrument whose spectra go to the models
    properties: list[str]  # inputs that come from the batch
    limits: dict[str, Limits]  # those of the settings, and those that only lab results reach
    candidates: Sequence[Predictor] = ()  # each of their outputs has SHADOW before its name
    offered: Sequence[Predictor] = ()  # the same models, with their outputs' own names

    @property
    def kind(self) -> KindDefaults:
        return DEFAULTS[self.settings.kind]

    @cached_property
    def stages(self) -> dict[str, int]:
        """In each stage models run, and then formulas. So a model waits a stage for a formula."""
        stages: dict[str, int] = {}
        for quantity, source in self.sources.items():
            stages[quantity] = max(
                (
                    stages[name] + bool(source.model and self.sources[name].formula)
                    for name in source.needs
                ),
                default=0,
            )
        return stages

    @cached_property
    def last_stage(self) -> int:
        return max(self.stages.values(), default=0)

    def stale_after(self, label: str) -> float:
        """Real seconds for which an instrument's sample holds."""
        return next(each for each in self.settings.instruments if each.label == label).stale_after()

    def unit(self, quantity: str) -> str:
        if quantity in self.sources:
            return self.sources[quantity].unit
        if quantity in QUANTITIES and not QUANTITIES[quantity].keeps_unit:
            return QUANTITIES[quantity].unit
        return self.limits[quantity].unit if quantity in self.limits else ""


def wire(
    settings: VesselSettings, models: Sequence[Predictor], candidates: Sequence[Predictor] = ()
) -> Wiring:
    """Raises ValueError with what to change. A model may use the outputs of those before it."""
    sources, spectrometer = _measured(settings)
    waiting = read_formulas(settings, [q for q in sources if q not in _spectra(settings)], models)
    properties = [name for formula in waiting.values() for name in formula.property_names]
    shadows = [in_shadow(candidate, models) for candidate in candidates]
    for model in (*models, *shadows):
        _add_formulas(waiting, sources, settings)
        properties += _bind(model, sources, settings)
        wanted = {each.name for each in model.card.inputs}
        wanted |= {condition.quantity for condition in model.card.conditions}
        needs = frozenset(wanted & sources.keys() - {SPECTRUM})
        instrument = spectrometer if takes_spectra(model) else None
        for output in model.card.outputs:
            rival = output.name.removeprefix(SHADOW) if model in shadows else None
            unit, change = unit_and_conversion(rival or output.name, output.unit)
            source = Source(model.source, unit, change, instrument, model, needs, shadow_of=rival)
            _add(sources, output.name, source)
    _add_formulas(waiting, sources, settings)
    for name in _spectra(settings):
        sources.pop(name, None)
    check_settings(settings, sources)
    check_control(settings, sources)

    biomass = [quantity for quantity in sources if is_biomass(quantity)]
    growth = settings.growth
    if growth and growth.quantity == "gravity":  # it falls, and has a monitor of its own
        growth = None
    if not growth and biomass and DEFAULTS[settings.kind].follows_biomass:
        growth = GrowthSettings(biomass[0])
    live = replace(
        settings,
        limits={q: limits for q, limits in settings.limits.items() if q in sources},
        drift={q: drift for q, drift in settings.drift.items() if q in sources},
        growth=growth,
    )
    properties = list(dict.fromkeys(properties))
    return Wiring(
        live, models, sources, spectrometer, properties, settings.limits, shadows, candidates
    )


def check_essentials(wiring: Wiring) -> None:
    """Raises ValueError if the vessel lacks what its kind is watched for."""
    for quantity in wiring.kind.essential:
        if quantity in wiring.limits and quantity not in wiring.sources:
            raise ValueError(
                f"a {wiring.settings.kind} vessel needs {quantity}, but {there_is(wiring.sources)}"
                f'. Give its instrument rename = {{ NAME = "{quantity}" }}, '
                f"or say limits.{quantity} = false to do without"
            )


def _measured(settings: VesselSettings) -> tuple[dict[str, Source], str | None]:
    """What the instruments give, spectra included, and which of them feeds the models."""
    sources: dict[str, Source] = {}
    spectrometer = None
    labels = [instrument.label for instrument in settings.instruments]
    for instrument in settings.instruments:
        label = instrument.label
        if labels.count(label) > 1:
            raise ValueError(f'two instruments are called {label}: add name = "..."')
        for own, given_unit in instrument.scaled_units().items():
            if quantity := instrument.rename.get(own, own):
                if quantity == "gravity" and not given_unit:
                    raise ValueError(
                        f'{label} gives gravity with no unit: add unit = "SG", "°P" or "Brix"'
                    )
                unit, change = unit_and_conversion(quantity, given_unit)
                _add(sources, quantity, Source(label, unit, change, label))
                if own == quantity == SPECTRUM:
                    spectrometer = label
    return sources, spectrometer


def _spectra(settings: VesselSettings) -> set[str]:
    spectrometers = (each for each in settings.instruments if SPECTRUM in each.measures())
    return {each.rename.get(SPECTRUM, SPECTRUM) for each in spectrometers}


def _add_formulas(
    waiting: dict[str, Formula], sources: dict[str, Source], settings: VesselSettings
) -> None:
    for name, formula in take_ready(waiting, sources):
        unit, change = unit_and_conversion(name, settings.formulas[name].unit)
        needs = frozenset(formula.inputs)
        _add(sources, name, Source(FORMULA, unit, change, needs=needs, formula=formula))


def _add(sources: dict[str, Source], quantity: str, source: Source) -> None:
    if (first := sources.setdefault(quantity, source)) is source:
        return
    if first.formula or source.formula:
        cure = "give the formula another name"
    elif first.shadow_of:
        cure = "one candidate at a time can run beside a model"
    elif first.model:
        cure = "train one with --as to give it another name"
    else:
        cure = f'give one rename = {{ {quantity} = "other_{quantity}" }}, or = "" to drop it'
    raise ValueError(f"both {first.name} and {source.name} give {quantity}: {cure}")


def _bind(model: Predictor, sources: dict[str, Source], settings: VesselSettings) -> list[str]:
    """Checks a model's inputs, and gives those that the batch must bring."""
    ages = any(wanted.name == DAYS for wanted in model.card.inputs)
    properties = []
    for wanted in model.card.inputs:
        name = wanted.name
        if name in sources:
            given = sources[name].unit
            if isinstance(wanted, Number) and not same_unit(
                unit_and_conversion(name, wanted.unit)[0], given
            ):
                cause = f"takes {name} in {wanted.unit}, but {sources[name].name} gives {given}"
                raise ValueError(f"{model.source} {cause}")
        elif name in settings.formulas:
            cause = f"needs {name}, whose formula needs a later model: change the order of `models`"
            raise ValueError(f"{model.source} {cause}")
        elif (
            name in (*settings.properties, *BATCH_FIELDS)
            or isinstance(wanted, Category)
            or (ages and name not in (DAYS, "ph", "temperature"))
        ):
            properties.append(name)
        elif name != DAYS and not (model.card.decay and name == HOURS):
            raise ValueError(f"{model.source} needs {name}, but {there_is(sources)}")
    for condition in model.card.conditions:
        if condition.quantity not in sources:
            cause = f"holds only within a range of {condition.quantity}, but {there_is(sources)}"
            raise ValueError(f"{model.source} {cause}")
    return properties
