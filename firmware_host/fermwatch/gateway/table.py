"""The present points of a fleet. It decides which of them hold, and does no I/O."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator

from msgspec.structs import replace

from fermwatch.client.fleet import Fleet
from fermwatch.client.node import NodeView
from fermwatch.client.place import Place
from fermwatch.contract.messages import Growth, Reading, Verdict, epoch_seconds
from fermwatch.gateway.describing import PART, Source, alarm_counts, describe, source_of
from fermwatch.gateway.point import OWN, Point, Quality

MOST_POINTS = 250_000  # ten times those of 50 nodes with 1,000 values and their alarms
VALUES = (Reading, Growth)  # the messages that change no other topic's points
SUMMARY = ""  # in place of a topic, for the points that sum up a node

log = logging.getLogger(__name__)


class PointTable:
    def __init__(self, fleet: Fleet, tell: Callable[[list[Point]], None]) -> None:
        """`tell` gets the points that have changed. A point that is gone comes one last time."""
        self.points: dict[str, Point] = {}
        self._fleet, self._tell = fleet, tell
        self._paths: dict[str, dict[str, list[str]]] = {}  # by node and topic
        self._outlines: dict[str, object] = {}  # each node's, when it was last described
        self._touched: set[str] = set()  # nodes that need a sweep
        self._described: dict[tuple[str, str], object] = {}  # `_all_but_numbers`, by node and topic
        self._full = False

    def of_node(self, name: str) -> list[Point]:
        return [self.points[path] for paths in self._paths.get(name, {}).values() for path in paths]

    def heard(self, name: str, topic: str, now: float) -> bool:
        """Passes a value on at once. False for any other topic, which needs a `sweep`."""
        vessel, _, leaf = topic.partition("/")
        place = self._fleet.vessel(name, vessel)
        message = place.latest.get(leaf) if place else None
        if not (place and topic in self._paths.get(name, ()) and isinstance(message, VALUES)):
            self._touched.add(name)
            return False
        if isinstance(message, Reading) and _quality(place, leaf, now, ()) is Quality.NORMAL:
            rest = _all_but_numbers(message)
            if rest == self._described.get((name, topic)):
                changed = self._put_numbers(name, topic, message, _time(place, leaf, now))
            else:
                changed = self._put(name, topic, _points(place, leaf, now, ()))
                self._described[name, topic] = rest
        else:
            changed = self._put(name, topic, _points(place, leaf, now, ()))
        self._pass_on(changed)
        return True

    def sweep(self, now: float, connected: bool) -> None:
        """Describes anew each node that has sent something, or of which something has expired."""
        own = Source(OWN, {}).point("connected", bool, connected, "gateway_connected")
        changed = self._put(OWN, SUMMARY, [own])
        for name in self._outlines.keys() - self._fleet.nodes.keys():
            del self._outlines[name]
            changed += self._put_node(name, {})
        for name, node in self._fleet.nodes.items():
            outline = _outline(node, now)
            if name in self._touched or outline != self._outlines.get(name):
                self._outlines[name] = outline
                changed += self._put_node(name, dict(_topics(node, now)))
        self._touched.clear()
        self._pass_on(changed)

    def _pass_on(self, changed: list[Point]) -> None:
        if changed:
            self._tell(changed)

    def _put_node(self, name: str, topics: dict[str, list[Point]]) -> list[Point]:
        gone: dict[str, list[Point]] = {t: [] for t in self._paths.get(name, ()) if t not in topics}
        return [p for t, points in (gone | topics).items() for p in self._put(name, t, points)]

    def _put(self, name: str, topic: str, points: list[Point]) -> list[Point]:
        """Replaces the points of one topic, and gives those that changed."""
        changed, kept = [], dict[str, None]()
        self._described.pop((name, topic), None)
        for point in points:
            old = self.points.get(point.path)
            if old is None and self._is_full():
                continue
            if old is None or _differs(old, point):
                self.points[point.path] = old = point
                changed.append(point)
            kept[old.path] = None
        topics = self._paths.setdefault(name, {})
        for path in topics.get(topic, ()):
            if path not in kept:
                changed.append(replace(self.points.pop(path), value=None, quality=Quality.GONE))
        if kept:
            topics[topic] = list(kept)
        else:
            topics.pop(topic, None)
        return changed

    def _put_numbers(
        self, name: str, topic: str, reading: Reading, time: float | None
    ) -> list[Point]:
        """As `_put`, for the usual reading, of which only the numbers and the time are new."""
        changed = []
        for path in self._paths[name][topic]:
            if (old := self.points[path]).sampled:  # its series is "value", "lower" or "upper"
                value = None if old.value is None else getattr(reading, old.series)
                if (value, time) != (old.value, old.time):
                    self.points[path] = point = replace(old, value=value, time=time)
                    changed.append(point)
        return changed

    def _is_full(self) -> bool:
        was_full, self._full = self._full, len(self.points) >= MOST_POINTS
        if self._full and not was_full:
            log.error("A gateway serves at most %d points. Further ones are left out", MOST_POINTS)
        return self._full


def _all_but_numbers(reading: Reading) -> object:
    """What else of a reading decides its points."""
    lacks = reading.value is None, reading.lower is None, reading.upper is None
    labels = reading.unit, reading.batch, reading.clock_ok, reading.simulated
    return reading.status, reading.reason, lacks, labels


def _differs(old: Point, new: Point) -> bool:
    return old != new and (new.sampled or replace(old, time=new.time) != new)


def _contact(node: NodeView, now: float) -> Quality:
    if not node.in_contact:
        return Quality.NO_BROKER
    return Quality.NORMAL if node.online and not node.silent(now) else Quality.OFFLINE


def _outline(node: NodeView, now: float) -> object:
    """All that can change a node's points with no message from it, or with a reading alone."""
    expired = [
        (place.name, leaf)
        for place in node.vessels.values()
        for leaf, deadline in place.expires.items()
        if now > deadline
    ]
    return _contact(node, now), node.changes, expired


def _topics(node: NodeView, now: float) -> Iterator[tuple[str, list[Point]]]:
    missing = {*node.missing(), *node.unreadable}
    vessels = [place for name, place in node.vessels.items() if PART.fullmatch(name)]
    for place in (node.own, *vessels):
        expected = []
        if place.name:
            readings = [f"reading/{about.quantity}" for about in place.quantities]
            expected = [*readings, *place.needed()]
        for leaf in dict.fromkeys([*expected, *place.latest]):
            yield place.topic(leaf), _points(place, leaf, now, missing)
    yield SUMMARY, list(_summary(node, vessels, now, missing))


def _points(place: Place, leaf: str, now: float, missing: Collection[str]) -> list[Point]:
    message = place.latest.get(leaf)
    source = source_of(place.node.name, place.name)._replace(
        quality=_quality(place, leaf, now, missing), time=_time(place, leaf, now)
    )
    about, info = None, place.info
    if info and leaf.startswith("reading/"):
        quantity = leaf.removeprefix("reading/")
        about = next((each for each in info.quantities if each.quantity == quantity), None)
    return describe(source, leaf, message, about)


def _quality(place: Place, leaf: str, now: float, missing: Collection[str]) -> Quality:
    """NORMAL if we can hear the node, and the message still holds."""
    message = place.latest.get(leaf)
    if (contact := _contact(place.node, now)) is not Quality.NORMAL:
        return contact
    if message is None:
        return Quality.WAITING
    if isinstance(message, Growth):
        leaf = f"reading/{message.quantity}"
    elif not isinstance(message, Reading):
        if "health" in missing or place.topic(leaf) in missing:
            return Quality.WAITING
        if not isinstance(message, Verdict):
            return Quality.NORMAL
    return Quality.NORMAL if place.current(leaf, now) else Quality.STALE


def _time(place: Place, leaf: str, now: float) -> float | None:
    """A value keeps its own time, unless the rule for "stale" has dated it by its arrival."""
    message, expires = place.latest.get(leaf), place.expires.get(leaf)
    if message is None:
        return None
    sent = epoch_seconds(message.ts)
    if expires is not None and isinstance(message, Reading | Verdict):
        sent += expires - epoch_seconds(message.valid_until)
    return max(0.0, min(sent, now))


def _summary(
    node: NodeView, vessels: list[Place], now: float, missing: Collection[str]
) -> Iterator[Point]:
    contact = _contact(node, now)

    def source(vessel: str | None, lacking: Iterable[str]) -> Source:
        whole = contact is not Quality.NORMAL or not any(lacking)
        return source_of(node.name, vessel)._replace(quality=contact if whole else Quality.WAITING)

    online = contact is Quality.NORMAL
    yield source_of(node.name, None).point("health/online", bool, online, "node_online")
    yield from alarm_counts(source(None, missing), [node.own, *vessels], "node")
    for place in vessels:
        lacking = (t for t in missing if t == "health" or t.startswith(f"{place.name}/"))
        vessel = source(place.name, lacking)
        yield from alarm_counts(vessel, [place], "vessel")
        simulated = any(message.simulated for message in place.latest.values())
        yield vessel.point("health/simulated", bool, simulated)
