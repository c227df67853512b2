"""`fermwatch run`."""

import logging
import os
import signal
from pathlib import Path
from typing import Annotated

import typer


def run(
    config: Annotated[Path, typer.Argument(help="The node's config file.")],
    embedded_broker: Annotated[
        bool, typer.Option("--embedded-broker", help="Add a broker on loopback, for a bench trial.")
    ] = False,
) -> None:
    """Run the daemon. SIGHUP reloads the config and the models; SIGTERM stops it."""
    early: list[int] = []
    for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: early.append(number))
    from fermwatch.config.loading import load_config
    from fermwatch.daemon.service import Service

    dated = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "
    logging.basicConfig(level=logging.INFO, format=dated + "%(levelname)s %(message)s")
    service = Service(load_config(config), embedded=embedded_broker)
    signal.signal(signal.SIGHUP, lambda *_: service.post(service.reload))
    signal.signal(signal.SIGTERM, lambda *_: service.stop())
    signal.signal(signal.SIGINT, lambda *_: service.stop())
    for caught in early:
        signal.raise_signal(caught)
    service.run()
