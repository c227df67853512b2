import re
import shutil
import subprocess
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from rig.broker import free_port
from rig.commands import BIN
from rig.waiting import until

TANK = """
[vessels.tank]
instruments = [{ driver = "ezo-rtd", port = "rtd", every = "200ms" }]
[vessels.tank.limits.temperature]
high = 4
delay = "0s"
off_delay = "0s"
action = "Check the <i>chiller</i>"
"""
PHONE = {"viewport": {"width": 360, "height": 640}}


class Dashboard:
    """`fermwatch dashboard` on a free port, which it keeps when it is started again."""

    def __init__(self, folder, broker, *flags, **options):
        self.log, self.state = folder / "dashboard.log", folder / "dashboard"
        where = "--broker", broker.url, "--port", str(free_port()), "--state", self.state
        self.command = [BIN / "fermwatch", "dashboard", *where, *flags]
        self.options = {"cwd": folder, **options}

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command, stdout=subprocess.PIPE, stderr=log, text=True, **self.options
            )
        line = self.process.stdout.readline()
        assert line, self.log.read_text()
        self.url = line.split()[-1]
        return self

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def stop(self, *_):
        self.process.terminate()
        self.process.communicate(timeout=30)
        assert "Traceback" not in self.log.read_text(), self.log.read_text()

    __enter__, __exit__ = start, stop


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser
        browser.close()


@contextmanager
def visitor(browser, **options):
    """A page that fails the test if it reaches beyond this machine, or if a script breaks."""
    outside, errors = [], []

    def block(route):
        outside.append(route.request.url)
        route.abort()

    with browser.new_context(**options) as context:
        # With a function in place of this pattern, each request would wait for the test's thread.
        context.route(re.compile(r"^(?!\w+://127\.0\.0\.1[:/])"), block)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        # What the page's own policy blocks never reaches the route.
        page.on("console", lambda m: "Content Security Policy" in m.text and outside.append(m.text))
        yield page
    assert (outside, errors) == ([], [])


def open_form(within, opener):
    """`within` is a page, or a part of one."""
    button = within.get_by_role("button", name=opener, exact=True)
    button.click()
    return button.page.get_by_role("dialog")


def press(button):
    """Clicks a button that acts at once, in a moment in which it has not just moved."""
    ready = "!button.closest('.unstarted') && !button.ariaDisabled"
    until(lambda: button.evaluate(f"(button) => {ready} && !button.click()"))


def submit(form):
    form.locator("[type=submit]").click()
    return form


def fill_in(within, opener, **fields):
    form = open_form(within, opener)
    for label, text in fields.items():
        form.get_by_label(label).fill(text)
    return submit(form)


def log_in(page, user, password):
    page.get_by_label("Name").fill(user)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Log in").click()
