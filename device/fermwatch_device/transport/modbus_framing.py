"""How a Modbus request and its reply travel: with a CRC on a serial bus, or a header over TCP.

Both take and give a PDU, which is a function code and its data.
"""

import struct
import time
from collections import deque
from itertools import count

from fermwatch_device.errors import InstrumentError
from fermwatch_device.line import GARBLED, Line

IS_EXCEPTION = 0x80  # in a reply's function code
# What a bus with no bias resistors gives as a sender turns on or off. Neither is an address.
GLITCHES = b"\x00\xff"

_BITS_PER_BYTE = 11  # with the start, parity and stop bits
_GAP_BYTES, _SHORTEST_GAP = 3.5, 0.00175  # the silence before an RTU frame, and its least seconds
_SHORTEST = 5  # bytes in the shortest RTU reply, an exception
_AROUND_PDU = 3  # bytes: an RTU frame's address and CRC
_AFTER_NOISE = 0.02  # seconds of silence that show a garbled reply to be over
_REPLIES_TIMED = 16  # the latest, which show how long the device may take
_HEADER = struct.Struct(">HHHB")  # of Modbus TCP: transaction, protocol (0), length, address
_LONGEST = 254  # that the length in such a header may be
_transactions = count()


class WrongEcho(InstrumentError):
    """The `echo` setting does not fit the adapter."""


class Rtu:
    def __init__(self, line: Line, address: int, timeout: float, echo: bool) -> None:
        self._line, self._address, self._timeout, self._echo = line, address, timeout, echo
        self._byte_time = _BITS_PER_BYTE / line.settings.baud
        self._sent = self._heard = self._last_reply = b""
        self._reply_times: deque[float] = deque(maxlen=_REPLIES_TIMED)

    def exchange(self, request: bytes, reply_size: int) -> bytes:
        start = time.monotonic()
        reply = self._send_and_read(request, reply_size)
        self._reply_times.append(time.monotonic() - start)
        if reply == self._last_reply:
            self._check_for_repeat()
        self._last_reply = reply
        return reply

    def garbled(self) -> InstrumentError:
        self._line.discard(_AFTER_NOISE)
        return self._explained(GARBLED)

    def _check_for_repeat(self) -> None:
        """If this was only a copy of the last reply, the true one is still to come."""
        if self._line.discard(min(2 * max(self._reply_times), self._timeout), GLITCHES):
            raise InstrumentError("A reply came twice: check the radio link or the repeater")

    def _send_and_read(self, request: bytes, reply_size: int) -> bytes:
        frame = bytes([self._address]) + request
        self._sent, self._heard = frame + _crc(frame).to_bytes(2, "little"), b""
        self._line.discard(max(_GAP_BYTES * self._byte_time, _SHORTEST_GAP))
        self._line.write(self._sent)
        if self._echo:
            if self._read_start() != self._sent[:_SHORTEST]:
                raise WrongEcho("The RS-485 adapter does not echo what is sent: remove echo = true")
            self._read(len(self._sent) - _SHORTEST)
        self._heard = self._read_start()
        if not self._heard[1] & IS_EXCEPTION:
            self._heard += self._read(reply_size + _AROUND_PDU - _SHORTEST)
        if _crc(self._heard) or self._heard[0] != self._address:  # with its own CRC, a frame's is 0
            raise self.garbled()
        return self._heard[1:-2]

    def _read_start(self) -> bytes:
        """The first bytes of a frame, after a few glitches at most."""
        start = self._read(_SHORTEST).lstrip(GLITCHES)
        return start + self._read(_SHORTEST - len(start))

    def _read(self, size: int) -> bytes:
        try:
            return self._line.read_exactly(size, self._timeout + size * self._byte_time)
        except InstrumentError as error:
            raise self._explained(str(error)) from None

    def _explained(self, cause: str) -> InstrumentError:
        if not self._echo and self._heard[:_SHORTEST] == self._sent[:_SHORTEST]:
            return WrongEcho("The RS-485 adapter echoes what is sent: set echo = true")
        return InstrumentError(f"{cause}, and that its address is {self._address}")


class Tcp:
    def __init__(self, line: Line, address: int, timeout: float) -> None:
        self._line, self._address, self._timeout = line, address, timeout
        self._has_answered = False

    def exchange(self, request: bytes, _reply_size: int) -> bytes:
        transaction = next(_transactions) % 2**16
        self._line.write(_HEADER.pack(transaction, 0, len(request) + 1, self._address) + request)
        answered, protocol, length, _ = _HEADER.unpack(self._read(_HEADER.size))
        if answered != transaction or protocol or not 3 <= length <= _LONGEST:
            raise self.garbled()
        reply, self._has_answered = self._read(length - 1), True
        return reply

    def garbled(self) -> InstrumentError:
        self._line.close()  # nothing marks where the next reply would start
        return InstrumentError("Its reply is not Modbus TCP: check the port number")

    def _read(self, size: int) -> bytes:
        try:
            return self._line.read_exactly(size, self._timeout)
        except InstrumentError:
            self._line.close()  # a server that lost power leaves a silent connection
        if self._has_answered:
            raise InstrumentError(
                "It has stopped answering: check the device and the network, "
                "or set a longer timeout"
            )
        raise InstrumentError(
            f"It takes the connection, but does not answer: check that its unit's address is "
            f"{self._address}, or set a longer timeout. "
            "For Modbus RTU through a device server, use socket://"
        )


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ 0xA001 if crc & 1 else crc >> 1
    return crc


_CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def _crc(data: bytes) -> int:
    """CRC-16 as in Modbus over Serial Line 1.02, 6.2.2."""
    crc = 0xFFFF
    for byte in data:
        crc = crc >> 8 ^ _CRC_TABLE[(crc ^ byte) & 0xFF]
    return crc
