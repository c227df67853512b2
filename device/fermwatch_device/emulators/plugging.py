"""What all emulators share: they can be plugged in, and pulled out."""

from threading import Event, Thread
from typing import Self

TAKEN = "it exists, and an emulator never replaces a file or a device"


class Pluggable:
    """Between `_appear` and `_vanish`, `_run` runs on a thread until `_unplugged` is set."""

    def __init__(self) -> None:
        self._thread: Thread | None = None
        self._unplugged = Event()
        self._unplugged.set()

    def start(self) -> Self:
        if self._thread is None:
            self._appear()
            self._unplugged.clear()
            self._thread = Thread(target=self._run, name=type(self).__name__, daemon=True)
            self._thread.start()
        return self

    def stop(self, *_: object) -> None:
        """It keeps its state."""
        if self._thread is not None:
            self._unplugged.set()
            self._thread.join()
            self._thread = None
            self._vanish()

    plug = __enter__ = start
    unplug = __exit__ = stop

    def _appear(self) -> None:
        raise NotImplementedError

    def _run(self) -> None:
        raise NotImplementedError

    def _vanish(self) -> None:
        raise NotImplementedError
