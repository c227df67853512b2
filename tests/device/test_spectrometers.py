"""The NIRONE, NIRscan and NeoSpectra drivers, against known bytes and their emulators."""

import struct
from contextlib import contextmanager, suppress
from itertools import cycle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fermwatch_device.drivers import neospectra, nirone
from fermwatch_device.drivers import nirscan_protocol as wire
from fermwatch_device.emulators.neospectra import HOST, NeospectraEmulator
from fermwatch_device.emulators.nirone import NironeEmulator
from fermwatch_device.emulators.nirscan import NirscanEmulator
from fermwatch_device.errors import InstrumentError
from fermwatch_device.samples import Axis, Fault, Spectrum
from rig.bench import Bench, instrument
from rig.linear import band
from rig.scripted import scripted
from rig.waiting import until

GRID = np.arange(800, 2600.0)
BROTH = Spectrum(band(GRID, 2), Axis(GRID, "nm"))
OPAQUE = Spectrum(np.full(len(GRID), 30.0), Axis(GRID, "nm"))


@contextmanager
def running(driver, folder, **settings):
    if driver == "neospectra":
        emulator = NeospectraEmulator(keep_open=settings.get("keep_open", False)).start()
        ports = {"request_port": emulator.request_port, "reply_port": emulator.reply_port}
        settings |= {"host": HOST, **ports}
    else:
        kind = NironeEmulator if driver == "nirone" else NirscanEmulator
        emulator = kind(folder / "port").start()
        settings |= {"port": emulator.path} | (
            {"warm_up": 0, "points": 32} if driver == "nirone" else {}
        )
    try:
        with Bench(folder, instrument(driver, **settings)) as bench:
            yield emulator, bench
    finally:
        emulator.stop()


def broth_is_seen(bench):
    found = bench.next(lambda sample: isinstance(sample, Spectrum) and sample.values.max() > 0.1)
    nm = 1e7 / found.axis.points if found.axis.unit == "cm-1" else found.axis.points
    return found.y_unit == "absorbance" and found.values == pytest.approx(band(nm, 2), abs=1e-3)


@pytest.mark.parametrize(
    ("driver", "settings"),
    [("nirone", {}), ("nirscan", {}), ("neospectra", {}), ("neospectra", {"keep_open": True})],
)
def test_absorbance_needs_a_reference_which_outlasts_a_restart(tmp_path, driver, settings):
    with running(driver, tmp_path, **settings) as (emulator, bench):
        bench.fault("no reference scan yet")
        assert bench.acquisition.details(bench.key)["reference_age_h"] is None
        assert bench.ask("reference")[0]
        assert "CHECK_FUNCTION" in [one.status for one in bench.of() if isinstance(one, Fault)]
        emulator.spectrum = lambda: OPAQUE
        ok, message, _ = bench.ask("reference")
        assert (ok, "hardly brighter" in message) == (False, True)
        bench.fault("No light")
    with running(driver, tmp_path, **settings) as (emulator, bench):
        emulator.spectrum = lambda: BROTH
        assert broth_is_seen(bench)
        assert 0 <= bench.acquisition.details(bench.key)["reference_age_h"] < 0.1


def test_scans_are_averaged_before_the_logarithm(tmp_path):
    with running("nirone", tmp_path, average=2) as (emulator, bench):
        bench.ask("reference")
        turns = cycle([None, OPAQUE])
        emulator.spectrum = lambda: next(turns)
        bench.next()
        assert bench.next().values == pytest.approx([np.log10(2)] * 32, abs=1e-5)


def test_one_spoiled_scan_does_not_enter_the_reference(tmp_path):
    with running("nirone", tmp_path) as (emulator, bench):
        turns = cycle([None, None, BROTH])
        emulator.spectrum = lambda: next(turns) if emulator.lamp else None
        assert bench.ask("reference")[0]
        emulator.spectrum = lambda: BROTH
        assert broth_is_seen(bench)


def test_a_nirone_that_restarted_or_was_swapped(tmp_path):
    with running("nirone", tmp_path, every=3600) as (emulator, bench):
        bench.ask("reference")
        emulator.restart()
        assert "100 % of the last one" in bench.ask("reference")[1]
        assert emulator.lamp == 0
    with running("nirone", tmp_path) as (emulator, bench):
        bench.next(lambda sample: isinstance(sample, Spectrum))
        emulator.serial_number = "another"
        bench.fault("another instrument")
    with running("nirone", tmp_path, lamp=50) as (emulator, bench):
        bench.fault("another instrument or other settings")
    with running("nirone", tmp_path, low=1400) as (emulator, bench):
        bench.fault("It covers 1550 to 1950 nm")


def test_a_nirone_spectrum_with_a_flipped_bit_is_measured_again(tmp_path):
    with running("nirone", tmp_path) as (emulator, bench):
        bench.ask("reference")
        send, flips = emulator.send, [0x40, 0]

        def damaging(data):
            if len(data) == 4 * 32 and flips:
                data = data[:42] + bytes([data[42] ^ flips.pop()]) + data[43:]
            send(data)

        emulator.send = damaging
        until(lambda: not flips)
        bench.next(lambda sample: isinstance(sample, Spectrum))
        spectra = [sample.values for sample in bench.of() if isinstance(sample, Spectrum)]
        assert np.abs(spectra).max() < 1e-6  # the blank throughout


def test_nirscan_errors_and_dark_scan(tmp_path):
    with running("nirscan", tmp_path) as (emulator, bench):
        bench.ask("reference")
        assert not emulator.may_hibernate
        assert not bench.ask("dark")[0]  # the light path is still open
        emulator.spectrum = lambda: OPAQUE
        assert bench.ask("dark")[0]
        emulator.spectrum, emulator.fails_with = lambda: BROTH, 0x20
        bench.fault("error (decoding)")
        emulator.fails_with = 0x4  # no SD card
        assert broth_is_seen(bench)
        emulator.wavelengths = emulator.wavelengths + 2
        bench.fault("other settings")


def test_neospectra_errors(tmp_path):
    with running("neospectra", tmp_path) as (emulator, bench):
        assert "needs no dark scan" in bench.ask("dark")[1]
        emulator.status = 7
        bench.fault("status 7")


NIRONE_DATA = bytes.fromhex("00007A44 00E64046 00000A41")  # the last value holds a line feed


def nirone_scan(data):
    facts = [b"Min: 1550\r\n"] * 2 + [b"Max: 1.95e+03\r\n"] * 2 + [b"SN: 1\r\n"] * 2
    before = [b"hi\r\n", *facts, *[b"ok\r\n"] * 3, b"t: 5\r\n", b"ok\r\n", b"Measurement ready\r\n"]
    driver = scripted(instrument("nirone", "x", points=3, warm_up=0), *before, data, b"ok\r\n")
    driver.connect()
    return driver.scans(lamp=True)[0], b"".join(driver.station.line.written[7:])


def test_nirone_bytes():
    scan, sent = nirone_scan(NIRONE_DATA)
    assert scan.values.tolist() == [1000, 12345.5, 8.625]
    assert sent == b"W0,1550.0\rW1,1750.0\rW2,1950.0\rE0\rLI100\rXM\rXm0,3\rLI0\r"
    for wrong in b"\n" + NIRONE_DATA, NIRONE_DATA[1:]:
        with pytest.raises(InstrumentError):
            nirone_scan(wrong)


@given(st.text(max_size=20), st.floats(0, 1e6), st.sampled_from([".2e", ".3f"]))
def test_a_nirone_number_is_found_behind_any_label(label, value, form):
    text = f"{round(value, 3):{form}}"
    assert nirone.number(f"{label.encode().hex()}: {text}") == float(text)
    with suppress(InstrumentError):
        assert np.isfinite(nirone.number(label))


@pytest.mark.parametrize(
    ("frame", "raw"),
    [
        (wire.Frame(0x40, 0, 0x0218, b"\0"), "5D000000 40000300 1802 00"),
        (wire.Frame(0xC0, 0, 0x0219, b"\1"), "DF000000 C0000300 1902 01"),
        (wire.Frame(0xC0, 0, 0x002D, struct.pack("<I", 2740)), "B1010000 C0000600 2D00 B40A0000"),
    ],
)
def test_nirscan_bytes(frame, raw):
    assert wire.encode(frame) == b"ABCD" + bytes.fromhex(raw) + b"DCBA"
    scan = wire.parse_scan(
        bytes.fromhex("02000000 00000000002C8C40 39300000") + struct.pack("<di", 905, -1)
    )
    assert (scan.axis.points[0], *scan.values) == (901.5, 12345, -1)


@given(st.binary(max_size=510), st.data())
def test_no_flipped_bit_passes_for_a_nirscan_frame(payload, data):
    frame = wire.Frame(0xC0, 7, 0x2E, (b"DCBAABCD" + payload)[:510])
    raw = bytearray(wire.encode(frame))
    assert wire.decode(bytes(raw)) == frame
    raw[data.draw(st.integers(0, len(raw) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    with pytest.raises(wire.Damaged):
        wire.decode(bytes(raw))


def test_neospectra_bytes():
    head = "05000000 00000000 00000000 03000000 D0070000 03000000 00000000 00000000"
    assert neospectra.request(5, 2, 257) == bytes.fromhex(head) + bytes(160)
    values = bytes.fromhex("0000000055000000") + struct.pack("<q", -(2**33))
    axis = bytes.fromhex("00000000E8030000") + struct.pack("<q", 5000 * 2**30)
    body = struct.pack("<II", 0, 2) + values.ljust(32768, b"\1") + axis.ljust(32768, b"\1")
    scan = neospectra.parse_spectrum(body)
    assert (scan.values.tolist(), scan.axis.points.tolist()) == ([42.5, -1], [4000, 5000])


@given(st.integers(0, 5000), st.binary(min_size=1, max_size=64), st.integers(-1, 1))
def test_any_neospectra_reply_is_a_spectrum_or_an_error(count, pattern, surplus):
    axis = (np.arange(4000, 8096) * 2**30).astype("<i8").tobytes()
    body = struct.pack("<II", 0, count) + (pattern * 32769)[: 32768 + surplus] + axis
    if surplus or not 2 <= count <= 4096:
        with pytest.raises(InstrumentError):
            neospectra.parse_spectrum(body)
    else:
        assert np.isfinite(neospectra.parse_spectrum(body).values).sum() == count


def test_a_nirone_on_a_line_that_keeps_damaging_spectra_vouches_for_none(tmp_path):
    with running("nirone", tmp_path) as (emulator, bench):
        bench.ask("reference")
        assert not bench.next(lambda sample: isinstance(sample, Spectrum)).doubt
        send, strays = emulator.send, [b"x", b"y"]
        emulator.send = lambda data: send(
            data + strays.pop() if len(data) == 4 * 32 and strays else data
        )
        until(lambda: not strays)
        assert "cable" in bench.next(lambda sample: isinstance(sample, Spectrum)).doubt
