import resource
import signal
import threading
import time

import pytest

from fermwatch.config.loading import load_config
from fermwatch.contract.messages import epoch_seconds
from fermwatch.daemon.loop import Daemon as Loop
from fermwatch.store.store import Store
from fermwatch_device.emulators.ezo import EzoRtdEmulator
from rig.broker import Broker, Listener, listening
from rig.cellar import BACKFILL, HIGH, LIVE, VESSEL, Cellar
from rig.daemon import Daemon, ask
from rig.faults import fault_run
from rig.power import Card, power_cuts
from rig.stored import messages, undelivered
from rig.waiting import until

LASTING = "allow_anonymous true\npersistence true\npersistence_location {}/"


def values(listener, topic):
    return [reading["value"] for reading in listener.on(topic)]


def committed(folder, value):
    return any(message.get("value") == value for message in messages(folder / "state").values())


def test_after_an_outage_the_present_goes_first_and_the_past_follows_in_order(tmp_path):
    with (
        Broker(tmp_path, LASTING.format(tmp_path)) as broker,
        Listener(broker.port, session="witness") as listener,
    ):
        broker.stop()
        with Cellar(tmp_path, broker, listener) as cellar:
            cellar.send(*range(1, 201))
            until(lambda: committed(tmp_path, 200.0))
            broker.start()
            until(lambda: len(listener.on(BACKFILL)) >= 199)
            listener.wait("fermwatch/n1/health", backlog=0)
    assert values(listener, LIVE)[0] == 200
    assert values(listener, BACKFILL) == list(range(1, 200))
    topics = [topic for topic, _ in listener.messages]
    assert topics.index(HIGH) < topics.index(LIVE) < topics.index(BACKFILL)
    assert listener.on(HIGH)[0]["state"] == "UNACK"
    assert not undelivered(tmp_path / "state")


def test_a_frozen_broker_does_not_hold_up_sampling(cellar, broker, listener):
    cellar.measure(0.5)
    broker.process.send_signal(signal.SIGSTOP)
    cellar.send(*range(1, 1001))
    until(lambda: committed(cellar.folder, 1000.0))
    broker.process.send_signal(signal.SIGCONT)
    until(lambda: len({*values(listener, LIVE), *values(listener, BACKFILL)}) == 1001)
    assert values(listener, LIVE) == sorted(values(listener, LIVE))


@pytest.mark.parametrize("queue", [1000, 0], ids=["refuses", "refuses and hangs up"])
def test_a_refused_message_is_kept_and_holds_up_no_other(tmp_path, queue):
    rules = tmp_path / "acl"
    rules.write_text(f"topic deny {LIVE}\ntopic deny {BACKFILL}\ntopic readwrite #\n")
    with (
        Broker(
            tmp_path, f"allow_anonymous true\nacl_file {rules}\nmax_queued_messages {queue}"
        ) as broker,
        Listener(broker.port) as listener,
        Cellar(tmp_path, broker, listener) as cellar,
    ):
        listener.wait("fermwatch/n1/fv1/info")
        cellar.send(1, 150)
        listener.wait(HIGH, state="UNACK")
        listener.wait("fermwatch/n1/health", refused=2, backlog=2)
        listener.wait("fermwatch/n1/alarm/publish_refused", state="UNACK")
        rules.write_text("topic readwrite #\n")
        broker.process.send_signal(signal.SIGHUP)
        listener.wait(LIVE, value=150)
        listener.wait(BACKFILL, value=1)


def test_an_unwritable_disk_raises_an_alarm_and_live_values_go_on(cellar, listener):
    cellar.measure(1)
    pid, unlimited = cellar.daemon.process.pid, resource.RLIM_INFINITY
    # The same limit hits its log, so this also shows that a lost log stops nothing.
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, unlimited))
    cellar.measure(150)
    listener.wait(HIGH, state="UNACK")
    listener.wait("fermwatch/n1/alarm/disk_unwritable", state="UNACK", priority="high")
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    listener.wait("fermwatch/n1/alarm/disk_unwritable", state="RTNUN")
    cellar.measure(3)
    assert committed(cellar.folder, 3.0)


def test_a_stall_of_the_daemon_is_no_failure_of_its_instruments(tmp_path, broker, listener):
    with Cellar(
        tmp_path, broker, listener, VESSEL.replace('"nir"', '"nir", every = "1s"')
    ) as cellar:
        stale = epoch_seconds(cellar.measure(1)["valid_until"])
        listener.wait("fermwatch/n1/health")
        cellar.daemon.process.send_signal(signal.SIGSTOP)
        until(lambda: time.time() > stale)
        cellar.send(2)
        cellar.daemon.process.send_signal(signal.SIGCONT)
        listener.wait(LIVE, value=2)
    assert not listener.on("fermwatch/n1/fv1/alarm/+", state="UNACK")


def test_a_damaged_history_is_kept_aside(cellar, listener):
    cellar.measure(1)
    cellar.daemon.stop()
    path = cellar.folder / "state" / "history.db"
    damaged = path.read_bytes()[:100] + bytes(path.stat().st_size - 100)
    path.write_bytes(damaged)
    cellar.start().measure(2)
    listener.wait("fermwatch/n1/alarm/history_damaged", state="UNACK")
    assert path.with_name("damaged-1.db").read_bytes() == damaged
    assert committed(cellar.folder, 2.0)


def test_kills_and_broker_faults_lose_nothing(tmp_path):
    counts = fault_run(tmp_path, kills=8, old_days=3)
    assert counts["back-filled"] > 0
    for loss in ("committed and lost", "names of two messages", "lost otherwise"):
        assert counts[loss] == 0, counts
    assert counts["old readings lost or doubled"] == counts["false alarms of harm"] == 0


def test_power_cuts_lose_only_what_came_after_the_last_sync(tmp_path):
    counts = power_cuts(tmp_path, cuts=6)
    assert counts["notes answered"] > 0 < counts["readings lost in all"], counts
    for loss in ("notes lost", "readings lost from before a note", "readings stored twice"):
        assert counts[loss] == 0, counts
    assert counts["false alarms of harm"] == 0


def test_syncs_of_16_seconds_are_the_disks_fault_and_hold_nothing_up(tmp_path, broker, listener):
    card = Card(tmp_path)
    card.slow_down(16)
    vessel = """[vessels.fv1]
    instruments = [{ driver = "ezo-rtd", port = "rtd", every = "1s" }]
    limits.temperature = { high = 4, delay = "0s" }"""
    daemon = Daemon(tmp_path, broker, vessel)
    daemon.environment = card.environment
    with EzoRtdEmulator(tmp_path / "rtd", lambda: 9.0):
        try:
            daemon.start()
            listener.wait("fermwatch/n1/fv1/alarm/temperature_high", state="UNACK")
            assert not listener.on("fermwatch/n1/alarm/disk_slow", state="UNACK")  # so under 5 s
            listener.wait("fermwatch/n1/alarm/disk_slow", state="UNACK")
            assert ask(listener, "ack", vessel="fv1")["ok"]
        finally:
            daemon.kill()
    assert not listener.on("fermwatch/n1/fv1/alarm/ezo-rtd_failure", state="UNACK")


def test_the_embedded_broker_serves_a_bench_trial(tmp_path):
    broker = Broker(tmp_path)  # never started: it only lends a free port
    cellar = Cellar(tmp_path, broker, None)
    cellar.daemon.flags = ["--embedded-broker"]
    with cellar:
        cellar.send(7)
        until(lambda: " 7 (6.9 to 7.1)" in cellar.cli("status").stdout)
    assert cellar.daemon.process.returncode == 0
    assert not listening(broker.port)


@pytest.mark.parametrize("part", ["tidy", "undelivered", "mark_delivered", "take_news"])
def test_a_part_of_the_loop_that_raises_is_an_alarm_and_the_rest_runs_on(
    tmp_path, broker, listener, monkeypatch, part
):
    def broken(*_):
        raise ZeroDivisionError

    monkeypatch.setattr(Store, part, broken)
    loop = Loop(load_config(Daemon(tmp_path, broker, "[vessels.fv1]").config))
    thread = threading.Thread(target=loop.run)
    thread.start()
    try:
        listener.wait("fermwatch/n1/alarm/internal_error", state="UNACK")
        assert ask(listener, "note", vessel="fv1", text="Still here")["ok"]
        monkeypatch.undo()
    finally:
        loop.stop()
        thread.join()


def test_a_prediction_does_not_wait_for_the_preview_of_its_spectrum(cellar, listener):
    listener.wait("fermwatch/n1/health")
    reading = cellar.measure(1)
    assert listener.wait("fermwatch/n1/fv1/spectrum")["seq"] > reading["seq"]
