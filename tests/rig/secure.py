import getpass
import signal
import subprocess
from pathlib import Path

from rig.broker import Broker, free_port
from rig.waiting import until

DEPLOY = Path(__file__).parents[2] / "deploy"


class SecureBroker(Broker):
    """A Mosquitto with the shipped set-up, on loopback. `settings` are lines to add to it."""

    def __init__(self, folder, *options, settings=""):
        self.folder, self.process = folder, None
        self.port, self.tls_port = free_port(), free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.tls_url = f"mqtts://127.0.0.1:{self.tls_port}"
        self.ca_file, self.log = folder / "ca.crt", folder / "mosquitto.log"
        ports = "--port", self.port, "--tls-port", self.tls_port
        self.tool("setup", "--listen", "127.0.0.1", *ports, *options)
        self.config = folder / "mosquitto.conf"
        self.config.write_text(
            f"user {getpass.getuser()}\nlog_dest file {self.log}\n"
            f"{(folder / 'fermwatch.conf').read_text()}{settings}\n"
        )

    def tool(self, *args, code=0):
        command = [DEPLOY / "mosquitto/fermwatch-broker", "--dir", self.folder, *map(str, args)]
        result = subprocess.run(command, capture_output=True, text=True, cwd=self.folder.parent)
        assert result.returncode == code, result.stderr
        return (result.stderr if code else result.stdout).strip()

    def add(self, name, role):
        """The new login, as (name, password)."""
        password = self.tool("add", name, role)
        if self.process:
            self.reload()
        return name, password

    def reload(self):
        before = self.log.read_text().count("Reloading config")
        self.process.send_signal(signal.SIGHUP)
        until(lambda: self.log.read_text().count("Reloading config") > before)
