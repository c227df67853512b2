"""A long log is read in pieces. The same log read whole is the oracle."""

import tracemalloc
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from fermwatch.replay import pieces
from fermwatch.replay.log import read_log
from fermwatch.replay.options import LogOptions
from fermwatch_device.errors import InputError
from fermwatch_device.files import FileOptions
from fermwatch_device.files.delimited import text

UNITS = {"temperature": "°C", "ph": ""}
BERLIN = ZoneInfo("Europe/Berlin")
OPTIONS = LogOptions(file=FileOptions(zone=BERLIN))
START = datetime(2026, 10, 20, tzinfo=UTC)  # the clocks go back on the 25th
ROWS = 1_500
HEADER = "time,temp,ph,batch"


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 2_000)
    monkeypatch.setattr(pieces, "LONG", 0)
    monkeypatch.setattr(pieces, "PIECE", 1_000)


def rows(form="%F %T", zone=BERLIN, start=START, count=ROWS):
    for row in range(count):
        time = (start + timedelta(minutes=10 * row)).astimezone(zone)
        yield [f"{time:{form}}", f"{2 + row % 7 / 10}", f"{4 + row % 5 / 100}", f"B{row // 400}"]


def changed(column, cell, when):
    return [[*r[:column], cell, *r[column + 1 :]] if when(n) else r for n, r in enumerate(rows())]


def written(tmp_path, lines, header=HEADER):
    path = tmp_path / "log.csv"
    path.write_text("".join(f"{line}\n" for line in (header, *map(",".join, lines))))
    return path


def read_alike(path):
    whole, found = read_log(path, UNITS, OPTIONS), list(pieces.read_in_pieces(path, UNITS, OPTIONS))
    assert np.array_equal(np.concatenate([one.times for one in found]), whole.times)
    for quantity, values in whole.columns.items():
        joined = np.concatenate([one.columns[quantity] for one in found])
        assert np.array_equal(joined, values, equal_nan=True)
    assert [name for one in found for name in one.batches or ()] == (whole.batches or [])
    assert {(one.every, one.how) for one in found} == {(whole.every, whole.how)}
    return found


ORDERLY = {
    "oldest first": list(rows()),
    "newest first": list(rows())[::-1],
    "month first": list(rows("%m/%d/%y %I:%M %p")),
    "error values": changed(1, "-127", lambda n: n % 97 == 0),
    "a slower probe": changed(2, "", lambda n: n % 2),
    "a probe that was unplugged": changed(2, "", lambda n: 300 < n < 1_000),
    "an unused column": changed(2, "", lambda n: True),
}
UNRULY = {
    "halves swapped": list(rows())[900:] + list(rows())[:900],
    "exports that overlap": list(rows())[:1_000] + list(rows())[900:],
    "a clock that was not set": changed(0, "1970-01-01 00:10:00", lambda n: n == 1_200),
    "a clock with no summer time": list(rows(zone=UTC)),
    "a rare lab value": changed(2, "", lambda n: n % 400),
    "batches named once": changed(3, "", lambda n: n % 400),
    "a change of interval": list(rows())[:1_000] + list(rows(count=4_000))[1_000::3],
}


@pytest.mark.parametrize("name", ORDERLY)
def test_an_orderly_log_comes_in_pieces(tmp_path, name):
    assert len(read_alike(written(tmp_path, ORDERLY[name]))) > 3


@pytest.mark.parametrize("name", UNRULY)
def test_any_other_gives_the_same_as_when_read_whole(tmp_path, name):
    read_alike(written(tmp_path, UNRULY[name]))


@pytest.mark.parametrize("zone", [BERLIN, UTC])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_piece_may_end_anywhere_in_the_hour_that_comes_twice(tmp_path, zone, direction):
    lines = list(rows(zone=zone))
    change = next(n for n, line in enumerate(lines) if line[0] == "2026-10-25 02:00:00")
    for before in range(255, 305, 3):
        around = lines[change - before :][:800] if direction > 0 else lines[: change + before]
        read_alike(written(tmp_path, around[::direction]))


def test_the_readings_of_one_moment_share_a_row(tmp_path):
    lines = [[r[0], name, v] for r in rows() for name, v in (("temperature", r[1]), ("ph", r[2]))]
    read_alike(written(tmp_path, lines, "time,sensor,value"))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (changed(0, "soon", lambda n: n == 1_490), "line 1492, column 'time'"),
        (changed(1, "36 °F", lambda n: n > 700), "line 703, column 'temp'"),
    ],
)
def test_a_bad_row_late_in_the_file_is_found_before_any_piece_is_given(tmp_path, lines, message):
    lines = [[row[0], row[1] if "°" in row[1] else f"{row[1]} °C", *row[2:]] for row in lines]
    with pytest.raises(InputError, match=message):
        pieces.read_in_pieces(written(tmp_path, lines), UNITS, OPTIONS)


def test_memory_does_not_grow_with_the_log(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 20_000)
    monkeypatch.setattr(pieces, "PIECE", 16_000)
    peaks = []
    for count in 16_000, 64_000:
        path = written(tmp_path, rows("%FT%TZ", UTC, count=count))
        tracemalloc.start()
        assert sum(len(one.times) for one in pieces.read_in_pieces(path, UNITS, OPTIONS)) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
