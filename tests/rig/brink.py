from contextlib import ExitStack

from fermwatch_device.emulators.ezo import EzoPhEmulator, EzoRtdEmulator
from rig.daemon import Daemon

PH = '{ driver = "ezo-ph", port = "ph", every = "200ms" },'
VESSEL = """
[vessels.brink]
kind = "storage"
simulated = true
instruments = [{ driver = "ezo-rtd", port = "rtd", every = "200ms" }, %s]
drift = { temperature = false }
[vessels.brink.limits.temperature]
delay = "0s"
off_delay = "0s"
cool_down = "0s"
"""


class Brink(ExitStack):
    """A daemon that watches one storage vessel, whose alarms follow `temperature` at once."""

    def __init__(self, folder, broker, mqtt=""):
        super().__init__()
        self.folder, self.mqtt, self.temperature = folder, mqtt, 3.0
        self.daemon = Daemon(folder, broker, mqtt + VESSEL % PH)

    def drop_ph(self):
        self.daemon.configure(self.mqtt + VESSEL % "")

    def __enter__(self):
        self.enter_context(EzoRtdEmulator(self.folder / "rtd", lambda: self.temperature))
        self.enter_context(EzoPhEmulator(self.folder / "ph", lambda: 4.3))
        self.enter_context(self.daemon)
        return self


def login_lines(folder, login):
    """The lines under `[mqtt]` for a (name, password)."""
    (folder / "password").write_text(login[1])
    return f'username = "{login[0]}"\npassword_file = "password"\n'
