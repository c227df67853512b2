"""The node, and `check`, against brokers that allow less than Mosquitto's defaults."""

import time
from contextlib import ExitStack

import pytest

from fermwatch.commissioning.broker import try_broker
from fermwatch.config.loading import load_config
from fermwatch.mqtt.window import Parcel, Window
from rig.broker import Broker, Listener
from rig.cellar import BACKFILL, LIVE, Cellar
from rig.daemon import Daemon
from rig.strict import Strict
from rig.waiting import until

NO_INSTRUMENTS = "[vessels.fv1]\n"
LIMITED = "fermwatch/n1/alarm/broker_limited"


def checked(folder, broker, settings=""):
    finding, _ = try_broker(load_config(Daemon(folder, broker, settings + NO_INSTRUMENTS).config))
    return f"{finding.result}: {finding.detail}"


@pytest.mark.parametrize("allowed", [1, 10])
def test_no_more_is_in_flight_than_the_broker_allows(tmp_path, broker, listener, allowed):
    with Strict(broker.port, allowed) as strict, Cellar(tmp_path, strict, listener) as cellar:
        cellar.send(*range(1, 61))
        until(lambda: len({m["value"] for m in listener.on(LIVE) + listener.on(BACKFILL)}) == 60)
        assert (strict.connections, strict.most_in_flight) == (1, allowed)


def test_a_topic_that_makes_the_broker_hang_up_is_found_and_holds_up_no_other(
    tmp_path, broker, listener
):
    with (
        Strict(broker.port, hates=b"fv1/info") as strict,
        Cellar(tmp_path, strict, listener) as cellar,
    ):
        listener.wait("fermwatch/n1/alarm/publish_refused", state="UNACK")
        cellar.measure(1)


@pytest.mark.parametrize("answered_between", [False, True])
def test_a_broker_that_is_killed_twice_has_refused_nothing(answered_between):
    window, reading = Window(), Parcel(1, "fv1/reading/ph", b"{}", True)
    window.in_flight = {1: reading}
    assert window.hung_up() is None
    if answered_between:
        assert window.answered(1) is reading
    window.in_flight = {2: reading}
    assert window.hung_up() is (None if answered_between else reading)


def test_mosquittos_own_limits_are_kept(tmp_path):
    settings = "allow_anonymous true\nmax_inflight_messages 2\nmax_packet_size 420"
    with Broker(tmp_path, settings) as broker, Listener(broker.port) as listener:
        with Cellar(tmp_path, broker, listener) as cellar:
            listener.wait("fermwatch/n1/alarm/publish_refused", state="NORM")
            cellar.measure(1)
            until(lambda: "fv1/info: Packet too large" in cellar.daemon.log.read_text())
            assert listener.on("fermwatch/n1/status") == ["online"]
        assert "max_packet_size" in checked(tmp_path, broker).partition("failed: ")[2]


@pytest.mark.parametrize("setting", ["retain_available false", "max_qos 0"])
def test_a_poor_broker_gets_live_values_and_an_alarm_names_its_setting(tmp_path, setting):
    name = setting.split()[0]
    with (
        Broker(tmp_path, f"allow_anonymous true\n{setting}") as broker,
        Listener(broker.port) as listener,
    ):
        assert name in checked(tmp_path, broker).partition("failed: ")[2]
        with Cellar(tmp_path, broker, listener) as cellar:
            assert name in listener.wait(LIMITED, state="UNACK")["message"]
            cellar.measure(1)


def test_a_refused_subscription_is_logged_and_raised(tmp_path, broker, listener):
    with Strict(broker.port, subscribe=False) as strict:
        assert "refused a subscription" in checked(tmp_path, strict)
        with Daemon(tmp_path, strict, NO_INSTRUMENTS) as daemon:
            assert "n1/command/+" in listener.wait(LIMITED, state="UNACK")["message"]
    assert "subscription to fermwatch/n1/command/+: Not authorized" in daemon.log.read_text()


def test_a_broker_without_mqtt_5_is_named_with_the_setting_that_helps(tmp_path, broker):
    advice = 'protocol = "3.1.1"'
    with Strict(broker.port, mqtt_5=False) as old:
        assert advice in checked(tmp_path, old).partition("failed: ")[2]
        with Daemon(tmp_path, old, NO_INSTRUMENTS) as daemon:
            until(lambda: advice in daemon.log.read_text())
        assert checked(tmp_path, old, advice + "\n").startswith("ok")


def test_check_leaves_the_daemon_connected_and_nothing_retained(tmp_path, broker, listener):
    with Daemon(tmp_path, broker, NO_INSTRUMENTS) as daemon:
        listener.wait("fermwatch/n1/health")
        finding, health = try_broker(load_config(daemon.config))
        assert (finding.result, health.node) == ("ok", "n1")
        until(lambda: listener.on("fermwatch/n1/check")[-1:] == [""])
        assert listener.on("fermwatch/n1/status") == ["online"]


@pytest.mark.parametrize("with_reason", [False, True], ids=["silently", "with a reason"])
def test_two_nodes_of_one_name_back_off_and_say_so(tmp_path, broker, listener, with_reason):
    with ExitStack() as stack:
        way = stack.enter_context(Strict(broker.port, taken_over=with_reason))
        daemons = []
        for card in ("original", "clone"):
            (tmp_path / card).mkdir()
            daemons.append(stack.enter_context(Daemon(tmp_path / card, way, NO_INSTRUMENTS)))

        def raised_by():
            return {m["epoch"] for m in listener.on("fermwatch/n1/alarm/name_clash", state="UNACK")}

        until(lambda: len(raised_by()) == 2)
        connections, watched = way.connections, time.monotonic() + 2.5  # two retries' time
        until(lambda: time.monotonic() > watched)
        assert way.connections == connections <= 7
        assert with_reason == ("Session taken over" in daemons[0].log.read_text())
