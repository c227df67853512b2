"""One session with an OPC UA server, and its subscription. It runs only while it is called."""

import asyncio
import logging
import time
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from threading import Event
from typing import Any, TypeVar

from asyncua import Client, Node, ua
from asyncua.common.subscription import DataChangeEvent, StatusChangeEvent, Subscription
from asyncua.crypto import security_policies, uacrypto
from cryptography import x509

from fermwatch_device.brokers.logins import read_password
from fermwatch_device.drivers.opcua.settings import OpcUaSettings
from fermwatch_device.errors import InputError, InstrumentError
from fermwatch_device.line import SLICE, Stopped

# It logs each failed try, some as critical. The instrument's status gives the cause.
logging.getLogger("asyncua").setLevel(logging.CRITICAL + 1)

SESSION_TIMEOUT = 30_000  # ms after which the server frees a lost session. PLCs have few
KEEP_ALIVE = 1.0  # seconds between two words from a subscription, even if nothing changes
_STATE, _CLOCK = 2259, 2258  # Server.ServerStatus.State and .CurrentTime

_LOGIN = "refuses the login: check username and password_file"
_DISTRUST = "does not trust cert_file: add it to the server's trusted certificates"
_NEEDS_ENCRYPTION = "does not offer this security: check cert_file and policy"
_REFUSALS = {
    "BadUserAccessDenied": _LOGIN,
    "BadIdentityTokenRejected": _LOGIN,
    "BadIdentityTokenInvalid": _LOGIN,
    "BadSecurityChecksFailed": _DISTRUST,
    "BadCertificateUntrusted": _DISTRUST,
    "BadSecurityPolicyRejected": _NEEDS_ENCRYPTION,
    "BadSecurityModeRejected": _NEEDS_ENCRYPTION,
    "BadTooManySessions": "has no session free",
}
Result = TypeVar("Result")


class LoginRefused(InstrumentError):
    """Trying again at once could lock the account."""


class Session:
    """Every method but `close` raises InstrumentError when the server fails it."""

    def __init__(self, settings: OpcUaSettings, stopping: Event, has_worked: bool) -> None:
        """With `has_worked`, an earlier session has shown that the settings are right."""
        self._settings, self._stopping, self._has_worked = settings, stopping, has_worked
        self._runner = asyncio.Runner()
        self._client = Client(settings.endpoint, settings.timeout, watchdog_intervall=3600)
        self._subscription: Subscription | None = None
        self._names: dict[int | None, str] = {}  # by the server's handle
        self._is_open = False

    def open(self) -> None:
        self._run(self._open())
        self._is_open = True

    def subscribe(self, ids: Mapping[str, str], period: float) -> dict[str, str]:
        """`ids` are by any name. Gives the server's reason for each name that it refuses."""
        return self._run(self._subscribe(ids, period))

    def changes(self, timeout: float) -> list[tuple[str, ua.DataValue]]:
        """By name, as soon as there are any."""
        return self._run(self._changes(timeout))

    def read(self, node_id: str) -> ua.DataValue:
        return self._run(self._read(node_id))

    def read_values(self, nodes: list[Node]) -> list[Any]:
        return self._run(self._client.read_values(nodes)) if nodes else []

    def unit_node(self, node_id: str) -> Node | None:
        """Its EngineeringUnits, if it has any."""
        return self._run(self._unit_node(node_id))

    def server_time(self) -> datetime | None:
        """Raises unless the server runs, and its subscription has been heard from."""
        nodes = [self._client.get_node(ua.NodeId(each)) for each in (_STATE, _CLOCK)]
        state, clock = self.read_values(nodes)
        if state:  # 0 is Running
            raise self._error("is not running: it is starting, stopping or has failed")
        if (subscription := self._subscription) and subscription.last_publish_at:
            asked = subscription.parameters
            period = asked.RequestedPublishingInterval / 1000 * asked.RequestedMaxKeepAliveCount
            if time.monotonic() - subscription.last_publish_at > period + self._settings.timeout:
                raise self._error("has stopped reporting changes")
        return clock if isinstance(clock, datetime) else None

    def close(self) -> None:
        with self._runner, suppress(Exception):
            try:
                if self._is_open:
                    self._runner.run(asyncio.wait_for(self._client.disconnect(), 2 * SLICE))
            finally:
                self._client.disconnect_socket()

    async def _open(self) -> None:
        client, settings = self._client, self._settings
        client.name = client.description = "Fermwatch"
        client.application_uri, client.session_timeout = "urn:fermwatch:client", SESSION_TIMEOUT
        if settings.cert_file and settings.key_file and settings.server_cert_file:
            await self._secure(settings.cert_file, settings.key_file, settings.server_cert_file)
        if settings.username:
            client.set_user(settings.username)
            client.set_password(read_password(settings.password_file, settings.password_env) or "")
        await client.connect()

    async def _secure(self, cert: Path, key: Path, server_cert: Path) -> None:
        ours, theirs = _certificate_file(cert), _certificate_file(server_cert)
        policy = getattr(security_policies, f"SecurityPolicy{self._settings.policy}")
        try:
            loaded = await uacrypto.load_certificate(ours.path_or_content, ours.extension)
            names = loaded.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            [self._client.application_uri, *_] = names.get_values_for_type(
                x509.UniformResourceIdentifier
            )
        except (ValueError, x509.ExtensionNotFound):
            raise InputError("no certificate with a URI as its subjectAltName", cert) from None
        try:
            await self._client.set_security(policy, ours, _certificate_file(key), None, theirs)
        except (ValueError, TypeError):
            cause = f"it must be a key with no password, and {server_cert.name} a certificate"
            raise InputError(cause, key) from None

    async def _subscribe(self, ids: Mapping[str, str], period: float) -> dict[str, str]:
        asked = ua.CreateSubscriptionParameters()
        asked.RequestedPublishingInterval = 1000 * period
        asked.RequestedMaxKeepAliveCount = max(round(KEEP_ALIVE / period), 1)
        asked.RequestedLifetimeCount = round(SESSION_TIMEOUT / 1000 / period)
        subscription = self._subscription = await self._client.create_subscription(asked)
        subscription.last_publish_at, refused = time.monotonic(), {}
        for name, node_id in ids.items():
            try:
                node = await self._node(node_id)
                handle = await subscription.subscribe_data_change(
                    node, sampling_interval=1000 * period
                )
                self._names[handle] = name
            except ua.UaStatusCodeError as error:
                refused[name] = ua.StatusCode(error.code).name
        return refused

    async def _changes(self, timeout: float) -> list[tuple[str, ua.DataValue]]:
        assert self._subscription
        changes = []
        while event := await self._subscription.next_event(timeout):
            if isinstance(event, StatusChangeEvent):
                raise self._error("has closed the connection, or ended the subscription")
            if isinstance(event, DataChangeEvent):
                name = self._names[event.data.subscription_data.server_handle]
                changes.append((name, event.data.monitored_item.Value))
            timeout = 0.001
        return changes

    async def _read(self, node_id: str) -> ua.DataValue:
        return await (await self._node(node_id)).read_data_value(raise_on_bad_status=False)

    async def _unit_node(self, node_id: str) -> Node | None:
        try:
            return await (await self._node(node_id)).get_child("0:EngineeringUnits")
        except ua.UaStatusCodeError:
            return None

    async def _node(self, node_id: str) -> Node:
        """A namespace's number may change when the PLC is programmed. Its URI does not."""
        if node_id.startswith("nsu="):
            uri, _, rest = node_id.removeprefix("nsu=").partition(";")
            if uri not in (uris := await self._client.get_namespace_array()):
                raise ua.UaStatusCodeError(ua.StatusCodes.BadNodeIdUnknown)
            node_id = f"ns={uris.index(uri)};{rest}"
        return self._client.get_node(node_id)

    def _run(self, work: Coroutine[Any, Any, Result]) -> Result:
        loop = self._runner.get_loop()
        task = loop.create_task(work)
        while not loop.run_until_complete(asyncio.wait([task], timeout=SLICE))[0]:
            if self._stopping.is_set():
                raise Stopped
        try:
            return task.result()
        except ua.UaStatusCodeError as error:
            name = ua.StatusCode(error.code).name
            kind = LoginRefused if _REFUSALS.get(name) == _LOGIN else InstrumentError
            raise kind(*self._error(f"{_REFUSALS.get(name, 'refuses')} ({name})").args) from None
        except (OSError, ua.UaError, StopAsyncIteration, asyncio.CancelledError) as error:
            raise self._error(self._explain(error)) from None

    def _explain(self, error: BaseException) -> str:
        if self._is_open:
            return "does not answer" if isinstance(error, TimeoutError) else "has gone away"
        if "No matching endpoints" in str(error):
            return _NEEDS_ENCRYPTION
        if isinstance(error, OSError) and error.errno:
            return f"cannot be reached ({error.strerror}): check that OPC UA is switched on there"
        if self._has_worked and not self._settings.cert_file:  # a certificate may have changed
            return "has stopped answering: check the server and the network"
        if self._settings.cert_file:
            return (
                "gives no answer to an encrypted request: check that server_cert_file is its "
                "certificate, that it trusts cert_file, and that it offers this policy"
            )
        return "does not answer as OPC UA: check its port, and whether it needs encryption"

    def _error(self, cause: str) -> InstrumentError:
        return InstrumentError(f"The server {self._settings.url} {cause}")


def _certificate_file(path: Path) -> uacrypto.CertProperties:
    """Servers export DER, and OpenSSL writes PEM, under any suffix."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(str(error.strerror), path) from None
    return uacrypto.CertProperties(content, "pem" if b"-----BEGIN" in content else "der")
