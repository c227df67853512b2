"""Fuzzes one parser with atheris:

PYTHONPATH=tests python tests/fuzz/fuzz_files.py table -max_total_time=300 -timeout=10
"""

import struct
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["fermwatch_device"]):
    from fermwatch_device.drivers import neospectra, nirone, nirscan, nirscan_protocol
    from fermwatch_device.errors import InputError, InstrumentError
    from fermwatch_device.files import parse_time, quantity_name, read_table
    from fermwatch_device.files.numbers import BadCell, to_numbers
    from rig.scripted import scripted

FOLDER = tempfile.TemporaryDirectory()
SEPARATOR = b"\xfe"
WORDS = (
    *("id", "time", "date", "nm", "Wavenumber", "%T", "Abs", "(°C)", "Mean", "n/a", "sep=", "x"),
    *("900", "902,5", "1.250", "1e400", "2027-01-31 14:30", "1/2/27", "10:00 pm", "\n", ";", ","),
    "".join(f"{900 + i},0.{i}\n" for i in range(9)),
)
STARTS = {
    "a.spa": b"Spectral Data File\r\n".ljust(294, b"\0") + b"\2\0".ljust(10, b"\0"),
    "a.spc": b"",
    "a.0": b"\x0a\x0a\xfe\xfe",
    "a.jdx": b"##TITLE=a\n##NPOINTS=4\n##FIRSTX=1\n##LASTX=4\n##END=\n##XYDATA=(X++(Y..Y))\n",
}


def worded(data):
    """High bytes stand for whole words, which random bytes would seldom spell."""
    return "".join(chr(byte) if byte < 128 else WORDS[byte % len(WORDS)] for byte in data)


def read(name, content):
    (path := Path(FOLDER.name, name)).write_bytes(content)
    with suppress(InputError):
        table = read_table(path)
        if table.axis:
            assert table.spectra.shape == (len(table), len(table.axis.points))
            assert (np.diff(table.axis.points) > 0).all()
        assert len(table.ids) == len(table.sample) == len(table) > 0
        for column in table.columns:
            assert quantity_name(column).isidentifier()
            for parse in table.numbers, table.times:
                with suppress(InputError):
                    assert len(parse(column)) == len(table)


def fuzz_table(data):
    read("a.csv", worded(data).encode())


def fuzz_cells(data):
    for text in worded(data), data.decode(errors="replace"):
        with suppress(InputError):
            assert np.isfinite(parse_time(text))
        for mark in "", ".", ",":
            with suppress(BadCell):
                assert not np.isinf(to_numbers(text.split(";"), mark)).any()


def fuzz_vendors(data):
    name = list(STARTS)[sum(data[:1]) % len(STARTS)]
    read(name, STARTS[name] + data[1:])


def poll(settings, replies):
    driver = scripted(settings, *replies)
    driver.station.stopping.wait = lambda _: False
    with suppress(InstrumentError):
        driver.connect()
        list(driver.poll())


def fuzz_nirone(data):
    facts = [b"a: 1550\r\n"] * 3 + [b"a: 1950\r\n"] * 4
    good = [*facts, *[b"a: 1\r\n"] * 5, b"ready\r\n", bytes(12)][: sum(data[:1]) % 15]
    poll(nirone.Nirone(driver="x", port="x", points=3), good + data[1:].split(SEPARATOR))


def fuzz_nirscan(data):
    """As they come, and as the payloads of intact frames, so as to get past the checksum."""
    wire, pieces = nirscan_protocol, data.split(SEPARATOR)
    settings = nirscan.Nirscan(driver="x", port="x")
    poll(settings, pieces)
    commands = (
        0x216,
        0x219,
        0x228,
        0x30E,
        0x405,
        0x218,
        0x219,
        0x239,
        0x23A,
        0x404,
        0x2D,
        0x2E,
        0x228,
    )
    payloads = [b"\1"] * 9 + [b"\0", b"\x1c"]
    payloads = payloads[: sum(data[:1]) % 12] + data[1:].split(SEPARATOR)
    frames = enumerate(zip(commands, payloads, strict=False), 1)
    poll(settings, [wire.encode(wire.Frame(0xC0, n, c, p[:510])) for n, (c, p) in frames])
    with suppress(InstrumentError):
        wire.parse_scan(struct.pack("<I", len(data) // 12) + data)


def fuzz_neospectra(data):
    padded = bytes(4) + data[:2].ljust(32_772, b"\0") + data[2:].ljust(32_768, b"\0")
    for body in data, padded:
        with suppress(InstrumentError):
            scan = neospectra.parse_spectrum(body)
            assert len(scan.values) == len(scan.axis.points) > 1


if __name__ == "__main__":
    target = globals()[f"fuzz_{sys.argv.pop(1)}"]
    atheris.Setup(sys.argv, atheris.instrument_func(target))
    atheris.Fuzz()
