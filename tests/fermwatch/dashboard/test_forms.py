"""Each thing that an operator does, in Chromium, against one real daemon and Mosquitto."""

import csv
import io
import re
import signal
import time
from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from fermwatch.contract.messages import epoch_seconds, timestamp
from fermwatch_device.emulators.ezo import EzoRtdEmulator
from rig.broker import Broker, Listener
from rig.daemon import Daemon, ask
from rig.dashboard import Dashboard, fill_in, open_form, press, submit, visitor

ZONE = "Asia/Kolkata"
VESSEL = """
[vessels.{name}]
kind = "{kind}"
instruments = [{{ driver = "ezo-rtd", port = "{name}", every = "200ms" }}]
drift = {{ temperature = false }}
limits.temperature = {{ high = 4, high_high = 6, delay = "0s", off_delay = "0s" }}
"""
KINDS = {"brink": "storage", "warm": "fermenter", "fv": "fermenter"}


@pytest.fixture(scope="module")
def cellar(tmp_path_factory, browser):
    folder, warmth = tmp_path_factory.mktemp("forms"), dict.fromkeys(KINDS, 3.0)
    config = "".join(VESSEL.format(name=name, kind=kind) for name, kind in KINDS.items())
    with (
        Broker(folder) as broker,
        Listener(broker.port) as listener,
        EzoRtdEmulator(folder / "brink", lambda: warmth["brink"]),
        EzoRtdEmulator(folder / "warm", lambda: warmth["warm"]),
        EzoRtdEmulator(folder / "fv", lambda: warmth["fv"]),
        Daemon(folder, broker, config) as daemon,
        Dashboard(folder, broker, "--user", "ann") as dashboard,
        visitor(browser, timezone_id=ZONE, locale="en-US") as page,
    ):

        def visit(path):
            page.goto(dashboard.url + path)
            if page.get_by_role("dialog").count():  # the draft of a test that failed
                page.keyboard.press("Escape")
            return page

        def do(command, vessel, **args):
            reply = ask(listener, command, "bob", vessel=vessel, **args)
            assert reply["ok"], reply

        yield SimpleNamespace(visit=visit, do=do, warmth=warmth, listener=listener, daemon=daemon)


def local(seconds, form):
    return datetime.fromtimestamp(seconds, ZoneInfo(ZONE)).strftime(form)


def test_shelving_and_service_hide_nothing_and_keep_who_and_when(cellar):
    def state(**fields):
        return cellar.listener.wait("fermwatch/n1/warm/alarm/temperature_high", **fields)

    cellar.warmth["warm"] = 12
    page = cellar.visit("/vessel/n1/warm")
    row = page.locator("[data-alarm=temperature_high]")
    expect(page.locator("[data-quantity=temperature]")).to_have_class(re.compile("in-alarm high"))
    for name in ("temperature_high_high", "temperature_high"):
        form = open_form(page.locator(f"[data-alarm={name}]"), "Shelve")
        expect(form).to_contain_text("warm on n1")
        expect(submit(form)).to_be_hidden()
    expect(page.locator(".messages")).to_contain_text("Shelved temperature high for 15 min")
    cellar.visit("/")
    expect(page.locator("h1")).to_have_text("2 active alarms shelved")
    expect(page.locator("a.card").first).to_contain_text("Temperature high: active, but shelved")

    cellar.visit("/vessel/n1/warm")
    shelved = row.locator("time").first.get_attribute("datetime")
    for warmth, shown in ((3, "Not active now"), (5, "· Active now")):
        cellar.warmth["warm"] = warmth
        expect(row).to_contain_text(shown)
        expect(row).to_contain_text("Shelved by ann")
        expect(row.locator("time").first).to_have_attribute("datetime", shelved)
    press(row.get_by_role("button", name="Unshelve"))
    expect(row).to_contain_text("New at")

    button = row.get_by_role("button", name="Acknowledge")
    expect(button).to_be_enabled()
    button.press("Enter")
    expect(row).to_contain_text("Acknowledged by ann")
    expect(row.and_(page.locator(":focus-within"))).to_have_count(1)

    form = open_form(page, "Alarm out of service")
    form.get_by_label("Alarm").select_option(label="Temperature high")
    submit(form)
    expect(row).to_contain_text("Out of service by ann")
    cellar.warmth["warm"] = 3
    state(state="OOSRV", active=False)
    press(row.get_by_role("button", name="Put back in service"))
    expect(row).to_have_count(0)


def test_the_batch_that_was_on_the_screen_is_the_only_one_that_ends(cellar):
    cellar.do("start_batch", "fv", name="First")
    page = cellar.visit("/vessel/n1/fv")
    form = open_form(page, "End batch")
    expect(form).to_contain_text("This ends First")
    cellar.do("end_batch", "fv")
    expect(page.locator("[data-do=start_batch]")).to_have_count(1)
    cellar.do("start_batch", "fv", name="Second")
    expect(page.locator("[data-do=end_batch]")).to_have_count(1)
    expect(submit(form).locator(".problem")).to_contain_text("Second")
    assert cellar.listener.on("fermwatch/n1/fv/batch")[-1]["ended"] is None
    form.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("button", name="End batch")).to_be_focused()
    expect(page.locator("[data-chart=temperature] .key")).to_contain_text("First, from")

    form = open_form(page.locator(".batches li", has_text="First"), "Mend")
    form.get_by_label("Generation").fill("99999")
    expect(submit(form).locator(".problem")).to_have_text("Generation must be at most 10000")
    form.get_by_label("Generation").fill("3")
    expect(submit(form)).to_be_hidden()
    expect(page.locator(".batches li", has_text="First")).to_contain_text("generation 3")
    expect(fill_in(page, "End batch")).to_be_hidden()


def test_a_half_typed_time_is_refused_and_the_answer_states_the_time_used(cellar):
    page, yesterday = cellar.visit("/vessel/n1/warm"), time.time() - 86400
    form = open_form(page, "Note")
    form.get_by_label("Note").fill("Without AM or PM")
    field = form.get_by_label("Happened")
    field.press_sequentially(local(yesterday, "%m%d%Y"))
    field.press("Tab")
    page.keyboard.type("0230")
    form.get_by_label("Note").focus()
    expect(submit(form).locator(".problem")).to_contain_text("not a whole time")
    for key in ("ArrowRight",) * 5 + ("P",):  # to its last part, with the others still there
        page.keyboard.press(key)
    expect(field).to_have_value(local(yesterday, "%Y-%m-%dT14:30"))
    form.locator("[type=submit]").dblclick()
    expect(page.locator(".messages")).to_contain_text(re.compile(r"Time used: \w+ \d+.*, 14:30"))
    expect(page.locator(".log li").first).to_contain_text("Without AM or PM")
    (note,) = cellar.listener.on("fermwatch/n1/warm/event", message="Without AM or PM")
    assert local(epoch_seconds(note["ts"]), "%H:%M") == "14:30"


def test_a_note_outlives_the_network_and_is_entered_once(cellar):
    page = cellar.visit("/vessel/n1/warm")
    form = open_form(page, "Note")
    form.get_by_label("Note").fill("Glycol topped up")
    page.context.set_offline(True)
    expect(submit(form).locator(".problem")).to_contain_text("may not have been saved")
    page.context.set_offline(False)
    page.reload()
    expect(form.get_by_label("Note")).to_have_value("Glycol topped up")
    expect(form.locator(".problem")).to_contain_text("may not have been saved")

    page.route(
        "**/act", lambda route: (route.fetch(), route.abort()), times=1
    )  # the answer is lost
    expect(submit(form).locator(".problem")).to_contain_text("gave no answer, so this may not")
    expect(submit(form)).to_be_hidden()
    cellar.do("note", "warm", text="A later one")
    assert len(cellar.listener.on("fermwatch/n1/warm/event", message="Glycol topped up")) == 1


def test_the_log_pages_back_and_has_the_last_entry_on_top_whatever_its_date(cellar):
    for number in range(20):
        cellar.do("note", "fv", text=f"Note {number}.")
    cellar.do("note", "fv", text="Of last year", at=timestamp(time.time() - 300 * 86400))
    page = cellar.visit("/vessel/n1/fv")
    expect(page.locator(".log li").first).to_contain_text("Of last year")
    page.locator(".log").get_by_role("button", name="Older").click()
    expect(page.locator(".log")).to_contain_text("Note 0.")
    expect(fill_in(page, "Note", Note="Just now")).to_be_hidden()
    expect(page.locator(".log li").first).to_contain_text("Just now")


def test_yeast_is_counted_mended_moved_and_reported(cellar):
    cellar.do("start_batch", "brink", name="G4", strain="W-34/70", kg=50)
    page = cellar.visit("/vessel/n1/brink")
    answer, lab = page.locator(".answer strong"), page.locator(".log li", has_text="Lab result:")
    expect(answer).to_have_text("Fit to pitch")

    cellar.daemon.process.send_signal(signal.SIGSTOP)
    try:
        both = page.wait_for_function("""() => document.querySelector(".value.stale")
            && document.querySelector(".answer strong").textContent""")
        assert both.json_value() == "Unknown"
    finally:
        cellar.daemon.process.send_signal(signal.SIGCONT)

    expect(fill_in(page, "Lab result", Result="1.2")).to_be_hidden()  # it opens on dead cells
    expect(lab).to_contain_text("Dead cells 1.2 %")
    expect(fill_in(lab, "Mend", Result="12")).to_be_hidden()
    expect(page.locator(".messages")).to_contain_text('The verdict is now "do not pitch"')
    expect(lab).to_contain_text(re.compile("Dead cells 12 %.*mended by ann"))

    figures = {"Volume": "20hl", "Gravity": "12P", "Million cells in": "1000"}
    form = fill_in(page, "Kilograms to pitch", **figures)
    expect(form.locator("output")).to_contain_text("But its verdict is: Do not pitch")
    page.keyboard.press("Escape")

    form = open_form(page, "Move yeast")
    form.get_by_label("To").select_option("fv")
    form.get_by_label("Amount").fill("20")
    expect(submit(form).locator(".problem")).to_contain_text("give your reason under Override")
    form.get_by_label("Override").fill("Nothing else in stock")
    expect(submit(form)).to_be_hidden()
    expect(page.locator(".messages")).to_contain_text("Pitched 20 kg of batch G4 from brink to fv")

    form = open_form(lab, "Withdraw")
    expect(form).to_contain_text("Dead cells 12 %")
    submit(form)
    expect(lab).to_have_count(0)

    with page.expect_popup() as opened:
        page.locator(".batches").get_by_role("link", name="Report").click()
    for text in ("Batch G4 in brink", "Degree-hours", "Withdrew dead_cells 12", "Asia/"):
        expect(opened.value.locator("body")).to_contain_text(text)
    with page.expect_download() as download:
        page.locator(".batches").get_by_role("link", name="CSV").click()
    rows = list(csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig"))))
    assert {"reading", "move"} <= {row["kind"] for row in rows}

    cellar.visit("/reports")
    with page.expect_popup() as opened:
        page.get_by_role("link", name="8 hours").first.click()
    expect(opened.value.locator("body")).to_contain_text("OVERRIDDEN: Nothing else in stock")


def test_a_top_up_is_undone(cellar):
    ask(cellar.listener, "end_batch", "bob", vessel="brink")  # if one is running
    cellar.do("start_batch", "brink", name="G5", kg=50)
    cellar.do("move", "fv", to="brink", kg=5, override="A slip")
    page = cellar.visit("/vessel/n1/brink")
    form = open_form(page.locator(".batches"), "Undo top-up")
    expect(form).to_contain_text("Harvested 5 kg of")
    cellar.do("move", "fv", to="brink", kg=7, override="No slip")
    expect(page.locator(".log")).to_contain_text("7 kg")
    expect(submit(form).locator(".problem")).to_contain_text("has changed meanwhile")
    form.get_by_role("button", name="Cancel").click()
    form = open_form(page.locator(".batches"), "Undo top-up")
    expect(form).to_contain_text("Harvested 7 kg of")
    expect(submit(form)).to_be_hidden()
    expect(page.locator(".messages")).to_contain_text("Undid the top-up of batch")
    expect(page.get_by_role("button", name="Undo top-up")).to_have_count(0)


def test_fahrenheit_is_shown_and_taken(cellar):
    cellar.warmth["warm"] = 5
    page = cellar.visit("/vessel/n1/warm")
    page.get_by_role("button", name="Show °F").click()
    try:
        expect(page.locator("[data-quantity=temperature] b")).to_have_text("41.0°F")
        expect(page.locator("[data-alarm=temperature_high]")).to_contain_text("limit of 39.2 °F")
        expect(page.locator("[data-chart=temperature] [role=img]")).to_contain_text("high 39.2")
        expect(fill_in(page, "Lab result", Result="50")).to_be_hidden()
        cellar.listener.wait("fermwatch/n1/warm/event", quantity="temperature", value=10)
        expect(page.locator(".log")).to_contain_text("Temperature 50 °F")
        expect(page.locator(".messages")).to_contain_text(re.compile(r"against [\d.]+ °F"))
        form = fill_in(page.locator(".log li", has_text="Lab result:"), "Mend", Result="410")
        expect(form.locator(".problem")).to_contain_text("cannot be 410 °F")
        form.get_by_label("Result").fill("59")
        submit(form)
        expect(page.locator(".messages")).to_contain_text("50 °F to temperature 59 °F")
        cellar.do("start_batch", "warm", name="Hot", started=timestamp(time.time() - 60))
        for path in ("batch?node=n1&vessel=warm&batch=Hot", "cellar?last=Day"):
            report = cellar.visit(f"/report/{path}").locator("body").text_content()
            assert "limit of 39.2 °F" in report
            assert "°C" not in report
        assert (
            "Temperature (°F)"
            in cellar.visit("/report/batch?node=n1&vessel=warm&batch=Hot").content()
        )
    finally:
        cellar.warmth["warm"] = 3
        page.context.clear_cookies()


def test_a_form_that_the_node_did_not_answer_is_entered_once(cellar):
    form = open_form(cellar.visit("/vessel/n1/warm"), "Note")
    form.get_by_label("Note").fill("While it hung")
    cellar.daemon.process.send_signal(signal.SIGSTOP)
    try:
        expect(submit(form).locator(".problem")).to_contain_text("No answer from n1")
    finally:
        cellar.daemon.process.send_signal(signal.SIGCONT)
    cellar.listener.wait("fermwatch/n1/warm/event", message="While it hung")
    cellar.do("note", "warm", text="Awake again")
    for _ in range(2):
        with form.page.expect_response("**/act"):
            submit(form)
        expect(form.locator(".problem")).to_contain_text("got your earlier try")
    form.get_by_role("button", name="Cancel").click()
    assert len(cellar.listener.on("fermwatch/n1/warm/event", message="While it hung")) == 1
