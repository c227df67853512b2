"""A client's state, in a JSON file. The client goes on if the file cannot be read or written."""

import hashlib
import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from fermwatch_device.errors import InputError
from fermwatch_device.saving import replacing

T = TypeVar("T")
RETRY = 60.0  # seconds after a failure to write

log = logging.getLogger(__name__)


class StateFile:
    """Its troubles are logged, and never raised."""

    def __init__(self, path: Path, loss: str) -> None:
        """`loss` says what follows if the file cannot be used."""
        self.path, self._loss = path, loss
        self._written: bytes | None = None  # a digest of what the file holds
        self._retry_at: float | None = None

    @property
    def failing(self) -> bool:
        return self._retry_at is not None

    def read(self, kind: type[T]) -> T | None:
        try:
            return msgspec.json.decode(self.path.read_bytes(), type=kind)
        except FileNotFoundError:
            return None
        except OSError as error:
            log.warning("%s cannot be read (%s), so %s", self.path, error.strerror, self._loss)
        except (ValueError, RecursionError):
            aside = self.path.with_name(f"{self.path.name}.damaged")
            log.warning("%s is damaged, so %s. It is kept as %s", self.path, self._loss, aside.name)
            with suppress(OSError):
                self.path.replace(aside)
        return None

    def write(self, content: object) -> None:
        if self._retry_at is not None and time.monotonic() < self._retry_at:
            return
        text = msgspec.json.encode(content)
        digest = hashlib.sha256(text).digest()
        if digest == self._written:
            return
        try:
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with replacing(self.path) as draft:
                draft.write_bytes(text)
        except (OSError, InputError) as error:
            if not self.failing:
                cause = error.strerror if isinstance(error, OSError) else error.cause
                log.warning("%s cannot be written (%s), so %s", self.path, cause, self._loss)
            self._retry_at = time.monotonic() + RETRY
        else:
            self._written, self._retry_at = digest, None
