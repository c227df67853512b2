"""Serves the points over OPC UA."""

import asyncio
import logging
import math
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from asyncua import Server, ua

from fermwatch import __version__
from fermwatch.gateway.listening import CannotListen
from fermwatch.gateway.opcua.certificate import application_uri, identity, own_uri
from fermwatch.gateway.opcua.sessions import ReadOnlyServer
from fermwatch.gateway.opcua.tree import Tree, Variable
from fermwatch.gateway.point import Point
from fermwatch.gateway.settings import OpcUaSettings
from fermwatch_device.brokers.logins import read_password
from fermwatch_device.errors import InputError

NAMESPACE = "urn:fermwatch"
NAME = "Fermwatch gateway"
ENCRYPTED = [
    ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
    ua.SecurityPolicyType.Aes128Sha256RsaOaep_SignAndEncrypt,
    ua.SecurityPolicyType.Aes256Sha256RsaPss_SignAndEncrypt,
]
LARGEST_MESSAGE = 8 * 2**20  # bytes: ample for the 10,000 nodes that one request may name

log = logging.getLogger(__name__)


class OpcUaOutput:
    def __init__(self, settings: OpcUaSettings, state: Path) -> None:
        self._settings, self._state = settings, state
        password = read_password(settings.password_file, settings.password_env)
        if settings.username and not password:
            raise InputError("the password is empty", "[opcua]")
        login = (settings.username, password) if settings.username and password else None
        logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # it logs each client's mistakes
        self._server = Server(ReadOnlyServer(login))
        # Each with the handle of a subscriber, and the value to tell it.
        self._changes: asyncio.Queue[tuple[Variable, int, ua.DataValue]] = asyncio.Queue()

    async def start(self) -> None:
        server, settings = self._server, self._settings
        uri = await self._secure() if settings.username else self._leave_open()
        await server.init()
        await server.set_application_uri(uri)
        await server.set_build_info(
            NAMESPACE, "Fermwatch", NAME, __version__, "", datetime.now(UTC)
        )
        server.set_server_name(NAME)
        server.product_uri, server.application_type = NAMESPACE, ua.ApplicationType.Server
        server.set_endpoint(f"opc.tcp://{settings.listen}")
        server.socket_address = settings.host, settings.port
        server.limits.max_message_size = LARGEST_MESSAGE
        server.limits.max_chunk_count = math.ceil(LARGEST_MESSAGE / server.limits.max_recv_buffer)
        namespace = await server.register_namespace(NAMESPACE)
        space = server.iserver.aspace
        space._nodes = self._tree = Tree(space._nodes, namespace)
        try:
            await server.start()
        except OSError:
            raise CannotListen("opcua", settings) from None
        self._telling = asyncio.create_task(self._tell_subscribers())
        log.info("OPC UA on opc.tcp://%s", settings.listen)

    def update(self, changed: Sequence[Point]) -> None:
        for point in changed:
            for variable in self._tree.put(point):
                for handle in variable.datachange_callbacks:
                    self._changes.put_nowait((variable, handle, variable.read()))

    def tick(self) -> None:
        if self._telling.done():
            self._telling.result()  # raises what ended it

    async def stop(self) -> None:
        self._telling.cancel()
        await self._server.stop()

    def _leave_open(self) -> str:
        self._server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        self._server.set_identity_tokens([ua.AnonymousIdentityToken])
        return own_uri()

    async def _secure(self) -> str:
        certificate, key = await identity(self._settings, self._state)
        self._server.iserver.certificate, self._server.iserver.private_key = certificate, key
        self._server.set_security_policy(ENCRYPTED)
        self._server.set_identity_tokens([ua.UserNameIdentityToken])
        return application_uri(certificate) or own_uri()

    async def _tell_subscribers(self) -> None:
        while True:
            variable, handle, value = await self._changes.get()
            if tell := variable.datachange_callbacks.get(handle):  # it may have left meanwhile
                await tell(handle, value)
