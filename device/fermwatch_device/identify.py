"""Finds out what is on a port, with queries that only read."""

import re
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from msgspec.structs import replace

from fermwatch_device import link
from fermwatch_device.drivers import hamilton, spectrum_text
from fermwatch_device.drivers import nirscan_protocol as nirscan
from fermwatch_device.drivers.ezo import Ezo
from fermwatch_device.durations import Duration
from fermwatch_device.errors import InstrumentError
from fermwatch_device.instrument import Instrument, Port, SerialInstrument
from fermwatch_device.line import Line, PortError
from fermwatch_device.transport.modbus import Declined, ModbusDevice, ModbusInstrument
from fermwatch_device.transport.modbus_framing import WrongEcho

Identity = tuple[str, dict[str, Any]]  # in words, and as a config's instrument table
UNKNOWN = "nothing known answers: check power and wiring. A slow sender of spectra is missed"
BAUDS = (9600, 19_200, 38_400, 115_200, 57_600, 4800, 2400)
PORTS_AT_ONCE = 16  # that a command asks, each on a thread
_ANSWER = 0.5  # seconds
_NEXT_ADDRESS = 0.1  # seconds for each further address on a bus
_FAST = 115_200  # baud, the default of every spectrometer
_LISTENING = 2.5  # seconds, for a sender that speaks unasked


def identify(port: str) -> list[Identity]:
    """Tries each family at its maker's baud rate. Raises PortError.

    Modbus comes last, since its bytes could pass for commands with an instrument that reads text.
    """
    for probe in (_ezo, _listen, _spectrometer, _hamilton, _modbus):
        if found := list(probe(SerialInstrument(driver="", port=Port(port)))):
            return [
                (what, {"driver": table["driver"], "port": port} | table) for what, table in found
            ]
    return []


def other_baud(instrument: Instrument) -> int | None:
    """A rate, other than the configured one, at which a probe answers."""
    if isinstance(instrument, Ezo | ModbusInstrument) and "://" not in instrument.port:
        for baud in (baud for baud in BAUDS if baud != instrument.baud):
            trial = replace(instrument, baud=baud)
            with suppress(PortError):
                if any(_ezo(trial)) if isinstance(trial, Ezo) else _answers(trial):
                    return baud
    return None


def _gather(line: Line, wanted: bytes, seconds: float = _ANSWER) -> re.Match[bytes] | None:
    heard, deadline = b"", time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        heard = heard[-1000:] + line.read(left)
        if found := re.search(wanted, heard, re.IGNORECASE):
            return found
    return None


def _listen(settings: SerialInstrument) -> Iterator[Identity]:
    decoder, lines = link.Decoder(), spectrum_text.Lines(mid_line=True)
    with closing(Line(replace(settings, baud=_FAST))) as line:
        deadline = time.monotonic() + _LISTENING
        while time.monotonic() < deadline:
            if decoder.feed(data := line.read()):
                yield "A sender of spectrum-link frames", {"driver": "spectrum-link"}
                return
            for text in lines.feed(data):
                with suppress(ValueError):
                    points = len(spectrum_text.parse_line(text))
                    yield (
                        f"Lines of {points} numbers",
                        {"driver": "spectrum-text", "points": points},
                    )
                    return


def _ezo(settings: SerialInstrument) -> Iterator[Identity]:
    with closing(Line(settings)) as line:
        line.write(b"\r")  # wakes it, and ends whatever stray bytes it holds
        _gather(line, rb"\*(er|wa)\r", _ANSWER / 2)
        line.write(b"i\r")
        if found := _gather(line, rb"\?i,(ph|rtd),([\w.]+)\r"):
            kind, firmware = (group.decode() for group in found.groups())
            yield f"Atlas EZO-{kind}, firmware {firmware}", {"driver": f"ezo-{kind.lower()}"}


def _spectrometer(settings: SerialInstrument) -> Iterator[Identity]:
    with closing(Line(replace(settings, baud=_FAST))) as line:
        line.write(b"\rh3\r")
        if found := _gather(line, rb": *(\d{3,4}(\.\d+)?|\d\.\d+e\+0?3) *\r\n"):
            yield f"NIRONE, from {float(found[1]):g} nm", {"driver": "nirone"}
            return
        line.write(nirscan.encode(nirscan.Frame(nirscan.READ, 0, nirscan.Command.VERSIONS)))
        if _gather(line, rb"(?s)ABCD.{6}\x1e\x00\x16\x02"):
            yield "DLP NIRscan Nano", {"driver": "nirscan"}


def _hamilton(settings: SerialInstrument) -> Iterator[Identity]:
    bus = hamilton.Hamilton(driver="", port=settings.port)
    with closing(Line(bus)) as line:
        for address in range(1, hamilton.LAST_ADDRESS + 1):
            timeout = Duration(_ANSWER if address == 1 else _NEXT_ADDRESS)
            bus = replace(bus, address=address, timeout=timeout)
            with suppress(InstrumentError):
                try:
                    found = _arc(ModbusDevice(line, bus))
                except WrongEcho:
                    bus = replace(bus, echo=not bus.echo)
                    found = _arc(ModbusDevice(line, bus))
                if found:
                    echo = {"echo": True} if bus.echo else {}
                    yield found[0], found[1] | {"address": address} | echo


def _arc(sensor: ModbusDevice) -> Identity | None:
    channel = hamilton.text(sensor.read(hamilton.CHANNEL_NAME, 8))
    if channel not in ("pH", "TCD"):
        return None
    name = f"Hamilton {hamilton.text(sensor.read(hamilton.SENSOR_NAME, 8))}"
    if channel == "pH":
        return name, {"driver": "hamilton-ph"}
    unit = hamilton.channel(sensor.read(hamilton.PRIMARY, 10)).unit
    return name, {"driver": "hamilton-dencytee", "unit": hamilton.DENSITY_UNITS.get(unit, "AU")}


def _modbus(settings: SerialInstrument) -> Iterator[Identity]:
    for baud in BAUDS[:2]:
        if _answers(ModbusInstrument(driver="", port=settings.port, baud=baud)):
            what = "A Modbus sensor at address 1, which needs `registers` from its manual"
            yield what, {"driver": "modbus", "baud": baud}
            return


def _answers(settings: ModbusInstrument) -> bool:
    with closing(Line(settings)) as line:
        try:
            ModbusDevice(line, settings).read(0, 1)
        except InstrumentError as error:
            return isinstance(error, Declined)
    return True
