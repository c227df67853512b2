"""A connection to the broker whose socket is served by the event loop itself.

Handing each message over from the socket's thread would take a third of the gateway's CPU time.
That thread is left with what blocks: connecting, and the pauses between attempts.
"""

import asyncio
from collections.abc import Callable

from paho.mqtt.client import Client

from fermwatch.client.connection import Connection, Handler, Post
from fermwatch.config.broker import BrokerSettings
from fermwatch_device.brokers.client import Login

KEEPALIVE_CHECK = 1.0  # seconds


class LoopConnection(Connection):
    def __init__(
        self, broker: BrokerSettings, login: Login | None, post: Post, handler: Handler
    ) -> None:
        """Make it on the event loop, to which `post` must lead."""
        super().__init__(broker, login, post, handler)
        self._loop = asyncio.get_running_loop()

    async def finish(self, wait: float) -> None:
        """Closes it, once what is queued has been written. `close` would hold up that writing."""
        connected = self._client is not None
        self.close()
        if connected:
            await asyncio.to_thread(self._thread.join, wait)

    def serve(self, client: Client) -> None:
        """Meanwhile every callback comes on the loop, and needs no posting."""
        post, self._post = self._post, lambda job: job()
        try:
            asyncio.run_coroutine_threadsafe(self._serve(client), self._loop).result()
        finally:
            self._post = post

    async def _serve(self, client: Client) -> None:
        loop, socket = self._loop, client.socket()
        if socket is None:
            return
        ended: asyncio.Future[Exception | None] = loop.create_future()

        def end(error: Exception | None = None) -> None:
            if not ended.done():
                loop.remove_reader(socket)
                loop.remove_writer(socket)
                ended.set_result(error)

        def attempt(step: Callable[[], object]) -> None:
            try:
                step()
            except Exception as error:  # paho raises all kinds on a packet that it cannot read
                end(error)

        def read() -> None:
            client.loop_read()
            while getattr(client.socket(), "pending", int)():  # bytes that TLS holds
                client.loop_read()

        def write_soon(*_: object) -> None:
            if not ended.done():
                loop.add_writer(socket, attempt, client.loop_write)

        def all_written(*_: object) -> None:
            loop.remove_writer(socket)

        client.on_socket_register_write = write_soon
        client.on_socket_unregister_write = all_written
        client.on_socket_close = lambda *_: end()
        loop.add_reader(socket, attempt, read)
        write_soon()  # the CONNECT
        while not ended.done():
            attempt(client.loop_misc)
            await asyncio.wait([ended], timeout=KEEPALIVE_CHECK)
        if error := ended.result():
            raise error
