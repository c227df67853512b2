"""What the screen claims while daemons, the broker and the dashboard die and come back."""

import random
import re
import signal
from contextlib import ExitStack, suppress

from playwright.sync_api import expect

from fermwatch.dashboard.sessions import MAX_ATTEMPTS
from fermwatch_device.emulators.ezo import EzoRtdEmulator
from rig.brink import login_lines
from rig.broker import Broker, Listener
from rig.daemon import Daemon, ask
from rig.dashboard import TANK, Dashboard, log_in, press, visitor
from rig.fleet import publish, vessel_messages
from rig.secure import SecureBroker
from rig.waiting import until

WELL = "All is well"
OLD = '[vessels.old]\ninstruments = [{ driver = "ezo-ph", port = "absent" }]\n'
RECORD_HEADLINES = """new MutationObserver(() => {
  const text = document.querySelector("h1")?.textContent;
  if (text && text !== window.lastHeadline) window.saw((window.lastHeadline = text));
}).observe(document, { subtree: true, childList: true, characterData: true })"""


class Tank(ExitStack):
    """A node with one vessel, whose high alarm follows `warmth` at once."""

    def __init__(self, folder, broker, node="n1", config=TANK, warmth=3.0):
        super().__init__()
        self.folder, self.warmth = folder / node, warmth
        self.folder.mkdir(exist_ok=True)
        self.daemon = Daemon(self.folder, broker, config, node=node)

    def __enter__(self):
        self.enter_context(EzoRtdEmulator(self.folder / "rtd", lambda: self.warmth))
        self.enter_context(self.daemon)
        return self


def saving_broker(folder):
    return Broker(folder, f"allow_anonymous true\npersistence true\npersistence_location {folder}/")


def remembers(dashboard, text):
    return any(text in file.read_text() for file in dashboard.state.glob("*.json"))


def test_a_node_that_the_broker_forgot_is_shown_to_those_who_may_see_it(browser, tmp_path):
    broker = SecureBroker(tmp_path / "broker")
    ann, bob, stranger = (
        broker.add(*login) for login in (("ann", "viewer"), ("bob", "operator"), ("n2", "node"))
    )
    (tmp_path / "n1").mkdir()
    config = login_lines(tmp_path / "n1", broker.add("n1", "node")) + TANK
    with (
        broker,
        Tank(tmp_path, broker, config=config, warmth=12) as tank,
        Dashboard(tmp_path, broker) as dashboard,
        visitor(browser) as page,
    ):
        page.goto(dashboard.url)
        log_in(page, *ann)
        expect(page.locator("h1")).to_have_text("1 alarm")
        until(lambda: remembers(dashboard, "UNACK"))
        for part in (tank.daemon, broker, dashboard):
            part.kill()
        broker.start()
        dashboard.start()

        page.goto(f"{dashboard.url}/alarms?show=n1/tank/alarm/temperature_high")
        broker.kill()
        for _ in range(MAX_ATTEMPTS + 1):
            log_in(page, *bob)
            expect(page.get_by_role("alert")).to_contain_text("The broker cannot be reached")
        expect(page.get_by_label("Name")).to_have_value("bob")
        broker.start()
        log_in(page, *bob)  # who has never seen the node himself
        expect(page.locator(".linked")).to_contain_text(re.compile("12 °C.*Last known state"))
        page.goto(dashboard.url)
        expect(page.locator("h1")).to_have_text("1 alarm, 1 node offline")

        page.get_by_role("button", name="Log out").click()
        log_in(page, *stranger)
        expect(page.locator("h1")).to_have_text("No node has reported yet")

        page.get_by_role("button", name="Log out").click()
        log_in(page, *bob)
        page.goto(f"{dashboard.url}/nodes")
        press(page.get_by_role("button", name="Acknowledge"))
        expect(page.locator("[data-node=n1]")).to_contain_text("Acknowledged by bob")
        page.get_by_role("button", name="Retire").click()
        page.get_by_role("dialog").get_by_role("button", name="Retire").click()
        expect(page.locator("[data-node=n1]")).to_have_count(0)
        until(lambda: not remembers(dashboard, "n1"))


def test_an_acknowledgement_outlives_the_broker_but_not_its_outage(browser, tmp_path):
    with (
        Broker(tmp_path) as broker,
        Dashboard(tmp_path, broker) as dashboard,
        visitor(browser) as page,
    ):

        def report_and_die():
            with Listener(broker.port, "none") as node:
                publish(node.client, "n1", vessel_messages("v"))
                expect(page.locator("[data-node=n1]")).to_contain_text("undelivered")
                node.client.publish("fermwatch/n1/status", "offline", 1, True).wait_for_publish()

        page.goto(f"{dashboard.url}/nodes")
        report_and_die()
        press(page.get_by_role("button", name="Acknowledge"))
        until(lambda: remembers(dashboard, '"acknowledge"'))
        for victims in ([broker], [broker, dashboard]):
            for victim in victims:
                victim.kill()
            expect(page.locator(".unheard, .banner.lost")).not_to_have_count(0)
            for victim in victims:
                victim.start()
            expect(page.locator(".unheard, .banner")).to_have_count(0)
            assert "Acknowledged by" in page.locator("[data-node=n1]").text_content()
        report_and_die()
        expect(page.get_by_role("button", name="Acknowledge")).to_be_visible()


def test_an_old_save_of_the_broker_brings_nothing_old_back(browser, tmp_path):
    low = TANK + "low = 1\n"
    with (
        saving_broker(tmp_path) as broker,
        Tank(tmp_path, broker, config=low + OLD, warmth=0.5) as tank,
        Dashboard(tmp_path, broker) as dashboard,
        visitor(browser) as page,
    ):
        page.goto(dashboard.url)
        alarms, cards = page.locator("[data-alarm]"), page.locator("a.card h2")
        expect(page.locator("[data-alarm=temperature_low]")).to_be_visible()
        broker.stop()  # it saves: a new low alarm, and the vessel "old"
        broker.start()
        press(page.locator("[data-alarm=temperature_low] .main"))
        tank.daemon.configure(low)
        tank.daemon.process.send_signal(signal.SIGHUP)
        tank.warmth = 12
        expect(page.locator("[data-alarm=temperature_high]")).to_be_visible()
        expect(page.locator("[data-alarm=temperature_low]")).to_have_count(0)
        expect(cards.filter(has_text="old")).to_have_count(0)

        tank.daemon.kill()
        broker.kill()
        expect(page.locator("h1")).to_have_text("State unknown")
        broker.start()
        expect(page.locator("h1")).to_contain_text("1 node offline")
        expect(alarms.filter(has_text="Temperature high")).to_have_count(1)
        expect(alarms.filter(has_text="Temperature low")).to_have_count(0)
        expect(cards.filter(has_text="old")).to_have_count(0)

        with Listener(broker.port, "fermwatch/n1/old/info") as ghost:
            ghost.wait("#")
            tank.daemon.start()
            until(lambda: ghost.on("#")[-1] == "")


def test_the_headline_is_never_good_news_while_something_is_wrong(browser, tmp_path):
    chance, headlines = random.Random(15), []
    with ExitStack() as stack:
        broker = stack.enter_context(saving_broker(tmp_path))
        tanks = [stack.enter_context(Tank(tmp_path, broker, f"n{n}")) for n in (1, 2, 3)]
        dashboard = stack.enter_context(Dashboard(tmp_path, broker))
        page = stack.enter_context(visitor(browser))
        page.expose_function("saw", headlines.append)
        page.add_init_script(RECORD_HEADLINES)
        page.goto(dashboard.url)
        headline = page.locator("h1")

        for fault in ("dead", "warm"):
            expect(page.locator(".headline")).to_have_text(f"{WELL}3 vessels on 3 nodes")
            until(lambda: all(remembers(dashboard, f'"n{n}"') for n in (1, 2, 3)))
            culprit = chance.choice(tanks)
            broker.stop()  # and so saves that all is well
            expect(headline).not_to_have_text(WELL)
            broker.start()
            expect(headline).to_have_text(WELL)
            if fault == "dead":
                culprit.daemon.kill()
            else:
                culprit.warmth = 12
            expect(headline).not_to_have_text(WELL)
            headlines.clear()

            daemons = [t.daemon for t in tanks if t is not culprit or fault == "warm"]
            for victims in ([broker, dashboard], *chance.sample([[broker], [dashboard], []], 2)):
                victims = chance.sample([*victims, chance.choice(daemons)], len(victims) + 1)
                for victim in victims:
                    victim.kill()
                if broker in victims or dashboard in victims:
                    expect(headline).to_have_text("State unknown")
                if broker in victims and chance.random() < 0.5:
                    with suppress(FileNotFoundError):
                        (tmp_path / "mosquitto.db").unlink()
                for victim in chance.sample(victims, len(victims)):
                    victim.start()
                expect(headline).to_have_text("1 node offline" if fault == "dead" else "1 alarm")
            assert headlines
            assert WELL not in headlines
            if fault == "dead":
                culprit.daemon.start()

        with Listener(broker.port) as listener:
            ask(listener, "ack", node=culprit.daemon.node, vessel="tank")
        culprit.warmth = 3
        expect(headline).to_have_text(WELL)
        dashboard.process.send_signal(signal.SIGSTOP)
        expect(headline).to_have_text("State unknown")
        dashboard.process.send_signal(signal.SIGCONT)
