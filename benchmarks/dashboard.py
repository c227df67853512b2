"""The overview of a simulated fleet, beside the same cards made of NiceGUI's stock elements."""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.timing import row
from rig.archive import fill
from rig.broker import Broker, Listener, free_port, listening
from rig.daemon import Daemon
from rig.dashboard import Dashboard, chromium
from rig.fleet import publish, vessel_messages
from rig.waiting import until

FLEETS = ((1, 1), (5, 4), (50, 4), (1, 32))  # nodes, and vessels on each
ROUNDS = 7

# By the page's own clock, which starts with the navigation: the frame after the last value is in.
PAINTED = """window.painted = new Promise((done) => new MutationObserver((_, observer) => {
  const values = [...document.querySelectorAll(".value")];
  if (values.length != %d || !values.every((value) => value.textContent.includes("3.00"))) return;
  observer.disconnect();
  requestAnimationFrame(() => setTimeout(() => done(performance.now() / 1000)));
}).observe(document, { subtree: true, childList: true, characterData: true }))"""

DRAWN = """(days) => [...document.querySelectorAll("[data-readout]")].filter((chart) => {
  const [[, line]] = JSON.parse(chart.dataset.readout).series;
  return line.length > 200 && Math.round((Date.now() / 1000 - line[0][0]) / 86400) == days;
}).length == 2"""

PEER = """
import json, sys
import paho.mqtt.client as paho
from nicegui import ui

vessels = {}

def keep(client, userdata, message):
    _, node, vessel, _, quantity = message.topic.split("/")
    vessels.setdefault((node, vessel), {})[quantity] = json.loads(message.payload)["value"]

client = paho.Client(paho.CallbackAPIVersion.VERSION2)
client.on_message = keep
client.connect("127.0.0.1", int(sys.argv[1]))
client.subscribe("fermwatch/+/+/reading/+")
client.loop_start()

def root():
    with ui.grid(columns=3):
        for (node, vessel), values in sorted(vessels.items()):
            with ui.link(target="/"), ui.card():
                ui.label(vessel).classes("text-lg")
                ui.label(node)
                with ui.row():
                    for quantity in sorted(values):
                        with ui.column():
                            ui.label(quantity)
                            label = ui.label().classes("value text-xl")
                            label.bind_text_from(values, quantity, "{:.2f}".format)

ui.run(root, host="127.0.0.1", port=int(sys.argv[2]), show=False, reload=False)
"""


@contextmanager
def peer(folder, broker):
    port, script = free_port(), folder / "peer.py"
    script.write_text(PEER)
    command = [sys.executable, script, str(broker.port), str(port)]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            until(lambda: listening(port), 60)
            yield process, f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def first_paint(page, url, cached):
    """Seconds from following a link until a frame is drawn that has every value."""
    page.goto("about:blank")
    if not cached:
        page.context.new_cdp_session(page).send("Network.clearBrowserCache")
    page.goto(url)
    return page.evaluate("painted")


def compare(browser, folder, nodes, vessels):
    with Broker(folder) as broker, Listener(broker.port, "none") as sender:
        messages = [m for number in range(vessels) for m in vessel_messages(f"fv{number}")]
        for number in range(nodes):
            publish(sender.client, f"node{number}", messages)
        with Dashboard(folder, broker) as ours, peer(folder, broker) as (theirs, url):
            page = browser.new_page()
            page.add_init_script(PAINTED % (3 * nodes * vessels))
            size = f"{nodes * vessels} vessels on {nodes} nodes"
            for visit, cached in (("first visit", False), ("later visit", True)):
                times = [
                    [first_paint(page, address, cached) for address in (ours.url, url)]
                    for _ in range(ROUNDS + 1)
                ]
                medians = map(statistics.median, zip(*times[1:], strict=True))
                row(f"First paint, {visit}, {size}", *medians, "s")
            page.close()
            memory = (psutil.Process(p.pid).memory_info().rss / 1e6 for p in (ours.process, theirs))
            row(f"Server's memory, {size}", *memory, "MB")


def month(browser, folder):
    """From the tap on "Month" until both charts hold a month, from a real daemon's history."""
    fill(folder / "state", days=30, every=300)
    vessel = """[vessels.v0]
    instruments = [{ driver = "ezo-rtd", port = "rtd" }, { driver = "ezo-ph", port = "ph" }]"""
    with (
        Broker(folder) as broker,
        Daemon(folder, broker, vessel),
        Dashboard(folder, broker) as ours,
    ):
        page, times = browser.new_page(), []
        page.goto(f"{ours.url}/vessel/n1/v0")
        for _ in range(ROUNDS):
            for span, days in (("Day", 1), ("Month", 30)):
                start = time.perf_counter()
                page.get_by_role("button", name=span).dispatch_event("click")
                page.wait_for_function(DRAWN, arg=days)
            times.append(time.perf_counter() - start)
        print(f"A month of two quantities, from the tap: {statistics.median(times):.2f} s")


def main() -> None:
    with chromium() as browser, tempfile.TemporaryDirectory() as folder:
        for nodes, vessels in FLEETS:
            compare(browser, Path(folder), nodes, vessels)
        month(browser, Path(folder))


if __name__ == "__main__":
    main()
