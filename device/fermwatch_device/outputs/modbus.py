"""A coil or a holding register of a relay board, a PLC or an analogue output module."""

from typing import Annotated, Literal
from weakref import WeakValueDictionary

from msgspec import Meta

from fermwatch_device.durations import Duration
from fermwatch_device.instrument import Port
from fermwatch_device.line import Line
from fermwatch_device.output import OFF, ON, Device, Output, Sort
from fermwatch_device.transport.modbus import Declined, ModbusDevice, ModbusInstrument

Word = Annotated[int, Meta(ge=0, le=65_535)]

# Waveshare's "flash on": function 5 at this address plus the relay's, with a time as its value.
FLASH_ON, FLASH_STEP, WAVESHARE_RELAYS = 0x0200, 0.1, 32  # the step is in seconds
TIMEOUTS_IN_LEASE = 8  # so that a few requests which time out still leave time to renew it
EMULATOR_REGISTER, EMULATOR_MARK = 0xFF00, b"Fermwatch emulator"

_lines: WeakValueDictionary[tuple[object, ...], Line] = WeakValueDictionary()


class OutputLink(ModbusInstrument, frozen=True, kw_only=True):
    def owns_address(self) -> bool:
        return False


class ModbusOutput(Output, frozen=True, kw_only=True):
    port: Port
    address: Annotated[int, Meta(ge=0, le=255)] = 1
    baud: Annotated[int, Meta(ge=50, le=12_000_000)] = 9600
    parity: Literal["none", "even", "odd"] = "none"
    stop_bits: Literal[1, 2] = 1
    echo: bool = False
    timeout: Duration = Duration(0.5)
    coil: Word | None = None
    register: Word | None = None
    zero: Word = 0  # what the register holds at 0 %
    full: Word | None = None  # and at 100 %. Without it, the register is a switch that takes 1
    board: Literal["waveshare"] | None = None  # one whose timer is known

    def __post_init__(self) -> None:
        if (self.coil is None) == (self.register is None):
            raise ValueError("give either `coil` or `register`")
        if self.full is None and self.zero:
            raise ValueError("`zero` needs `full`")
        if self.full is not None and (self.register is None or abs(self.full - self.zero) < ON):
            raise ValueError("`full` is for a `register`, and must be 100 or more from `zero`")
        if self.board and (self.coil is None or self.coil >= WAVESHARE_RELAYS):
            raise ValueError(f"a Waveshare board needs a `coil` from 0 to {WAVESHARE_RELAYS - 1}")
        if self.timeout > self.lease / TIMEOUTS_IN_LEASE:
            raise ValueError("`lease` must be at least eight times `timeout`")
        self.link()
        super().__post_init__()

    @property
    def sort(self) -> Sort:
        return super().sort if self.full is None else "proportional"

    def has_timer(self) -> bool:
        return self.board is not None

    def place(self) -> str:
        what = f"coil {self.coil}" if self.register is None else f"register {self.register}"
        return f"{what} of address {self.address} on {self.link().connection()}"

    def link(self) -> ModbusInstrument:
        keys = ("driver", "port", "address", "baud", "parity", "stop_bits", "echo", "timeout")
        return OutputLink(**{key: getattr(self, key) for key in keys})

    def make_device(self) -> Device:
        return ModbusSwitch(self)


class ModbusSwitch(Device):
    """All outputs on a port have one connection, since a small board takes only a few."""

    def __init__(self, settings: ModbusOutput) -> None:
        link = settings.link()
        key = link.connection(), link.baud, link.parity, link.stop_bits
        self._settings = settings
        self._device = ModbusDevice(_lines.setdefault(key, Line(link)), link)
        self._span = 1 if settings.full is None else settings.full - settings.zero

    def read(self) -> float:
        settings = self._settings
        if settings.coil is not None:
            return ON if self._device.read_bits(settings.coil, 1)[0] else OFF
        assert settings.register is not None
        word = int.from_bytes(self._device.read(settings.register, 1))
        return min(max(ON * (word - settings.zero) / self._span, OFF), ON) + 0.0  # + 0.0 mends -0

    def write(self, level: float, seconds: float | None) -> None:
        settings = self._settings
        if settings.register is not None:
            word = settings.zero + round(self._span * level / ON)
            self._device.write_register(settings.register, word)
            return
        assert settings.coil is not None
        if level and seconds and settings.board:
            self._device.write_coil_word(FLASH_ON + settings.coil, int(seconds / FLASH_STEP + 1e-6))
        else:
            self._device.write_coil(settings.coil, bool(level))

    def is_emulator(self) -> bool:
        try:
            return self._device.read(EMULATOR_REGISTER, len(EMULATOR_MARK) // 2) == EMULATOR_MARK
        except Declined:
            return False

    def close(self) -> None:
        self._device.close()
