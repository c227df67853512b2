"""Home Assistant's MQTT discovery: a device for the node, and one for each of its vessels.

Each entity has a topic of its own, `<prefix>/<platform>/<node>/<object>/config`. An empty payload
there removes it, and a broker rule on the third level confines a node to its own entities.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, get_args

import msgspec

from fermwatch import __version__
from fermwatch.config.broker import BrokerSettings
from fermwatch.contract import freshness
from fermwatch.contract.alarms import NODE_ALARMS
from fermwatch.contract.messages import Fitness, Info, Mode, QuantityInfo, VesselState
from fermwatch.contract.topics import ROOT
from fermwatch.spelling import title
from fermwatch_device.status import Status

Entity = tuple[str, str, dict[str, Any]]  # platform, key within its device, settings


def discovery(node: str, vessels: Sequence[Info], broker: BrokerSettings) -> dict[str, bytes]:
    """The retained payload for each topic."""
    root = f"{ROOT}/{node}"
    commands = f"{root}/command/{broker.home_assistant_user}"
    devices = [("", {"name": node, "model": "Node"}, _node(root, commands))]
    for info in vessels:
        name = f"{node} {info.vessel} (simulated)" if info.simulated else f"{node} {info.vessel}"
        device = {"name": name, "model": info.kind.capitalize(), "via_device": root}
        devices.append((str(info.vessel), device, _vessel(f"{root}/{info.vessel}", commands, info)))

    found = {}
    for vessel, device, entities in devices:
        identifier = f"{root}/{vessel}" if vessel else root
        # Doubled hyphens keep the vessel's name apart from the key, and no vessel's starts with _.
        head = vessel.replace("-", "--") if vessel else "_node"
        for platform, key, settings in entities:
            config = {
                "unique_id": f"{identifier}/{key}",
                "origin": {"name": "Fermwatch", "sw_version": __version__},
                "device": {"identifiers": [identifier], "manufacturer": "Fermwatch", **device},
                "availability_topic": f"{root}/status",
                "qos": 1,
            } | settings
            topic = f"{broker.home_assistant_prefix}/{platform}/{node}/{head}-{key}/config"
            found[topic] = msgspec.json.encode({k: v for k, v in config.items() if v is not None})
    return found


def _node(root: str, commands: str) -> Iterator[Entity]:
    online = {
        "name": "Online",
        "state_topic": f"{root}/status",
        "device_class": "connectivity",
        "payload_on": "online",
        "payload_off": "offline",
        "availability_topic": None,
    }
    yield "binary_sensor", "online", online
    for field, name, unit in (
        ("instruments_failed", "Failed instruments", None),
        ("backlog", "Undelivered messages", None),
        ("disk_free_mb", "Free disk", "MB"),
    ):
        health = _field(name, f"{root}/health", field) | {"entity_category": "diagnostic"}
        yield "sensor", field, health | _number(unit)
    yield from _alarms(root, commands, None, NODE_ALARMS)


def _vessel(base: str, commands: str, info: Info) -> Iterator[Entity]:
    for quantity in info.quantities:
        yield from _quantity(base, quantity)
    yield from _alarms(base, commands, info.vessel, info.alarms)
    running = "{{ value_json.batch if value and not value_json.ended else None }}"
    yield "sensor", "batch", _field("Batch", f"{base}/batch", "batch") | {"value_template": running}
    state = _field("State", f"{base}/batch", "state")
    yield "sensor", "state", state | _choice(get_args(VesselState))
    for leaf in (topic for topic in info.topics if topic.startswith("control/")):
        name = leaf.removeprefix("control/")
        mode = _field(f"{title(name)} control", f"{base}/{leaf}", "mode") | _details(base, leaf)
        yield "sensor", f"control-{name}", mode | _choice(get_args(Mode))
    if "pitching" in info.monitors:
        verdict = _field("Fitness to pitch", f"{base}/verdict", "verdict", fresh=True)
        yield "sensor", "verdict", verdict | _choice(get_args(Fitness)) | _details(base, "verdict")


def _quantity(base: str, info: QuantityInfo) -> Iterator[Entity]:
    name, leaf = title(info.quantity), f"reading/{info.quantity}"
    expiry = {"expire_after": math.ceil(info.valid_s)}
    value = _field(name, f"{base}/{leaf}", "value", fresh=True) | _number(info.unit or None)
    if info.quantity == "ph":  # Home Assistant refuses any unit with this class
        value |= {"device_class": "ph", "unit_of_measurement": None}
    elif info.unit == "°C":
        value |= {"device_class": "temperature"}
    value |= {"suggested_display_precision": 2}
    yield "sensor", f"reading-{info.quantity}", value | expiry | _details(base, leaf)
    status = _field(f"{name} status", f"{base}/{leaf}", "status", fresh=True) | _choice(Status)
    yield "sensor", f"status-{info.quantity}", status | expiry | {"entity_category": "diagnostic"}


def _alarms(base: str, commands: str, vessel: str | None, names: Sequence[str]) -> Iterator[Entity]:
    for name in names:
        problem = {
            "name": f"{title(name)} alarm",
            "state_topic": f"{base}/alarm/{name}",
            "device_class": "problem",
            "value_template": (
                "{{ None if not value else "
                "'ON' if value_json.state in ('UNACK', 'ACKED') else 'OFF' }}"
            ),
        }
        yield "binary_sensor", f"alarm-{name}", problem | _details(base, f"alarm/{name}")
    request = {
        "id": "home-assistant-{{ utcnow().timestamp() }}",
        "ts": "{{ utcnow().isoformat() }}",
        "command": "ack",
        "args": {"vessel": vessel},
    }
    button = {
        "name": "Acknowledge alarms",
        "command_topic": commands,
        "command_template": msgspec.json.encode(request).decode(),
    }
    yield "button", "acknowledge", button


def _field(name: str, topic: str, field: str, fresh: bool = False) -> dict[str, Any]:
    """None makes a sensor unknown, where an empty result would leave its old value on screen."""
    condition = f"value and {freshness.TEMPLATE}" if fresh else "value"
    template = f"{{{{ value_json.{field} if {condition} else None }}}}"
    return {"name": name, "state_topic": topic, "value_template": template}


def _details(base: str, leaf: str) -> dict[str, Any]:
    """Times and counters are left out, since Home Assistant records each change."""
    keys = {
        "reading": ("status", "reason", "lower", "upper", "source"),
        "alarm": ("priority", "message", "action", "user", "shelved_until"),
        "control": ("working", "reason", "set_point_from", "user", "manual_until"),
        "verdict": ("reasons",),
    }[leaf.partition("/")[0]]
    pairs = [f"'{key}': value_json.{key}" for key in keys]
    if leaf.startswith("alarm"):
        pairs.append("'alarm_state': value_json.state")  # an attribute may not be called `state`
    template = f"{{{{ ({{{', '.join(pairs)}}} if value else {{}}) | tojson }}}}"
    return {"json_attributes_topic": f"{base}/{leaf}", "json_attributes_template": template}


def _number(unit: str | None) -> dict[str, Any]:
    return {"state_class": "measurement", "unit_of_measurement": unit}


def _choice(options: Any) -> dict[str, Any]:
    return {"device_class": "enum", "options": list(options)}
