"""The client against real brokers, and against one whose retained messages come late."""

import asyncio
import json
import os
import sys

import pytest

from fermwatch.client.async_feed import AsyncFeed
from fermwatch.client.link import Link
from fermwatch.config.broker import BrokerSettings
from fermwatch.mqtt.embedded import embedded_broker
from fermwatch_device.errors import InputError
from rig.brink import Brink
from rig.broker import Broker, Listener, free_port
from rig.commands import fermwatch, run
from rig.fleet import alarm, publish, vessel_messages
from rig.late import LateRetained
from rig.waiting import until


def load(url):
    """The feed's state and its cause, and how many messages of vessels it holds."""

    async def main():
        feed = AsyncFeed(BrokerSettings(url), "ann")
        found = await feed.settled(60), feed.cause, sum(len(v.latest) for v in feed.fleet.vessels())
        feed.close()
        return found

    return asyncio.run(main())


def test_a_large_fleet_loads_whole_from_a_broker_with_the_default_queue(tmp_path):
    messages = [message for name in "abcd" for message in vessel_messages(name)]
    with (
        Broker(tmp_path, "allow_anonymous true\nmax_queued_messages 1000") as broker,
        Listener(broker.port, "none") as sender,
    ):
        for node in range(50):
            publish(sender.client, f"n{node}", messages)
        assert load(broker.url) == ("live", "", 50 * len(messages))
    assert load(broker.url) == ("lost", "cannot reach the broker: Connection refused", 0)


def test_the_embedded_broker_is_spoken_to_in_its_own_protocol():
    with embedded_broker(port := free_port()):
        assert load(f"mqtt://127.0.0.1:{port}") == ("live", "", 0)


def test_status_and_commands_wait_for_late_retained_messages(tmp_path, broker, listener):
    with (
        Brink(tmp_path, broker) as brink,
        LateRetained(broker.port, lambda topic: 0.9 if "/alarm/" in topic else 0.3) as late,
    ):
        brink.temperature = 5
        listener.wait("fermwatch/n1/brink/alarm/temperature_high", state="UNACK")
        listener.wait("fermwatch/n1/health")
        shown = fermwatch("status", "--broker", late.url).stdout
        assert "n1 is online" in shown
        assert "! temperature_high" in shown
        assert "INCOMPLETE" not in shown
        # Python's own list of what it imports shows that `ack` stays light.
        program = "from fermwatch.cli import main; main()"
        acked = run(
            sys.executable, "-Ximporttime", "-c", program, "ack", "brink", "--broker", late.url
        )
        assert "Acknowledged" in acked.stdout
        imported = {line.split("|")[-1].strip() for line in acked.stderr.splitlines()}
        assert "paho" in imported
        assert not imported & {"numpy", "asyncio", "starlette", "fermwatch.daemon"}


def test_what_never_comes_is_named(broker, listener, monkeypatch):
    monkeypatch.setattr("fermwatch.client.feed.PATIENCE", 0.3)
    monkeypatch.setattr("fermwatch.client.link.FIRST_VALUES", 0)
    hidden = ("a/alarm/ph_high", "b/info")
    publish(listener.client, "n1", [*vessel_messages("a"), *vessel_messages("b")])
    with (
        LateRetained(broker.port, lambda topic: None if topic.endswith(hidden) else 0) as late,
        Link(BrokerSettings(late.url), None, "ann") as link,
    ):
        until(lambda: link.views()[0].missing() == list(hidden))


def test_a_command_does_not_go_to_the_first_of_two_late_nodes(broker, listener):
    for node in ("n1", "n2"):
        publish(listener.client, node, vessel_messages("v"))
    with (
        LateRetained(broker.port, lambda topic: 0.9 if "/n2/" in topic else 0.5) as late,
        Link(BrokerSettings(late.url), None, "ann") as link,
        pytest.raises(InputError, match="choose a node with --node: n1, n2"),
    ):
        link.ask("ack", {"vessel": "v"})


def test_a_node_that_is_back_clears_its_ghosts_and_its_retirement(tmp_path, broker, listener):
    def retained():
        with Listener(broker.port, "fermwatch/#") as fresh:
            fresh.client.publish("fermwatch/end", "end")
            fresh.wait("fermwatch/end")
            return {topic.removeprefix("fermwatch/n1/") for topic, _ in fresh.messages}

    def cli(*args, **options):
        return fermwatch(*args, "--broker", broker.url, env=os.environ | {"USER": "ann"}, **options)

    publish(listener.client, "n1", [*vessel_messages("old"), alarm("ph_gone", vessel="brink")])
    publish(listener.client, "n2", vessel_messages("v"))
    assert "is online" in cli("retire", "n1", code=2).stderr
    listener.client.publish("fermwatch/n1/status", "offline", 1, True).wait_for_publish()
    cli("retire", "n1")
    note = '{"ts": "2027-01-01T00:00:00.000Z", "action": "acknowledge"}'
    listener.client.publish("fermwatch/slip/status/ann", note, 1, True).wait_for_publish()
    assert [json.loads(line)["node"] for line in cli("status", "--json").stdout.splitlines()] == [
        "n2"
    ]
    with Brink(tmp_path, broker):
        ghosts = ("old/", "status/", "brink/alarm/ph_gone")
        until(lambda: not any(topic.startswith(ghosts) for topic in retained()))
        assert {"brink/info", "brink/alarm/temperature_high", "health"} <= retained()
