"""`fermwatch notify`"""

import logging
import os
import signal
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated

import typer

from fermwatch.cli.remote import ConnectionOptions, with_connection
from fermwatch.notify.following import LEAVES, AlarmFeed
from fermwatch.notify.page import Page
from fermwatch.notify.settings import load_settings

if TYPE_CHECKING:
    from fermwatch.notify.destinations import Destination


@with_connection
def notify(
    connection: ConnectionOptions,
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
) -> None:
    """Page people about new alarms and offline nodes, by email, push or chat."""
    from fermwatch.notify.destinations import open_destinations
    from fermwatch.notify.notifier import Notifier

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    settings = load_settings(targets)
    opened = open_destinations(settings, targets)
    if test:
        raise typer.Exit(0 if _all_work(opened, settings.heartbeat) else 1)

    broker, named = connection.find_broker(settings.mqtt)
    stop, acknowledge = Event(), Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    signal.signal(signal.SIGUSR1, lambda *_: acknowledge.set())
    feed = AlarmFeed(broker, None, connection.login(), connection.checked_node() or named, LEAVES)
    folder = Path(os.environ.get("STATE_DIRECTORY", targets.parent))
    path = state or folder / f"{targets.stem}.json"
    Notifier(settings, opened, path, feed).run(stop, acknowledge)


def _all_work(destinations: list["Destination"], heartbeat: str | None) -> bool:
    from fermwatch.notify.heartbeat import fetch

    worked = True
    for destination in destinations:
        body = f"Alarms of {destination.least} priority and above will reach you here."
        sent = destination.send([Page("test", destination.least, "Fermwatch test page", body)])
        print(f"{destination.label}: {'sent' if sent else 'NOT SENT: check the URL and network'}")
        worked &= sent
    if heartbeat:
        failure = fetch(heartbeat)
        print(f"heartbeat: NOT SENT: {failure}" if failure else "heartbeat: sent")
        worked &= not failure
    return worked
