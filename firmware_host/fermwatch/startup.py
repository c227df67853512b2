"""How a process imports its libraries, so that it starts sooner and holds less memory."""

import gc
import os
import sys
import urllib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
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


def put_off_openssl() -> None:
    """Imports paho and hashlib so that OpenSSL, which takes 5 MB, is loaded only for TLS."""
    if find_spec("_sha2") or find_spec("_sha256"):  # Python's own hashes, which some builds lack
        with _replaced("_hashlib", None):
            import_module("hmac")  # and with it hashlib
    with _replaced("ssl", _SslOnFirstUse("ssl")):
        import_module("paho.mqtt.client")


@contextmanager
def _replaced(name: str, stand_in: ModuleType | None) -> Iterator[None]:
    """An import of `name` gives the stand-in, or fails for None, unless it is loaded already."""
    sys.modules.setdefault(name, stand_in)  # type: ignore[arg-type]
    try:
        yield
    finally:
        _withdraw(name, stand_in)


def _withdraw(name: str, stand_in: ModuleType | None) -> None:
    if name in sys.modules and sys.modules[name] is stand_in:
        del sys.modules[name]


class _ImportedOnFirstUse(ModuleType):
    """Stands in for a module. Unlike importlib's LazyLoader, it outlasts an `import` statement."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):  # tools look for `__file__` and the like in every module
            raise AttributeError(name)
        _withdraw(self.__name__, self)
        return getattr(import_module(self.__name__), name)


class _NeverRaised(Exception):
    pass


class _SslOnFirstUse(_ImportedOnFirstUse):
    """paho catches TLS errors on a plain socket too. None can occur before `ssl` is imported."""

    def __getattr__(self, name: str) -> object:
        if name.endswith("Error") and "ssl" not in sys.modules:
            return _NeverRaised
        return super().__getattr__(name)
