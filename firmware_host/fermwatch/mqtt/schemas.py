"""JSON Schemas of the messages and requests: `python -m fermwatch.mqtt.schemas docs/schemas`."""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from fermwatch.contract.commands import COMMANDS, CONTROLS
from fermwatch.contract.messages import Message
from fermwatch.contract.queries import QUERIES, TrendResult
from fermwatch.contract.requests import Args, Request
from fermwatch.contract.topics import BY_LEAF
from fermwatch_device.durations import Duration

Schema = dict[str, Any]
DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
TIMES = {
    "ts",
    "valid_until",
    "shelved_until",
    "started",
    "ended",
    "entered",
    "since",
    "mended",
    "measured",
    "manual_until",
}


def schemas() -> dict[str, Schema]:
    """By file name. Each stands alone."""
    found = {leaf: _message(kind) for leaf, kind in BY_LEAF.items()}
    found |= {"command": _request("Command", COMMANDS), "query": _request("Query", QUERIES)}
    found |= {"control-command": _request("ControlCommand", CONTROLS)}
    found |= {"trend": _schema(TrendResult)}
    return {f"{name}.json": DIALECT | schema for name, schema in found.items()}


def _message(kind: type[Message]) -> Schema:
    """Every key is always sent. Others are allowed, since later versions may add some."""
    schema = _schema(kind)
    schema["required"] = list(schema["properties"])
    for name, field in schema["properties"].items():
        field.pop("default", None)
        if name in TIMES:
            field["format"] = "date-time"
    return schema


def _request(title: str, allowed: tuple[type[Args], ...]) -> Schema:
    choices = []
    for kind in allowed:
        args = _schema(kind)
        (name,) = args["properties"].pop("type")["enum"]  # on the wire, the tag is `command`
        args["required"].remove("type")
        choice: Schema = {"properties": {"command": {"const": name}, "args": args}}
        choices.append(choice | ({"required": ["args"]} if args["required"] else {}))
    return _schema(Request) | {"title": title, "oneOf": choices}


def _schema(kind: type) -> Schema:
    parts = msgspec.json.schema(kind, schema_hook=_custom)["$defs"]
    schema: Schema = parts.pop(kind.__name__)
    return schema | ({"$defs": parts} if parts else {})


def _custom(kind: type) -> Schema:
    if kind is not Duration:
        raise NotImplementedError
    return {"type": "string", "examples": ["30m", "1h30m", "2d"]}


if __name__ == "__main__":
    for name, schema in schemas().items():
        text = json.dumps(schema, indent=2, ensure_ascii=False)
        Path(sys.argv[1], name).write_text(text + "\n", "utf-8")
