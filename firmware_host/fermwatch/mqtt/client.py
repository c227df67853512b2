"""A paho client, set up from the `[mqtt]` table."""

import socket
from typing import Any

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion

from fermwatch.config.broker import BrokerSettings, is_loopback
from fermwatch_device.errors import InputError

KEEPALIVE = 10  # seconds; the broker sends the last will after one and a half times this
Login = tuple[str, str | None]


def make_client(broker: BrokerSettings, client_id: str = "", login: Login | None = None) -> Client:
    """Not yet connected. `login` takes the place of the config's own."""
    protocol = MQTTv5 if broker.protocol == "5" else MQTTv311
    client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=protocol)
    client.on_socket_open = _send_at_once
    user, password = login or (broker.username, broker.password())
    if password and not (broker.tls or is_loopback(broker.host) or broker.allow_cleartext_password):
        raise InputError(
            f"the password would travel to {broker.host} in the clear: "
            "use mqtts://, or set allow_cleartext_password = true under [mqtt]"
        )
    if user:
        client.username_pw_set(user, password)
    if broker.tls:
        _secure(client, broker)
    return client


def _secure(client: Client, broker: BrokerSettings) -> None:
    import ssl

    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
    except OSError as error:
        raise InputError(f"not a CA certificate: {error.strerror}", broker.ca_file or "") from None
    if broker.cert_file:
        try:
            context.load_cert_chain(broker.cert_file, broker.key_file, password="")
        except OSError as error:
            cause = f"this certificate and its key cannot be used: {error.strerror}"
            raise InputError(cause, broker.cert_file) from None
    client.tls_set_context(context)


def _send_at_once(_client: Client, _userdata: None, connection: Any) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
