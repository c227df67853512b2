"""The Modbus TCP server. It answers reads of registers, and nothing else.

The layouts and codes are those of the Modbus Application Protocol Specification, sections 6.3, 6.4
and 7. pymodbus's server (3.17) would confirm a write of a file record, has no list of allowed
clients, and takes five times the CPU and 18 MB more.
"""

import asyncio
import logging
import struct
import time
from collections.abc import Mapping, Sequence
from typing import cast

from fermwatch.gateway.listening import CannotListen, admit
from fermwatch.gateway.point import Point
from fermwatch.gateway.registers import RegisterMap
from fermwatch.gateway.settings import LAST_REGISTER, ModbusSettings

HEADER = struct.Struct(">HHHB")  # transaction, protocol (0), bytes that follow this length, unit
READ = struct.Struct(">BHH")  # function, first register, count
READS = (3, 4)  # the functions for holding and for input registers
EXCEPTION = 0x80  # added to the function
ILLEGAL_FUNCTION, ILLEGAL_ADDRESS, ILLEGAL_VALUE = 1, 2, 3
MOST_REGISTERS, LONGEST_REQUEST = 125, 253  # in one read; bytes
MOST_CLIENTS = 100
PATIENCE = 10.0  # seconds after the start, by which each mapped point should be known

log = logging.getLogger(__name__)


class ModbusOutput:
    def __init__(self, settings: ModbusSettings, points: Mapping[str, Point]) -> None:
        self._settings, self._points = settings, points
        self._map = RegisterMap(settings, points)
        self._clients: dict[asyncio.Transport, float] = {}  # when each last asked
        self._began, self._checked = time.monotonic(), False

    async def start(self) -> None:
        settings = self._settings
        try:
            self._server = await asyncio.get_running_loop().create_server(
                lambda: _Client(settings, self._map, self._clients), settings.host, settings.port
            )
        except OSError:
            raise CannotListen("modbus", settings) from None
        log.info("Modbus TCP on %s", settings.listen)

    def update(self, changed: Sequence[Point]) -> None:
        """The registers are worked out when they are read."""

    def tick(self) -> None:
        self._map.counter = int(time.monotonic() - self._began)
        if self._map.counter >= PATIENCE and not self._checked:
            self._checked = True
            self._check_paths()

    async def stop(self) -> None:
        self._server.close()
        for transport in list(self._clients):
            transport.abort()

    def _check_paths(self) -> None:
        for first, path in self._settings.registers.items():
            point = self._points.get(path)
            if point is None:
                log.warning("Register %d reads NaN: no node has told of %s yet", first, path)
            elif point.value is not None and point.number is None:
                log.warning("Register %d reads NaN: %s is a text", first, path)


def answer(request: bytes, registers: RegisterMap, now: float) -> bytes:
    function = request[0]
    if function not in READS:
        return bytes([function | EXCEPTION, ILLEGAL_FUNCTION])
    _, first, count = READ.unpack(request) if len(request) == READ.size else (0, 0, 0)
    if not 1 <= count <= MOST_REGISTERS:
        return bytes([function | EXCEPTION, ILLEGAL_VALUE])
    words = registers.read(first, count, now)
    if words is None or first + count > LAST_REGISTER + 1:
        return bytes([function | EXCEPTION, ILLEGAL_ADDRESS])
    return struct.pack(f">BB{count}H", function, 2 * count, *words)


class _Client(asyncio.Protocol):
    def __init__(
        self,
        settings: ModbusSettings,
        registers: RegisterMap,
        clients: dict[asyncio.Transport, float],
    ) -> None:
        self._settings, self._registers, self._clients = settings, registers, clients
        self._received = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        """A PLC that loses its power closes nothing, so the longest silent makes room."""
        self._transport = cast(asyncio.Transport, transport)
        peer = transport.get_extra_info("peername")
        if not (peer and admit("Modbus", self._settings, peer[0])):
            self._transport.abort()
            return
        if len(self._clients) >= MOST_CLIENTS:
            silent = min(self._clients, key=self._clients.__getitem__)
            del self._clients[silent]
            silent.abort()
        self._clients[self._transport] = time.monotonic()

    def connection_lost(self, exc: Exception | None) -> None:
        self._clients.pop(self._transport, None)

    def pause_writing(self) -> None:
        """Answers must not pile up for a client that asks and never reads."""
        self._transport.abort()

    def data_received(self, data: bytes) -> None:
        self._received += data
        self._clients[self._transport] = time.monotonic()
        while len(self._received) >= HEADER.size and not self._transport.is_closing():
            transaction, protocol, length, unit = HEADER.unpack_from(self._received)
            size = length - 1  # the unit is counted in the length
            if protocol != 0 or not 1 <= size <= LONGEST_REQUEST:
                self._transport.abort()
                return
            request = bytes(self._received[HEADER.size : HEADER.size + size])
            if len(request) < size:
                return
            del self._received[: HEADER.size + size]
            reply = answer(request, self._registers, time.time())
            self._transport.write(HEADER.pack(transaction, 0, len(reply) + 1, unit) + reply)
