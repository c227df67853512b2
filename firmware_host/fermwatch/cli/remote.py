"""The options with which commands find a node's config and its broker."""

import getpass
import inspect
import os
import re
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer
from msgspec.structs import replace

from fermwatch.client.feed import USER
from fermwatch.client.link import Link
from fermwatch.config.broker import NAME, BrokerSettings
from fermwatch_device.brokers.client import Login
from fermwatch_device.errors import InputError

if TYPE_CHECKING:
    from fermwatch.config.node import Config

USUAL = (Path("fermwatch.toml"), Path("/etc/fermwatch/fermwatch.toml"))


def _option(text: str, variable: str) -> Any:
    return typer.Option(help=text, envvar=f"FERMWATCH_{variable}", rich_help_panel="Connection")


ConfigOption = Annotated[
    Path | None, _option(f"The node's config. Default: {USUAL[0]}, then {USUAL[1]}.", "CONFIG")
]
BrokerOption = Annotated[str | None, _option("A broker's URL, in place of a config.", "BROKER")]
CaOption = Annotated[
    Path | None, _option("The CA that signed the broker's certificate.", "CA_FILE")
]
NodeOption = Annotated[str | None, _option("The node, if the broker has several.", "NODE")]
UserOption = Annotated[
    str | None, _option("Your broker login. The password is asked, or FERMWATCH_PASSWORD.", "USER")
]


class ConnectionOptions(NamedTuple):
    config: ConfigOption = None
    broker: BrokerOption = None
    ca_file: CaOption = None
    node: NodeOption = None
    user: UserOption = None

    def find_broker(self, own: BrokerSettings | None = None) -> tuple[BrokerSettings, str | None]:
        """The broker, and the node's name if a config gave it. `own` is a service's own table."""
        if own and not (self.config or self.broker or self.ca_file):
            return own, None
        try:
            if self.config or (not self.broker and any(usual.exists() for usual in USUAL)):
                found = self._node_config()
                url, ca_file = self.broker or found.mqtt.url, self.ca_file or found.mqtt.ca_file
                return replace(found.mqtt, url=url, ca_file=ca_file), found.node
            return BrokerSettings(self.broker or BrokerSettings().url, ca_file=self.ca_file), None
        except ValueError as error:
            raise InputError(str(error), "--broker") from None

    def _node_config(self) -> "Config":
        try:
            return find_node(self.config)
        except InputError as error:
            cause = f"{error.cause}. To reach the node without this file, give only --broker URL"
            raise InputError(cause, error.file, error.place) from None

    def checked_node(self) -> str | None:
        if self.node and not re.fullmatch(NAME, self.node):
            raise InputError(f"{self.node!r} is no node's name", "--node")
        return self.node

    def login(self) -> Login | None:
        """None leaves the config's own login in force."""
        if self.user is None:
            return None
        password = os.environ.get("FERMWATCH_PASSWORD")
        if password is None and sys.stdin.isatty():
            password = getpass.getpass(f"Password of {self.user}: ")
        return self.user, password

    def link(self) -> Link:
        settings, named = self.find_broker()
        sender = self.user or os.environ.get("SUDO_USER") or getpass.getuser()
        if not re.fullmatch(USER, sender):
            raise InputError(f"{sender!r} is unfit for a topic", "--user")
        return Link(settings, self.checked_node() or named, sender, self.login())


def find_config(path: Path | None) -> "Config":
    from fermwatch.config.loading import load_config  # brings numpy, which --broker spares

    return load_config(_config_path(path))


def find_node(path: Path | None) -> "Config":
    """It has no vessels, so that a slip in one does not keep anybody from a running daemon."""
    from fermwatch.config.loading import load_without_vessels

    return load_without_vessels(_config_path(path))


def _config_path(path: Path | None) -> Path:
    found = path or next((usual for usual in USUAL if usual.exists()), None)
    if found is None:
        raise InputError(f"there is no {USUAL[0]} here: name the node's config with --config")
    return found


def with_connection(verb: Callable[..., None]) -> Callable[..., None]:
    """Gives a verb the connection options, which it gets together as its first argument."""
    shared = inspect.signature(ConnectionOptions).parameters

    @wraps(verb)
    def command(**options: Any) -> None:
        verb(ConnectionOptions(**{name: options.pop(name) for name in shared}), **options)

    own = list(inspect.signature(verb).parameters.values())[1:]
    vars(command)["__signature__"] = inspect.Signature([*own, *shared.values()])
    command.__annotations__ = verb.__annotations__ | ConnectionOptions.__annotations__
    return command


def remote(verb: Callable[..., None]) -> Callable[..., None]:
    """Gives a verb the connection options, and an open Link as its first argument."""

    @wraps(verb)
    def connected(connection: ConnectionOptions, **options: Any) -> None:
        with connection.link() as link:
            verb(link, **options)

    return with_connection(connected)
