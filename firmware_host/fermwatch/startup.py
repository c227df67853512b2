"""How a process imports its libraries, so that it starts sooner and holds less memory."""

import gc
import os
import sys
import urllib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


@contextmanager
def importing() -> Iterator[None]:
    """Put it around a program's first imports."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's idle threads cost time and memory
    if "urllib.request" not in sys.modules:
        # paho imports it, with `http` and `email`, only to look for a SOCKS proxy. That is 2 MB.
        stand_in = _ImportedOnFirstUse("urllib.request")
        sys.modules["urllib.request"] = vars(urllib)["request"] = stand_in
    gc.disable()  # all that is imported stays, so no collection need ever look at it
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class _ImportedOnFirstUse(ModuleType):
    """Stands in for a module. Unlike importlib's LazyLoader, it outlasts an `import` statement."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):  # tools look for `__file__` and the like in every module
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)
