import itertools
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fermwatch_device.drivers.spectrum_text import MAX_LINE, Lines, parse_line
from rig.bench import instrument
from rig.scripted import scripted

NUMBERS = st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=20)
STYLES = [(",", "."), (", ", "."), (";", "."), ("\t", "."), ("  ", "."), (";", ","), ("\t", ",")]


@given(NUMBERS, st.sampled_from(STYLES), st.sampled_from(["\r", "\n", "\r\n"]), st.integers(1, 40))
def test_any_style_in_any_pieces(numbers, style, end, piece):
    line = style[0].join(repr(number).replace(".", style[1]) for number in numbers)
    stream, lines = (3 * (line + end)).encode(), Lines()
    found = [
        one for at in range(0, len(stream), piece) for one in lines.feed(stream[at : at + piece])
    ]
    assert [parse_line(one).tolist() for one in found] == 3 * [numbers]


@pytest.mark.parametrize("line", [b"1,2,", b"1;2;", b"1\t2\t", b" +1.0E+00, 2.", b"1,0 2,0"])
def test_common_forms(line):
    assert parse_line(line).tolist() == [1, 2]


@pytest.mark.parametrize(
    "line",
    [
        b"1",
        b"1,,2",
        b"\t1\t2",
        b"1,nan",
        b"1,1e999",
        b"1_0,2",
        b"ready",
        b"1.5,2.5 3.5",
        b"1;2,5.1",
    ],
)
def test_what_is_no_spectrum(line):
    with pytest.raises(ValueError):
        parse_line(line)


def test_an_overlong_line_is_dropped_up_to_its_end():
    lines = Lines()
    for _ in range(40):
        assert lines.feed(b"1," * 32_768) == []
        assert len(lines.buffer) <= MAX_LINE
    assert lines.feed(b"1,2\n3,4\n") == [b"3,4"]


def test_a_line_joined_half_way_or_of_the_wrong_length_is_dropped():
    driver = scripted(instrument("spectrum-text", "x", first=9, last=5, points=3), b"25,2,3\n")
    driver.station.line.write(b"")
    driver.connect()
    [spectrum] = driver.receive(b"25,2,3\n1,2\n0.25,2,3\n")
    np.testing.assert_array_equal(
        [spectrum.values, spectrum.axis.points], [[0.25, 2, 3], [9, 7, 5]]
    )


def passed(rows):
    driver = scripted(instrument("spectrum-text", "x"))
    lines = (",".join(f"{value:.5f}" for value in row).encode() + b"\n" for row in rows)
    return [number for number, line in enumerate(lines) if list(driver.receive(line))]


def growing(count):
    band = np.exp(-(np.linspace(-3, 3, 50) ** 2))
    noise = np.random.default_rng(0).normal(0, 1e-3, (count, 50))
    return np.outer(np.linspace(1, 2, count), band) + noise


def test_a_changed_digit_costs_its_own_line_and_no_other():
    rows = growing(500)
    rows[[0, 100, 101], [25, 0, 49]] += 8, 0.04, -0.1
    assert passed(rows) == [number for number in range(500) if number not in (0, 100, 101)]


def test_two_changed_digits_do_not_hide_each_other():
    rows = growing(20)
    rows[10, [5, 30]] += 2, 1
    assert 10 not in passed(rows)


def test_damage_that_strikes_a_point_again_is_no_noisy_pixel():
    rows = growing(60)
    rows[[10, 12, 40], 7] += 0.05, 2, 2
    assert passed(rows) == [number for number in range(60) if number not in (10, 12, 40)]


def test_a_changed_digit_is_found_among_few_points():
    rows = growing(300)[:, ::6]
    rows[100, 3] += 0.1
    assert passed(rows) == [number for number in range(300) if number != 100]


def test_with_a_checksum_no_flipped_bit_or_cut_gives_a_wrong_value():
    line = b"0.125,1.5,-2e-3*%08X" % zlib.crc32(b"0.125,1.5,-2e-3")
    driver = scripted(instrument("spectrum-text", "x"))
    damaged = [line[:at] for at in range(len(line))]
    for at, bit in itertools.product(range(len(line)), range(8)):
        damaged.append(line[:at] + bytes([line[at] ^ 1 << bit]) + line[at + 1 :])
    spectra = driver.receive(b"\n".join([line, *damaged, b""]))
    assert {tuple(spectrum.values) for spectrum in spectra} == {(0.125, 1.5, -0.002)}


def test_a_pixel_that_turns_hot_and_noisy_costs_one_line():
    rows = growing(200)
    rows[100:, 7] += np.random.default_rng(1).normal(3, 0.5, 100)
    assert passed(rows) == [number for number in range(200) if number != 100]


@pytest.mark.parametrize(
    "settings",
    [{"first": 1}, {"axis": (1, 3, 2)}, {"axis": (1, 2), "points": 3}, {"axis_unit": "nm"}],
)
def test_a_wrong_axis_is_refused(settings):
    with pytest.raises(ValueError):
        instrument("spectrum-text", "x", **settings)


def doubted(change):
    """The numbers of the lines that are given with a doubt. `change` may alter each line."""
    driver = scripted(instrument("spectrum-text", "x", points=50))
    lines = (",".join(f"{value:.5f}" for value in row).encode() for row in growing(200))
    given = (driver.receive(change(number, line) + b"\n") for number, line in enumerate(lines))
    return [number for number, spectra in enumerate(given) if any(one.doubt for one in spectra)]


@pytest.mark.parametrize("damage", [lambda line: b"p" + line[1:], lambda line: line[:300]])
def test_a_line_that_has_damaged_two_spectra_vouches_for_none_until_100_have_passed(damage):
    assert doubted(lambda n, line: damage(line) if n in (10, 20) else line) == [*range(21, 110)]
    assert doubted(lambda n, line: damage(line) if n in (10, 150) else line) == []


def test_status_lines_and_checksummed_lines_raise_no_doubt():
    assert doubted(lambda _, line: b"ready\n23.5,1\nDARK," + line + b"\n" + line) == []

    def checked(number, line):
        return b"%s*%08x" % (line, zlib.crc32(line) + number % 2)

    assert doubted(checked) == []
