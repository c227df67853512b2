"""One Modbus device, on an RS-485 bus or a TCP connection that it may share with others."""

import struct
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from fermwatch_device.durations import Duration
from fermwatch_device.errors import InstrumentError
from fermwatch_device.instrument import SerialInstrument
from fermwatch_device.line import TCP, Line
from fermwatch_device.transport.modbus_framing import GLITCHES, IS_EXCEPTION, Rtu, Tcp
from fermwatch_device.transport.turns import turns_on

COILS, DISCRETE_INPUTS, HOLDING_REGISTERS = 1, 2, 3  # functions that read
WRITE_COIL, WRITE_REGISTER, WRITE_REGISTERS = 5, 6, 16
MAX_REGISTERS = 125  # in one request
LAST_RTU_ADDRESS = 247

_REQUEST = struct.Struct(">BHH")  # function, first register, and their count or a value
_ADDRESSED = 3  # bytes of a request, up to its value
_COIL_ON = 0xFF00
_EXCEPTIONS = {
    1: "it does not know that function",
    2: "it has no such register",
    3: "it does not allow that request",
    4: "it has an internal fault",
    6: "it is busy",
    10: "the gateway has no path to that address",
    11: "the device behind the gateway does not answer",
}


class ModbusInstrument(SerialInstrument, frozen=True, kw_only=True):
    """With a port of tcp://HOST:PORT it speaks Modbus TCP, and with any other Modbus RTU."""

    address: Annotated[int, Meta(ge=0, le=255)] = 1  # Modbus TCP calls it the unit identifier
    echo: bool = False  # whether the adapter hands back what it sends
    timeout: Duration = Duration(0.5)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.is_tcp and not 1 <= self.address <= LAST_RTU_ADDRESS:  # 0 addresses them all
            raise ValueError(f"address must be 1 to {LAST_RTU_ADDRESS} on a serial bus")

    @property
    def is_tcp(self) -> bool:
        return self.port.startswith(TCP)

    def bus_address(self) -> int:
        return self.address


class Declined(InstrumentError):
    """The device answered with a Modbus exception."""

    def __init__(self, what: str, code: int) -> None:
        super().__init__(f"It refuses to {what}: {_EXCEPTIONS.get(code, f'exception {code}')}")
        self.is_about_the_request = code in (1, 2, 3)  # and so not about the whole device


class ModbusDevice:
    """Any thread may use it. Registers and coils count from 0, as on the wire."""

    def __init__(self, line: Line, settings: ModbusInstrument) -> None:
        self._framing: Tcp | Rtu
        if settings.is_tcp:
            self._framing = Tcp(line, settings.address, settings.timeout)
        else:
            self._framing = Rtu(line, settings.address, settings.timeout, settings.echo)
        # Each TCP connection stands alone, but all lines to a serial port are one bus.
        self._line, self._turns = line, turns_on(line if settings.is_tcp else settings.connection())

    def close(self) -> None:
        with self._turns.take(self._line):
            self._line.close()

    def discard(self, quiet: float) -> bool:
        """Waits for the bus to fall quiet. True if more than a glitch came."""
        with self._turns.take(self._line):
            return self._line.discard(quiet, GLITCHES)

    def read(self, start: int, count: int, function: int = HOLDING_REGISTERS) -> bytes:
        """The registers' bytes as they travel."""
        request, size = _REQUEST.pack(function, start, count), 2 * count
        return self._ask(f"give register {start}", request, bytes([function, size]), size)

    def read_bits(self, start: int, count: int, function: int = COILS) -> list[bool]:
        what = f"give {'coil' if function == COILS else 'input'} {start}"
        request, size = _REQUEST.pack(function, start, count), (count + 7) // 8
        bits = int.from_bytes(self._ask(what, request, bytes([function, size]), size), "little")
        return [bool(bits >> at & 1) for at in range(count)]

    def write_coil(self, coil: int, on: bool) -> None:
        request = _REQUEST.pack(WRITE_COIL, coil, _COIL_ON if on else 0)
        self._ask(f"set coil {coil}", request, request)

    def write_coil_word(self, coil: int, word: int) -> None:
        """With a value outside the standard, as some relay boards take for a timer."""
        request = _REQUEST.pack(WRITE_COIL, coil, word)
        self._ask(f"set coil {coil}", request, request[:1], len(request) - 1)

    def write_register(self, register: int, word: int) -> None:
        """`word` is 0 to 65,535."""
        request = _REQUEST.pack(WRITE_REGISTER, register, word)
        self._ask(f"set register {register}", request, request)

    def write_registers(self, start: int, words: Sequence[int]) -> None:
        head = _REQUEST.pack(WRITE_REGISTERS, start, len(words))
        data = struct.pack(f">B{len(words)}H", 2 * len(words), *words)
        self._ask(f"set register {start}", head + data, head)

    def _ask(self, what: str, request: bytes, head: bytes, size: int = 0) -> bytes:
        """The reply must be `head` and then `size` bytes, which are given."""
        with self._turns.take(self._line):
            reply = self._framing.exchange(request, len(head) + size)
            if reply[0] == request[0] | IS_EXCEPTION:
                raise Declined(what, reply[1])
            if head == request and reply[:_ADDRESSED] == head[:_ADDRESSED] and reply != head:
                raise InstrumentError(f"It was told to {what}, but answers with another value")
            if len(reply) != len(head) + size or not reply.startswith(head):
                raise self._framing.garbled()
        return reply[len(head) :]
