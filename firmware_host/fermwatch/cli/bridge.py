"""`fermwatch bridge`: runs on an analyser's PC, so it imports nothing that needs Linux."""

import hashlib
import logging
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from fermwatch_device.bridge import Bridge, Spool
from fermwatch_device.drivers.spectrum_link import SpectrumLink
from fermwatch_device.durations import duration_option
from fermwatch_device.errors import InputError
from fermwatch_device.files.watching import Watch, Watcher
from fermwatch_device.instrument import Port
from fermwatch_device.line import Line, PortBusy, PortError


def bridge(
    folder: Annotated[Path, typer.Argument(help="Where the analyser saves its spectra.")],
    port: Annotated[str, typer.Option(help="The serial port to the node, such as COM3.")],
    baud: Annotated[int, typer.Option(min=50, help="As in the node's config.")] = 115_200,
    pattern: Annotated[str, typer.Option(help="Only files named like this: fv1*.spa.")] = "*",
    subfolders: Annotated[bool, typer.Option("--subfolders", help="Look in those too.")] = False,
    settle: Annotated[str, typer.Option(help="How long a file must be unchanged.")] = "2s",
    state_dir: Annotated[
        Path | None, typer.Option(help="For unsent spectra. Default: among the user's app data.")
    ] = None,
) -> None:
    """Send the spectra that an analyser saves to a node, over a serial line."""
    if not folder.is_dir():
        raise InputError("there is no such folder", folder)
    watch = Watch(folder, pattern, duration_option(settle, "--settle"), subfolders=subfolders)
    try:
        line = Line(SpectrumLink(driver="spectrum-link", port=Port(port), baud=baud))
    except ValueError as error:
        raise InputError(str(error), "--port") from None
    try:
        line.open()
    except PortBusy as error:
        raise InputError(str(error)) from None
    except PortError:
        pass  # the bridge says so, and keeps trying
    name = hashlib.sha256(ascii((str(folder.resolve()), pattern)).encode()).hexdigest()[:12]
    state = state_dir or Path(typer.get_app_dir("fermwatch", roaming=False), f"bridge-{name}")
    if state.resolve().is_relative_to(folder.resolve()):
        raise InputError("this is inside the analyser's folder: choose another --state-dir", state)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    logging.info("Sending new spectra from %s to %s. Ctrl+C stops", folder, port)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        Bridge(Watcher(watch, state / "watched.json"), Spool(state / "spool"), line).run()
