"""`fermwatch notify`"""

import logging
import os
import re
import signal
from pathlib import Path
from threading import Event
from typing import Annotated

import typer
from msgspec.structs import replace

from fermwatch.cli import remote
from fermwatch.config.broker import NAME
from fermwatch.mqtt.client import make_client
from fermwatch.notify.paging import Page
from fermwatch.notify.settings import load_settings
from fermwatch_device.errors import InputError


def notify(
    targets: Annotated[
        Path, typer.Argument(help="A TOML file that lists Apprise URLs under high, medium, low.")
    ],
    test: Annotated[
        bool, typer.Option("--test", help="Send a test page to every URL, and stop.")
    ] = False,
    state: Annotated[
        Path | None,
        typer.Option(help="Where to remember what was paged. Default: beside the TOML file."),
    ] = None,
    config: remote.ConfigOption = None,
    broker: remote.BrokerOption = None,
    ca_file: remote.CaOption = None,
    node: remote.NodeOption = None,
    user: remote.UserOption = None,
) -> None:
    """Page people about new alarms and offline nodes, by email, push or chat."""
    from fermwatch.notify.notifier import Notifier
    from fermwatch.notify.targets import open_targets

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    settings = load_settings(targets)
    opened = open_targets(settings, targets)
    if test:
        failed = False
        for target in opened:
            body = f"Alarms of {target.least} priority and above will reach you here."
            sent = target.send([Page("test", target.least, "Fermwatch test page", body)])
            print(f"{target.label}: {'sent' if sent else 'NOT SENT: check the URL and network'}")
            failed |= not sent
        raise typer.Exit(failed)

    if settings.mqtt and not (config or broker or ca_file):
        mqtt, named = settings.mqtt, None
    else:
        mqtt, named = remote.find_broker(config, broker, ca_file)
    if node and not re.fullmatch(NAME, node):
        raise InputError(f"{node!r} is no node's name", "--node")
    # It only listens, which needs nothing of MQTT 5, and the embedded broker speaks only this.
    client = make_client(replace(mqtt, protocol="3.1.1"), login=remote.find_login(user))
    folder = Path(os.environ.get("STATE_DIRECTORY", targets.parent))
    notifier = Notifier(settings, opened, state or folder / f"{targets.stem}.json", node or named)
    stop = Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    notifier.run(client, mqtt, stop)
