"""The operator's flow in a real Node-RED, worked through its editor in Chromium.

NODE_RED names the program, as `npm install node-red@4` leaves it in node_modules/.bin.
An argument names a file for a screenshot.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from rig.brink import Brink, login_lines
from rig.broker import free_port, listening
from rig.secure import DEPLOY, SecureBroker
from rig.waiting import until


@contextmanager
def node_red(folder, broker, login):
    flow = json.loads((DEPLOY / "node-red/flow.json").read_text())
    settings = next(node for node in flow if node["type"] == "mqtt-broker")
    settings["port"] = broker.port
    credentials = {settings["id"]: {"user": login[0], "password": login[1]}}
    port = free_port()
    options = {
        "uiHost": "127.0.0.1",
        "uiPort": port,
        "flowFile": "flows.json",
        "credentialSecret": False,
        "telemetry": {"enabled": False},
        "editorTheme": {"tours": False, "palette": {"catalogues": []}},
    }
    (folder / "flows.json").write_text(json.dumps(flow))
    (folder / "flows_cred.json").write_text(json.dumps(credentials))
    (folder / "settings.js").write_text(f"module.exports = {json.dumps(options)}")
    with subprocess.Popen([os.environ["NODE_RED"], "--userDir", folder]) as process:
        try:
            until(lambda: listening(port), 120)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def trial(page, brink):
    def shows(node, text):
        expect(page.locator(f"#{node}")).to_contain_text(text, timeout=60_000)
        print(f"Shown: {text}")

    def press(node):
        page.locator(f"#{node} .red-ui-flow-node-button-button").click(position={"x": 4, "y": 9})

    shows("fw-table", "n1 brink temperature: 3 °C (simulated)")
    page.evaluate("RED.sidebar.show('debug')")
    press("fw-list")
    shows("red-ui-sidebar-content", "n1 brink ph: 4.3")
    brink.temperature = 5
    shows("fw-waiting", "n1 brink temperature_high UNACK (1 of 1)")
    if sys.argv[1:]:
        page.screenshot(path=sys.argv[1])
    press("fw-press")
    shows("fw-answer", "Acknowledged temperature_high")
    shows("fw-waiting", "nothing to acknowledge")
    brink.daemon.kill()
    shows("fw-nodes", "OFFLINE: n1")
    shows("fw-table", "n1 brink temperature: node offline")


def main() -> None:
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = Path(name)
        broker = SecureBroker(folder / "broker")
        mqtt = login_lines(folder, broker.add("n1", "node"))
        login = broker.add("node-red", "operator")
        with broker, Brink(folder, broker, mqtt) as brink, node_red(folder, broker, login) as url:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1500, "height": 760})
            page.goto(url)
            trial(page, brink)


if __name__ == "__main__":
    main()
