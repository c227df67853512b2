"""`fermwatch dashboard`."""

import getpass
import os
import socket
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from fermwatch.cli.remote import ConnectionOptions, with_connection
from fermwatch.systemd import notify
from fermwatch_device.brokers.client import make_client
from fermwatch_device.brokers.logins import is_loopback
from fermwatch_device.errors import InputError


@with_connection
def dashboard(
    connection: ConnectionOptions,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback needs TLS and a login.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8080,
    cert: Annotated[Path | None, typer.Option(help="The certificate for https.")] = None,
    key: Annotated[Path | None, typer.Option(help="The certificate's key.")] = None,
    name: Annotated[
        list[str] | None,
        typer.Option(help="A host name by which users reach it, or its proxy. May be repeated."),
    ] = None,
    allow_cleartext: Annotated[
        bool, typer.Option("--allow-cleartext", help="Take passwords over http, as inside a VPN.")
    ] = False,
    state: Annotated[
        Path | None,
        typer.Option(help="A folder for the nodes it has seen. Default: ~/.local/state/fermwatch."),
    ] = None,
) -> None:
    """Serve the operator's web pages, for all nodes on a broker."""
    public = bool(name) or not is_loopback(host)
    if not (is_loopback(host) or cert or allow_cleartext):
        raise InputError("passwords would cross the network in the clear: give --cert and --key")
    if key and not cert:
        raise InputError("it needs --cert", "--key")
    if public and connection.user:
        raise InputError("beyond this machine, each user logs in for themselves", "--user")
    node, (settings, _) = connection.checked_node(), connection.find_broker()
    if public:
        make_client(settings, login=("anyone", "any password"))  # fails now, not at each login

    import_module("websockets")  # now, so that its absence names the extra
    from fermwatch.dashboard.guard import Reach
    from fermwatch.dashboard.server import serve
    from fermwatch.dashboard.sessions import Sessions

    machine = socket.gethostname()
    names = [*(name or []), *([host, machine, f"{machine}.local"] if public else [])]
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None

    def ready() -> None:
        shown = machine if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        scheme = "https" if cert else "http"
        print(f"The dashboard is at {scheme}://{shown}:{listener.getsockname()[1]}", flush=True)
        notify("READY=1")

    with listener, suppress(KeyboardInterrupt):
        serve(
            listener,
            Reach(public, frozenset(name.lower() for name in names), allow_cleartext),
            Sessions(settings, node, state or _usual_state_folder()),
            local=(connection.user or getpass.getuser(), connection.login()),
            tls=(cert, key),
            ready=ready,
        )


def _usual_state_folder() -> Path:
    if service_folder := os.environ.get("STATE_DIRECTORY"):
        return Path(service_folder)
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "fermwatch"
