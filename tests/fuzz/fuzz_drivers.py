"""Fuzzes one parser with atheris:

PYTHONPATH=tests python tests/fuzz/fuzz_drivers.py link -max_total_time=300 -timeout=10
"""

import math
import struct
import sys
from contextlib import suppress
from zlib import crc32

import atheris

with atheris.instrument_imports(include=["fermwatch_device"]):
    from fermwatch_device import link
    from fermwatch_device.drivers import ds18b20, ezo, hamilton, modbus, spectrum_text
    from fermwatch_device.durations import parse_duration
    from fermwatch_device.emulators.modbus import with_crc
    from fermwatch_device.errors import InstrumentError
    from fermwatch_device.samples import MAX_POINTS, Spectrum
    from rig.scripted import scripted

SEPARATOR = b"\xfe"


def poll(settings, replies):
    driver = scripted(settings, *replies)
    with suppress(InstrumentError):
        driver.connect()
        for sample in driver.poll():
            for reading in sample if isinstance(sample, tuple) else ():
                assert reading.reason if reading.value is None else math.isfinite(reading.value)


def fuzz_link(data):
    """Every other piece is given right CRCs, or nothing would get past them."""
    decoder = link.Decoder()
    for number, piece in enumerate(data.split(SEPARATOR)):
        if number % 2 and piece:
            head = struct.pack("<4sBBIQ", link.MAGIC, 1, piece[0] % 5, len(piece) - 1, 0)
            checks = [struct.pack("<I", crc32(part)) for part in (head, head + piece[1:])]
            piece = head + checks[0] + piece[1:] + checks[1]
        for frame in decoder.feed(piece):
            if isinstance(spectrum := frame.content, Spectrum) and spectrum.axis:
                assert len(spectrum.axis.points) == len(spectrum.values)
        assert len(decoder.buffer) <= link.MAX_BODY + 64


def fuzz_text(data):
    lines = spectrum_text.Lines()
    for piece in data.split(SEPARATOR):
        for line in lines.feed(piece):
            with suppress(ValueError):
                values = spectrum_text.parse_line(line)
                assert 2 <= len(values) <= MAX_POINTS and all(map(math.isfinite, values))
        assert len(lines.buffer) <= spectrum_text.MAX_LINE


def fuzz_ezo(data):
    """Mostly from part-way through a good conversation, which random bytes would never reach."""
    ph = ezo.EzoPh, [b"?i,pH,2.16\r*OK\r", b"?Cal,3\r*OK\r", b"*OK\r7.000\r"]
    rtd = ezo.EzoRtd, [b"?i,RTD,2.01\r*OK\r", b"?Cal,1\r*OK\r", *[b"?S,c\r*OK\r"] * 2]
    for kind, good in (ph, rtd):
        start = [b"*OK\r", b"*OK\r", *good][: data[0] % 7 if data else 0]
        poll(kind(driver="ezo", port="x"), start + data[1:].split(SEPARATOR))


def fuzz_modbus(data):
    pieces = data.split(SEPARATOR)
    types = ("float32", "int16", "uint32")
    registers = {name: modbus.Register(0, name, order="CDAB", scale=0.1) for name in types}
    for settings, sizes in (
        (hamilton.HamiltonPh(driver="x", port="x", baud=10**7), (20, 20, 16)),
        (hamilton.HamiltonDencytee(driver="x", port="x", baud=10**7), (20, 20, 16)),
        (modbus.Modbus(driver="x", port="x", baud=10**7, registers=registers), (4, 2, 4)),
    ):
        poll(settings, pieces)
        sized = [piece[:n].ljust(n, b"\0") for piece, n in zip(pieces, sizes, strict=False)]
        poll(settings, [with_crc(bytes([1, 3, len(piece)]) + piece) for piece in sized])


def fuzz_ds18b20(data):
    for content in (data, b"YES\n72 01 4b 46 7f ff 0e 10 57 t=" + data):
        with suppress(InstrumentError):
            assert -55 <= ds18b20.parse(content) <= 125


def fuzz_duration(data):
    with suppress(ValueError):
        assert 0 <= parse_duration(data.decode(errors="replace")) < math.inf


if __name__ == "__main__":
    target = globals()[f"fuzz_{sys.argv.pop(1)}"]
    atheris.Setup(sys.argv, atheris.instrument_func(target))
    atheris.Fuzz()
