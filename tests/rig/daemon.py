import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from fermwatch.contract.requests import new_request
from rig.commands import BIN
from rig.waiting import until


class Daemon:
    """`fermwatch run` as a node. `vessels` is the config's text below `[mqtt]` and its url."""

    def __init__(self, folder, broker, vessels, *flags, node="n1"):
        self.config, self.log = folder / "fermwatch.toml", folder / "daemon.log"
        self.broker, self.flags, self.node, self.environment = broker, flags, node, {}
        self.configure(vessels)

    def configure(self, vessels):
        self.config.write_text(
            f'node = "{self.node}"\n[mqtt]\nurl = "{self.broker.url}"\n{vessels}'
        )

    def start(self):
        with self.log.open("a") as log:
            command = [BIN / "fermwatch", "run", self.config, *self.flags]
            environment = os.environ | self.environment
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        return self

    def holds(self, port):
        """Whether it has the port open, and waits on it: opening discards what came before."""
        with suppress(OSError):
            waits = [
                task.read_text() for task in Path(f"/proc/{self.process.pid}").glob("task/*/wchan")
            ]
            return (
                has_open(self.process.pid, port)
                and sum("poll" in w or "select" in w for w in waits) >= 2
            )
        return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self, *_):
        self.process.terminate()
        self.process.wait(30)
        assert "Traceback" not in self.log.read_text(), self.log.read_text()

    __enter__, __exit__ = start, stop


def has_open(pid, port):
    with suppress(OSError):
        return any(fd.resolve() == port.resolve() for fd in Path(f"/proc/{pid}/fd").iterdir())
    return False


def ask(listener, command, user="ann", channel="command", node="n1", **args):
    """Sends a request to the node, once it is online, and gives the reply."""
    until(lambda: listener.on(f"fermwatch/{node}/status")[-1:] == ["online"])
    name, payload = new_request(command, args, time.time())
    listener.client.publish(f"fermwatch/{node}/{channel}/{user}", payload, 1)
    return listener.wait(f"fermwatch/{node}/reply/{user}", id=name)
