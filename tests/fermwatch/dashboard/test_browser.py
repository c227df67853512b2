"""The dashboard in Chromium, against the real daemon and Mosquitto."""

import re
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from fermwatch.contract.messages import epoch_seconds
from fermwatch_device.emulators.ezo import EzoRtdEmulator
from rig.broker import Listener
from rig.daemon import Daemon
from rig.dashboard import TANK, Dashboard, fill_in, log_in, press, visitor
from rig.secure import SecureBroker

MARKUP = "<img src=x onerror=alert(1)>{{7*7}}`${1}`</script>"
SEND_A_NOTE = """import(new URL("actions.js", document.scripts[0].src))
  .then(({ act }) =>
  act({ do: "note", targets: [{ node: "n1", vessel: "tank" }], values: { text: "Hello" } }))"""
ZONE = "Asia/Kolkata"


def test_a_night_on_the_phone(browser, tmp_path, broker, listener):
    probe = EzoRtdEmulator(tmp_path / "rtd", lambda: warmth)
    warmth = 3.5
    phone = {"viewport": {"width": 390, "height": 800}, "timezone_id": ZONE}
    with (
        probe,
        Daemon(tmp_path, broker, TANK) as daemon,
        Dashboard(tmp_path, broker, "--user", "ann") as dashboard,
        visitor(browser, **phone) as page,
    ):
        page.goto(dashboard.url)
        value = page.locator("[data-quantity=temperature] b")
        expect(value).to_have_text("3.50°C")
        expect(page.locator("h1")).to_have_text("All is well")

        warmth = 4.25
        alarm = page.locator("[data-alarm=temperature_high]")
        expect(alarm).to_contain_text("Check the <i>chiller</i>")
        expect(page.locator("h1")).to_have_text("1 alarm")
        press(alarm.get_by_role("button", name="Acknowledge"))
        listener.wait("fermwatch/n1/tank/alarm/temperature_high", state="ACKED", user="ann")

        page.locator("a.card").click()
        expect(alarm).to_contain_text("Acknowledged by ann")
        expect(page.locator("[data-chart=temperature] [role=img]")).to_contain_text("high 4")
        page.get_by_role("button", name="1 h").click()
        expect(page.locator("[aria-pressed=true]")).to_have_text("1 h")
        plot = page.locator("[data-chart=temperature] .plot")
        plot.scroll_into_view_if_needed()
        box = plot.bounding_box()
        page.mouse.move(box["x"] + box["width"], box["y"] + box["height"] / 2)
        expect(page.locator(".readout")).to_contain_text(re.compile(r"Value: (3\.[5-9]|4)"))
        expect(fill_in(page, "Shelve")).to_be_hidden()
        shelved = listener.wait("fermwatch/n1/tank/alarm/temperature_high", state="SHLVD")
        length = epoch_seconds(shelved["shelved_until"]) - epoch_seconds(shelved["ts"])
        assert length == pytest.approx(15 * 60, abs=1)

        expect(fill_in(page, "Start batch", **{"Batch name": MARKUP})).to_be_hidden()
        expect(page.locator(".top")).to_contain_text(MARKUP)

        sampled = time.time() // 60 * 60 - 3600
        typed = datetime.fromtimestamp(sampled, ZoneInfo(ZONE)).strftime("%Y-%m-%dT%H:%M")
        form = fill_in(page, "Lab result", Result="4,125", Sampled=typed)
        expect(form.locator(".problem")).to_contain_text("ambiguous")
        form.get_by_label("Result").fill("4,12")
        form.locator("[type=submit]").click()
        lab = listener.wait("fermwatch/n1/tank/event", kind="lab", value=4.12, user="ann")
        assert epoch_seconds(lab["ts"]) == sampled
        expect(form).to_be_hidden()

        expect(fill_in(page, "Note", Note=MARKUP)).to_be_hidden()
        expect(page.locator(".log li").first).to_contain_text(MARKUP)
        expect(fill_in(page, "End batch")).to_be_hidden()
        expect(fill_in(page, "Start batch", **{"Batch name": "B2"})).to_be_hidden()
        page.reload()
        expect(page.locator("[data-chart=temperature] .key")).to_contain_text(MARKUP)  # overlaid
        expect(page.locator("img")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 390

        daemon.kill()
        expect(value).to_have_text("Stale")
        expect(page.locator(".top")).to_contain_text("Offline")
        broker.stop()
        expect(page.locator(".banner")).to_contain_text("No connection to the broker")
        broker.start()
        daemon.start()
        expect(value).to_have_text("4.25°C")

        dashboard.process.kill()
        expect(page.locator("main")).to_have_css("opacity", "0.2")


def test_commands_go_out_under_each_users_own_login(browser, tmp_path):
    broker = SecureBroker(tmp_path / "broker")
    ann, bob = broker.add("ann", "operator"), broker.add("bob", "viewer")
    (tmp_path / "password").write_text(broker.add("n1", "node")[1])
    node = f'username = "n1"\npassword_file = "password"\n{TANK}'
    tls = "--cert", broker.folder / "server.crt", "--key", broker.folder / "server.key"
    with (
        broker,
        EzoRtdEmulator(tmp_path / "rtd", lambda: 5.0),
        Daemon(tmp_path, broker, node) as daemon,
        Dashboard(tmp_path, broker, "--config", daemon.config, *tls) as dashboard,
        Listener(broker.port, login=ann) as listener,
        visitor(browser, ignore_https_errors=True) as page,
    ):
        page.goto(dashboard.url)
        log_in(page, "ann", "a guess")
        expect(page.get_by_role("alert")).to_have_text("Wrong name or password.")

        log_in(page, *bob)
        expect(page.locator("h1")).to_have_text("1 alarm")
        page.locator("a.card").click()
        expect(page.locator(".log")).to_be_visible()
        expect(page.locator("button[data-do]")).to_have_count(0)  # a viewer is offered nothing
        page.evaluate(SEND_A_NOTE)
        expect(page.get_by_text("Your login may not do this")).to_be_visible()
        [cookie] = page.context.cookies()
        assert (cookie["secure"], cookie["httpOnly"]) == (True, True)
        page.get_by_role("button", name="Log out bob").click()
        expect(page).to_have_url(re.compile("/login$"))
        page.context.add_cookies([cookie])
        page.goto(dashboard.url)

        log_in(page, *ann)
        press(page.get_by_role("button", name="Acknowledge"))
        listener.wait("fermwatch/n1/tank/alarm/temperature_high", state="ACKED", user="ann")

        broker.tool("remove", "ann")
        broker.reload()
        expect(page).to_have_url(re.compile("/login$"))
