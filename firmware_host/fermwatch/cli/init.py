"""`fermwatch init`: a first config."""

import os
import re
import shlex
import socket
from pathlib import Path
from typing import Annotated, Any

import typer

from fermwatch.commissioning.presets import Preset
from fermwatch.contract.messages import Kind
from fermwatch_device.errors import InputError
from fermwatch_device.saving import replacing


def init(
    output: Annotated[Path, typer.Option("-o", "--output", help="The file to write.")] = Path(
        "fermwatch.toml"
    ),
    kind: Annotated[Kind, typer.Option(help="What the vessel is.")] = "fermenter",
    preset: Annotated[
        Preset | None, typer.Option(help="A whole site, in place of one vessel.")
    ] = None,
    node: Annotated[str | None, typer.Option(help="Default: this computer's name.")] = None,
    vessel: Annotated[str | None, typer.Option(help="Default: fv1, or tank1.")] = None,
    ports: Annotated[
        list[str] | None,
        typer.Option("--port", help="Identify what is on this port, and add it. May be repeated."),
    ] = None,
    emulated: Annotated[
        bool, typer.Option("--simulated", help="For a trial with `fermwatch emulate`.")
    ] = False,
) -> None:
    """Write a commented config for one vessel, a brewery cellar or a bioreactor."""
    from fermwatch.commissioning.template import config_text, preset_text, usual_instruments
    from fermwatch.config.broker import NAME
    from fermwatch.config.loading import load_config

    if os.path.lexists(output):
        raise InputError("it exists already: remove it, or name another file with -o", output)
    if preset and (vessel or ports or kind != "fermenter"):
        raise InputError(
            "it has vessels of its own: leave out --kind, --vessel and --port", "--preset"
        )
    node = node or re.sub(r"[^\w-]", "", socket.gethostname().partition(".")[0]) or "node1"
    vessel = vessel or ("fv1" if kind == "fermenter" else "tank1")
    for option, name in (("--node", node), ("--vessel", vessel)):
        if not re.fullmatch(NAME, name):
            raise InputError(f"{name!r} is unfit for a topic: use letters, digits, _ and -", option)
    tables = _instruments_on(ports) if ports else []
    if preset:
        text = preset_text(node, preset, emulated)
    else:
        text = config_text(
            node, vessel, kind, tables or usual_instruments(kind, emulated), emulated
        )
    with replacing(output) as draft:
        draft.write_text(text, "utf-8")
        try:
            load_config(draft)
        except InputError as error:
            raise InputError(error.cause) from None
    name = shlex.quote(str(output))
    print(f"Wrote {output}. Next:")
    if emulated:
        print(f"  fermwatch emulate {name}   (leave it running)")
    elif not tables:
        print("  fermwatch ports --identify   (and put its lines under `instruments`)")
    print(f"  fermwatch check {name}\n  fermwatch run {name}")
    print("With no broker of your own, add --embedded-broker to `run` for a trial.")


def _instruments_on(ports: list[str]) -> list[dict[str, Any]]:
    from concurrent.futures import ThreadPoolExecutor

    from fermwatch_device.identify import PORTS_AT_ONCE, UNKNOWN, identify

    paths = {port: port if "://" in port else str(Path(port).absolute()) for port in ports}
    tables = []
    with ThreadPoolExecutor(PORTS_AT_ONCE) as pool:
        for port, found in zip(paths, pool.map(identify, paths.values()), strict=True):
            if not found:
                raise InputError(UNKNOWN, port)
            for what, table in found:
                if table["driver"] == "modbus":
                    raise InputError(f"{what}. Leave this port out, and add it by hand", port)
                print(f"{port}: {what}")
                tables.append(table)
    return tables
