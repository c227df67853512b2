"""Fuzzes one parser with atheris:

PYTHONPATH=tests python tests/fuzz/fuzz_files.py table -max_total_time=300 -timeout=10
"""

import csv
import struct
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from zoneinfo import ZoneInfo

import atheris
import numpy as np

with atheris.instrument_imports(include=["fermwatch_device", "fermwatch.replay"]):
    from fermwatch.replay.log import read_log
    from fermwatch.replay.options import LogOptions
    from fermwatch_device.drivers import neospectra, nirone, nirscan, nirscan_protocol
    from fermwatch_device.errors import InputError, InstrumentError
    from fermwatch_device.files import FileOptions, parse_time, quantity_name, read_tables
    from fermwatch_device.files.cells import BadCell, strings, texts
    from fermwatch_device.files.delimited.splitting import split_columns
    from fermwatch_device.files.numbers import to_numbers
    from fermwatch_device.files.times import to_times
    from rig.scripted import scripted

FOLDER = tempfile.TemporaryDirectory()
SEPARATOR = b"\xfe"
WORDS = (
    *("id", "time", "date", "nm", "Wavenumber", "%T", "Abs", "(°C)", "Mean", "n/a", "sep=", "x"),
    *("900", "902,5", "1.250", "1e400", "2027-01-31 14:30", "1/2/27", "10:00 pm", "\n", ";", ","),
    *("Raman shift", "#Wave", "Pixel", "Dark", "X Units:", "\0\0\0\0", "[nm]", "<0.1", "µ", "-50"),
    "".join(f"{900 + i},0.{i}\n" for i in range(9)),
)
LOG_WORDS = (
    *("time", "Date", "temp", "pH", "temp_f", "batch", "sensor", "value", "unit", "last_changed"),
    *(
        "\n",
        ",",
        ";",
        " (°F)",
        " °C",
        ", GMT+01:00",
        " (CET/CEST)",
        " (h)",
        "unavailable",
        "\0\0\0\0",
    ),
    *("2026-10-25 02:", "2026-03-29 02:", "03/04/26 ", "Mar 4 2026 ", "10:00", " PM", "Z", "2.5"),
    *("1772000000", "46085.5", "-127", '"[TrackData1]"\n', ",result,table,_time,_value,_field\n"),
    "".join(f"2026-10-25 0{i // 2}:{i % 2 * 3}0,{i},{'ab'[i % 2]}\n" for i in range(10)),
)
LOG_OPTIONS = (
    LogOptions(),
    LogOptions(["2=temperature"], ["a"], start=1.7e9),
    LogOptions(hold=True, file=FileOptions(zone=ZoneInfo("Europe/Berlin"), dates="mdy")),
    LogOptions(time="1", file=FileOptions(delimiter=" ", header_line=2, decimal_mark=",")),
)
JCAMP_WORDS = (
    *("\n##TITLE=", "\n##END=\n", "\n##NPOINTS=4", "\n##FIRSTX=1", "\n##LASTX=4", "\n##YFACTOR="),
    *("\n##XYDATA=(X++(Y..Y))\n", "\n##XYPOINTS=(XY..XY)\n", "\n##XUNITS=1/CM", "\n##DATE=26/3/4"),
    *("\n##TIME=9:00", "\n##LONGDATE=", "\n##DATA TYPE=RAMAN", "1AJU\n", "$$", "1E+400"),
    "##TITLE=a\n##NPOINTS=4\n##FIRSTX=1\n##LASTX=4\n##XYDATA=(X++(Y..Y))\n",
)
STARTS = {
    "a.spa": b"Spectral Data File\r\n".ljust(294, b"\0") + b"\2\0".ljust(10, b"\0"),
    "a.spc": b"",
    "a.0": b"\x0a\x0a\xfe\xfe",
    "old.spc": struct.pack("<BBhfffBB", 4, 0x4D, 2, 2, 1700, 1600, 3, 2).ljust(224, b"\0"),
}


def worded(data, words=WORDS):
    """High bytes stand for whole words, which random bytes would seldom spell."""
    return "".join(chr(byte) if byte < 128 else words[byte % len(words)] for byte in data)


def read(name, content):
    (path := Path(FOLDER.name, name)).write_bytes(content)
    with suppress(InputError):
        for table in read_tables(path):
            check(table)


def check(table):
    if table.axis:
        assert table.spectra.shape == (len(table), len(table.axis.points))
        assert (np.diff(table.axis.points) > 0).all()
    assert len(table.ids) == len(table.sample) == len(table) > 0
    assert table.how
    for column in table.columns[:8]:
        assert quantity_name(column).isidentifier()
        for parse in table.numbers, table.lab_values, table.times:
            with suppress(InputError):
                assert len(parse(column)) == len(table)


def fuzz_table(data):
    read("a.csv", worded(data).encode("cp1252" if len(data) % 3 else "utf-8"))


def fuzz_jcamp(data):
    read("a.jdx", f"{JCAMP_WORDS[-1]}{worded(data, JCAMP_WORDS)}\n##END=".encode())


def fuzz_log(data):
    (path := Path(FOLDER.name, "log.csv")).write_text(worded(data[1:], LOG_WORDS))
    options = LOG_OPTIONS[sum(data[:1]) % len(LOG_OPTIONS)]
    with suppress(InputError):
        log = read_log(path, {"temperature": "°C", "ph": ""}, options)
        assert np.isfinite(log.times).all() and (np.diff(log.times) >= 0).all() and log.every > 0
        assert all(len(one) == len(log.times) > 0 for one in log.columns.values())
        assert not (np.abs(log.columns.get("temperature", 0)) > 200).any()


def fuzz_cells(data):
    for text in worded(data), worded(data, LOG_WORDS), data.decode(errors="replace"):
        text = text.replace("\0", "")
        with suppress(InputError):
            assert np.isfinite(parse_time(text))
        cells = texts(text.split(";"))
        with suppress(BadCell):
            assert np.isfinite(to_times(cells, zone=ZoneInfo("Europe/Berlin")).seconds).all()
        for mark in "", ".", ",":
            with suppress(BadCell):
                assert not np.isinf(to_numbers(cells, mark, "°C")).any()
        # The quick way to cut lines agrees with the csv module, or declines.
        text = text.replace("\r", "")
        if columns := split_columns(f"{text}\n", ","):
            rows = csv.reader(text.split("\n"))
            expected = [[cell.strip(" \t\v\f") for cell in row or [""]] for row in rows]
            assert list(map(list, zip(*map(strings, columns), strict=True))) == expected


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
