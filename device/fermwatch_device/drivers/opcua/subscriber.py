"""What both OPC UA drivers need: a subscription, and the quality of its values."""

import time
from typing import Any

from asyncua import ua

from fermwatch_device.driver import Driver, Station
from fermwatch_device.drivers.opcua.session import KEEP_ALIVE, LoginRefused, Session
from fermwatch_device.drivers.opcua.settings import OpcUaSettings
from fermwatch_device.durations import MINUTE
from fermwatch_device.errors import InstrumentError
from fermwatch_device.status import Status

LOGIN_PAUSE = MINUTE  # after a refused login, lest the account be locked
RESUBSCRIBE = MINUTE  # while the server lacks one of the nodes, as during a PLC's download
SHORTEST_PERIOD = 0.05  # seconds between two reports from the server

# OPC 10000-8, 7.3. Any other Good is NORMAL, Uncertain is OFF_SPEC, and Bad is a FAILURE.
_NOT_MEASURED = {
    "GoodLocalOverride": Status.CHECK_FUNCTION,
    "UncertainSubstituteValue": Status.CHECK_FUNCTION,
    "UncertainSimulatedValue": Status.CHECK_FUNCTION,
    "BadOutOfService": Status.CHECK_FUNCTION,
    "UncertainInitialValue": Status.FAILURE,
    "UncertainLastUsableValue": Status.FAILURE,
    "UncertainNoCommunicationLastUsableValue": Status.FAILURE,
}
_UNCERTAIN, _BAD, _CODE = 0x4000_0000, 0x8000_0000, 0xFFFF_0000  # the rest of it are flags


def quality(value: ua.DataValue) -> tuple[Status, str | None]:
    """With NORMAL and OFF_SPEC, the value is one to use."""
    code = (value.StatusCode.value if value.StatusCode else 0) & _CODE
    name = ua.StatusCode(code).name
    if code & _BAD:
        usual = Status.FAILURE
    else:
        usual = Status.OFF_SPEC if code & _UNCERTAIN else Status.NORMAL
    status = _NOT_MEASURED.get(name, usual)
    return status, None if status is Status.NORMAL else f"The server marks it as {name}"


def content_of(value: ua.DataValue) -> Any:
    return value.Value.Value if value.Value else None


class Subscriber(Driver[OpcUaSettings]):
    listens = True

    def __init__(self, settings: OpcUaSettings, station: Station) -> None:
        super().__init__(settings, station)
        self._session: Session | None = None
        self._login_refused: tuple[float, LoginRefused] | None = None
        self.refused: dict[str, str] = {}  # by quantity: why it could not be subscribed to
        self.connected_at = 0.0

    @property
    def session(self) -> Session:
        assert self._session
        return self._session

    def connect(self) -> None:
        if self._login_refused and time.monotonic() - self._login_refused[0] < LOGIN_PAUSE:
            raise InstrumentError(str(self._login_refused[1]))
        settings = self.settings
        self._session = Session(settings, self.station.stopping, self.connected_at > 0)
        try:
            self._session.open()
        except LoginRefused as error:
            self._login_refused = time.monotonic(), error
            raise
        ids = {quantity: variable.id for quantity, variable in settings.nodes.items()}
        period = min(max(settings.every / 2, SHORTEST_PERIOD), KEEP_ALIVE)
        self.refused = {
            quantity: f"The server will not give {ids[quantity]} ({name}): check that id"
            for quantity, name in self._session.subscribe(ids, period).items()
        }
        self.connected_at = time.monotonic()

    def close(self) -> None:
        session, self._session = self._session, None
        if session:
            session.close()

    def retry_refused(self) -> None:
        if self.refused and time.monotonic() - self.connected_at > RESUBSCRIBE:
            self.close()
            self.connect()
