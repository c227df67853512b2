"""Loads a config and its models. A reload does that on its own thread, while monitoring goes on."""

import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from fermwatch.config.loading import load_config
from fermwatch.config.node import Config
from fermwatch.core.wiring import Wiring
from fermwatch.daemon.mailbox import Job, Post
from fermwatch.daemon.memory import release_memory
from fermwatch.daemon.setup import load_wiring
from fermwatch.models.runner import Model, model_path
from fermwatch.store.folder import Signature, signature
from fermwatch.systemd import notify
from fermwatch_device.brokers.client import make_client
from fermwatch_device.brokers.logins import is_loopback
from fermwatch_device.errors import InputError

log = logging.getLogger(__name__)


class Loaded(NamedTuple):
    config: Config
    wiring: dict[str, Wiring]


class Loader:
    """A reload posts `switch` with what it has loaded, or `refuse` with the reason why not."""

    def __init__(
        self,
        first: Config,
        embedded: bool,
        post: Post,
        switch: Callable[[Loaded], None],
        refuse: Callable[[str], None],
    ) -> None:
        """`embedded` is for the daemon's own broker."""
        self._first, self._embedded = first, embedded
        self._post, self._switch, self._refuse = post, switch, refuse
        self._models: dict[tuple[str, Signature | None], Model] = {}  # by name in the config
        self._one_at_a_time = threading.Lock()

    def load(self, config: Config) -> Loaded:
        """Checks all that can be checked before a start."""
        if self._embedded:
            if config.mqtt.tls or not is_loopback(config.mqtt.host):
                cause = "--embedded-broker needs mqtt://127.0.0.1"
                raise InputError(cause, config.path, "mqtt.url")
            config = replace(config, mqtt=replace(config.mqtt, protocol="3.1.1"))
        make_client(config.mqtt)
        return Loaded(config, self._wire(config))

    def start_reload(self) -> None:
        threading.Thread(target=self._reload, name="reload", daemon=True).start()

    def _wire(self, config: Config) -> dict[str, Wiring]:
        """A model whose file has not changed is kept: a second copy leaves the heap larger."""
        files = {
            (name, signature(model_path(name, config.path.parent)))
            for vessel in config.vessels.values()
            for name in (*vessel.models, *vessel.shadow)
        }
        models = {name: self._models[name, file] for name, file in files & self._models.keys()}
        wiring = load_wiring(config, models)
        self._models = {(name, file): models[name] for name, file in files if file}
        return wiring

    def _reload(self) -> None:
        with self._one_at_a_time:
            notify("RELOADING=1")
            self._post(self._outcome())
            done = threading.Event()
            self._post(done.set)
            done.wait()
            release_memory()
            notify("READY=1")

    def _outcome(self) -> Job:
        try:
            config = load_config(self._first.path)
            if (config.node, config.state_dir) != (self._first.node, self._first.state_dir):
                raise InputError("a new `node` or `state_dir` needs a restart", config.path)
            return partial(self._switch, self.load(config))
        except Exception as error:
            if not isinstance(error, InputError | OSError):
                log.exception("The reload failed")
            return partial(self._refuse, f"Refused, so nothing changed: {error}")
