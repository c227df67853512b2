"""The outputs that a daemon may have left on. The config may not name them any more."""

import logging
from pathlib import Path
from typing import Any

import msgspec

from fermwatch.config.node import Config
from fermwatch.store.folder import OUTPUT_LIST
from fermwatch_device.durations import Duration
from fermwatch_device.errors import InputError
from fermwatch_device.output import Output
from fermwatch_device.outputs import output_type
from fermwatch_device.saving import replacing

log = logging.getLogger(__name__)


def real_outputs(config: Config) -> dict[str, Output]:
    """Those of vessels that are not simulated, by vessel and name."""
    real = (key for key in config.outputs if not config.vessels[key[0]].simulated)
    return {"/".join(key): config.outputs[key] for key in real}


def save(state_dir: Path, outputs: dict[str, Output]) -> bool:
    """Returns True only if there was no list before, so that the node has never had outputs."""
    path = state_dir / OUTPUT_LIST
    try:
        is_first = not path.exists()
        with replacing(path) as draft:
            draft.write_bytes(msgspec.json.encode(outputs, enc_hook=_plain))
    except (OSError, InputError) as error:
        log.error("The list of outputs could not be saved: %s", error)
        return False
    return is_first


def load(state_dir: Path) -> dict[str, Output]:
    path = state_dir / OUTPUT_LIST
    try:
        tables = msgspec.json.decode(path.read_bytes(), type=dict[str, dict[str, Any]])
        return {
            name: msgspec.convert(table, output_type(table["driver"]), dec_hook=_typed)
            for name, table in tables.items()
        }
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"it cannot be read: {error}", path) from None


def _plain(value: object) -> object:
    return float(value) if isinstance(value, Duration) else str(value)


def _typed(kind: type, value: object) -> object:
    return kind(value)
