"""Si-Ware NeoSpectra Micro development kit: requests on one TCP port, replies on another."""

import socket
import struct
import time
from enum import IntEnum
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from fermwatch_device.driver import Station
from fermwatch_device.drivers.referenced import (
    EVERY,
    MEASURES,
    Average,
    ReferencedDriver,
    sent_axis,
)
from fermwatch_device.durations import Duration
from fermwatch_device.errors import InstrumentError
from fermwatch_device.instrument import Instrument
from fermwatch_device.line import SLICE
from fermwatch_device.samples import Spectrum

REQUEST = struct.Struct("<8I160x")
SLOTS = 4096
SPECTRUM_SIZE = 8 + 2 * 8 * SLOTS  # whatever the number of points
POINTS = (65, 129, 257, 513, 1024, 2048, 4096)  # their codes count from 1
VALUE_SCALE, WAVENUMBER_SCALE = 2**33, 2**30
REPLY_TIME, _ID_TIME, _CONNECT_TIME = 20.0, 5.0, 3.0  # seconds
_BETWEEN_CONNECTS = 0.1  # seconds
TcpPort = Annotated[int, Meta(ge=1, le=65_535)]


class Operation(IntEnum):
    """None of these alters the calibration that the kit stores."""

    MODULE_ID = 1
    SINGLE_BEAM = 3


class Neospectra(Instrument, frozen=True, kw_only=True):
    host: Annotated[str, Meta(pattern=r"^[\w.:-]{1,253}$")]
    request_port: TcpPort = 5000
    reply_port: TcpPort = 5001
    every: Duration = EVERY
    average: Average = 1
    points: Literal[65, 129, 257, 513, 1024, 2048, 4096] = 257
    scan_time: Duration = Duration(2)
    keep_open: bool = False
    length_prefix: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0.01 <= self.scan_time <= 60:
            raise ValueError("scan_time must be from 10ms to 60s")

    def measures(self) -> dict[str, str]:
        return MEASURES

    def stale_after(self) -> float:
        return max(super().stale_after(), 3 * self.average * self.scan_time)

    def connection(self) -> str:
        return f"{self.host}:{self.request_port}"

    def make_driver(self, station: Station) -> "NeospectraDriver":
        return NeospectraDriver(self, station)


def request(operation: int, scan_time: float, points: int) -> bytes:
    """A single scan, with a 32k FFT, the stored optical gain and no apodization."""
    return REQUEST.pack(operation, 0, 0, 3, round(scan_time * 1000), POINTS.index(points) + 1, 0, 0)


def parse_spectrum(body: bytes) -> Spectrum:
    """A reply, less its length."""
    if status := int.from_bytes(body[:4], "little"):
        raise InstrumentError(f"Its scan failed with status {status}")
    count = int.from_bytes(body[4:8], "little")
    if len(body) != SPECTRUM_SIZE or count > SLOTS:
        raise InstrumentError("Its reply is not a spectrum: check the host and the ports")
    values, wavenumbers = np.frombuffer(body, "<i8", offset=8).reshape(2, SLOTS)[:, :count]
    return Spectrum(values / VALUE_SCALE, sent_axis(wavenumbers / WAVENUMBER_SCALE, "cm-1"))


class NeospectraDriver(ReferencedDriver[Neospectra]):
    """Takes the ratio of two single beams, since the unit of the kit's own ratio is not known."""

    dark_scan = "none"
    _sockets: tuple[socket.socket, ...] = ()

    def scans(self, lamp: bool) -> list[Spectrum]:
        module = self._exchange(Operation.MODULE_ID, _ID_TIME).partition(b"\0")[0][:64]
        self.setup = self.facts["module"] = module.decode(errors="replace")
        self.setup += f", {self.settings.scan_time:g} s"
        timeout = self.settings.scan_time + REPLY_TIME
        return [
            parse_spectrum(self._exchange(Operation.SINGLE_BEAM, timeout))
            for _ in range(self.settings.average)
        ]

    def close(self) -> None:
        for connection in self._sockets:
            connection.close()
        self._sockets = ()

    def _exchange(self, operation: Operation, timeout: float) -> bytes:
        settings = self.settings
        data = request(operation, settings.scan_time, settings.points)
        if settings.length_prefix:
            data = struct.pack("<I", len(data)) + data
        try:
            requests, replies = self._sockets or self._open()
            requests.sendall(data)
            if not settings.keep_open:
                requests.close()  # some kits reply only then
            deadline = time.monotonic() + timeout
            length = int.from_bytes(self._receive(replies, 4, deadline), "little")
            if length > SPECTRUM_SIZE:
                raise InstrumentError("Its reply is garbled: check the host and the ports")
            body = self._receive(replies, length, deadline)
        except OSError as error:
            cause = error.strerror or error
            raise InstrumentError(f"{settings.host}: {cause}: check its power and cable") from error
        if not settings.keep_open:
            self.close()
        return body

    def _open(self) -> tuple[socket.socket, ...]:
        for port in (self.settings.request_port, self.settings.reply_port):
            self.station.pause(_BETWEEN_CONNECTS if self._sockets else 0)
            self._sockets += (socket.create_connection((self.settings.host, port), _CONNECT_TIME),)
        self._sockets[1].settimeout(SLICE)
        return self._sockets

    def _receive(self, replies: socket.socket, count: int, deadline: float) -> bytes:
        data = bytearray()
        while len(data) < count:
            self.station.pause(0)  # lets the daemon stop
            if time.monotonic() > deadline:
                raise InstrumentError(
                    "It does not answer: check its power, or try keep_open = true"
                )
            try:
                piece = replies.recv(count - len(data))
            except TimeoutError:
                continue
            if not piece:
                raise InstrumentError("It hung up before its reply was complete")
            data += piece
        return bytes(data)
