import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fermwatch_device.acquisition import Acquisition, check_ports, ports_in_use
from fermwatch_device.drivers import BUILT_IN, settings_type
from fermwatch_device.durations import parse_duration, spoken
from fermwatch_device.emulators.ezo import EzoRtdEmulator
from fermwatch_device.emulators.terminal import Emulator
from fermwatch_device.errors import InputError
from fermwatch_device.samples import Fault, Reading
from rig.bench import Bench, instrument
from rig.scripted import scripted
from rig.waiting import until

PLUGIN = """
from fermwatch_device.driver import Driver
from fermwatch_device.instrument import Instrument
from fermwatch_device.samples import Reading

class Buggy(Driver):
    polls = 0
    def poll(self):
        self.polls += 1
        yield (Reading("level", 1 / (self.polls > 3)),)

class Level(Instrument, frozen=True, kw_only=True):
    def measures(self):
        return {"level": "m"}
    def make_driver(self, station):
        return Buggy(self, station)
"""


@pytest.fixture
def rtd(tmp_path):
    with EzoRtdEmulator(tmp_path / "rtd", lambda: 21.5) as emulator:
        yield emulator


def keyed(*instruments):
    return {("v", f"i{number}"): one for number, one in enumerate(instruments)}


def test_an_unknown_driver_lists_the_known():
    with pytest.raises(ValueError, match="ezo-ph, ezo-rtd"):
        settings_type("ezo")


def test_the_manuals_example_driver():
    page = Path(__file__).parents[2] / "docs/instruments/adding-a-driver.md"
    exec(page.read_text().split("```python")[1].split("```")[0], names := {})
    gauge = names["Gauge"](driver="gauge", port="x", zero=0.25)
    assert list(scripted(gauge, b"1.25\r").poll()) == [(Reading("pressure", 1),)]


def test_another_packages_driver_is_found_and_its_bug_kills_nothing(tmp_path, monkeypatch):
    (tmp_path / "level_plugin.py").write_text(PLUGIN)
    (info := tmp_path / "level_plugin-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: level-plugin\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[fermwatch.drivers]\nlevel = level_plugin:Level\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "level" not in BUILT_IN
    with Bench(tmp_path, instrument("level")) as bench:
        bench.reading(value=1)
        assert ["ZeroDivisionError" in fault.reason for fault in bench.of()[:2]] == [True, True]
        assert bench.ask("begin")[:2] == (False, "level has no action 'begin'")


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (instrument("ezo-ph", "/x/bus"), "same port"),
        (instrument("hamilton-dencytee", "/x/../x/bus"), "both have address 1"),
        (instrument("hamilton-ph", "/x/bus", address=2, baud=9600), "19200 baud 8N2 but"),
    ],
)
def test_what_may_not_share_a_port(second, cause):
    first = instrument("hamilton-ph", "/x/bus")
    check_ports(keyed(first, instrument("hamilton-dencytee", "/x/bus", address=2)))
    with pytest.raises(ValueError, match=cause):
        check_ports(keyed(first, second))


def test_a_port_in_use_is_seen_and_left_alone(tmp_path, rtd):
    probe = instrument("ezo-rtd", rtd.path)
    both = keyed(probe, instrument("ezo-ph", tmp_path / "absent"))
    assert ports_in_use(both) == []
    with Bench(tmp_path, probe) as bench:
        bench.reading()
        assert ports_in_use(both) == [str(rtd.path)]
        with Bench(tmp_path, probe) as second:
            second.fault("in use")
    assert ports_in_use(both) == []


def test_a_dead_port_delays_no_other_and_stops_promptly(tmp_path, rtd):
    with EzoRtdEmulator(tmp_path / "dead", lambda: 0) as dead:
        dead.faults.silent = True
        stuck = instrument("ezo-rtd", dead.path, name="dead", timeout=3600.0)
        with Bench(tmp_path, instrument("ezo-rtd", rtd.path), stuck) as bench:
            until(lambda: len(bench.of()) > 5)
            assert not bench.of("dead")
        until(lambda: not any(thread.name == "v/dead" for thread in threading.enumerate()))


@pytest.mark.parametrize(("every", "timeout", "tries"), [(60.0, 0.5, 2), (0.5, 1.05, 1)])
def test_a_failed_poll_is_tried_again_if_there_is_time(tmp_path, every, timeout, tries):
    heard, asked = [], []
    with Emulator(tmp_path / "mute") as mute:
        mute.receive = heard.append
        acquisition = Acquisition(lambda *_: asked.append(b"".join(heard).count(b"\r")), tmp_path)
        acquisition.update(keyed(instrument("ezo-rtd", mute.path, every=every, timeout=timeout)))
        assert until(lambda: asked)[0] == tries
        acquisition.stop()


def test_only_a_changed_port_restarts(tmp_path, rtd):
    probe, other = instrument("ezo-rtd", rtd.path), instrument("ezo-ph", tmp_path / "absent")
    with Bench(tmp_path, probe) as bench:
        bench.reading()
        bench.update(probe, other)
        bench.fault(label="ezo-ph")
        assert rtd.commands.count("i") == 1
        bench.update(instrument("ezo-rtd", rtd.path, every=0.03))
        until(lambda: rtd.commands.count("i") == 2)
        bench.reading()
        assert not any(isinstance(sample, Fault) for sample in bench.of())


def test_a_blocked_emit_holds_up_neither_update_nor_stop(tmp_path, rtd):
    entered, release, answers = threading.Event(), threading.Event(), []
    acquisition = Acquisition(lambda *_: (entered.set(), release.wait()), tmp_path)
    acquisition.update(keyed(instrument("ezo-rtd", rtd.path)))
    assert entered.wait(30)
    acquisition.request(("v", "i0"), "begin", {}, lambda ok, *_: answers.append(ok))
    acquisition.stop()
    release.set()
    assert until(lambda: answers) == [False]


def test_an_emulator_replaces_only_its_own_leftovers(tmp_path, rtd):
    (tmp_path / "file").write_text("mine")
    (tmp_path / "link").symlink_to(tmp_path / "file")
    for taken in ("file", "link", "rtd"):
        with pytest.raises(InputError):
            EzoRtdEmulator(tmp_path / taken, lambda: 0).start()
    assert (tmp_path / "link").read_text() == "mine"
    (tmp_path / "left").symlink_to("/dev/pts/999999")
    with EzoRtdEmulator(tmp_path / "left", lambda: 0) as emulator:
        assert emulator.path.is_char_device()


@given(st.integers(0, 999), st.integers(0, 999), st.integers(0, 999))
def test_durations_add_up(hours, minutes, seconds):
    assert (
        parse_duration(f"{hours}h {minutes}min{seconds}s") == 3600 * hours + 60 * minutes + seconds
    )


def test_durations_are_spoken_plainly():
    assert [spoken(s) for s in (40, 720, 9000, 259_200)] == ["40 s", "12 min", "2.5 h", "3 days"]
