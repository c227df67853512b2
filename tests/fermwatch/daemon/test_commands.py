import json
import time

from fermwatch.contract.requests import new_request
from rig.cellar import HIGH, LIVE, VESSEL
from rig.daemon import ask
from rig.models import od_model
from rig.waiting import until


def test_an_operator_handles_an_alarm_from_the_command_line(cellar, listener):
    cellar.cli("start-batch", "fv1", "=B1", "--strain", "W-34/70", "--generation", "4")
    cellar.measure(150)
    shown = cellar.cli("status").stdout
    assert "od600 150 is above the limit of 100" in shown
    assert "=B1, W-34/70, generation 4" in shown
    assert cellar.cli("ack", "fv1", "--user", "ann").stdout == "Acknowledged od600_high\n"
    listener.wait(HIGH, state="ACKED", user="ann", batch="=B1")
    assert "up to 8 h" in cellar.cli("shelve", "fv1", "od600_high", "9h", code=2).stderr
    cellar.cli("shelve", "fv1", "od600_high", "1h")
    assert "not UTF-8" in cellar.cli("note", "fv1", "caf\udce9", code=2).stderr
    assert "(quantity): use lower-case" in cellar.cli("lab", "fv1", "od-600", "1", code=2).stderr
    cellar.cli("note", "fv1", "@foam, and “more”")

    cellar.daemon.kill()
    assert "OFFLINE" in (shown := cellar.cli("status").stdout)
    assert "STALE" in shown
    assert "offline" in cellar.cli("ack", "fv1", code=2).stderr
    cellar.start()
    first, second = until(lambda: (found := listener.on(HIGH, state="SHLVD"))[1:] and found[:2])
    assert first["ts"] == second["ts"]
    assert first["epoch"] != second["epoch"]
    ask(listener, "end_batch", vessel="fv1")

    rows = cellar.history("--batch", "=B1")
    assert {row["batch"] for row in rows} <= {"'=B1", ""}
    states = [row["status"] for row in rows if row["name"] == "od600_high"]
    assert states[:3] == ["UNACK", "ACKED", "SHLVD"]
    assert states.count("SHLVD") == 1
    assert "'@foam, and “more”" in [row["message"] for row in rows]
    assert ("Acknowledged od600_high", "ann") in [(row["message"], row["source"]) for row in rows]
    assert "Its latest are: =B1" in cellar.cli("history", "fv1", "--batch", "B2", code=2).stderr


def test_a_bad_request_is_answered_and_changes_nothing(cellar, listener):
    ask(listener, "note", vessel="fv1", text="Ready")
    note = {"vessel": "fv1", "text": "Again"}
    fresh = new_request("note", note, time.time())[1]

    def answer(payload, channel="command", retain=False):
        before = len(listener.on("fermwatch/n1/reply/bob"))
        listener.client.publish(f"fermwatch/n1/{channel}/bob", payload, 1, retain)
        reply = until(lambda: listener.on("fermwatch/n1/reply/bob")[before:])[0]
        return "ok" if reply["ok"] else reply["message"]

    assert "retained" in answer(fresh, retain=True)
    assert "Too old" in answer(new_request("note", note, time.time() - 120)[1])
    assert "at most 16384 bytes" in answer(fresh + b" " * 20_000)
    assert "Unknown here" in answer(fresh, "query")
    for payload in (b"{", b"\xff", b"[" * 9000, json.dumps({"id": "1", "command": "ack"})):
        assert "Malformed" in answer(payload)
    for args in ({"vessel": "fv2", "text": "x"}, note | {"at": "2999-01-01T00:00:00Z"}, {}):
        assert answer(new_request("note", args, time.time())[1]) != "ok"
    assert answer(fresh) == "ok"
    cellar.daemon.kill()
    cellar.start()
    until(lambda: len(listener.on("fermwatch/n1/reply/bob", ok=False)) == 12)  # the retained one
    assert "answered already" in answer(fresh)
    assert [row["message"] for row in cellar.history() if row["kind"] == "note"] == [
        "Ready",
        "Again",
    ]


def test_models_and_limits_change_without_a_restart(cellar, listener):
    before = cellar.measure(50)
    (cellar.folder / "od.onnx").write_bytes(b"half a file")
    assert cellar.reload().startswith("Refused, so nothing changed")
    refused = "fermwatch/n1/alarm/config_refused"
    assert "od.onnx" in listener.wait(refused, state="UNACK")["message"]
    assert cellar.measure(51)["source"] == before["source"]

    od_model(cellar.folder / "od.onnx", gain=2)
    assert cellar.reload(VESSEL.replace("high = 100", "low = 110")).startswith("Reloaded")
    listener.wait(refused, state="RTNUN")
    cellar.send(52)
    after = listener.wait(LIVE, value=104)
    listener.wait("fermwatch/n1/fv1/alarm/od600_low", state="UNACK")
    assert after["epoch"] == before["epoch"]
    changes = [event["message"] for event in listener.on("fermwatch/n1/fv1/event")]
    assert changes == [
        f"models: {before['source']} → {after['source']}",
        "limits.od600.low: none → 110; limits.od600.high: 100 → none",
    ]
    until(lambda: listener.on(HIGH)[-1] == "")


def test_a_second_daemon_is_refused(cellar, listener):
    assert "using this state folder" in cellar.cli("run", "fermwatch.toml", code=1).stderr
    cellar.measure(1)


def test_trends_and_batches_answer_queries(cellar, listener):
    ask(listener, "start_batch", vessel="fv1", name="B1")
    cellar.send(1, 1, 99, 1)
    cellar.measure(2)
    since = "2020-01-01T00:00:00Z"
    trend = ask(listener, "trend", channel="query", vessel="fv1", quantity="od600", start=since)
    assert (min(trend["result"]["least"]), max(trend["result"]["most"])) == (1, 99)
    batches = ask(listener, "batches", channel="query", vessel="fv1")["result"]
    assert [(batch["batch"], batch["ended"]) for batch in batches] == [("B1", None)]


def test_a_backup_brings_a_node_back_elsewhere(cellar, listener, tmp_path_factory):
    ask(listener, "start_batch", vessel="fv1", name="B1")
    source = cellar.measure(150)["source"]
    ask(listener, "ack", vessel="fv1")
    backup = tmp_path_factory.mktemp("usb") / "node.zip"
    cellar.cli("backup", "-o", backup)
    assert "using this state folder" in cellar.cli("restore", backup, code=2).stderr
    cellar.daemon.stop()

    cut = backup.with_name("cut.zip")
    cut.write_bytes(backup.read_bytes()[:-200])
    assert "not a whole Fermwatch backup" in cellar.cli("restore", cut, code=2).stderr
    (cellar.folder / "state").rename(cellar.folder / "lost")
    cellar.daemon.config.unlink()
    od_model(cellar.folder / "od.onnx", gain=2)
    assert "od.onnx.before-restore-1" in cellar.cli("restore", backup).stdout
    listener.messages.clear()
    reading = cellar.start().measure(151)
    assert (reading["source"], reading["batch"]) == (source, "B1")
    listener.wait(HIGH, state="ACKED")
    assert [row["od600"] for row in cellar.history("--wide")][-1] == "151.0"
    assert "150.0" in [row["value"] for row in cellar.history()]


def test_a_slip_in_a_vessels_table_does_not_lock_the_operator_out(cellar, listener):
    cellar.measure(150)
    config = cellar.daemon.config
    config.write_text(config.read_text() + "\n[vessels.fv1.limits.ph]\nhihg = 5\n")
    assert "od600 150 is above" in cellar.cli("status").stdout
    assert "Acknowledged" in cellar.cli("ack", "fv1").stdout
    assert "150.0" in [row["value"] for row in cellar.history()]
    config.write_text(config.read_text() + "[[[")
    assert "--broker URL" in cellar.cli("status", code=2).stderr
