"""What the pages say of a given state of the fleet."""

import asyncio
import re
import time
from functools import partial
from html.parser import HTMLParser
from itertools import pairwise
from unittest.mock import AsyncMock

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from fermwatch.client.fleet import Fleet
from fermwatch.client.node import NodeView
from fermwatch.contract.messages import (
    Batch,
    Bias,
    Event,
    Forecast,
    Growth,
    ProfileStep,
    Verdict,
    timestamp,
)
from fermwatch.contract.queries import TrendResult
from fermwatch.dashboard.answers import answers
from fermwatch.dashboard.cards import overview_cards, value_tile
from fermwatch.dashboard.forms import FORMS
from fermwatch.dashboard.forms.form import Target, read_number
from fermwatch.dashboard.nodes import node_cards
from fermwatch.dashboard.plain import plain
from fermwatch.dashboard.tree import el, markup
from fermwatch.dashboard.trends import Trends
from fermwatch.dashboard.wording import number
from fermwatch.report.chart import trend_chart
from fermwatch.report.trends import held
from fermwatch.scale import Scale
from fermwatch.spelling import printable
from fermwatch_device.errors import InputError
from fermwatch_device.status import Status
from rig.fleet import alarm, health, reading, vessel_messages

NOW = time.time()
TS = timestamp(NOW)


def node_with(*messages, name="n1", online=True):
    node = NodeView(name)
    node.take_status(online, False, NOW)
    for message in (*vessel_messages("v"), *messages):
        message.vessel = "v"
        node.take(message.topic, msgspec.json.encode(message), NOW)
    node.take("health", msgspec.json.encode(health("v")), NOW)
    return node


def text(*trees):
    return " ".join(t if isinstance(t, str) else text(*t[2]) for t in trees)


def said(*messages, after=0):
    return text(*answers(node_with(*messages).vessels["v"], NOW + after).values())


def test_the_worst_comes_first():
    nodes = [
        node_with(name="a-quiet"),
        node_with(alarm(state="SHLVD", priority="high"), name="b-shelved"),
        node_with(alarm(state="UNACK", priority="low"), name="low"),
        node_with(reading(lasts=-1), name="stale"),
        node_with(alarm(state="ACKED"), name="acked"),
        node_with(alarm(state="UNACK"), name="new"),
        node_with(name="offline", online=False),
        node_with(alarm(state="UNACK", priority="high"), name="high"),
    ]
    fleet = Fleet()
    fleet.nodes = {node.name: node for node in nodes}
    order = [key.split("/")[0] for key in overview_cards(fleet, NOW)[0]]
    assert order == ["high", "offline", "new", "acked", "stale", "low", "a-quiet", "b-shelved"]


@pytest.mark.parametrize("clock_error", [0, 86400])
def test_a_value_goes_stale_even_if_the_nodes_clock_is_ahead(clock_error):
    latest = reading(at=NOW + clock_error, lasts=15)
    vessel = node_with(latest).vessels["v"]
    assert "Stale" not in text(value_tile(vessel, latest, NOW + 14))
    assert "Stale Was 3.00 °C" in text(value_tile(vessel, latest, NOW + 16))


def test_back_fill_never_poses_as_live():
    node = node_with(reading(value=3.0))
    node.take("v/backfill/reading/temperature", msgspec.json.encode(reading(value=9.0)), NOW)
    assert {r.value for r in node.vessels["v"].readings} == {3.0}


def test_an_unreadable_message_is_trouble_and_not_silence():
    fleet = Fleet()
    fleet.nodes["n1"] = node_with()
    fleet.nodes["n1"].take("v/alarm/temperature_high", b'{"state": "NEWER"}', NOW)
    assert "Cannot read v/alarm/temperature_high" in overview_cards(fleet, NOW)[1][0].text


@given(st.sampled_from(["v/reading/ph", "v/batch", "v/info", "health", "alarm/x", ""]), st.binary())
def test_no_payload_breaks_the_overview(topic, payload):
    fleet = Fleet()
    fleet.nodes["n1"] = node_with()
    fleet.nodes["n1"].take(topic, payload, NOW)
    assert "n1/v" in overview_cards(fleet, NOW)[0]


def test_the_harvest_forecast_counts_down_and_goes_stale():
    times = {"time_to_target": 4, "time_to_target_lower": 3, "time_to_target_upper": 6}
    growth = Growth(ts=TS, batch="B1", quantity="od600", target=1.6, phase="growth", **times)
    assert "OD600 1.6 in about 3.5 h" in said(growth, after=1800)
    assert "Between 2.5 h and 5.5 h" in said(growth, after=1800)
    assert "Unknown" in said(growth, after=7200)
    assert "No forecast" in said(replace(growth, batch="B0"))


def test_a_stale_verdict_never_says_fit():
    until = timestamp(NOW + 600)
    fit = Verdict(ts=TS, verdict="fit", verdict_code=0, reasons="Cold; Young", valid_until=until)
    forecast = Forecast(ts=TS, quantity="dead_cells", limit=5, hours_left=9, message="5 % in 9 h")
    assert "Fit to pitch Cold Young Dead cells: 5 % in 9 h" in said(fit, forecast)
    assert "Fit" not in said(fit, forecast, after=601)


def test_a_correction_is_offered_for_a_significant_bias():
    info = vessel_messages("v")[0]
    info.quantities[2].predicted = True
    figures = {"samples": 10, "bias": 0.2, "sep": 0.03, "correction": -0.2, "offset": 0}
    bias = Bias(ts=TS, quantity="od600", significant=True, message="Reads high", **figures)
    assert "Not yet checked" in said(info)
    assert "Biased against the lab Reads high" in said(info, bias)
    assert "Correct by −0.200" in said(info, bias)


def drawn(mean, most, role="value"):
    """The corners of each path, in percent of the plot from its top left, over 4 seconds."""
    about = replace(vessel_messages("v")[0].quantities[0], role=role)
    trend = TrendResult([0, 1, 2, 3, 4], mean, mean, most, [None] * 5, [None] * 5)
    svg = trend_chart(about, trend, (0, 4), None, Scale())
    return {
        name: [(float(x), float(y)) for x, y in re.findall(r"([\d.]+),([\d.]+)", path)]
        for name, path in re.findall(r'<path class="(\w+)" d="(.*?)"', svg)
    }


@pytest.mark.parametrize(("top", "texts"), [(5, ["high 4", "low 3"]), (60, ["low 3, high 4"])])
def test_the_names_of_limits_do_not_overprint(top, texts):
    about = vessel_messages("v")[0].quantities[0]
    about = replace(about, low_low=None, low=3, high=4, high_high=None)
    trend = TrendResult([0, 1], [2, top], [2, top], [2, top], [None] * 2, [None] * 2)
    assert (
        re.findall(r">((?:low|high).*?)<", trend_chart(about, trend, (0, 1), None, Scale()))
        == texts
    )


def test_a_spike_and_a_lone_value_are_drawn():
    paths = drawn([3, 3.1, None, 7, None], [3, 30, None, 7, None])
    (spike_x, top), bottom = min(paths["extremes"], key=lambda p: p[1]), paths["mean"][0][1]
    assert (spike_x, top < 10, bottom > 90) == (25, True, True)
    assert paths["lone"] == [(75, pytest.approx(bottom + (top - bottom) * 4 / 27, abs=0.1))]


@pytest.mark.parametrize(
    ("role", "ramps"), [("value", True), ("output", False), ("set_point", False)]
)
def test_an_output_or_a_set_point_holds_until_it_changes(role, ramps):
    line = drawn([0, 100, 100, 0, 0], [0, 100, 100, 0, 0], role)["mean"]
    assert any(a[0] != b[0] and a[1] != b[1] for a, b in pairwise(line)) == ramps
    assert min(x for x, y in line if y < 50) == 25


def test_a_set_point_holds_through_short_pauses_and_to_both_ends_but_no_longer():
    about = replace(vessel_messages("v")[0].quantities[0], role="set_point", valid_s=100)
    # Nulls halfway mark pauses of 60 and 200 s. The one at 305 is a reading with no value.
    times = [-90, -20, 10, 40, 140, 240, 300, 305, 330]
    means = [1, 2, None, 3, None, 4, 5, None, 6]
    trend = TrendResult(times, *[means] * 5)
    shown = held(trend, about, (15, 1000))
    assert shown.t == [-20, 40, 140, 240, 300, 305, 330, 430]
    assert shown.mean == [2, 3, None, 4, 5, None, 6, 6]
    assert held(trend, about, (15, 400)).t[-1] == 400


def test_a_value_that_is_not_due_yet_is_neither_a_failure_nor_good_news():
    waiting = reading(value=None, status=Status.FAILURE, reason="No ph: nothing read yet")
    fleet = Fleet()
    fleet.file(node_with(waiting))
    cards, troubles = overview_cards(fleet, NOW)
    assert [trouble.text for trouble in troubles] == ["Not known yet"]
    assert "Failure" not in text(*cards.values())


@given(st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1) | st.just('"><i a="'))
def test_text_stays_text_in_content_and_attributes(typed):
    seen, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: seen.append((tag, dict(attributes)))
    parser.handle_data = seen.append
    parser.feed(markup(el("p", typed, key=typed)))
    assert seen == [("p", {"data-key": typed}), typed]


@pytest.mark.parametrize(
    ("typed", "value"), [("1.42", 1.42), ("1,42", 1.42), ("0,125", 0.125), ("−2", -2), ("2e8", 2e8)]
)
def test_numbers_as_people_type_them(typed, value):
    assert read_number(typed) == value


@pytest.mark.parametrize("typed", ["1,250", "1.250,5", "nan", "1e999", "12 %"])
def test_a_doubtful_number_is_refused(typed):
    with pytest.raises(InputError):
        read_number(typed)


@given(st.floats(allow_nan=False, min_value=-1e300, max_value=1e300))
def test_a_number_keeps_three_digits(value):
    assert float(number(value)) == pytest.approx(value, rel=5.1e-3, abs=1e-300)


def test_do_not_pitch_sorts_above_an_acknowledged_alarm():
    until = timestamp(NOW + 600)
    bad = Verdict(ts=TS, verdict="do_not_pitch", verdict_code=2, reasons="Old", valid_until=until)
    fleet = Fleet()
    fleet.file(node_with(alarm(state="ACKED", priority="high"), name="acked"))
    fleet.file(node_with(bad, name="condemned"))
    assert list(overview_cards(fleet, NOW)[0]) == ["condemned/v", "acked/v"]


def test_a_forecast_is_no_finer_than_it_can_be():
    times = {"time_to_target": 0.3, "time_to_target_lower": 0.0002, "time_to_target_upper": 2 / 3}
    growth = Growth(ts=TS, batch="B1", quantity="od600", target=1.6, **times)
    assert "Within 40 min" in said(growth)
    assert "is due" in said(growth, after=0.3 * 3600 - 1)


@pytest.mark.parametrize(
    ("worded", "shown"),
    [
        ("4.03 °C is above the limit of 4 °C", "39.25 °F is above the limit of 39.2 °F"),
        ("Outside -1 to 10 °C", "Outside 30.2 to 50 °F"),
        ("Rising by 0.5 K a day", "Rising by 0.9 °F a day"),
        ('"20 °C" is not a number', '"20 °C" is not a number'),
        ("Shelved temperature_high, ph_low", "Shelved temperature high, pH low"),
        ('Mended note "ph_low" of 2027-01-02T07:00Z', 'Mended note "ph_low" of '),
        ("Started batch ph_lowest 2027-99-99T07:00Z", "Started batch ph_lowest 2027-99-99T07:00Z"),
    ],
)
def test_a_nodes_words_in_the_operators(worded, shown):
    parts = plain(worded, node_with().vessels["v"], Scale(fahrenheit=True))
    assert "".join(part for part in parts if isinstance(part, str)) == shown


@pytest.mark.parametrize(
    ("typed", "outcome"),
    [
        ({}, "Pitch 25.3 kg"),  # 1 million × 12 °P × 2,000,000 mL, at 950 million live cells a gram
        ({"volume": "20"}, "no volume"),
        ({"viability": "0.95"}, "Viability, % must be from 1 to 100"),
    ],
)
def test_the_kilograms_to_pitch(typed, outcome):
    form = FORMS["pitch_rate"](node_with().vessels["v"], Target("n1"), Scale())
    usual = {"volume": "20hl", "gravity": "12P", "rate": "1", "cells": "1000", "viability": "95"}
    try:
        answer = form.work_out(form.read(usual | typed))
    except InputError as error:
        answer = error.cause
    assert outcome in answer


def test_a_correction_is_confirmed_by_its_amount_and_only_while_it_is_on_offer():
    figures = {"samples": 10, "bias": 0.2, "sep": 0.03, "correction": -0.2, "offset": 0}
    vessel = node_with(Bias(ts=TS, quantity="od600", significant=True, message="", **figures))
    correct = partial(FORMS["correct"], vessel.vessels["v"])
    form = correct(Target("n1", quantity="od600", amount=-0.2), Scale())
    assert form.text == [
        "Until this batch ends, −0.200 is added to OD600, where the lab checked it."
    ]
    with pytest.raises(InputError, match="has changed"):
        correct(Target("n1", quantity="od600", amount=-0.1), Scale())


@pytest.mark.parametrize(("typed", "unit"), [("1.050", "SG"), ("1,0", "°P"), ("12.25", None)])
def test_a_gravitys_digits_tell_its_unit(typed, unit):
    form = FORMS["lab"](node_with().vessels["v"], Target("n1"), Scale())
    assert form.read({"quantity": "gravity", "value": typed}).get("unit") == unit
    with pytest.raises(InputError, match="three decimals"):
        form.read({"quantity": "gravity", "value": "1.05"})


def test_a_count_is_not_credited_to_a_batch_that_began_while_it_was_typed():
    old, new = (
        Batch(ts=TS, batch=name, id=name, started=TS, state="in_use", state_code=0) for name in "ab"
    )
    new.seq = 10**6
    lab, typed = (
        partial(FORMS["lab"], node_with(new).vessels["v"]),
        {"quantity": "ph", "value": "4"},
    )
    assert lab(Target("n1", batch=new), Scale()).read(typed)["value"] == 4
    stale = lab(Target("n1", batch=old), Scale())
    with pytest.raises(InputError, match="batch has changed"):
        stale.read(typed)
    assert stale.read(typed | {"at": NOW - 60})["value"] == 4


def test_a_notes_lines_stay_apart_in_a_terminal():
    assert printable("add 5\r\n10 kg\x1b  left") == "add 5 10 kg  left"


def test_the_lab_form_offers_dissolved_oxygen_once():
    form = FORMS["lab"](node_with().vessels["v"], Target("n1"), Scale())
    offered = {name for name, _ in form.fields[0].choices}
    assert offered & {"do", "dissolved_oxygen"} == {"dissolved_oxygen"}


def test_a_form_that_was_left_open_takes_no_batch_back_a_step():
    def send_in(step, following):
        where = ProfileStep(ts=TS, profiles="ale", profile="ale", step=step, next=following)
        form = FORMS["next_step"](node_with(where).vessels["v"], Target("n1"), Scale())
        return form.read({"step": "rest"})

    assert send_in("primary", "rest") == {"step": "rest"}
    for moved_on in (("rest", "crash"), ("crash", None)):
        with pytest.raises(InputError, match="no longer on offer"):
            send_in(*moved_on)


def test_a_result_in_fahrenheit_is_mended_from_what_was_typed():
    scale, info = Scale(fahrenheit=True), vessel_messages("v", ["ph"])[0]
    info.seq = 10**6
    vessel = node_with(info).vessels["v"]
    result = {"quantity": "temperature", "value": scale.entered(3, "°C")}
    entry = Event(ts=TS, entered=TS, kind="lab", message="", **result)
    assert FORMS["mend"](vessel, Target("n1", entry=entry), scale).fields[1].value == "3"


def test_a_trend_with_no_values_says_so():
    past = AsyncMock(place=node_with().vessels["v"])
    past.lab_results.return_value = past.batches.return_value = []
    past.trend.return_value = TrendResult([], [], [], [], [], [])
    trends = Trends(past, Scale(), None)
    asyncio.run(trends.refresh())
    assert "No values in this time" in markup(trends.sections["charts"]["ph"])


def test_a_nodes_figures_say_when_they_are_from():
    fleet = Fleet()
    fleet.nodes["n1"] = node_with()
    assert "undelivered · as of <time" in markup(*node_cards(fleet, NOW).values())
