from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fermwatch_device.driver import Station
from fermwatch_device.drivers.ds18b20 import parse
from fermwatch_device.emulators.ds18b20 import crc8, w1_slave
from fermwatch_device.errors import InstrumentError
from rig.bench import instrument


def file(scratchpad, thousandths, verdict="YES"):
    return (
        f"{scratchpad} : crc={scratchpad[-2:]} {verdict}\n{scratchpad} t={thousandths}\n".encode()
    )


def test_known_readings():
    assert parse(file("72 01 4b 46 7f ff 0e 10 57", 23125)) == 23.125
    assert parse(file("5e ff 4b 46 7f ff 02 10 b6", -10125)) == -10.125
    assert crc8(bytes.fromhex("72 01 4b 46 7f ff 0e 10")) == 0x57


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (file("72 01 4b 46 7f ff 0e 10 58", 23125, "NO"), "damaged"),
        (file("50 05 4b 46 7f ff 0c 10 1c", 85000), "power-on"),
        (file("50 05 4b 46 7f ff 10 10 bd", 85000), "power-on"),
        (file("ff 07 4b 46 7f ff 01 10 2f", 127937), "too little power"),
        (file("00 00 00 00 00 00 00 00 00", 0), "zeros"),
        (b"", "not ready"),
    ],
)
def test_rejections(content, cause):
    with pytest.raises(InstrumentError, match=cause):
        parse(content)


@given(st.integers(-55 * 16, 84 * 16), st.integers(0, 80), st.binary(max_size=2))
def test_a_changed_file_gives_the_same_reading_or_none(sixteenths, at, inserted):
    content = w1_slave(sixteenths / 16).encode()
    assert parse(content) == pytest.approx(sixteenths / 16, abs=0.001)
    with suppress(InstrumentError):
        changed = parse(content[:at] + inserted + content[at + 1 :])
        assert changed == pytest.approx(sixteenths / 16, abs=0.002)


def test_a_jump_counts_only_once_a_second_reading_confirms_it(tmp_path):
    driver = instrument("ds18b20", path=tmp_path).make_driver(Station(tmp_path))
    driver._read = iter([3.0, 3.0, 3.5, 67.5, 3.5, 20.0, 20.5]).__next__
    assert [next(driver.poll())[0].value for _ in range(2)] == [3.0, 3.5]
    with pytest.raises(InstrumentError, match="jump about"):
        next(driver.poll())
    assert next(driver.poll())[0].value == 20.5
