"""A watched folder, on a clock that the test moves."""

import json
import os
import struct
import time
from datetime import datetime

import pytest

from fermwatch_device import bridge
from fermwatch_device.errors import InstrumentError
from fermwatch_device.files.watching import Watch, Watcher
from fermwatch_device.files.watching import watcher as watcher_module
from fermwatch_device.samples import Fault, Spectrum
from rig.linear import NM, band, spa, two_columns


def height(spectrum):
    return round(spectrum.values[0] / band(NM[0]), 3)


class Site:
    """An analyser that saves files, a watcher, and the time that both go by."""

    def __init__(self, folder):
        self.folder, self.state = folder / "spectra", folder / "state.json"
        self.folder.mkdir()
        self.now, self.behind = time.time(), 0
        self.restart()

    def time(self):
        return self.now

    monotonic, thread_time = time, staticmethod(lambda: 0)

    def restart(self, **settings):
        self.watcher = Watcher(Watch(self.folder, every=20, **settings), self.state)

    def save(self, name, content, age=0):
        if not isinstance(content, str | bytes):
            content = two_columns(NM, band(NM, content))
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        os.utime(self.folder / name, (0, self.now - self.behind - age))

    def watch(self, seconds=4):
        """The height of each live spectrum. The others are kept in `late` and `faults`."""
        found = []
        for _ in range(seconds):
            self.now += 1
            found += self.watcher.look()
        spectra = [(height(s), s.age) for s in found if isinstance(s, Spectrum)]
        self.ids = [one.id for one in found if isinstance(one, Spectrum)]
        self.faults = [one.reason for one in found if isinstance(one, Fault)]
        self.late = [(height, round(age, -1)) for height, age in spectra if age > 60]
        return [height for height, age in spectra if age <= 60]


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(watcher_module, "time", site := Site(tmp_path))
    site.save("history.csv", 9, age=100)
    assert site.watch() == site.late == []
    site.save("first.csv", 8)
    assert site.watch(60) == [8]
    return site


def test_each_spectrum_counts_once_and_nothing_is_touched(site):
    site.save("b.csv", 1, age=1)
    site.save("a.csv", 2)
    assert site.watch() == [1, 2]
    site.save("a.csv", 3)  # the name is reused
    assert site.watch() == [3]
    site.save("a.csv", 3)  # touched
    assert site.watch() == []
    (site.folder / "a.csv").rename(site.folder / "c.csv")
    assert site.watch() == []
    site.restart()
    assert site.watch() == site.late == []
    assert {path.stem for path in site.folder.iterdir()} == {"b", "c", "first", "history"}


def test_a_spectrum_that_was_not_handed_over_comes_again(site):
    site.save("a.csv", 1)
    assert site.watch(1) == []
    site.now += 3
    first = next(site.watcher.look())
    site.restart()
    assert site.watch() == [1]
    assert site.ids == [first.id] != [0]


def test_new_spectra_do_not_wait_behind_those_that_cannot_be_stored(site):
    offered = set()
    for second in range(400):
        if second % 20 == 0:
            site.save(f"{second}.csv", second + 1)
        site.now += 1
        if spectrum := next(site.watcher.look(), None):  # and it is never taken
            offered.add((height(spectrum), spectrum.age < 10))
    heights = list(range(1, 400, 20))
    assert offered >= {(one, True) for one in heights}
    site.restart()
    live = site.watch(15)
    assert [one for one, _ in site.late] + live == heights


def rows(*heights):
    lines = [NM, *(band(NM, one) for one in heights)]
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


def test_every_spectrum_in_a_file_counts_once_even_as_the_file_grows(site):
    site.save("run.csv", rows(1, 2, 2))
    assert site.watch() == [1, 2, 2]
    assert len(set(site.ids)) == 3
    site.save("run.csv", rows(1, 2, 2, 3))
    assert site.watch() == [3]
    site.save("run.csv", rows(1, 2, 2, 3, 4, 5, 6))
    site.watch(1)
    site.now += 3
    look = site.watcher.look()
    _, interrupted = next(look), next(look)
    site.restart()
    assert site.watch() == [5, 6]
    assert site.ids[0] == interrupted.id


def test_what_a_growing_file_held_before_the_first_start_is_history(site):
    site.save("run.csv", rows(1, 2))
    site.now += 60
    site.state.unlink()
    site.restart()
    assert site.watch() == []
    site.save("run.csv", rows(1, 2, 3))
    assert (site.watch(12), site.late) == ([3], [])


def test_spectra_in_one_file_keep_their_distance_in_time(site):
    header, *lines = rows(2, 1).splitlines(keepends=True)
    times = (datetime.fromtimestamp(site.now - ago).isoformat() for ago in (0, 600))
    site.save("a.csv", f"time,{header}" + "".join(map("{},{}".format, times, lines)))
    assert (site.watch(), site.late) == ([2], [(1, 600)])


def test_a_clock_that_is_set_back_costs_no_spectrum(site):
    site.behind, live = 3600, []
    for number in 1, 2, 3:
        site.save(f"{number}.csv", number)
        live += site.watch(10)
        site.restart()
        live += site.watch(10)
    assert live == [1, 2, 3]


def test_one_old_file_in_a_folder_that_was_empty_is_not_live(site):
    for path in *site.folder.iterdir(), site.state:
        path.unlink()
    site.restart()
    site.watch()
    site.save("a.csv", 1, age=7200)
    assert site.watch(100) == []


def test_the_state_of_the_first_release_is_understood(site):
    site.save("a.csv", 1)
    state = {"folder": str(site.folder), "since": site.now - 500, "newest": site.now - 30}
    state |= {"format": 1, "clock": {"behind": 0.0, "suspect": None}, "marks": ["0" * 16]}
    site.state.write_text(json.dumps(state | {"points": 31, "open_ended": False}))
    site.restart()
    assert (site.watch(), site.late) == ([1], [])


def test_the_very_first_text_file_may_pause_at_a_line_end(site):
    site.state.unlink()
    site.restart()
    site.save("a.csv", "".join(two_columns(NM, band(NM)).splitlines(keepends=True)[:12]))
    assert site.watch(8) == site.faults == []
    site.save("a.csv", 1)
    assert site.watch(12) == [1]


def test_what_came_during_a_stop_comes_with_its_age(site):
    site.save("a.csv", 1)
    site.now += 600
    site.save("b.csv", 2)
    site.restart()
    assert (site.watch(), site.late) == ([2], [(1, 600)])


def test_a_half_written_file_is_never_read(site):
    site.save("a.csv", 1)
    assert site.watch() == [1]
    text, binary = two_columns(NM, band(NM, 2)), spa(band(NM[::-1], 3), len(NM))
    for name, whole, cuts in ("b.csv", text, (0, 230, -5)), ("c.spa", binary, (10, 400, -4)):
        for cut in cuts:
            site.save(name, whole[:cut])
            assert site.watch(6) == site.faults == []
        site.save(name, whole)
        assert site.watch() == [2 if whole is text else 3]


def test_a_file_that_stays_broken_is_a_fault_unless_spectra_are_coming(site):
    site.save("a.spa", spa([1, 2], 31))
    assert site.watch(12) == [] and "a.spa: it declares 31 points" in site.faults[0]
    site.save("b.csv", 1)
    site.save("report.txt", "All is well")
    assert (site.watch(12), site.faults) == ([1], [])


def test_backgrounds_and_other_files_are_skipped(site):
    site.save("Bkg_1.csv", 1)
    site.save("a.spa", spa([1, 2, 3], 3, y_code=15))
    site.save("~a.csv", 1)
    site.save("a.pdf", 1)
    assert site.watch(12) == site.faults == []


def test_pattern_and_subfolders(site):
    site.restart(pattern="FV1*.csv", subfolders=True)
    (site.folder / "today").mkdir()
    site.save("today/fv1_a.CSV", 1)
    site.save("fv2_a.csv", 2)
    assert site.watch() == [1]


def test_old_files_that_are_copied_in_are_not_live(site):
    for number in range(20):
        site.save(f"{number}.csv", number + 1, age=7200 - 60 * number)
        assert site.watch(1) == []
    resaved = bytearray(spa(band(NM[::-1]), len(NM)))
    struct.pack_into("<I", resaved, 296, 3_800_000_000)  # measured in 2020
    site.save("a.spa", bytes(resaved))
    assert site.watch() == []


@pytest.mark.parametrize("behind", [600, 3600, 9 * 3600, 400 * 86_400, -3600])
def test_the_analyser_keeps_another_time(site, behind):
    site.behind, live = behind, []
    (site.folder / "first.csv").unlink()
    site.save("history.csv", 9, age=100)
    site.state.unlink()
    site.restart()
    assert site.watch() == []
    for number in 1, 2, 3:
        site.save(f"{number}.csv", number)
        live += site.watch(20)
    assert live == [1, 2, 3]
    site.save("4.csv", 4)
    site.now += 3600
    site.restart()
    assert (site.watch(), site.late) == ([], [(4, 3600)])


def test_a_share_that_goes_and_returns(site):
    site.save("a.csv", 1)
    assert site.watch() == [1]
    away = site.folder.rename(site.folder.with_name("away"))
    with pytest.raises(InstrumentError, match="mounted"):
        site.watch()
    site.folder.mkdir()
    assert site.watch() == []
    away.rename(site.folder)
    site.save("b.csv", 2)
    assert site.watch() == [2]


def test_the_spool_keeps_order_and_ids_and_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(bridge, "MAX_SPOOLED", 3)
    spool = bridge.Spool(tmp_path)
    for number in range(4):
        spool.add(Spectrum(NM * number, age=5), 100 + number)
    first, second, _ = sorted(tmp_path.iterdir())
    first.write_bytes(first.read_bytes()[:-1])
    os.utime(second, (0, time.time() - 1000))
    spectrum, id = bridge.Spool(tmp_path).oldest()
    assert (spectrum.values[0], spectrum.age) == (2 * NM[0], pytest.approx(1005, abs=60))
    assert spool.oldest()[1] == id


def run_of(*heights):
    rows = [NM, *(band(NM, height) for height in heights)]
    return "".join(",".join(f"{value:.8f}" for value in row) + "\n" for row in rows)


@pytest.mark.parametrize("cut", [-5, -100])
@pytest.mark.parametrize("before", [2, 12])
def test_a_row_that_waits_in_the_writers_buffer_counts_once_and_whole(site, before, cut):
    heights = list(range(11, 12 + before))
    site.save("run.csv", run_of(*heights)[:cut])
    assert site.watch(30) == heights[:-1]
    site.save("run.csv", run_of(*heights, 30))
    assert site.watch() == [heights[-1], 30]


def test_an_analyser_that_stops_ending_its_lines_loses_nothing(site):
    site.save("a.csv", run_of(1).rstrip())
    assert site.watch(70) + [height for height, _ in site.late] == [1]
    site.save("b.csv", run_of(2).rstrip())
    assert site.watch() == [2]


def test_a_run_under_a_new_name_and_a_copy_are_not_counted_again(site):
    site.save("run.csv", run_of(1, 2))
    assert site.watch() == [1, 2]
    (site.folder / "run.csv").unlink()
    site.save("batch 7.csv", run_of(1, 2, 3))
    assert site.watch() == [3]
    site.save("batch 7 - Copy.csv", run_of(1, 2, 3))
    assert site.watch() == site.late == []
