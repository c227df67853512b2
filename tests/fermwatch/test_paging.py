from datetime import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fermwatch.contract.messages import Alarm, AlarmState, timestamp
from fermwatch.notify.deliveries import Deliveries
from fermwatch.notify.destinations import Destination
from fermwatch.notify.page import Page, PagingRecord
from fermwatch.notify.paging import Pager
from fermwatch.notify.routing import Listing, recipients
from fermwatch.notify.settings import NotifySettings

SUBJECT = "n1/fv1/alarm/temperature_high"


def pager(memory=None, now=0, escalate_after=None):
    made = Pager(
        memory or PagingRecord(),
        repeat=600,
        grace=60,
        outage="high",
        now=now,
        escalate_after=escalate_after,
    )
    made.outages.connected(now)
    return made


def tell(pager, state, t, priority="high", now=None):
    alarm = Alarm(
        ts=timestamp(t),
        alarm="temperature_high",
        state=AlarmState(state),
        state_code=0,
        active=state in ("UNACK", "ACKED"),
        priority=priority,
        message="7 °C",
        action="Check the chiller",
    )
    return titles(pager.alarm(SUBJECT, alarm, t if now is None else now))


def titles(pages):
    return [page.title for page in pages]


def test_a_high_alarm_repeats_until_it_is_acknowledged():
    p = pager()
    assert tell(p, "UNACK", 0) == ["[high] n1 fv1: temperature_high"]
    assert [t for t in range(1900) if p.due(t)] == [600, 1200, 1800]
    assert tell(p, "ACKED", 1900) == []
    assert p.due(9000) == []


def test_a_medium_alarm_pages_once_and_again_if_its_priority_rises():
    p = pager()
    assert tell(p, "UNACK", 0, "medium")
    assert not tell(p, "UNACK", 0, "medium", now=5)
    assert not tell(p, "UNACK", 0, "low", now=6)
    assert p.due(9000) == []
    assert tell(p, "UNACK", 0, "high", now=9001)


def test_chatter_pages_once_a_repeat_and_the_last_return_is_not_lost():
    p = pager()
    pages = [tell(p, ("UNACK", "RTNUN")[t % 2], t, "medium") for t in range(101)]
    assert sum(pages, []) == pages[0] != []  # noqa: RUF017
    assert [t for t in range(101, 2000) if p.due(t)] == [600]


def test_an_alarm_that_came_and_went_unseen_is_paged_once_each_time():
    over, memory = ["[high, over] n1 fv1: temperature_high"], PagingRecord()
    assert tell(pager(memory, escalate_after=1), "RTNUN", 0) == over
    p = pager(memory, 100, escalate_after=1)
    assert tell(p, "RTNUN", 0, now=100) == p.due(9000) == []
    assert tell(p, "RTNUN", 9001) == over
    assert tell(p, "UNACK", 9002) == ["[high] n1 fv1: temperature_high"]
    assert tell(p, "RTNUN", 9003) == []
    assert tell(p, "RTNUN", 9004) == over


def test_an_alarm_that_grew_worse_unseen_is_paged_though_it_is_over():
    p = pager()
    tell(p, "UNACK", 0, "medium")
    assert tell(p, "RTNUN", 100, "high") == ["[high, over] n1 fv1: temperature_high"]


@pytest.mark.parametrize("acknowledged", [False, True])
def test_what_came_and_went_in_quiet_hours_is_told_in_the_morning(acknowledged):
    p = pager()
    p.schedule.quiet = True
    assert tell(p, "UNACK", 0, "medium") == tell(p, "RTNUN", 60, "medium") == p.due(61) == []
    if acknowledged:
        tell(p, "NORM", 100)
    p.schedule.quiet = False
    assert len(p.due(9000) + p.due(9001)) == (not acknowledged)


def test_a_restart_pages_only_what_is_new_and_goes_on_repeating():
    memory = PagingRecord()
    tell(pager(memory), "UNACK", 0)
    again = pager(memory, 100)
    assert tell(again, "UNACK", 0, now=100) == []
    assert titles(again.due(700)) == ["[high, again] n1 fv1: temperature_high"]
    assert tell(pager(memory, 800), "UNACK", 750, now=800)


def test_a_node_that_stays_away_pages_until_it_is_acknowledged_and_when_it_is_back():
    memory = PagingRecord()
    p = pager(memory)
    p.outages.status("n1", False, 0)
    p.outages.alive("n1", 59)
    assert p.due(61) == []
    p.outages.status("n1", False, 100)
    assert (p.due(159), titles(p.due(160)), p.due(759)) == ([], ["[high] n1 is offline"], [])
    assert titles(p.due(760)) == ["[high, again] n1 is offline"]
    p.outages.acknowledge("n1")
    assert p.due(9000) == []
    p = pager(memory, 9000)
    p.outages.status("n1", False, 9000)
    assert p.due(9100) == []
    p.outages.alive("n1", 9200)
    assert titles(p.due(9200)) == ["n1 is back"]
    p.outages.status("n1", False, 9300)
    assert [t for t in range(9300, 10_000) if p.due(t)] == [9360, 9960]


def test_a_silent_node_is_offline_whatever_the_broker_retains():
    p = pager()
    p.outages.status("n1", True, 0)
    assert titles(p.due(300)) == ["[high] n1 is offline"]
    p.outages.connected(400)
    p.outages.status("n1", True, 400)
    assert p.due(401) == []
    assert titles(p.due(9000)) == ["[high, again] n1 is offline"]


def test_a_node_that_the_broker_forgot_is_missed_unless_it_was_retired():
    p = pager(PagingRecord(nodes={"n1", "n2"}))
    p.outages.forget("n2")
    assert titles(p.due(300)) == ["[high] n1 is offline"]


def test_a_lost_broker_is_one_page_and_not_one_for_each_node():
    p = pager()
    p.outages.alive("n1", 0)
    for t in (10, 30, 69):
        p.outages.disconnected("refused", t)
    assert titles(p.due(70) + p.due(669)) == ["[high] The broker cannot be reached"]
    assert titles(p.due(670)) == ["[high, again] The broker cannot be reached"]
    p.outages.connected(9000)
    assert titles(p.due(9000)) == ["The broker is back"]


def test_acknowledging_a_dead_node_also_ends_the_repeats_of_its_alarms():
    p = pager()
    tell(p, "UNACK", 0)
    p.outages.status("n1", False, 0)
    assert len(p.due(60) + p.due(700)) == 3
    p.outages.acknowledge("n1")
    assert p.due(9000) == []
    p.outages.alive("n1", 9000)
    assert titles(p.due(9000) + p.due(9001)) == [
        "n1 is back",
        "[high, again] n1 fv1: temperature_high",
    ]


def test_refused_messages_page_and_a_moment_without_any_is_not_the_end():
    p = pager()
    p.outages.blocked("n1", "Refused.", 0)
    assert titles(p.due(10)) == ["[high] Alarms of n1 may not reach you"]
    p.outages.blocked("n1", None, 300)
    assert p.due(301) == []
    p.outages.blocked("n1", "Refused.", 302)
    assert p.due(500) == []
    p.outages.blocked("n1", None, 501)
    assert titles(p.due(561)) == ["Alarms of n1 reach you again"]


def test_what_nobody_acknowledges_escalates_on_time_even_across_a_restart():
    record = PagingRecord()
    tell(pager(record, escalate_after=900), "UNACK", 0, "medium")
    p = pager(record, 800, escalate_after=900)
    assert not tell(p, "UNACK", 0, "medium", now=800)
    pages = [(t, page) for t in range(800, 4000) for page in p.due(t)]
    assert [(t, page.escalated) for t, page in pages] == [(900, True)]
    assert "Nobody has acknowledged this in 15 min" in pages[0][1].body
    tell(p, "NORM", 4000)
    tell(p, "UNACK", 4001)
    assert [page.escalated for page in p.due(4601) + p.due(4901)] == [False, True]


def test_quiet_hours_hold_back_all_but_high_alarms_and_lose_none():
    p = pager()
    p.schedule.quiet = True
    assert tell(p, "UNACK", 0, "medium") == p.due(9000) == []
    p.schedule.quiet = False
    assert titles(p.due(9001)) == ["[medium] n1 fv1: temperature_high"]
    p.schedule.quiet = True
    assert tell(p, "UNACK", 9002, "high")


@pytest.mark.parametrize(
    ("hours", "quiet"), [("22:00-06:00", [*range(6), 22, 23]), ("1:00 - 3:30", [1, 2, 3])]
)
def test_which_hours_are_quiet(hours, quiet):
    settings = NotifySettings(high=("url",), quiet_hours=hours)
    assert [hour for hour in range(24) if settings.is_quiet(time(hour))] == quiet


@pytest.mark.parametrize(
    ("vessels", "priority", "escalated", "expected"),
    [
        (["n1/brink2"], "low", False, ["cellar"]),
        (["n2/fv1"], "high", False, ["lab"]),
        (["n2/fv1"], "medium", False, []),
        (["n2/fv1"], "high", True, ["lab", "boss"]),
        (["n1/fv1"], "high", False, ["cellar", "lab"]),  # on no route
        (["n2/fv1", "n2/brink1"], "high", False, ["cellar", "lab"]),  # their node is offline
        ([], "high", False, ["cellar", "lab"]),  # the broker is lost
    ],
)
def test_routes(vessels, priority, escalated, expected):
    listings = {
        "cellar": [Listing("low", ("brink*",))],
        "lab": [Listing("high", ("n2/fv1",))],
        "boss": [Listing("high", escalation=True)],
    }
    page = Page("s", priority, "", "", escalated=escalated, vessels=tuple(vessels))
    assert recipients(page, listings) == expected


@given(st.lists(st.tuples(st.sampled_from(AlarmState), st.booleans()), min_size=1))
def test_whatever_came_before_a_standing_alarm_is_paged_exactly_once(steps):
    memory = PagingRecord()
    p = pager(memory)
    for t, (state, restart) in enumerate(steps):
        pages = tell(p, state, t, "medium")
        if restart:
            p = pager(memory, t)
            pages += tell(p, state, t, "medium")
    pages += p.due(1000) + p.due(2000)
    unseen = state == "RTNUN" and [before for before, _ in steps[-2:-1]] != ["UNACK"]
    assert len(pages) == (state == "UNACK" or unseen)


def test_good_news_that_still_waits_is_dropped_once_it_is_untrue():
    listings = {"first": Listing("high"), "boss": Listing("high", escalation=True)}
    deliveries = Deliveries(
        [Destination(key, key, [own], None) for key, own in listings.items()], {}
    )
    deliveries.add(Page("n1", "high", "n1 is back", "", good_news=True, escalated=True))
    assert titles(deliveries.waiting["boss"].values()) == ["n1 is back"]
    deliveries.add(Page("n1", "high", "n1 is offline", ""))
    assert titles(deliveries.waiting["first"].values()) == ["n1 is offline"]
    assert not deliveries.waiting["boss"]
