import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from fermwatch.contract.commands import COMMANDS
from fermwatch.contract.requests import new_request, read_args, read_request
from fermwatch.contract.topics import message_type
from fermwatch.mqtt.schemas import schemas
from rig.brink import Brink
from rig.daemon import ask

FOLDER = Path(__file__).parents[2] / "docs/schemas"


def validator(name):
    schema = json.loads((FOLDER / f"{name}.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_the_published_schemas_are_current():
    published = {path.name: json.loads(path.read_text()) for path in FOLDER.iterdir()}
    assert published == schemas(), "run: python -m fermwatch.mqtt.schemas docs/schemas"


def test_the_daemons_messages_meet_them(tmp_path, broker, listener):
    with Brink(tmp_path, broker) as brink:
        brink.temperature = 7
        ask(listener, "start_batch", vessel="brink", name="G4", ph=4.2)
        ask(listener, "shelve", vessel="brink", alarm="ph_high", duration="1h")
        reading = listener.wait("fermwatch/n1/brink/reading/temperature", batch="G4")
        span = {"vessel": "brink", "quantity": "temperature", "start": reading["ts"]}
        validator("trend").validate(ask(listener, "trend", channel="query", **span)["result"])
        listener.wait("fermwatch/n1/health")
        listener.wait("fermwatch/n1/brink/verdict")
    checks = {name[:-5]: validator(name[:-5]) for name in schemas()}
    seen = set()
    for topic, payload in listener.messages:
        leaf = topic.split("/", 2)[2]
        if leaf != "status":
            name = (kind.leaf if (kind := message_type(leaf)) else leaf).partition("/")[0]
            checks[name].validate(payload)
            seen.add(name)
    assert seen >= {"reading", "alarm", "batch", "verdict", "event", "info", "health", "reply"}
    assert not checks["reading"].is_valid({k: v for k, v in reading.items() if k != "batch"})


@pytest.mark.parametrize(
    ("command", "args", "valid"),
    [
        ("ack", {}, True),
        ("shelve", {"vessel": "fv1", "alarm": "ph_high", "duration": "2h"}, True),
        ("shelve", {"vessel": "fv1", "alarm": "ph_high"}, False),
        ("start_batch", {"name": "B1", "properties": {"dose": 2, "medium": "water"}}, True),
        ("start_batch", {"name": "B1", "ph": 15}, False),
        ("ack", {"alarms": "all"}, False),
        ("trend", {}, False),
    ],
)
def test_the_command_schema_agrees_with_the_daemons_reader(command, args, valid):
    payload = new_request(command, args, 0)[1]
    assert validator("command").is_valid(json.loads(payload)) == valid
    if valid:
        read_args(read_request(payload), COMMANDS)
    else:
        with pytest.raises(ValueError, match=r"Bad arguments|Unknown here"):
            read_args(read_request(payload), COMMANDS)
