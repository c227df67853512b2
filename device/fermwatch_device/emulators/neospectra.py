"""A NeoSpectra Micro kit, on two loopback ports."""

import select
import socket
import struct
from contextlib import suppress

import numpy as np

from fermwatch_device.drivers import neospectra as wire
from fermwatch_device.emulators.faults import Faults
from fermwatch_device.emulators.optics import Source, light
from fermwatch_device.emulators.plugging import Pluggable

HOST = "127.0.0.1"


class NeospectraEmulator(Pluggable):
    """Port 0 takes a free one, which is then kept.

    Kits are reported both to reply at once and to reply only when the request's connection has
    closed. `keep_open` chooses the first.
    """

    def __init__(
        self,
        spectrum: Source = lambda: None,
        request_port: int = 0,
        reply_port: int = 0,
        keep_open: bool = False,
    ) -> None:
        super().__init__()
        self.spectrum, self.keep_open = spectrum, keep_open
        self.request_port, self.reply_port = request_port, reply_port
        self.faults = Faults()
        self.status = 0

    def _appear(self) -> None:
        ports = (self.request_port, self.reply_port)
        self._servers = [socket.create_server((HOST, port)) for port in ports]
        self.request_port, self.reply_port = (server.getsockname()[1] for server in self._servers)

    def _vanish(self) -> None:
        for server in self._servers:
            server.close()

    def _run(self) -> None:
        while not self._unplugged.is_set():
            with (
                suppress(OSError),
                self._ready(self._servers[0]).accept()[0] as requests,
                self._ready(self._servers[1]).accept()[0] as replies,
            ):
                replies.settimeout(2)
                self._serve(requests, replies)

    def _ready(self, connection: socket.socket) -> socket.socket:
        while not self._unplugged.is_set():
            if select.select([connection], [], [], 0.1)[0]:
                return connection
        raise ConnectionAbortedError

    def _serve(self, requests: socket.socket, replies: socket.socket) -> None:
        size = wire.REQUEST.size
        while len(asked := self._ready(requests).recv(size, socket.MSG_WAITALL)) == size:
            if not self.keep_open:
                self._ready(requests).recv(1)
            body = self._answer(*wire.REQUEST.unpack(asked))
            for wait, piece in self.faults.apply(struct.pack("<I", len(body)) + body):
                self._unplugged.wait(wait)
                replies.sendall(piece)

    def _answer(self, operation: int, *fields: int) -> bytes:
        if operation == wire.Operation.MODULE_ID:
            return b"EMULATED-1\0"
        if operation != wire.Operation.SINGLE_BEAM or not 1 <= fields[4] <= len(wire.POINTS):
            return b"\1"
        count = wire.POINTS[fields[4] - 1]
        wavenumbers, slots = np.linspace(4000, 7400, count), np.zeros((2, wire.SLOTS), "<i8")
        slots[0, :count] = light(self.spectrum(), 1e7 / wavenumbers) * wire.VALUE_SCALE
        slots[1, :count] = wavenumbers * wire.WAVENUMBER_SCALE
        return struct.pack("<II", self.status, count) + slots.tobytes()
