"""TI DLP NIRscan Nano on its UART, with the scan decoded on the device."""

import time
from contextlib import suppress

from fermwatch_device.driver import Station
from fermwatch_device.drivers import nirscan_protocol as wire
from fermwatch_device.drivers.nirscan_protocol import READ, WRITE, Command, Frame
from fermwatch_device.drivers.referenced import EVERY, MEASURES, Average, ReferencedDriver
from fermwatch_device.durations import Duration
from fermwatch_device.errors import InstrumentError
from fermwatch_device.instrument import SerialInstrument
from fermwatch_device.samples import Spectrum

REPLY_TIME, LONGEST_SCAN = 1.0, 120.0  # seconds
_QUIET = 0.05  # seconds of silence that show a damaged reply to be over
_STATUS_PERIOD = 0.05  # seconds between two questions whether it has finished
_GAINS = (1, 2, 4, 8, 16, 32, 64)


class Nirscan(SerialInstrument, frozen=True, kw_only=True):
    baud: int = 115_200
    every: Duration = EVERY
    average: Average = 1

    def measures(self) -> dict[str, str]:
        return MEASURES

    def make_driver(self, station: Station) -> "NirscanDriver":
        return NirscanDriver(self, station)


class CommandRefused(InstrumentError):
    """Its firmware lacks the command, or it is busy."""


class NirscanDriver(ReferencedDriver[Nirscan]):
    dark_scan = "by hand"
    _sequence = 0

    def connect(self) -> None:
        self.station.line.discard(_QUIET)
        version = self._read(Command.VERSIONS)
        self.facts["firmware"] = f"{version >> 16}.{version >> 8 & 255}.{version & 255}"
        self._await(Command.SCAN_STATUS)  # one that an earlier connection left running
        self._reports_gain = False
        with suppress(CommandRefused):
            self._reports_gain = self._read(Command.GAIN) > 0
        self.setup = "per unit of gain" if self._reports_gain else "counts"

    def scans(self, lamp: bool) -> list[Spectrum]:
        self._exchange(WRITE, Command.HIBERNATION, b"\0")  # a restart allows it again
        return [self._one_scan() for _ in range(self.settings.average)]

    def _one_scan(self) -> Spectrum:
        self._exchange(WRITE, Command.CLEAR_ERRORS)
        self._exchange(WRITE, Command.START_SCAN, b"\0")
        self._await(Command.SCAN_STATUS)
        try:
            scan = self._fetch()
        except InstrumentError:
            self.station.line.discard(_QUIET)
            scan = self._fetch()
        # The firmware chooses its amplifier's gain for each scan, and leaves it in the counts.
        gain = self._read(Command.GAIN) if self._reports_gain else 1
        if gain not in _GAINS:
            raise InstrumentError(f"It reports an impossible gain, {gain}")
        return Spectrum(scan.values / gain, scan.axis)

    def _fetch(self) -> Spectrum:
        """No chunk can be asked for twice, but decoding again rewinds the file."""
        self._exchange(WRITE, Command.DECODE)
        self._await(Command.DECODE_STATUS)
        errors = self._read(Command.ERRORS)  # a scan that failed is "finished" too
        if faults := [name for bit, name in wire.FAULTS.items() if errors & bit]:
            raise InstrumentError(f"It reports an error ({', '.join(faults)}): restart it")
        size = self._read(Command.FILE_SIZE, bytes([wire.DECODED]))
        if size > 4 + wire.MAX_POINTS * wire.RECORD.itemsize:
            raise InstrumentError(f"Its scan has over {wire.MAX_POINTS} points: set fewer")
        file = b""
        while len(file) < size and (chunk := self._exchange(READ, Command.FILE_DATA)):
            file += chunk
        return wire.parse_scan(file)

    def _await(self, status: Command) -> None:
        deadline = time.monotonic() + LONGEST_SCAN
        while time.monotonic() < deadline:
            self.station.pause(_STATUS_PERIOD)  # a scan that has not yet begun reads as finished
            if self._read(status):
                return
        raise InstrumentError("Its scan does not finish: restart it")

    def _read(self, command: Command, data: bytes = b"") -> int:
        """The first number of the reply. Asking twice does no harm."""
        try:
            reply = self._exchange(READ, command, data)
        except InstrumentError:
            self.station.line.discard(_QUIET)
            reply = self._exchange(READ, command, data)
        if not reply:
            raise InstrumentError("Its reply is empty: check that the adapter does not echo")
        return int.from_bytes(reply[:4], "little")

    def _exchange(self, flags: int, command: Command, data: bytes = b"") -> bytes:
        line = self.station.line
        self._sequence = (self._sequence + 1) % 256
        line.write(wire.encode(Frame(flags, self._sequence, command, data)))
        head = line.read_exactly(wire.HEAD.size, REPLY_TIME)
        reply = wire.decode(head + line.read_exactly(wire.size_after(head), REPLY_TIME))
        if (reply.sequence, reply.command) != (self._sequence, command):
            raise wire.Damaged
        if reply.flags & (wire.ERROR | wire.BUSY):
            raise CommandRefused(f"It refuses the command {command.name.lower().replace('_', ' ')}")
        return reply.data
