"""`fermwatch import`, and the exports of `fermwatch history`."""

import csv
import io
import time

import numpy as np
import pytest

from fermwatch.contract.messages import timestamp
from fermwatch.store.history import open_history, span
from rig.cellar import Cellar
from rig.commands import fermwatch
from rig.core import PROBES
from rig.daemon import ask
from rig.machine import Machine
from rig.models import spectrum
from rig.waiting import until

START = 1_700_000_000
CONFIG = 'node = "n1"\n[vessels.fv1]\ninstruments = [{ driver = "ezo-rtd", port = "rtd" }]\n'


def write_log(path, minutes, batch=lambda minute: f"B{minute // 1000}"):
    rows = (f"{timestamp(START + 60 * m)},{batch(m)},{20 + m % 17 / 10},5.1\n" for m in minutes)
    path.write_text("time,batch,temperature,ph\n" + "".join(rows))


def table(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def test_a_log_becomes_past_batches_once(tmp_path):
    (tmp_path / "fermwatch.toml").write_text(CONFIG)

    def load(minutes, *flags, code=0, **how):
        write_log(tmp_path / "log.csv", minutes, **how)
        done = fermwatch("import", "fv1", "log.csv", *flags, cwd=tmp_path, code=code)
        return done.stderr if code else done.stdout

    assert "3000 readings into fv1, as B0, B1" in load(range(1500))
    assert "1000 readings into fv1, as B1. 2000 were in" in load(range(500, 2000))
    assert "overlaps 'B0'" in load([0.5, 1.5], "--batch", "other", code=2)
    assert "another batch 'B0'" in load([9000, 9001], batch=lambda _: "B0", code=2)
    assert "future" in load([(time.time() - START) // 60 + m for m in (900, 901)], code=2)
    with open_history(tmp_path / "state") as history:
        batches = [(b.batch, b.started, b.ended) for b in history.batches("fv1")]
        stored = history.readings("fv1", "temperature")
        assert not history.alarms("fv1", 0, time.time())
    spans = [("B0", 0, 999), ("B1", 1000, 1999)]
    assert batches == [
        (n, timestamp(START + 60 * a), timestamp(START + 60 * b)) for n, a, b in spans
    ]
    assert stored.time.tolist() == [START + 60 * m for m in range(2000)]
    assert stored.value.tolist() == [20 + m % 17 / 10 for m in range(2000)]
    assert len(table(fermwatch("history", "fv1", "--batch", "B1", "--wide", cwd=tmp_path))) == 1000
    fermwatch("report", "fv1", "--batch", "B0", "-o", "B0.html", cwd=tmp_path)
    assert "21.6" in (tmp_path / "B0.html").read_text()


def test_a_running_daemon_is_undisturbed_and_all_can_be_exported(tmp_path, broker, listener):
    with Cellar(tmp_path, broker, listener) as cellar:
        ask(listener, "start_batch", vessel="fv1", name="live")
        cellar.measure(1)
        write_log(tmp_path / "log.csv", range(100))
        cellar.cli("import", "fv1", "log.csv")
        cellar.measure(2)
        cellar.reload()
        assert [
            b["batch"] for b in ask(listener, "batches", channel="query", vessel="fv1")["result"]
        ] == ["B0", "live"]
        for stopped in (False, True):  # from the journal, and then compressed
            if stopped:
                cellar.daemon.stop()
            rows = table(cellar.cli("history", "fv1", "--spectra"))
            values = np.array([list(row.values())[3:] for row in rows], "f4")
            assert np.array_equal(values, np.array([spectrum(1).values, spectrum(2).values], "f4"))
    assert not listener.on("fermwatch/n1/#", batch="B0")
    assert not list(tmp_path.glob("state/damaged*"))
    cellar.cli("history", "fv1", "--spectra", "-o", "spectra.csv")
    again = table(cellar.cli("predict", "od.onnx", "spectra.csv"))
    assert [float(row["value"]) for row in again] == pytest.approx([1, 2])
    rows = table(cellar.cli("history", "--events"))
    assert {(row["vessel"], row["kind"]) for row in rows} >= {("", "config"), ("fv1", "command")}
    assert "reading" not in {row["kind"] for row in rows}


def test_a_log_that_is_read_differently_is_not_mixed_with_its_first_import(tmp_path):
    (tmp_path / "fermwatch.toml").write_text(CONFIG)
    write_log(log := tmp_path / "log.csv", range(0, 600, 15))
    fermwatch("import", "fv1", log, cwd=tmp_path)
    in_fahrenheit = ("--as", "temperature=temperature:°F")
    refused = fermwatch("import", "fv1", log, *in_fahrenheit, cwd=tmp_path, code=2)
    assert "other values of temperature" in refused.stderr
    log.write_text(log.read_text().replace(":20.000Z", "Z"))
    assert "Imported 0 readings" in fermwatch("import", "fv1", log, cwd=tmp_path).stdout


def test_an_import_sees_what_is_still_in_the_journal(tmp_path, broker, listener):
    with Cellar(tmp_path, broker, listener) as cellar:
        until(lambda: (tmp_path / "state" / "history.db").exists())
        ask(listener, "start_batch", vessel="fv1", name="live")
        cellar.measure(1)
        cellar.measure(2)
        cellar.cli("history", "fv1", "--batch", "live", "--wide", "-o", "own.csv")
        assert "Imported 0 readings" in cellar.cli("import", "fv1", "own.csv").stdout
        write_log(tmp_path / "log.csv", range(10), batch=lambda _: "live")
        assert "another batch 'live'" in cellar.cli("import", "fv1", "log.csv", code=2).stderr


def test_a_wrong_import_can_be_taken_out_and_made_again(tmp_path):
    (tmp_path / "fermwatch.toml").write_text(CONFIG)

    def load(minutes, *flags):
        write_log(tmp_path / "log.csv", minutes)
        return fermwatch("import", "fv1", "log.csv", *flags, cwd=tmp_path).stdout.split()[-1]

    def stored():
        with open_history(tmp_path / "state") as history:
            spans = [(batch.batch, *span(batch)) for batch in history.batches("fv1")]
            return spans, history.readings("fv1", "temperature").value.tolist()

    first = load(range(10, 20))
    before = stored()
    wrong = load([*range(10), 1000, 1001], "--as", "temperature=temperature:°F", "--batch", "B0")
    assert stored()[0] == [("B0", START, START + 60 * 1001)]
    listed = fermwatch("unimport", cwd=tmp_path).stdout.splitlines()
    assert [line.split()[:2] for line in listed] == [[first, "20"], [wrong, "24"]]
    assert "24 imported readings" in fermwatch("unimport", wrong, cwd=tmp_path).stdout
    assert "no import" in fermwatch("unimport", wrong, cwd=tmp_path, code=2).stderr
    assert stored() == before
    load(range(20))
    assert stored() == ([("B0", START, START + 60 * 19)], [20 + m % 17 / 10 for m in range(20)])


def test_an_export_that_ends_before_it_begins_is_refused(tmp_path):
    (tmp_path / "fermwatch.toml").write_text(CONFIG)
    write_log(tmp_path / "log.csv", range(5))
    fermwatch("import", "fv1", "log.csv", cwd=tmp_path)
    refused = fermwatch("history", "--since", "1h", "--until", "2h", cwd=tmp_path, code=2)
    assert "after its end" in refused.stderr


def test_a_batch_that_was_mended_goes_with_its_import(tmp_path):
    pi = Machine(tmp_path, PROBES, start=START + 86400)
    pi.tidy(file=True)
    write_log(tmp_path / "log.csv", range(5))
    config = "--config", pi.config.path
    imported = fermwatch("import", "v", tmp_path / "log.csv", *config).stdout.split()[-1]
    pi.do("mend_batch", batch="B0", name="Pils")
    with pi.history() as history:
        assert [batch.batch for batch in history.batches("v")] == ["Pils"]
    fermwatch("unimport", imported, *config)
    with pi.history() as history:
        assert not history.batches("v")
    pi.close()


def test_no_readings_are_hidden_from_the_verdict_on_yeast_in_use(tmp_path):
    (tmp_path / "fermwatch.toml").write_text(CONFIG + 'kind = "storage"\n')

    def load(hours_ago, code):
        rows = (f"{timestamp(time.time() - 3600 * (hours - 0.5))},3\n" for hours in hours_ago)
        (tmp_path / "log.csv").write_text("time,temperature (°C)\n" + "".join(rows))
        return fermwatch("import", "fv1", "log.csv", cwd=tmp_path, code=code)

    assert "all 10 rows are of the last 7 days" in load(range(10, 0, -1), code=2).stderr
    said = load(range(200, 0, -1), code=0).stdout
    assert "Imported 32 readings" in said
    assert "Not imported: 168 rows" in said


def test_an_import_says_how_many_of_its_values_the_history_contradicts(tmp_path):
    (tmp_path / "fermwatch.toml").write_text(CONFIG)
    write_log(log := tmp_path / "log.csv", range(17))
    fermwatch("import", "fv1", "log.csv", cwd=tmp_path)
    log.write_text(log.read_text().replace("20.3", "25.3").replace("20.4", "25.4"))
    assert "For 2 of those" in fermwatch("import", "fv1", "log.csv", cwd=tmp_path).stdout
