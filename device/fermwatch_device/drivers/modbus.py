"""Any Modbus sensor or PLC, over RTU or TCP, from a register map in the config."""

import struct
from collections.abc import Iterator, Mapping
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from fermwatch_device.driver import Driver, Station
from fermwatch_device.drivers.mapped import (
    MAX_QUANTITIES,
    Mapped,
    as_sample,
    failed,
    no_value,
    units_of,
)
from fermwatch_device.errors import InstrumentError
from fermwatch_device.instrument import float32_digits
from fermwatch_device.samples import Reading, Sample
from fermwatch_device.transport.modbus import (
    COILS,
    DISCRETE_INPUTS,
    HOLDING_REGISTERS,
    MAX_REGISTERS,
    Declined,
    ModbusDevice,
    ModbusInstrument,
)
from fermwatch_device.units import Quantity

_BITS = ("coil", "bool")  # one thing by two names. Here a bit stands in a register of its own
_FORMATS = {"int16": ">h", "uint16": ">H", "int32": ">i", "uint32": ">I", "float32": ">f"}
_FORMATS |= dict.fromkeys(_BITS, ">H")


class Register(Mapped, frozen=True):
    address: Annotated[int, Meta(ge=0, le=65_535)]  # on the wire, from 0
    type: Literal["int16", "uint16", "int32", "uint32", "float32", "coil", "bool"]
    function: Literal[1, 2, 3, 4] = 3  # for a coil, this default stands for 1
    order: Literal["ABCD", "CDAB", "BADC", "DCBA"] = "ABCD"  # A is the most significant byte

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.is_bit != (self.read_function in (COILS, DISCRETE_INPUTS)):
            raise ValueError('functions 1 and 2 go with type = "coil", and 3 and 4 with the others')
        if self.address + self.count > 65_536:
            raise ValueError("the value runs past the last register")

    @property
    def is_bit(self) -> bool:
        return self.type in _BITS

    @property
    def read_function(self) -> int:
        return COILS if self.is_bit and self.function == HOLDING_REGISTERS else self.function

    @property
    def format(self) -> str:
        return _FORMATS[self.type]

    @property
    def count(self) -> int:
        return 2 if self.type.endswith("32") else 1

    def reorder(self, data: bytes) -> bytes:
        """From the wire's order to big-endian, or back: each order is its own inverse."""
        if self.order == "ABCD" or self.is_bit:
            return data
        return bytes(data["ABCD".index(byte) % len(data)] for byte in self.order[: len(data)])


def decode(quantity: str, register: Register, data: bytes) -> Reading:
    data = register.reorder(data)
    # A manual may print an int16's code as 0x8000, or a uint16's as -1.
    if any(
        code in (int.from_bytes(data), int.from_bytes(data, signed=True))
        for code in register.invalid
    ):
        return no_value(quantity)
    (raw,) = struct.unpack(register.format, data)
    return register.reading(quantity, float32_digits(raw) if register.type == "float32" else raw)


class Request(NamedTuple):
    function: int
    start: int
    end: int  # one past the last
    quantities: tuple[str, ...]


def request_for(quantity: str, register: Register) -> Request:
    start = register.address
    return Request(register.read_function, start, start + register.count, (quantity,))


def joined_requests(registers: Mapping[str, Register]) -> list[Request]:
    """Only registers that touch are joined: reading one that is not mapped may have effects."""
    requests: list[Request] = []
    for one in sorted(request_for(*item) for item in registers.items()):
        last = requests[-1] if requests else None
        touches = last and last.function == one.function and one.start <= last.end
        if last and touches and one.end - last.start <= MAX_REGISTERS:
            end, quantities = max(last.end, one.end), last.quantities + one.quantities
            requests[-1] = Request(last.function, last.start, end, quantities)
        else:
            requests.append(one)
    return requests


class Modbus(ModbusInstrument, frozen=True, kw_only=True):
    registers: Annotated[dict[Quantity, Register], Meta(min_length=1, max_length=MAX_QUANTITIES)]
    join: bool | None = None  # whether neighbours are read in one request; by default, over TCP

    def measures(self) -> dict[str, str]:
        return units_of(self.registers)

    def make_driver(self, station: Station) -> "ModbusDriver":
        return ModbusDriver(self, station)


class ModbusDriver(Driver[Modbus]):
    def __init__(self, settings: Modbus, station: Station) -> None:
        super().__init__(settings, station)
        self._device = ModbusDevice(station.line, settings)
        self._after_failure = False
        self._sizes = {name: 2 * one.count for name, one in settings.registers.items()}  # bytes
        # Small serial sensors may take an address for a command, and ignore a longer request.
        if settings.is_tcp if settings.join is None else settings.join:
            self._requests = joined_requests(settings.registers)
        else:
            self._requests = [request_for(*item) for item in settings.registers.items()]

    def connect(self) -> None:
        # An RTU reply does not name its register, so a late one would pass for the next one asked.
        if self._after_failure and len(self._requests) > 1 and not self.settings.is_tcp:
            self._read(self._requests[0])
            if self._device.discard(self.settings.timeout):
                raise InstrumentError("Its replies come late: set a longer timeout")

    def poll(self) -> Iterator[Sample]:
        found = {one.quantity: one for request in [*self._requests] for one in self._read(request)}
        yield as_sample([found[quantity] for quantity in self.settings.registers])

    def close(self) -> None:
        self._after_failure = True

    def _read(self, request: Request) -> list[Reading]:
        """A register that the device does not have fails only its own quantity."""
        try:
            data = self._fetch(request)
        except Declined as error:
            if not error.is_about_the_request:
                raise
            if len(request.quantities) == 1:
                return [failed(request.quantities[0], str(error))]
            return [reading for part in self._split(request) for reading in self._read(part)]
        readings = []
        for quantity in request.quantities:
            register = self.settings.registers[quantity]
            at = 2 * (register.address - request.start)
            readings.append(decode(quantity, register, data[at : at + self._sizes[quantity]]))
        return readings

    def _fetch(self, request: Request) -> bytes:
        """Two bytes for each register or bit."""
        function, start, count = request.function, request.start, request.end - request.start
        if function in (COILS, DISCRETE_INPUTS):
            return struct.pack(f">{count}H", *self._device.read_bits(start, count, function))
        return self._device.read(start, count, function)

    def _split(self, request: Request) -> list[Request]:
        """From now on, its quantities are read one at a time."""
        parts = [request_for(name, self.settings.registers[name]) for name in request.quantities]
        at = self._requests.index(request)
        self._requests[at : at + 1] = parts
        return parts
