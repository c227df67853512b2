"""`fermwatch ports`: what is plugged in, under the names to put in a config."""

import os
from typing import Annotated

import typer


def ports(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[PORT]...", help="Default: all that there are.")
    ] = None,
    ask: Annotated[
        bool, typer.Option("--identify", help="Ask what is on each, with queries that only read.")
    ] = False,
) -> None:
    """List serial ports under names that survive a reboot, and 1-Wire thermometers."""
    from concurrent.futures import ThreadPoolExecutor

    from fermwatch.commissioning.template import entry
    from fermwatch_device.discovery import SerialPort, serial_ports, thermometers, users
    from fermwatch_device.identify import PORTS_AT_ONCE, UNKNOWN, identify
    from fermwatch_device.line import PortError

    def describe(port: SerialPort) -> str:
        local = "://" not in port.name
        facts = [port.device if port.device != port.name else "", port.description]
        if local and not os.access(port.name, os.R_OK | os.W_OK):
            there = os.path.lexists(port.name)
            state = ["no permission: join the group dialout" if there else "does not exist"]
        elif programs := in_use.get(port.name):
            state = [f"in use by {', '.join(programs)}"]
        elif ask:
            try:
                state = [f"{what}\n  {entry(table)}," for what, table in identify(port.name)]
            except PortError as error:
                state = [str(error)]
            state = state or [UNKNOWN]
        else:
            state = []
        return "\n  ".join(filter(None, [port.name, ", ".join(filter(None, facts)), *state]))

    found = [SerialPort(name, name, "") for name in names] if names else serial_ports()
    in_use = users(port.name for port in found if "://" not in port.name)
    with ThreadPoolExecutor(PORTS_AT_ONCE) as pool:
        blocks = list(pool.map(describe, found))
    for path in [] if names else thermometers():
        blocks.append(f"{path}\n  DS18B20\n  {entry({'driver': 'ds18b20', 'path': str(path)})},")
    print("\n\n".join(blocks) or "No serial port and no 1-Wire sensor found. Is it plugged in?")
