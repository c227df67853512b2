"""Alarm lists that change under the user's hand, on a fleet that the test speaks for."""

import re

import pytest
from playwright.sync_api import expect

from rig.broker import Broker, Listener
from rig.dashboard import PHONE, Dashboard, press, visitor
from rig.fleet import alarm, publish, send, vessel_messages
from rig.late import LateRetained

NODES = ("busy", "live", "dead", "late")
COMMANDS = "fermwatch/+/command/+"
# Presses whatever is at this spot in the very frame in which the high alarm is first drawn.
PRESS_ON_ARRIVAL = """([x, y]) => new MutationObserver((_, observer) => {
  if (!document.querySelector("[data-alarm=ph_high]")) return;
  observer.disconnect();
  requestAnimationFrame(() => {
    const hit = document.elementFromPoint(x, y);
    window.pressed = hit.closest("[data-alarm]").dataset.alarm + " " + hit.textContent;
    hit.click();
  });
}).observe(document, { subtree: true, childList: true })"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Its broker hands out alarms after all else, and after its confirmations."""
    folder = tmp_path_factory.mktemp("lists")
    with (
        Broker(folder) as broker,
        LateRetained(broker.port, lambda topic: 1.5 if "/alarm/" in topic else 0) as late,
        Dashboard(folder, late) as dashboard,
    ):
        yield broker, dashboard


@pytest.fixture
def sender(site):
    with Listener(site[0].port, COMMANDS) as listener:
        yield listener
        for node in NODES:
            listener.client.publish(f"fermwatch/{node}/status", "", 1, True).wait_for_publish()


def test_a_click_acts_only_on_what_was_there_to_be_read(browser, site, sender):
    publish(sender.client, "busy", [*vessel_messages("v"), alarm(state="UNACK", vessel="v")])
    with visitor(browser) as page:
        page.goto(f"{site[1].url}/alarms")
        button = page.locator("[data-alarm=temperature_high] .main")
        button.wait_for()
        expect(page.locator(".banner")).to_have_count(0)
        button.click(trial=True)
        box = button.bounding_box()
        page.evaluate(PRESS_ON_ARRIVAL, [box["x"] + 20, box["y"] + box["height"] - 5])
        send(sender.client, "busy", alarm("ph_high", "UNACK", "high", vessel="v"))
        expect(page.locator(".messages")).to_contain_text("Nothing was done")
        assert page.evaluate("pressed") == "ph_high Acknowledge"

        button.dblclick()
        sender.wait(COMMANDS, command="ack")
        press(page.locator("[data-alarm=ph_high] .main"))
        sender.wait(COMMANDS, args={"vessel": "v", "alarm": "ph_high"})
        acknowledged = [sent["args"]["alarm"] for sent in sender.on(COMMANDS, command="ack")]
        assert acknowledged == ["temperature_high", "ph_high"]


def test_a_phones_first_screen_has_live_alarms_and_a_vessel(browser, site, sender):
    names = ("temperature_high", "ph_high", "od600_high")
    old = [alarm(name, "UNACK", "high", vessel="a") for name in names]
    publish(sender.client, "dead", [*vessel_messages("a"), *old])
    sender.client.publish("fermwatch/dead/status", "offline", 1, True)
    new = [alarm(name, "UNACK", "low", vessel="b") for name in names[:2]]
    publish(sender.client, "live", [*vessel_messages("b"), *new])
    with visitor(browser, **PHONE) as page:
        page.goto(site[1].url)
        expect(page.locator("h1")).to_have_text("5 alarms, 1 node offline")
        expect(page.locator("[data-alarm] header a")).to_have_text([*["b · live"] * 2, "a · dead"])
        expect(page.locator("a.card h2").first).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]

        press(page.locator(".outage", has_text="dead").get_by_role("button", name="Acknowledge"))
        expect(page.locator(".outage")).to_have_count(0)
        expect(page.locator("h1")).to_have_text("5 alarms, 1 node offline")


@pytest.mark.parametrize("cut", ["script", "websocket"])
def test_values_come_with_the_page_and_fade_if_nothing_follows(browser, site, sender, cut):
    publish(sender.client, "live", vessel_messages("v"))
    with visitor(browser) as page:
        page.goto(site[1].url)
        expect(page.locator("h1")).to_have_text("All is well")
        if cut == "script":
            page.route("**/page.js", lambda route: route.abort())
        else:
            page.route_web_socket(re.compile(""), lambda socket: socket.close())
        page.reload()
        assert page.locator("[data-quantity=ph] b").text_content() == "3.00°C"
        assert page.get_by_role("button").count() == (0 if cut == "script" else 1)
        expect(page.locator("main")).to_have_css("opacity", "0.2")
        banner = "getComputedStyle(document.body, '::before')"
        assert page.evaluate(f"{banner}.visibility + {banner}.content").startswith('visible"Conn')


def test_alarms_that_come_late_are_waited_for(browser, site, sender):
    with visitor(browser) as page:
        page.goto(site[1].url)
        expect(page.locator("h1")).to_have_text("No node has reported yet")
        send(sender.client, "late", *vessel_messages("v"), alarm(state="UNACK", vessel="v"))
        publish(sender.client, "late", [m for m in vessel_messages("v") if "alarm" not in m.topic])
        first = page.locator("h1", has_not_text="No node")
        assert first.text_content() in ("1 to look at", "1 alarm")
        expect(first).to_have_text("1 alarm")
