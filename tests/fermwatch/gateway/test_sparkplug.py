"""Decoded with Eclipse Tahu's library. SparkplugHost checks order and sequence numbers."""

import json
import signal
import time
from unittest.mock import Mock

import msgspec

from fermwatch.client.fleet import Fleet
from fermwatch.client.node import NodeView
from fermwatch.contract.messages import Reading, epoch_seconds
from fermwatch.gateway.settings import SparkplugSettings
from fermwatch.gateway.sparkplug import output
from fermwatch.gateway.table import PointTable
from fermwatch.store.history import open_history
from fermwatch_device.emulators.ezo import EzoPhEmulator
from rig.broker import Broker, Listener
from rig.daemon import Daemon
from rig.fleet import health, publish, reading, send, vessel_messages
from rig.gateway import Gateway, SparkplugHost
from rig.secure import SecureBroker
from rig.waiting import until


def backfill(client, value, at, **fields):
    message = msgspec.json.encode(reading("ph", value, at, lasts=5, vessel="fv1", **fields))
    client.publish("fermwatch/n1/fv1/backfill/reading/ph", message, 1).wait_for_publish()


def historical(host):
    host.of_kind("DDATA")
    return [(m["value"], m["timestamp"] / 1000) for m in host.history if m["name"] == "fv1/ph"]


def taken_since(folder, start):
    with open_history(folder / "state") as history:
        records = history.records("fv1", start)
        return [epoch_seconds(m.ts) for _, m in records if isinstance(m, Reading)]


def sessions(host, kind):
    return [payload["metrics"][0]["value"] for payload in host.of_kind(kind)]


def test_a_session_under_the_installed_rules(tmp_path, peers):
    broker = SecureBroker(tmp_path / "broker")
    node, scada = broker.add("n1", "node"), broker.add("ignition", "scada")
    user, password = broker.add("gw", "gateway")
    env, at = {"FERMWATCH_PASSWORD": password}, round(time.time()) - 600
    flags = "--user", user, "--broker", broker.tls_url, "--ca-file", broker.ca_file
    gateway = Gateway(tmp_path, broker, *flags, env=env, sparkplug="")
    with (
        broker,
        Listener(broker.port, login=node) as listener,
        SparkplugHost(broker.port, peers, login=scada) as host,
    ):
        client = listener.client
        publish(client, "n1", vessel_messages("fv1"))
        with gateway:
            until(lambda: host.metric("n1", "fv1/alarm/ph_low state") == ("NORM", 192))
            birth = {metric["name"]: metric for metric in host.of_kind("DBIRTH")[-1]["metrics"]}
            assert birth["fv1/ph"]["properties"]["engUnit"]["value"] == "°C"

            send(client, "n1", *(reading("ph", n, vessel="fv1") for n in range(300)))
            until(lambda: host.metric("n1", "fv1/ph") == (299, 192))
            send(client, "n1", reading("ph", 7, vessel="fv1", status="OFF_SPEC"))
            until(lambda: host.metric("n1", "fv1/ph") == (7, 0))
            send(client, "n1", reading("ph", 8, at, lasts=5, vessel="fv1"))
            until(lambda: host.metric("n1", "fv1/ph") == (None, 500))

            send(client, "n1", reading("new", 1, vessel="fv1"))
            until(lambda: host.metric("n1", "fv1/new") == (1, 192))
            client.publish("fermwatch/n1/status", "offline", 1, True)
            until(lambda: host.of_kind("DDEATH"))
            backfill(client, 4.0, at - 1, clock_ok=False)
            backfill(client, 4.1, at)
            client.publish("fermwatch/n1/status", "online", 1, True)
            send(client, "n1", health("fv1"))
            until(lambda: historical(host) == [(4.1, at)])

            host.client.publish("spBv1.0/g/NCMD/e", b"\xff not a payload")
            host.ask_for_rebirth()
            until(lambda: sessions(host, "NBIRTH") == [0, 0] and host.metric("n1", "fv1/new"))
        until(lambda: sessions(host, "NDEATH") == [0])

        backfill(client, 4.2, at + 1)  # the broker keeps it for the gateway
        with gateway:
            until(lambda: historical(host) == [(4.1, at), (4.2, at + 1)])
            gateway.process.kill()
            until(lambda: len(host.of_kind("NDEATH")) == 2)
            assert not host.devices


def test_a_back_fill_arrives_after_the_broker_was_killed(tmp_path, broker, peers):
    """The broker comes back with no sessions. The gateway is held until the node is back."""
    probe = '[vessels.fv1]\ninstruments = [{ driver = "ezo-ph", port = "ph", every = "300ms" }]'
    daemon = Daemon(tmp_path, broker, probe)
    (tmp_path / "scada").mkdir()
    with (
        Broker(tmp_path / "scada") as other,
        SparkplugHost(other.port, peers) as host,
        EzoPhEmulator(tmp_path / "ph", lambda: 5.0),
        daemon,
        Gateway(tmp_path, broker, sparkplug=f'mqtt.url = "{other.url}"') as gateway,
    ):
        until(lambda: host.metric("n1", "fv1/ph") == (5, 192))
        broker.kill()
        until(lambda: host.of_kind("DDEATH") and "No broker" in daemon.log.read_text())
        killed = time.time()
        missed = until(lambda: len(found := taken_since(tmp_path, killed)) >= 5 and found)
        gateway.process.send_signal(signal.SIGSTOP)
        try:
            broker.start()
            with Listener(broker.port) as listener:
                listener.wait("fermwatch/n1/health")
        finally:
            gateway.process.send_signal(signal.SIGCONT)
        # The newest may be the one that the node repeats as its present value.
        until(lambda: set(missed[:-1]) <= {at for _, at in historical(host)})


def test_a_fleets_births_are_spread_over_ticks(monkeypatch):
    """All at once, they would keep a PLC waiting for seconds."""
    edge, fleet = Mock(birth_is_due=False), Fleet()
    monkeypatch.setattr(output, "EdgeNode", lambda *_: edge)
    monkeypatch.setattr(output, "BackfillListener", Mock())
    monkeypatch.setattr(output, "BIRTH_TIME", -1)
    table = PointTable(fleet, lambda points: sparkplug.update(points))
    sparkplug = output.SparkplugOutput(SparkplugSettings("g"), table, None, None, None)
    for name in "abc":
        fleet.file(node := NodeView(name))
        node.take_status(True, True, 0)
    table.sweep(0, True)
    for born in ("a", "ab", "abc", "abc"):
        sparkplug.tick()
        assert [call.args[:2] for call in edge.send.mock_calls] == [("DBIRTH", n) for n in born]


def test_values_wait_for_the_primary_host(tmp_path, broker, listener, peers):
    def state(online, timestamp):
        text = json.dumps({"online": online, "timestamp": timestamp})
        host.client.publish("spBv1.0/STATE/h", text, 1, True).wait_for_publish()

    client, at = listener.client, round(time.time()) - 10
    publish(client, "n1", vessel_messages("fv1"))
    with Broker(tmp_path) as other, SparkplugHost(other.port, peers) as host:
        table = f'primary_host = "h"\nmqtt.url = "{other.url}"'
        with Gateway(tmp_path, broker, sparkplug=table, prometheus="") as gateway:
            until(lambda: gateway.series("value") and "waiting for" in gateway.log.read_text())
            assert not host.of_kind("NBIRTH")
            state(True, 100)
            state(False, 99)  # the late will of an older session
            until(lambda: host.metric("n1", "fv1/ph"))
            assert not host.of_kind("NDEATH")

            state(False, 100)
            until(lambda: sessions(host, "NDEATH") == [0])
            send(client, "n1", *(reading("ph", n, at + n, vessel="fv1") for n in (1, 2, 3)))
            until(lambda: gateway.series("age_seconds", quantity="ph")[0] >= 7)
            state(True, 101)
            until(lambda: historical(host) == [(1, at + 1), (2, at + 2)])
            assert host.metric("n1", "fv1/ph") == (3, 192)
            assert sessions(host, "NBIRTH") == [0, 1]

            broker.stop()
            until(lambda: host.of_kind("DDEATH"))
