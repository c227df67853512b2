"""A connection to the broker that comes back by itself, in MQTT 5 or else in 3.1.1."""

import threading
from collections.abc import Callable, Sequence
from typing import Protocol

from msgspec.structs import replace
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from fermwatch.config.broker import BrokerSettings
from fermwatch_device.brokers.client import (
    BAD_LOGIN,
    KEEPALIVE,
    NOT_AUTHORIZED,
    UNSUPPORTED_PROTOCOL,
    Login,
    make_client,
    why_unreachable,
)
from fermwatch_device.errors import InputError

FIRST_RETRY, LONGEST_RETRY = 0.5, 4.0  # seconds

Post = Callable[[Callable[[], None]], None]
"""Has a function run on the thread that uses the client."""

Confirmed = Callable[[ReasonCode], None]


class Handler(Protocol):
    def connected(self) -> None: ...
    def lost(self, cause: str, login_refused: bool) -> None: ...
    def received(self, message: MQTTMessage) -> None: ...


class Connection:
    """The socket has a thread of its own. The handler and all callbacks are run through `post`.

    Each attempt gets a new paho client. An old one would send again what it left unconfirmed,
    and a command would take effect after its user was told that it had failed.
    """

    client_id = ""  # the broker chooses one

    def __init__(
        self, broker: BrokerSettings, login: Login | None, post: Post, handler: Handler
    ) -> None:
        """Raises InputError for settings with which no attempt could succeed."""
        make_client(broker, login=login)
        self._broker, self._login, self._post, self._handler = broker, login, post, handler
        self._client: Client | None = None  # while the broker has accepted it
        self._unconfirmed: dict[int, Confirmed] = {}
        self._hung_up = ""
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._stay_connected, name="broker", daemon=True)

    @property
    def tells_refusals(self) -> bool:
        """Under MQTT 3.1.1 a broker confirms even what its access rules drop."""
        return self._broker.protocol == "5"

    def open(self) -> None:
        self._thread.start()

    def close(self, wait: float = 0) -> None:
        self._closed.set()
        if self._client:
            self.hang_up("it is closed")
            self._thread.join(wait)

    def hang_up(self, cause: str) -> None:
        """Unless it is closed, it is lost for this cause, and connects anew after a pause."""
        if client := self._client:
            self._client, self._hung_up = None, cause
            client.disconnect()

    def subscribe(self, topics: Sequence[str], confirmed: Confirmed, qos: int = 0) -> None:
        """`confirmed` gets the broker's answer to the first of the topics."""
        if self._client and (mid := self._client.subscribe([(t, qos) for t in topics])[1]):
            self._unconfirmed[mid] = confirmed

    def publish(self, topic: str, payload: bytes, retain: bool, confirmed: Confirmed) -> None:
        if self._client:
            self._unconfirmed[self._client.publish(topic, payload, 1, retain).mid] = confirmed

    def send(self, topic: str, payload: bytes) -> None:
        """Publishes at QoS 0, which nothing confirms."""
        if self._client:
            self._client.publish(topic, payload)

    def dial(self, client: Client) -> None:
        """Sends CONNECT, on the socket's thread. A subclass may add a will or a session."""
        client.connect(self._broker.host, self._broker.port, KEEPALIVE)

    def serve(self, client: Client) -> None:
        """Reads and writes until the connection ends, on the socket's thread."""
        while not client.loop():
            if self._closed.is_set():
                client.disconnect()

    def _stay_connected(self) -> None:
        pause = FIRST_RETRY
        while not self._closed.is_set():
            try:
                code = self._attempt()
            except Exception as error:  # paho raises all kinds on a packet that it cannot read
                self._hand(self._lost, f"cannot reach the broker: {_cause(error)}", False)
            else:
                if code is None:
                    cause = "the broker hung up: does it want mqtts://, or a client certificate?"
                    self._hand(self._lost, cause, False)
                elif code.value == UNSUPPORTED_PROTOCOL and self._broker.protocol == "5":
                    self._broker = replace(self._broker, protocol="3.1.1")
                    continue
                elif code.is_failure:
                    bad_login = code.value in (BAD_LOGIN, NOT_AUTHORIZED)
                    self._hand(self._lost, f"the broker refused the login: {code}", bad_login)
                elif cause := self._hung_up:
                    self._hung_up = ""
                    self._hand(self._lost, cause, False)
                else:
                    self._hand(self._lost, "the connection to the broker was lost", False)
                    pause = FIRST_RETRY
            self._closed.wait(pause)
            pause = min(2 * pause, LONGEST_RETRY)

    def _attempt(self) -> ReasonCode | None:
        """Serves one connection until it ends. Gives the broker's answer to the login, if any."""
        answers: list[ReasonCode] = []

        def answered(code: ReasonCode) -> None:
            answers.append(code)
            if not code.is_failure:
                self._hand(self._connected, client)

        def subscribed(mid: int, codes: list[ReasonCode]) -> None:
            self._hand(self._confirmed, mid, codes[0])

        client = make_client(self._broker, self.client_id, self._login)
        client.on_connect = lambda _c, _u, _f, code, _p: answered(code)
        client.on_subscribe = lambda _c, _u, mid, codes, _p: subscribed(mid, codes)
        client.on_publish = lambda _c, _u, mid, code, _p: self._hand(self._confirmed, mid, code)
        client.on_message = lambda _c, _u, message: self._hand(self._handler.received, message)
        client.on_socket_register_write = lambda *_: None  # so only this thread writes
        self.dial(client)
        self.serve(client)
        return answers[0] if answers else None

    def _hand(self, method: Callable[..., None], *args: object) -> None:
        self._post(lambda: None if self._closed.is_set() else method(*args))

    def _connected(self, client: Client) -> None:
        self._client = client
        self._handler.connected()

    def _lost(self, cause: str, login_refused: bool) -> None:
        self._client, self._unconfirmed = None, {}
        self._handler.lost(cause, login_refused)

    def _confirmed(self, mid: int, code: ReasonCode) -> None:
        if confirmed := self._unconfirmed.pop(mid, None):
            confirmed(code)


def _cause(error: Exception) -> str:
    if isinstance(error, InputError):
        return error.cause
    return why_unreachable(error)
