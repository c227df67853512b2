"""A serial port that opens itself when it is used, and never waits past a deadline."""

import errno
import os
import select
import sys
import time
from contextlib import suppress
from threading import Event
from typing import Protocol
from urllib.parse import urlsplit

import serial

from fermwatch_device.errors import InstrumentError

if sys.platform == "win32":
    _LOST: tuple[type[Exception], ...] = (OSError, ValueError)
else:
    import termios

    _LOST = (OSError, ValueError, termios.error)

TCP = "tcp://"  # a port of Modbus TCP, which is opened like a device server's socket://
MODBUS_PORT = 502
SLICE = 0.25  # seconds: the longest wait that does not look for a request to stop
GARBLED = "Its reply is garbled: check the baud rate and the wiring"
_CHUNK = 65_536  # bytes that one read asks for
_FULL_TERMINAL = 4095  # bytes: the most that Linux gives from a terminal in one read
_WRITE_TIMEOUT = 5.0  # seconds
_LONGEST_DISCARD = 1.0  # seconds, for a sender that never falls quiet
_POLL = 0.05  # seconds, for a port that select() cannot wait on
_BUSY = (errno.EAGAIN, errno.EBUSY)


class Stopped(BaseException):
    """Ends any wait once the port's thread has been told to stop."""


class PortError(OSError):
    """The port cannot be opened, or was lost. Worded for an operator."""


class PortBusy(PortError):
    """Another program has locked the port."""


class LineSettings(Protocol):
    """Where a port is and how it is set, as in a `SerialInstrument`."""

    @property
    def port(self) -> str: ...
    @property
    def baud(self) -> int: ...
    @property
    def parity(self) -> str: ...
    @property
    def stop_bits(self) -> int: ...


class Line:
    def __init__(self, settings: LineSettings, stopping: Event | None = None) -> None:
        self.settings = settings
        self._stopping = stopping or Event()
        self._port: serial.SerialBase | None = None
        self._descriptor: int | None = None  # of an open port that select() can wait on
        self._expects_more = False  # whether the last read filled the terminal's buffer
        self._unread = bytearray()

    def open(self) -> serial.SerialBase:
        if self._port is None:
            settings = self.settings
            url = pyserial_url(settings.port)
            remote = url.startswith("rfc2217://")
            selectable = sys.platform != "win32" and (
                "://" not in url or url.startswith("socket://")
            )
            try:
                self._port = serial.serial_for_url(
                    url,
                    baudrate=settings.baud,
                    parity=settings.parity[0].upper(),
                    stopbits=settings.stop_bits,
                    timeout=0 if selectable else _POLL,
                    write_timeout=None if remote else _WRITE_TIMEOUT,  # RFC 2217 takes none
                    exclusive=True,
                )
            except _LOST as error:
                raise _cannot_open(settings.port, error) from error
            self._descriptor = self._port.fileno() if selectable else None
        return self._port

    def close(self) -> None:
        port, self._port, self._descriptor = self._port, None, None
        self._unread.clear()
        if port is not None:
            with suppress(*_LOST):
                port.close()

    def write(self, data: bytes) -> None:
        piece = max(self.settings.baud // 10, 64)  # a second's worth, well within the timeout
        port = self.open()
        try:
            if self._descriptor is not None:  # pyserial's write costs a select() too
                with suppress(BlockingIOError):
                    data = data[os.write(self._descriptor, data) :]
            for start in range(0, len(data), piece):
                port.write(data[start : start + piece])
        except _LOST as error:
            raise self._lost() from error

    def read(self, timeout: float = SLICE) -> bytes:
        """Whatever has arrived, as soon as there is any. Empty after `timeout`."""
        if self._unread:
            return self._take(len(self._unread))
        return self._receive(time.monotonic() + timeout)

    def has_input(self, timeout: float) -> bool:
        data = self.read(timeout)
        self._unread += data
        return bool(data)

    def read_exactly(self, count: int, timeout: float) -> bytes:
        deadline = time.monotonic() + timeout
        while len(self._unread) < count:
            self._more(deadline)
        return self._take(count)

    def read_until(self, end: bytes, timeout: float, limit: int = 256) -> bytes:
        """The bytes before the next `end`, which is consumed."""
        deadline = time.monotonic() + timeout
        while (found := self._unread.find(end, 0, limit + len(end))) < 0:
            if len(self._unread) >= limit + len(end):
                self._unread.clear()
                raise InstrumentError(GARBLED)
            self._more(deadline)
        return self._take(found + len(end))[:found]

    def discard(self, quiet: float = 0.0, noise: bytes = b"") -> bool:
        """Drops input until none has come for `quiet` seconds. True if any was not `noise`."""
        deadline, found = time.monotonic() + quiet + _LONGEST_DISCARD, False
        while time.monotonic() < deadline and (data := self.read(quiet)):
            found = found or bool(data.strip(noise))
        return found

    def _take(self, count: int) -> bytes:
        data = bytes(self._unread[:count])
        del self._unread[:count]
        return data

    def _more(self, deadline: float) -> None:
        late = time.monotonic() > deadline + SLICE  # a trickle of noise must not extend the wait
        if late or not (data := self._receive(deadline)):
            if self._take(len(self._unread)):
                raise InstrumentError("Its reply is incomplete: check the baud rate and the wiring")
            raise InstrumentError("It does not answer: check its power, wiring and baud rate")
        self._unread += data

    def _receive(self, deadline: float) -> bytes:
        port = self.open()
        try:
            while not self._stopping.is_set():
                left = max(deadline - time.monotonic(), 0)
                if self._descriptor is not None:
                    data = self._read_descriptor(self._descriptor, min(left, SLICE))
                else:
                    data = port.read(port.in_waiting or int(left > 0))  # type: ignore[attr-defined]
                if data or not left:
                    return data
        except _LOST as error:
            raise self._lost() from error
        raise Stopped

    def _read_descriptor(self, descriptor: int, timeout: float) -> bytes:
        """Cheaper than pyserial's own read, which matters as a spectrum comes in many pieces."""
        data = b""
        if self._expects_more:
            with suppress(BlockingIOError):
                data = os.read(descriptor, _CHUNK)
        if not data and select.select([descriptor], [], [], timeout)[0]:
            data = os.read(descriptor, _CHUNK)
            if not data:
                raise OSError("ready, but with nothing to read")
        self._expects_more = len(data) >= _FULL_TERMINAL
        return data

    def _lost(self) -> PortError:
        self.close()
        return PortError(f"The connection to {self.settings.port} was lost: check its cable")


def pyserial_url(port: str) -> str:
    """Raises ValueError for a tcp:// that is not just a host and a port number."""
    if not port.startswith(TCP):
        return str(port)
    parts = urlsplit(port)
    if not parts.hostname or "@" in port or parts.path.strip("/") or parts.query:
        raise ValueError("port must be tcp://HOST:PORT")
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    return f"socket://{host}:{parts.port or MODBUS_PORT}"


def _cannot_open(port: str, error: Exception) -> PortError:
    if port.startswith(TCP):
        return PortError(
            f"{port} cannot be reached ({error.__context__ or error}): "
            "check its address, and that Modbus TCP is switched on there"
        )
    number = getattr(error, "errno", None)
    if number in _BUSY:
        return PortBusy(f"{port} is in use by another program: stop that program")
    if number in (errno.ENOENT, errno.ENODEV, errno.ENXIO):
        return PortError(f"{port} does not exist: plug its adapter in, or see `fermwatch ports`")
    if number in (errno.EACCES, errno.EPERM):
        return PortError(
            f"No permission to open {port}: add this user to the group dialout, and log in again"
        )
    return PortError(f"{port} cannot be opened: {error.__context__ or error}")
