"""Tries everything that a config names."""

import os
from collections.abc import Iterator, Mapping

from fermwatch.commissioning.broker import try_broker
from fermwatch.commissioning.finding import Finding
from fermwatch.commissioning.history import history_warnings
from fermwatch.commissioning.instruments import try_instruments
from fermwatch.commissioning.watched import watched
from fermwatch.config.node import Config
from fermwatch.core.model import Predictor, takes_spectra
from fermwatch.core.wiring import Wiring
from fermwatch.daemon.setup import wire_vessel
from fermwatch.models.card import Number
from fermwatch.models.estimate import Cause
from fermwatch.models.judging import provisional_doubts
from fermwatch.models.runner import Model
from fermwatch_device.acquisition import Key
from fermwatch_device.drivers.ezo import UNCOMPENSATED, EzoPh
from fermwatch_device.errors import InputError
from fermwatch_device.samples import Sample, Spectrum
from fermwatch_device.status import Status


def check_node(config: Config, wait: float) -> Iterator[Finding]:
    broker, health = try_broker(config)
    wirings, unsound = _wirings(config)
    instruments, samples = try_instruments(config, wirings, health, wait)
    for vessel in config.vessels:
        yield from (instruments[key] for key in config.instruments if key[0] == vessel)
        if vessel in unsound:
            yield Finding(vessel, "failed", unsound[vessel])
            continue
        yield from _uncompensated(vessel, wirings[vessel])
        yield watched(vessel, wirings[vessel])
        yield from _models(vessel, wirings[vessel], samples)
    if config.outputs:
        from fermwatch.commissioning.outputs import try_outputs

        yield from try_outputs(config, is_running=health is not None)
    yield broker
    yield from history_warnings(config)
    if health is None:
        yield _state_dir(config)


def _wirings(config: Config) -> tuple[dict[str, Wiring], dict[str, str]]:
    """Those of the vessels that are sound, and what is wrong with each of the others."""
    wirings, unsound = {}, {}
    loaded: dict[str, Model] = {}
    for name, settings in config.vessels.items():
        try:
            wirings[name] = wire_vessel(config, name, settings, loaded)
        except InputError as error:
            unsound[name] = str(error)
    return wirings, unsound


def _uncompensated(vessel: str, wiring: Wiring) -> Iterator[Finding]:
    probes = [one for one in wiring.settings.instruments if isinstance(one, EzoPh)]
    if "temperature" not in wiring.sources and any(one.temperature is None for one in probes):
        yield Finding(f"{vessel}/ph", "warning", UNCOMPENSATED)


def _models(vessel: str, wiring: Wiring, samples: Mapping[Key, Sample]) -> Iterator[Finding]:
    sample = samples.get((vessel, wiring.spectrometer or ""))
    for model in wiring.models:
        subject = f"{vessel}/{model.source}"
        yield _model(subject, model, sample)
        yield from _provisional(subject, model)


def _provisional(subject: str, model: Predictor) -> Iterator[Finding]:
    for output in model.card.outputs:
        for doubt in provisional_doubts(output):
            result = f"{output.name} is OFF_SPEC until lab results bear it out"
            yield Finding(subject, "warning", f"{doubt.reason}. So {result}")


def _model(subject: str, model: Predictor, sample: Sample | None) -> Finding:
    gives = ", ".join(output.name for output in model.card.outputs)
    if not takes_spectra(model):
        needs = ", ".join(wanted.name for wanted in model.card.inputs)
        return Finding(subject, "ok", f"Gives {gives} from {needs}")
    if not isinstance(sample, Spectrum):
        return Finding(subject, "warning", f"Loads, and gives {gives}; no spectrum to try it on")
    usual = [(one.low + one.high) / 2 for one in model.scalar_inputs if isinstance(one, Number)]
    estimate = model.predict_spectrum(sample, usual)[0]
    if estimate.status is Status.FAILURE:
        advice = "Use a model trained on this instrument's spectra"
        return Finding(subject, "failed", f"{estimate.reason}. {advice}")
    if doubts := [one.reason for one in estimate.doubts if one.cause is not Cause.PROVISIONAL]:
        return Finding(subject, "warning", ". ".join(["The axis fits", *doubts]))
    if usual:
        needs = ", ".join(wanted.name for wanted in model.scalar_inputs)
        return Finding(subject, "ok", f"The spectrum fits. With {needs}, it gives {gives}")
    return Finding(subject, "ok", f"{model.card.outputs[0].name} {estimate.value:.4g}")


def _state_dir(config: Config) -> Finding:
    folder = config.state_dir
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        return Finding("state_dir", "ok", f"{folder} can be written")
    advice = "run this as the daemon's user, or choose another state_dir"
    return Finding("state_dir", "failed", f"This user cannot write in {nearest}: {advice}")
