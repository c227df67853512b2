"""From a config to what a node runs, and what has changed since the last one."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from fermwatch.config.node import Config
from fermwatch.config.vessel import VesselSettings
from fermwatch.core.wiring import Wiring, check_essentials, wire
from fermwatch.models.runner import Model, load_model
from fermwatch_device.durations import Duration, spoken
from fermwatch_device.errors import InputError

Description = dict[str, str]


def load_wiring(config: Config, loaded: dict[str, Model] | None = None) -> dict[str, Wiring]:
    """`loaded` holds models that need not be loaded again, and gains the others."""
    loaded = {} if loaded is None else loaded
    return {
        name: wire_vessel(config, name, vessel, loaded) for name, vessel in config.vessels.items()
    }


def wire_vessel(
    config: Config, name: str, settings: VesselSettings, loaded: dict[str, Model]
) -> Wiring:
    """`loaded` holds the models so far, which vessels share."""
    for reference in (*settings.models, *settings.shadow):
        if reference not in loaded:
            loaded[reference] = load_model(reference, config.path.parent)
        if loaded[reference].card.data == "simulated" and not settings.simulated:
            cause = f"{reference} was trained on simulated data: its vessel needs simulated = true"
            raise InputError(cause, config.path, f"vessels.{name}.models")
    try:
        models, candidates = (
            [loaded[r] for r in each] for each in (settings.models, settings.shadow)
        )
        wiring = wire(settings, models, candidates)
        check_essentials(wiring)
    except ValueError as error:
        raise InputError(str(error), config.path, f"vessels.{name}") from None
    return wiring


def describe(wiring: Wiring) -> Description:
    """Each setting by its dotted key, so that a change can be put on record."""
    settings = wiring.settings
    table = msgspec.to_builtins(settings, enc_hook=_plain)
    table["instruments"] = {
        i.label: t for i, t in zip(settings.instruments, table["instruments"], strict=True)
    }
    table["profiles"] = {
        name: {step.pop("name"): step for step in steps}
        for name, steps in table["profiles"].items()
    }
    table["models"] = ", ".join(model.source for model in wiring.models) or None
    table["shadow"] = ", ".join(model.source for model in wiring.candidates) or None
    del table["optional"], table["renamed_from"]
    return dict(_flatten(table, ""))


def differences(old: Description, new: Description, defaults: Iterable[str] = ()) -> dict[str, str]:
    """A key that `old` lacks is no change if it is among the `defaults`: an upgrade added it."""
    tables = tuple(f"{key}." for key in defaults)
    keys = (key for key in new | old if key in old or not f"{key}.".startswith(tables))
    changed = (key for key in keys if old.get(key) != new.get(key))
    return {key: f"{key}: {old.get(key, 'none')} → {new.get(key, 'none')}" for key in changed}


def defaults_in(settings: object, key: str = "") -> Iterator[str]:
    """The dotted keys of the settings, or whole tables of them, that are at their defaults."""
    if isinstance(settings, msgspec.Struct):
        for field in msgspec.structs.fields(settings):
            value, place = getattr(settings, field.name), key + field.encode_name
            factory = field.default_factory
            if value == (field.default if factory is msgspec.NODEFAULT else factory()):
                yield place
            else:
                yield from defaults_in(value, f"{place}.")
    elif isinstance(settings, dict):
        for name, value in settings.items():
            yield from defaults_in(value, f"{key}{name}.")
    elif isinstance(settings, list | tuple) and key == "instruments.":
        yield from defaults_in({each.label: each for each in settings}, key)


def _plain(value: object) -> str:
    return spoken(value) if isinstance(value, Duration) else str(value)


def _flatten(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        elif key.startswith("password_") and value:  # it may be the password itself, by mistake
            yield prefix + key, "given"
        elif value not in (None, "") and (key, value) != ("lab", False):
            yield prefix + key, f"{value:g}" if isinstance(value, float) else str(value)
