"""Puts the pages behind the guard, and serves them."""

import asyncio
import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn
from starlette.routing import BaseRoute, Route, Router, WebSocketRoute

from fermwatch.dashboard import assets, downloads
from fermwatch.dashboard.actions import act
from fermwatch.dashboard.guard import Guard, Reach
from fermwatch.dashboard.pages import PAGES
from fermwatch.dashboard.sessions import Sessions
from fermwatch_device.brokers.client import Login
from fermwatch_device.errors import InputError

LONGEST_CHOICE = 1024  # bytes: a page sends nothing else over its websocket


def serve(
    listener: socket.socket,
    reach: Reach,
    sessions: Sessions,
    *,
    local: tuple[str, Login | None],
    tls: tuple[Path | None, Path | None],
    ready: Callable[[], None],
) -> None:
    """`local` is the name and login of those who need not log in, if `reach` allows any."""
    config = uvicorn.Config(
        Guard(_routes(), reach, sessions),
        ssl_certfile=tls[0],
        ssl_keyfile=tls[1],
        log_level="warning",
        server_header=False,
        timeout_graceful_shutdown=2,
        lifespan="off",
        http="h11",
        ws="websockets-sansio",
        ws_max_size=LONGEST_CHOICE,
    )
    try:
        config.load()
    except OSError as error:
        cause = f"this certificate and its key cannot be used: {error.strerror}"
        raise InputError(cause, tls[0] or "") from None

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            sessions.close()  # first, so that whoever waits for a node gets an answer
            await super().shutdown(sockets)

    async def main() -> None:
        remembering = asyncio.create_task(sessions.keep_remembering())
        try:
            if not reach.public:
                await sessions.admit_local(*local)
            ready()  # the socket already listens, so no visitor is turned away
            await Server(config).serve([listener])
        finally:
            remembering.cancel()
            sessions.close()

    asyncio.run(main())


def _routes() -> Router:
    routes: list[BaseRoute] = [
        Route(f"{assets.FOLDER}/{{name}}", assets.static_file),
        Route("/act", act, methods=["POST"]),
        Route("/report/batch", downloads.batch_report),
        Route("/report/cellar", downloads.whole_cellar),
        Route("/history.csv", downloads.history_csv),
    ]
    for path, page in PAGES.items():
        routes += [Route(path, page.serve_html), WebSocketRoute(path, page.serve_changes)]
    return Router(routes)
