"""The table of points, against a model of its own: good news must be earned."""

import math
import struct

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from fermwatch.client.fleet import Fleet
from fermwatch.client.node import NodeView
from fermwatch.contract.messages import Loop, Verdict, timestamp
from fermwatch.gateway import table as table_module
from fermwatch.gateway.opcua.tree import data_value
from fermwatch.gateway.point import Quality
from fermwatch.gateway.prometheus import Snapshot
from fermwatch.gateway.registers import RegisterMap
from fermwatch.gateway.settings import ModbusSettings
from fermwatch.gateway.sparkplug.payload import encode, metric
from fermwatch.gateway.table import PointTable
from rig.fleet import alarm, health, reading, vessel_messages

START = 2e9


class Site:
    """One node, heard with no broker. `told` is what a protocol has been told of each point."""

    def __init__(self):
        self.now, self.node, self.fleet, self.told = START, NodeView("n"), Fleet(), {}
        self.fleet.file(self.node)
        self.table = PointTable(self.fleet, lambda ps: self.told.update({p.path: p for p in ps}))
        self.node.take_status(True, True, self.now)
        self.hear(*(m for m in vessel_messages("v") if "reading" not in m.topic), health("v"))

    def hear(self, *messages):
        for message in messages:
            self.node.take(message.topic, msgspec.json.encode(message), self.now)
            if not self.table.heard("n", message.topic, self.now):
                self.sweep()

    def sweep(self):
        self.table.sweep(self.now, True)

    def value(self, path):
        return self.told[f"n/{path}"].value

    def words(self, path, **options):
        settings = ModbusSettings(registers={0: f"n/{path}"}, **options)
        return RegisterMap(settings, self.table.points).read(0, 4, self.now)


STATUSES = ("NORMAL", "FAILURE", "CHECK_FUNCTION", "OFF_SPEC", "MAINTENANCE_REQUIRED")
STEPS = st.one_of(
    st.tuples(st.just("read"), st.none() | st.integers(-9, 9), st.sampled_from(STATUSES)),
    st.tuples(st.just("wait"), st.sampled_from([1, 6, 11])),
    st.tuples(st.sampled_from(["dies", "returns", "broker lost"])),
)


@given(st.lists(STEPS, max_size=25))
def test_every_protocol_has_a_number_only_while_it_holds(steps):
    site, online, last, read_at = Site(), True, None, -math.inf
    for step, *args in steps:
        if step == "read":
            value, status = args
            site.hear(reading("ph", value, site.now, lasts=10, vessel="v", status=status))
            last, read_at = None if status in ("FAILURE", "CHECK_FUNCTION") else value, site.now
        elif step == "wait":
            site.now += args[0]
        elif step == "broker lost":
            site.node.lose_contact()
            online = False
        else:
            site.node.in_contact, online = True, step == "returns"
            site.node.take_status(online, True, site.now)
        if step != "read":
            site.sweep()
        expected = last if online and site.now <= read_at + 10 else None
        point = site.told["n/v/ph"]

        assert point.value == data_value(point).Value.Value == expected
        assert data_value(point).StatusCode.is_bad() == (expected is None)
        high, low, code, _ = site.words("v/ph")
        (number,) = struct.unpack(">f", struct.pack(">HH", high, low))
        assert (math.isnan(number) and code != 0) if expected is None else number == expected
        families = Snapshot(site.told.values(), site.now).collect()
        shown = [s.value for f in families for s in f.samples if s.name == "fermwatch_value"]
        assert shown == ([] if expected is None else [expected])
        sent = metric(point, site.now)
        assert sent["double_value"] == expected
        assert expected is not None or sent["properties"]["values"][0]["int_value"] != 192


READINGS = st.fixed_dictionaries(
    {"value": st.integers(0, 2)},
    optional={
        "lower": st.integers(0, 2),
        "upper": st.integers(0, 2),
        "status": st.sampled_from(STATUSES),
        "reason": st.just("why"),
        "unit": st.just("K"),
        "batch": st.just("B1"),
        "clock_ok": st.just(False),
        "simulated": st.booleans(),
    },
)
CHANGES = (
    st.sampled_from([{}, {"value": 7}, {"value": None}, {"lower": 5}, {"upper": 6}]) | READINGS
)


@given(READINGS, st.lists(st.tuples(CHANGES, st.sampled_from([0, 1, 11])), max_size=12))
def test_a_table_that_has_followed_the_readings_is_as_one_made_from_the_last(fields, steps):
    site = Site()
    for change, wait in steps:
        site.now += wait
        site.sweep()
        fields = fields | change
        site.hear(reading("ph", at=site.now, lasts=10, vessel="v", **fields))
        (fresh := PointTable(site.fleet, list)).sweep(site.now, True)
        for path, point in fresh.points.items():
            if path.startswith("n/v/ph"):
                told = site.told[path]
                assert point == (told if told.sampled else replace(told, time=point.time))


def test_a_verdict_lasts_no_longer_than_its_readings():
    site = Site()
    times = {"ts": timestamp(START), "valid_until": timestamp(START + 200), "vessel": "v"}
    site.hear(reading("ph", 4, START, lasts=10, vessel="v"))
    site.hear(Verdict(verdict="fit", verdict_code=0, reasons="", **times))
    assert (site.value("v/verdict"), site.words("v/verdict")) == ("fit", [0, 0, 0, 0])
    site.now += 11
    site.sweep()
    assert (site.value("v/verdict"), site.words("v/verdict")[:3]) == (None, [0x7FC0, 0, 1])


def test_no_alarm_is_normal_until_the_node_has_repeated_it():
    site = Site()
    assert site.value("v/alarm/ph_low") is False
    assert site.value("health/alarms_standing") == 0
    site.hear(health("v", epoch="restarted"))
    assert site.value("v/alarm/ph_low") is site.value("health/alarms_standing") is None
    site.hear(alarm("ph_low", "UNACK", vessel="v", epoch="restarted"))
    assert site.value("v/alarm/ph_low") is True
    assert site.value("v/alarm/ph_high") is site.value("v/health/alarms_standing") is None


def test_a_silent_node_is_offline_whatever_the_broker_retains():
    site = Site()
    site.hear(reading("ph", 4, START, lasts=9999, vessel="v"))
    site.now += 301
    site.sweep()
    assert (site.value("health/online"), site.value("v/ph")) == (False, None)
    assert site.value("v/ph/reason") == "The node is offline"
    assert site.words("v/ph")[2:] == [1, 301]


def test_what_leaves_goes_bad():
    site = Site()
    site.hear(reading("ph", 4, START, vessel="v", lower=3, upper=5))
    site.hear(reading("ph", 4, START, vessel="v"))
    assert site.told["n/v/ph/lower"].quality is Quality.GONE
    del site.fleet.nodes["n"]
    site.sweep()
    assert list(site.table.points) == ["_gateway/connected"]
    assert site.value("v/ph") is site.value("health/online") is None


def test_a_loops_mode():
    site = Site()
    unset = dict.fromkeys(set(Loop.__struct_fields__) - set(Verdict.__struct_fields__))
    fields = unset | {"quantity": "ph", "mode": "manual", "mode_code": 2, "working": True}
    site.hear(Loop(ts=timestamp(START), vessel="v", **fields))
    assert site.value("v/control/ph/mode") == "manual"
    assert site.words("v/control/ph/mode") == [0x4000, 0, 0, 0]  # 2.0
    assert site.words("v/control/ph/mode", word_order="CDAB") == [0, 0x4000, 0, 0]


def test_a_clock_that_is_not_set_dates_a_value_by_its_arrival():
    site = Site()
    site.hear(reading("ph", 4, 1000, lasts=10, vessel="v", clock_ok=False))
    assert (site.value("v/ph"), site.told["n/v/ph"].time) == (4, START)


@pytest.mark.parametrize(
    "odd",
    [
        reading("verdict", 1, START, vessel="v"),
        reading("a.b", 1, START, vessel="v"),
        reading("ph", 1, START, vessel="v.ph"),
        reading("ph", 1e300, START, vessel="v", reason="x" * 10**6),
        replace(alarm("ph_low", vessel="v"), ts="0001-01-02T00:00:00Z"),
        replace(alarm("ph_low", vessel="v"), ts="9999-01-01T00:00:00Z"),
        replace(health("v"), backlog=10**30),
    ],
    ids=lambda message: message.topic,
)
def test_odd_messages_harm_nothing(odd):
    site = Site()
    site.hear(odd)
    points = list(site.table.points.values())
    assert "n/v/verdict" not in site.told and not any("." in point.path for point in points)
    assert len(encode([metric(point, START) for point in points], START, 0)) < 20_000
    assert all(data_value(point).SourceTimestamp.year >= 1970 for point in points)
    assert site.words("v/ph")[:3] == [0x7FC0, 0, 1]


def test_the_table_has_a_limit(monkeypatch, caplog):
    monkeypatch.setattr(table_module, "MOST_POINTS", 20)
    assert len(Site().table.points) == 20
    assert caplog.text.count("at most 20 points") == 1
