import hashlib
import json
import math
import os
import signal
import socket
import subprocess

import pytest

from fermwatch.store.history import open_history
from rig.brink import Brink
from rig.commands import BIN, fermwatch
from rig.daemon import ask
from rig.fleet import alarm, health, publish, send, vessel_messages
from rig.receiver import Receiver
from rig.waiting import until

ALARMS = "fermwatch/n1/brink/alarm"
HIGH_HIGH = "temperature_high_high"


@pytest.fixture
def phone():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def start(tmp_path, broker):
    """Starts the notifier, in place of the last one, with these settings."""
    running, log = [], tmp_path / "notify.log"

    def start(settings, *flags, **environment):
        for process in running:
            process.kill()
            process.wait()
        path = tmp_path / "notify.toml"
        path.write_text(f'{settings}\n[mqtt]\nurl = "{broker.url}"\n')
        with log.open("a") as file:
            before = log.read_text().count("Connected")
            command = [BIN / "fermwatch", "notify", path, *flags]
            running.append(subprocess.Popen(command, stderr=file, env=os.environ | environment))
        until(lambda: log.read_text().count("Connected") > before)

    start.signal = lambda number: running[-1].send_signal(number)
    start.sent = lambda: log.read_text().count("Sent to")
    yield start
    running[-1].terminate()
    assert running[-1].wait(30) == 0
    assert "s3cret" not in "".join(file.read_text() for file in (log, *tmp_path.glob("*.json")))


def settled(tmp_path, start, count):
    until(lambda: start.sent() >= count and "subject" not in (tmp_path / "notify.json").read_text())


def test_pages_go_by_priority_and_repeat_until_acknowledged(
    tmp_path, broker, listener, phone, start
):
    with Receiver() as mail, Brink(tmp_path, broker) as brink:
        start(f'high = ["{phone.url}"]\nlow = ["{mail.url}"]\nrepeat = "1s"\noffline_after = "0s"')
        brink.temperature = 7
        phone.wait("high, again] n1 brink: temperature_high_high", 2)
        assert "Check the chiller" in phone.pages[0]
        mail.wait("medium]")
        assert ask(listener, "ack", vessel="brink").get("ok")
        brink.daemon.kill()
        phone.wait("n1 is offline")
        mail.wait("n1 is offline")
        repeats = phone.count(HIGH_HIGH)
        brink.daemon.start()
        phone.wait("n1 is back")
        assert phone.count(HIGH_HIGH) == repeats
        assert (phone.count("medium]"), mail.count("medium]")) == (0, 1)


def test_restarts_and_failed_sends_neither_lose_nor_double_a_page(
    tmp_path, broker, listener, phone, start
):
    settings = f'medium = ["{phone.url}"]'
    with Brink(tmp_path, broker) as brink:
        phone.code = 500
        start(settings)
        brink.temperature = 5
        until(lambda: phone.refused >= 2)
        brink.temperature = 3
        listener.wait(f"{ALARMS}/temperature_high", state="RTNUN")
        phone.code = 200
        start(settings)
        phone.wait("temperature_high")
        settled(tmp_path, start, 1)

        brink.temperature = None
        phone.wait("ezo-rtd_failure")
        settled(tmp_path, start, 2)
        brink.daemon.kill()
        brink.daemon.start()
        start(settings)
        brink.temperature = 7
        phone.wait(HIGH_HIGH)
        assert phone.count("ezo-rtd_failure") == 1


def test_back_filled_alarms_that_are_over_and_rubbish_page_nobody(
    tmp_path, broker, listener, phone, start
):
    start(f'low = ["{phone.url}"]')
    alarm = (
        '{"ts": "2027-01-02T07:00:00.000Z", "alarm": "x", "state": "%s", "state_code": 1, '
        '"active": true, "priority": "high", "message": "<b>%s</b>", "action": ""}'
    )
    for topic, payload in [
        ("backfill/alarm/disk", alarm % ("UNACK", "old")),
        ("brink/backfill/alarm/x", alarm % ("UNACK", "old")),
        ("brink/alarm/y", b"\xff{"),
        ("alarm/disk", alarm % ("UNACK", "new")),
    ]:
        listener.client.publish(f"fermwatch/n1/{topic}", payload, 1)
    phone.wait("[high] n1: disk\n<b>new</b>")
    assert phone.count("old") == 0


def test_an_alarm_that_came_and_went_while_the_broker_was_down_is_paged(
    tmp_path, broker, listener, phone, start
):
    with Brink(tmp_path, broker) as brink:
        listener.wait("fermwatch/n1/brink/reading/temperature")
        start(f'low = ["{phone.url}"]\nfahrenheit = true')
        broker.stop()
        for brink.temperature, state in ((5, "UNACK"), (3, "RTNUN")):
            until(lambda state=state: state in recorded_states(tmp_path))
        broker.start()
        phone.wait("medium, over] n1 brink: temperature_high")
        phone.wait("41 °F is above the limit of 39.2 °F")


def recorded_states(folder):
    with open_history(folder / "state") as history:
        changes = history.alarms("brink", 0, math.inf)
        return [alarm.state for _, alarm in changes if alarm.alarm == "temperature_high"]


def test_a_lost_broker_is_paged_while_the_watchdog_is_fed(tmp_path, broker, phone, start):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "s"))
        systemd.settimeout(30)
        start(f'high = ["{phone.url}"]\noffline_after = "1s"', NOTIFY_SOCKET=str(tmp_path / "s"))
        assert systemd.recv(99) == b"READY=1"
        broker.stop()
        while not phone.count("The broker cannot be reached"):
            assert systemd.recv(99) == b"WATCHDOG=1"
    broker.start()
    phone.wait("The broker is back")


def record(tmp_path):
    return json.loads((tmp_path / "notify.json").read_text())["memory"]


def test_a_dead_node_is_remembered_and_paged_until_acknowledged_or_retired(
    tmp_path, broker, listener, phone, start
):
    settings = f'high = ["{phone.url}"]\nrepeat = "1s"\noffline_after = "0s"'
    publish(listener.client, "n1", [*vessel_messages("v"), alarm("x", "UNACK", "high", vessel="v")])
    start(settings)
    phone.wait("n1 v: x")
    until(lambda: "n1" in record(tmp_path)["nodes"] and (tmp_path / "notify-nodes.json").exists())
    broker.stop()
    phone.wait("again] The broker cannot be reached")
    start.signal(signal.SIGUSR1)
    until(lambda: record(tmp_path)["acknowledged"] == ["/broker"])
    broker.start()  # with nothing retained
    start(settings)
    phone.wait("again] n1 is offline")
    phone.wait("the node cannot be reached", phone.count("the node cannot be reached") + 1)
    assert "fermwatch ack - offline --node n1" in "".join(phone.pages)
    unsure = fermwatch("ack", "-", "offline", "--node", "n1", "--broker", broker.url, code=2)
    assert "no word of a node n1: check the name" in unsure.stderr
    until(lambda: record(tmp_path)["acknowledged"] == ["n1"])
    assert not fermwatch("retire", "n1", "--broker", broker.url, code=2).stdout
    until(lambda: not any(record(tmp_path).values()))


def test_routes_escalation_links_refusals_and_the_heartbeat(broker, listener, phone, start):
    with Receiver() as lab, Receiver() as boss:
        start(f"""dashboard = "https://dash.example/"
            heartbeat = "{boss.heartbeat}"
            route = [{{ vessels = ["brink*"], low = ["{phone.url}"] }},
                     {{ vessels = ["n1/fv1"], low = ["{lab.url}"] }}]
            escalation = {{ after = "1s", medium = ["{boss.url}"] }}""")
        until(lambda: boss.visits)
        publish(listener.client, "n1", [*vessel_messages("brink1"), *vessel_messages("fv1")])
        send(listener.client, "n1", alarm(state="UNACK", vessel="brink1"))
        phone.wait("https://dash.example/alarms?show=n1/brink1/alarm/temperature_high")
        boss.wait("Nobody has acknowledged this")
        send(listener.client, "n1", health("brink1", "fv1", refused=3))
        lab.wait("[high] Alarms of n1 may not reach you")
        assert (lab.count("temperature_high"), boss.count("temperature_high\n")) == (0, 1)


@pytest.mark.parametrize("trouble", ["empty", "unwritable"])
def test_it_pages_whatever_is_wrong_with_its_state_file(tmp_path, listener, phone, start, trouble):
    (tmp_path / "empty").touch()
    state = tmp_path / "empty" if trouble == "empty" else tmp_path / "empty" / "below-a-file"
    start(f'low = ["{phone.url}"]', "--state", state)
    publish(listener.client, "n1", [*vessel_messages("v"), alarm(state="UNACK", vessel="v")])
    phone.wait("temperature_high")


def test_the_state_file_of_version_1_is_carried_on(tmp_path, listener, phone, start):
    paged, key = alarm(state="UNACK", vessel="v"), hashlib.sha256(phone.url.encode()).hexdigest()
    page = {
        "subject": "n2",
        "priority": "high",
        "title": "Left over",
        "body": "",
        "good_news": False,
    }
    memory = {"alarms": {f"n1/{paged.topic}": [paged.ts, "medium"]}, "nodes": ["n1"], "outages": []}
    state = {"format": 1, "memory": memory, "waiting": {key[:8]: {"n2": page}}}
    (tmp_path / "notify.json").write_text(json.dumps(state))
    publish(listener.client, "n1", [*vessel_messages("v"), paged])
    start(f'low = ["{phone.url}"]')
    send(listener.client, "n1", alarm("ph_high", "UNACK", vessel="v"))
    phone.wait("ph_high")
    phone.wait("Left over")
    assert phone.count("temperature_high") == 0


def test_a_test_page_says_which_url_failed(tmp_path, phone):
    with Receiver() as broken:
        broken.code = 401
        path = tmp_path / "notify.toml"
        path.write_text(f'high = ["{phone.url}", "{broken.url}"]')
        result = fermwatch("notify", path, "--test", code=1)
    assert phone.count("test page") == 1
    assert "number 2 (JSON): NOT SENT" in result.stdout
    assert "s3cret" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('high = ["nosuch://s3cret"]', "high, number 1: Apprise does not accept"),
        ('high = "json://127.0.0.1/s3cret"', "Expected `array`, got `str` - at `high`"),
        ("high = [json://127.0.0.1/s3cret]", "line 1"),
        ("", "nobody would be paged"),
        ('hihg = ["json://127.0.0.1/s3cret"]', "`hihg`. The keys are: repeat, offline_after"),
        ('[[route]]\nvessel = "s3cret"', "under [route]. The keys are: vessels, high"),
        ('low = ["s3cret"]\nquiet_hours = "10pm-6am"', 'write `quiet_hours` as "22:00-06:00"'),
        ('low = ["x"]\nheartbeat = "file:///s3cret"', "`heartbeat` must be an address"),
    ],
)
def test_a_bad_file_is_refused_without_quoting_it(tmp_path, text, cause):
    (tmp_path / "notify.toml").write_text(text)
    message = fermwatch("notify", tmp_path / "notify.toml", "--test", code=2).stderr
    assert cause in message
    assert "s3cret" not in message


def test_an_outage_that_is_dealt_with_is_not_tried_again(tmp_path, broker, listener, phone, start):
    def waiting():
        return any(json.loads((tmp_path / "notify.json").read_text())["waiting"].values())

    phone.code = 500
    publish(listener.client, "n1", vessel_messages("v"))
    listener.client.publish("fermwatch/n1/status", "offline", 1, True)
    start(f'high = ["{phone.url}"]\noffline_after = "0s"')
    until(lambda: phone.refused and (tmp_path / "notify.json").exists() and waiting())
    fermwatch("ack", "-", "offline", "--node", "n1", "--broker", broker.url)
    until(lambda: not waiting())


def test_a_low_outage_is_paged_and_a_stray_route_is_logged(tmp_path, listener, phone, start):
    publish(listener.client, "n1", vessel_messages("fv1"))
    start(f"""offline_priority = "low"
        offline_after = "0s"
        route = [{{ vessels = ["fv1", "brnk*"], high = ["{phone.url}"] }}]""")
    log = tmp_path / "notify.log"
    until(lambda: "A route names 'brnk*'" in log.read_text())
    listener.client.publish("fermwatch/n1/status", "offline", retain=True)
    phone.wait("[low] n1 is offline")
    assert log.read_text().count("A route names") == 1
