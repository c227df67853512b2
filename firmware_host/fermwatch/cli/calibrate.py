"""`fermwatch calibrate`: a guided calibration, through the daemon or without it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fermwatch.cli.choosing import choose, drivers_on
from fermwatch.cli.remote import ConnectionOptions, find_config, with_connection
from fermwatch.config.node import Config
from fermwatch_device.acquisition import Acquisition, Key, ports_in_use
from fermwatch_device.acquisition.worker import folder_of
from fermwatch_device.drivers.ezo_calibration import is_unfinished
from fermwatch_device.durations import duration_option
from fermwatch_device.errors import InputError
from fermwatch_device.saving import give_to_owner

if TYPE_CHECKING:
    from fermwatch.commissioning.calibrating import Ask

STEP_TIMEOUT = 30.0  # seconds


@with_connection
def calibrate(
    connection: ConnectionOptions,
    instrument: Annotated[
        str | None, typer.Argument(help="Its name, such as ezo-ph, if there are several.")
    ] = None,
    vessel: Annotated[str | None, typer.Option(help="Its vessel, if there are several.")] = None,
    buffers: Annotated[str, typer.Option(help="The pH of one to three buffers.")] = "7,4,10",
    temperature: Annotated[
        float | None, typer.Option(min=0, max=100, help="Of the buffers, in °C. Default: ask.")
    ] = None,
    settle: Annotated[str, typer.Option(help="How long a reading must hold steady.")] = "20s",
    clear: Annotated[
        bool, typer.Option("--clear", help="First erase a calibration that is far out.")
    ] = False,
    done: Annotated[
        bool, typer.Option("--done", help="Only say that the probe is back in its vessel.")
    ] = False,
) -> None:
    """Calibrate an EZO pH or temperature probe, step by step. The daemon may keep running."""
    from fermwatch.commissioning.calibrating import Guide, buffer_order, end_calibration

    order, seconds = buffer_order(buffers), duration_option(settle, "--settle")
    with _driver_of(connection, vessel, instrument, done) as ask:
        if done:
            end_calibration(ask)
        else:
            Guide(ask, seconds, order, temperature).run(clear)


@contextmanager
def _driver_of(
    connection: ConnectionOptions, vessel: str | None, instrument: str | None, done: bool
) -> Iterator["Ask"]:
    """The running daemon's driver, or else one that is started here."""
    key = None
    if not connection.broker:
        loaded = find_config(connection.config)
        drivers = {key: one.driver for key, one in loaded.instruments.items()}
        if done and not instrument:
            drivers = _unfinished(drivers, loaded, vessel) or drivers
        key = _choose(drivers, vessel, instrument, done)
        if not _daemon_has(loaded, key):
            with _directly(loaded, key) as ask:
                yield ask
            return
    with connection.link() as link:
        where, name = key or _choose(drivers_on(link), vessel, instrument, done)

        def through_daemon(action: str, args: dict[str, Any]) -> dict[str, Any]:
            request = {"vessel": where, "instrument": name, "action": action, "args": args}
            return dict(link.ask("instrument", request, timeout=STEP_TIMEOUT).result)

        yield through_daemon


def _choose(drivers: dict[Key, str], vessel: str | None, name: str | None, done: bool) -> Key:
    key = choose(drivers, ("ezo-ph", "ezo-rtd"), vessel, name)
    print(f"{'Ending the calibration of' if done else 'Calibrating'} {key[1]} of {key[0]}.")
    return key


def _unfinished(drivers: dict[Key, str], config: Config, vessel: str | None) -> dict[Key, str]:
    return {
        key: driver
        for key, driver in drivers.items()
        if vessel in (None, key[0]) and is_unfinished(folder_of(config.state_dir, key))
    }


def _daemon_has(config: Config, key: Key) -> bool:
    """Only a local port shows a lock, and only to a user who may open it."""
    from fermwatch.commissioning.broker import try_broker

    if ports_in_use({key: config.instruments[key]}):
        return True
    port = config.instruments[key].connection()
    if os.access(port, os.R_OK | os.W_OK):
        return False
    return try_broker(config)[1] is not None


@contextmanager
def _directly(config: Config, key: Key) -> Iterator["Ask"]:
    records = config.state_dir / "instruments"
    records.mkdir(parents=True, exist_ok=True)
    if not os.access(records, os.W_OK):
        raise InputError("this user cannot record the calibration here", records)
    acquisition = Acquisition(lambda *_: None, config.state_dir)
    answers: SimpleQueue[tuple[bool, str, dict[str, Any]]] = SimpleQueue()

    def ask(action: str, args: dict[str, Any]) -> dict[str, Any]:
        acquisition.request(key, action, args, lambda *answer: answers.put(answer))
        ok, message, result = answers.get()
        if not ok:
            raise InputError(message)
        return result

    acquisition.update({key: config.instruments[key]})
    try:
        yield ask
    finally:
        acquisition.stop()
        give_to_owner(config.state_dir, (records, *records.rglob("*")))
