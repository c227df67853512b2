import csv
import logging
import resource
import shutil
import sqlite3
from contextlib import closing

import pytest

from fermwatch.commissioning.history import history_warnings
from fermwatch.contract.commands import StartBatch
from fermwatch.contract.messages import Reading
from fermwatch.store.history import open_history
from fermwatch.store.schema import PENDING
from fermwatch.store.tables import history_csv, wide_csv
from fermwatch_device.durations import DAY, HOUR
from fermwatch_device.errors import InputError
from fermwatch_device.samples import Reading as Sample
from rig.archive import fill
from rig.core import START, configure
from rig.machine import Machine
from rig.stored import plain_rows, undelivered

VESSEL = """instruments = [{ driver = "ezo-rtd", port = "a", every = "1m" }]
limits.temperature = { high = 4, delay = "0s" }
[history]
"""


def deliver(machine, after=0):
    machine.store.mark_delivered([row[0] for row in machine.store.undelivered(after, 10**6)])


def readings(machine):
    with machine.history() as history:
        return [(ts, m.value) for ts, m in history.records("v") if isinstance(m, Reading)]


def run_fast(machine, count, value):
    """A reading a second, so that many share one filing."""
    for number in range(count):
        machine.true += 1
        machine.node.receive(machine.vessel, "ezo-rtd", (Sample("temperature", value),))
        if number % 50 == 0:
            machine.tidy()
    machine.tidy(file=True)


def test_the_cap_takes_delivered_history_first_and_alarms_last(tmp_path):
    machine = Machine(tmp_path, VESSEL + "max_mb = 1")
    store = machine.store
    machine.run(1, 9.0)
    machine.run(10, 1.0)
    waiting = store.undelivered(0, 1000)
    ordinary = [row.topic for row in undelivered(store.folder) if row.rank == PENDING]
    assert ordinary.count("v/reading/temperature") == 11
    run_fast(machine, 3000, 2.0)
    deliver(machine, after=waiting[-1][0])
    run_fast(machine, 3000, 3.0)
    kept = [value for _, value in readings(machine)]
    assert (store.dropped, store.backlog) == (0, len(waiting) + 3000)
    assert (kept.count(1.0), kept.count(2.0), store.take_news()) == (10, 3000, [])

    more = 0
    while not store.dropped:
        run_fast(machine, 200, 3.0)
        more += 200
        assert sum(file.stat().st_size for file in store.folder.iterdir()) <= 1_000_000
    kept = [value for _, value in readings(machine)]
    assert 2.0 not in kept
    assert store.dropped == len(ordinary) + 3000 + more - len(kept) > 0
    assert store.backlog == len(store.undelivered(0, 10**6))
    run_fast(machine, 200, 3.0)
    assert {value for _, value in readings(machine)} == {3.0}
    with machine.history() as history:
        alarms = history.alarms("v", 0, machine.true)
    assert [alarm.state for _, alarm in alarms] == ["UNACK", "RTNUN"]
    (news,) = store.take_news()
    assert "reached its cap of 1 MB" in news


def test_retention_takes_only_what_is_old_and_delivered(tmp_path):
    machine = Machine(tmp_path, VESSEL + 'keep = "1d"')
    machine.run(60, 1.0)
    deliver(machine)
    machine.run(60, 2.0)
    machine.true += DAY
    machine.run(1, 3.0)
    machine.tidy(file=True)
    assert [value for _, value in readings(machine)] == [2.0] * 60 + [3.0]


@pytest.mark.parametrize("compacted", [False, True])
@pytest.mark.parametrize("span", [5 * HOUR, 30 * DAY])
def test_a_thinned_trend_keeps_each_excursion_and_gap(tmp_path, span, compacted):
    machine = Machine(tmp_path, VESSEL)
    for minutes, value in ((50, 2.0), (1, -7.0), (50, 2.0)):
        machine.run(minutes, value)
    machine.true += 2 * HOUR
    machine.run(60, 2.0)
    machine.run(1, 30.0)
    if compacted:
        deliver(machine)
        machine.tidy(file=True)
    with machine.history() as history:
        trend = history.trend("v", "temperature", machine.true - span, machine.true, 2000)
    assert (min(filter(None, trend.least)), max(filter(None, trend.most))) == (-7, 30)
    (gap,) = [t for t, mean in zip(trend.t, trend.mean, strict=True) if mean is None]
    assert START + 101 * 60 < gap < START + 221 * 60
    assert trend.t == sorted(trend.t)


def test_a_newer_format_is_left_alone(tmp_path):
    machine = Machine(tmp_path, VESSEL)
    machine.run(1)
    with closing(sqlite3.connect(tmp_path / "state" / "history.db")) as db:
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(InputError, match="needs a newer Fermwatch"):
        machine.start()
    with pytest.raises(InputError, match="needs a newer"), open_history(tmp_path / "state"):
        pass
    assert not list(tmp_path.glob("state/damaged*"))


@pytest.mark.parametrize("killed", [False, True])
def test_a_start_on_a_full_disk_forgets_nothing(tmp_path, killed):
    machine, state = Machine(tmp_path, VESSEL), tmp_path / "state"
    machine.vessel.change_batch(StartBatch(name="G4"), machine.node.now())
    machine.run(5, 9.0)
    stored = readings(machine)
    left = {path: path.read_bytes() for path in state.iterdir() if killed}
    machine.store.close()
    for path in state.iterdir() if killed else ():
        path.unlink()
    for path, content in left.items():
        path.write_bytes(content)

    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    logging.disable()
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, usual[1]))  # no file can be written
    try:
        machine.start()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        logging.disable(logging.NOTSET)
    assert machine.store.error
    assert machine.vessel.saved.batch.name == "G4"

    machine.run(2, 9.0)
    assert readings(machine)[:5] == stored
    assert not machine.store.evidence
    machine.start()
    assert machine.vessel.alarms.active("temperature_high")
    assert machine.vessel.saved.batch.name == "G4"


def test_a_state_folder_that_vanishes_stops_no_monitoring(tmp_path):
    machine = Machine(tmp_path, VESSEL)
    shutil.rmtree(tmp_path / "state")
    machine.run(2, 9.0)
    assert machine.vessel.alarms.active("temperature_high")
    assert (tmp_path / "state").is_dir()


def test_compaction_changes_nothing_that_a_reader_sees(tmp_path):
    machine = Machine(tmp_path, VESSEL.replace("limits", 'kind = "storage"\nlimits'))
    for value in (3.125, None, 9.0, 2 / 3, None, 3.1):
        machine.run(130, value)
    machine.start()
    machine.run(3)

    def seen():
        with machine.history() as history:
            table = "".join(history_csv(history, "v", 0, machine.true))
            return list(history.records("v")), history.verdicts("v"), table

    before = seen()
    late = machine.store.undelivered(0, 10**6)[100:400]
    deliver(machine, after=late[-1][0])  # so the older ones reach their blocks last
    machine.tidy(file=True)
    deliver(machine)
    machine.tidy(file=True)
    assert len(plain(machine)) < 100 < len(before[0]) and len(before[1]) > 1
    assert seen() == before


def plain(machine):
    with machine.history() as history, history.source.snapshot():
        return plain_rows(history.source)


def test_a_renamed_vessel_takes_its_history_along(tmp_path):
    machine = Machine(tmp_path, VESSEL)
    machine.run(15, 9.0)
    deliver(machine)
    machine.run(12, 2.0)
    machine.store.rename_vessel("v", "w")
    machine.run(1, 1.0)
    with machine.history() as history:
        assert history.readings("w", "temperature").value.tolist() == [9.0] * 15 + [2.0] * 12
        assert {message.vessel for _, message in history.records("w")} == {"w"}
        assert history.readings("v", "temperature").value.tolist() == [1.0]


def test_check_says_how_many_days_the_cap_holds(tmp_path):
    assert not list(history_warnings(configure(tmp_path, VESSEL)))
    config = configure(tmp_path, VESSEL + "max_mb = 1")
    (expected,) = history_warnings(config)
    assert "The cap of 1 MB holds about 139 days" in expected.detail  # 0.8 MB, 4 bytes a minute
    fill(config.state_dir, days=3, every=5)
    (measured,) = history_warnings(config)
    days = float(measured.detail.partition("about ")[2].split()[0])
    taken = (config.state_dir / "history.db").stat().st_size
    assert days == pytest.approx(3 * 0.8e6 / taken, rel=0.15)


@pytest.mark.parametrize("compacted", [False, True])
def test_exports_give_each_row_the_batch_that_stands(tmp_path, compacted):
    machine = Machine(tmp_path, VESSEL)
    machine.run(5, 1.0)
    machine.do("start_batch", name="typo", started=machine.ago(1.5))
    machine.run(3, 9.0)
    machine.do("end_batch")
    machine.run(1, 3.0)
    machine.do("mend_batch", batch="typo", name="B1", started=machine.ago(6.5))
    if compacted:
        deliver(machine)
        machine.tidy(file=True)
    with machine.history() as history:
        records = [message for _, message in history.records("v")]
        wide = list(csv.DictReader("".join(wide_csv(history, "v", 0, 2e9)).splitlines()))
        long = list(csv.DictReader("".join(history_csv(history, "v", 0, 2e9)).splitlines()))
    expected = [None] * 2 + ["B1"] * 6 + [None]
    assert [message.batch for message in records if isinstance(message, Reading)] == expected
    assert [row["batch"] or None for row in wide] == expected
    assert [row["batch"] or None for row in long if row["kind"] == "reading"] == expected
    assert [row["batch"] for row in long if row["status"] == "UNACK"] == ["B1"]


def test_a_wide_export_never_puts_two_units_in_one_column(tmp_path):
    gauge = """[[vessels.v.instruments]]
    driver = "modbus"
    port = "a"
    registers.pressure = { address = 0, type = "int16", unit = "bar" }"""
    machine = Machine(tmp_path, gauge)
    for unit, value in (("bar", 1.0), ("psi", 14.5)):
        machine.reload(gauge.replace("bar", unit))
        machine.true += 60
        machine.node.receive(machine.vessel, "modbus", (Sample("pressure", value),))
        machine.node.flush(machine.node.now(), sync=True)
    with machine.history() as history:
        with pytest.raises(InputError, match="pressure changes from bar to psi at "):
            list(wide_csv(history, "v", 0, 2e9))
        assert "".join(wide_csv(history, "v", machine.true - 1, 2e9)).endswith(",14.5\n")
