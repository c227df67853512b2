"""Turns a node's messages into points."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple, get_args

from fermwatch.client.fleet import STANDING, WAITING
from fermwatch.client.place import Place
from fermwatch.contract.messages import (
    Alarm,
    AlarmState,
    Batch,
    Fitness,
    Growth,
    Health,
    Loop,
    Message,
    Mode,
    QuantityInfo,
    Reading,
    Verdict,
    VesselState,
)
from fermwatch.contract.quantities import SHADOW
from fermwatch.gateway.point import Point, Quality, Value
from fermwatch_device.status import CODE, Status

LONGEST_PART = 128  # characters
PART = re.compile(rf"[A-Za-z0-9][A-Za-z0-9_-]{{0,{LONGEST_PART - 1}}}")  # a level of a path
FOLDERS = ("alarm", "batch", "control", "growth", "health", "verdict")  # no quantity's path
LIMITS = ("low_low", "low", "high", "high_high")
LONGEST_TEXT = 1000  # characters
WITHHOLDING = (Status.FAILURE, Status.CHECK_FUNCTION)
HEALTH = {  # each field with its unit and its series
    "uptime_s": ("s", "node_uptime_seconds"),
    "instruments_failed": ("", "node_instruments_failed"),
    "backlog": ("", "node_backlog"),
    "refused": ("", "node_refused"),
    "dropped": ("", "node_dropped"),
}
MEGABYTE = 1e6  # bytes
LARGEST_COUNT = 2**53  # that a double holds exactly


class Source(NamedTuple):
    """Where and when some points come from, and whether they hold."""

    path: str
    labels: Mapping[str, str]
    quality: Quality = Quality.NORMAL
    time: float | None = None

    def below(self, *levels: str, **labels: str) -> "Source":
        path = "/".join((self.path, *levels))
        return Source(path, {**self.labels, **labels}, self.quality, self.time)

    def point(
        self,
        name: str,
        kind: type[Value],
        value: Value | None,
        series: str = "",
        *,
        unit: str = "",
        code: int | None = None,
        detail: bool = False,
        sampled: bool = False,
    ) -> Point:
        """With no `name`, the point is at the source's own path."""
        path, quality = f"{self.path}/{name}" if name else self.path, self.quality
        if not quality.current:
            value = None
        elif value is None and quality in (Quality.NORMAL, Quality.MAINTENANCE_REQUIRED):
            quality = Quality.UNKNOWN
        elif isinstance(value, str):
            value = value[:LONGEST_TEXT]
        elif kind is float and isinstance(value, int):
            value = float(max(-LARGEST_COUNT, min(value, LARGEST_COUNT)))
        return Point(
            path, kind, value, quality, self.time, unit, code, detail, sampled, series, self.labels
        )


def source_of(node: str, vessel: str | None) -> Source:
    if vessel is None:
        return Source(node, {"node": node})
    return Source(f"{node}/{vessel}", {"node": node, "vessel": vessel})


def describe(
    source: Source, leaf: str, message: Message | None, about: QuantityInfo | None = None
) -> list[Point]:
    """The points of one topic. With no message yet, they exist all the same, and are bad."""
    if not all(PART.fullmatch(level) for level in (*source.path.split("/"), *leaf.split("/"))):
        return []
    if message and message.simulated:
        source = source.below(simulated="true")
    match leaf.split("/"), message:
        case ["reading", quantity], Reading() | None if not quantity.startswith(SHADOW):
            return list(_reading(source, quantity, message, about))
        case ["alarm", name], Alarm() | None:
            return list(_alarm(source.below("alarm", name, alarm=name), message))
        case ["verdict"], Verdict() | None:
            return list(_verdict(source.below("verdict"), message))
        case ["batch"], Batch():
            return list(_batch(source.below("batch"), message))
        case ["growth"], Growth():
            return list(_growth(source.below("growth"), message))
        case ["control", quantity], Loop():
            return list(_loop(source.below("control", quantity, quantity=quantity), message))
        case ["health"], Health():
            return list(_health(source.below("health"), message))
    return []


def alarm_counts(source: Source, places: list[Place], series: str) -> Iterator[Point]:
    """For a horn or a lamp. A shelved alarm counts in neither."""
    states = [alarm.state for place in places for alarm in place.all(Alarm)]
    for name, counted in (("alarms_standing", STANDING), ("alarms_unacknowledged", WAITING)):
        count = sum(state in counted for state in states)
        yield source.point(f"health/{name}", float, count, f"{series}_{name}")


def _reading(
    source: Source, quantity: str, reading: Reading | None, about: QuantityInfo | None
) -> Iterator[Point]:
    unit = (reading.unit if reading else about.unit if about else "")[:LONGEST_TEXT]
    labels, value, lower, upper = {"quantity": quantity, "unit": unit}, None, None, None
    quality, reason = source.quality, source.quality.value
    if reading:
        labels["batch"] = (reading.batch or "")[:LONGEST_TEXT]
        if not reading.clock_ok:
            labels["clock_ok"] = "false"
        if quality.current:
            quality, reason = Quality[reading.status], reading.reason or ""
        if reading.status not in WITHHOLDING and reading.value is not None:
            value, lower, upper = reading.value, reading.lower, reading.upper
    source = source.below(f"{quantity}-reading" if quantity in FOLDERS else quantity, **labels)

    measured = source._replace(quality=quality)
    main = measured.point("", float, value, "value", unit=unit, sampled=True)
    yield main
    if (about and about.predicted) or (reading and reading.lower is not None):
        for name, bound in (("lower", lower), ("upper", upper)):
            yield measured.point(name, float, bound, name, unit=unit, detail=True, sampled=True)

    # These two say why a value is bad, so they are always good themselves.
    time = source.time if quality.current else None
    said, status = Source(source.path, source.labels, time=time), main.quality.status
    yield said.point("status", str, status.value, "status_code", code=CODE[status], detail=True)
    yield said.point("reason", str, reason, detail=True)
    for name in LIMITS:
        if (limit := getattr(about, name, None)) is not None:
            yield source.point(name, float, limit, f"limit_{name}", unit=unit, detail=True)


def _alarm(source: Source, alarm: Alarm | None) -> Iterator[Point]:
    if alarm:
        source = source.below(priority=alarm.priority)
    yield source.point("", bool, alarm.active if alarm else None, "alarm_active")
    state, code = (alarm.state.value, list(AlarmState).index(alarm.state)) if alarm else ("", None)
    yield source.point("state", str, state, "alarm_state_code", code=code, detail=True)
    yield source.point("priority", str, alarm.priority if alarm else None, detail=True)
    yield source.point("message", str, alarm.message if alarm else None, detail=True)


def _verdict(source: Source, verdict: Verdict | None) -> Iterator[Point]:
    word = verdict.verdict if verdict else "unknown"
    yield source.point("", str, word, "verdict_code", code=get_args(Fitness).index(word))
    yield source.point("reasons", str, verdict.reasons if verdict else None, detail=True)


def _batch(source: Source, batch: Batch) -> Iterator[Point]:
    code = get_args(VesselState).index(batch.state)
    yield source.point("state", str, batch.state, "vessel_state_code", code=code)
    for name, text in (("name", batch.batch), ("strain", batch.strain)):
        yield source.point(name, str, "" if batch.ended else text or "")


def _growth(source: Source, growth: Growth) -> Iterator[Point]:
    yield source.point("phase", str, growth.phase)
    yield source.point("rate", float, growth.rate, "growth_rate", unit="1/h")
    for name in ("doubling_time", "time_to_target", "time_to_plateau"):
        yield source.point(name, float, getattr(growth, name), unit="h")


def _loop(source: Source, loop: Loop) -> Iterator[Point]:
    code = get_args(Mode).index(loop.mode)
    yield source.point("mode", str, loop.mode, "control_mode_code", code=code)
    yield source.point("working", bool, loop.working, "control_working")
    yield source.point("reason", str, loop.reason or "")


def _health(source: Source, health: Health) -> Iterator[Point]:
    yield source.point("version", str, health.version)
    yield source.point("clock_ok", bool, health.clock_ok, "node_clock_ok")
    for name, (unit, series) in HEALTH.items():
        yield source.point(name, float, getattr(health, name), series, unit=unit)
    free = health.disk_free_mb * MEGABYTE
    yield source.point("disk_free", float, free, "node_disk_free_bytes", unit="B")
    for each in health.instruments:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{each.vessel}-{each.instrument}")[:LONGEST_PART]
        labelled = source.below("instruments", name, vessel=each.vessel, instrument=each.instrument)
        status = each.status
        yield labelled.point("", str, status.value, "instrument_status_code", code=CODE[status])
