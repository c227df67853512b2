"""A node with a real database, no broker, and clocks that the test sets."""

from fermwatch.contract.messages import Event, Reply, timestamp
from fermwatch.contract.requests import new_request
from fermwatch.daemon.clock import Clock
from fermwatch.daemon.handler import CommandHandler
from fermwatch.daemon.node import Node
from fermwatch.daemon.outbox import Outbox
from fermwatch.daemon.setup import load_wiring
from fermwatch.mqtt.publisher import Publisher
from fermwatch.store.history import open_history
from fermwatch.store.store import Store
from fermwatch_device.samples import Reading
from rig.core import START, configure


class Machine(Clock):
    def __init__(self, folder, vessel, synced=True, start=START):
        super().__init__()
        self.config = configure(folder, vessel)
        self.config.state_dir.mkdir()
        self.true = self.booted = start
        self.error, self.synced, self.node = 0.0, synced, None  # how wrong its wall clock is
        self.latest, self.events = {}, []
        self.start()

    def wall(self):
        return self.true + self.error

    def uptime(self):
        return self.true - self.booted

    def boot(self):
        return str(self.booted)

    def synchronised(self):
        return self.synced

    def start(self):
        if self.node:
            self.close()
        config, self.replies, self._jobs = self.config, [], []
        self.store = Store(config.state_dir, config.history, self.boot())
        outbox = Outbox(config.node, self.store, Publisher(config, self.store, None, None))
        self._listen_to(outbox)
        self.node = Node(config, self.store, outbox, self)
        self.commands = CommandHandler(self.node, None, self._jobs.append)
        self.reload()

    def reload(self, vessel=None):
        if vessel is not None:
            self.config = configure(self.config.path.parent, vessel)
        self.node.configure(load_wiring(self.config))
        self.vessel = next(iter(self.node.vessels.values()))

    def close(self):
        self.commands.stop()
        self.store.close()

    def _listen_to(self, outbox):
        send = outbox.send

        def sent(messages, *args, **options):
            for message in messages:
                self.heard(message)
            return send(messages, *args, **options)

        outbox.send, outbox.tell = sent, self.heard

    def heard(self, message):
        """Keeps the replies, the events, and the last message on each topic."""
        self.latest[message.topic] = message
        if isinstance(message, Reply):
            self.replies.append(message)
        if isinstance(message, Event):
            self.events.append(message)

    def ask(self, command, user="ann", channel="command", **args):
        """Gives the reply. The vessel is "v", unless it is named."""
        payload = new_request(command, {"vessel": "v", **args}, self.wall())[1]
        self.commands.handle(channel, user, payload, False)
        self.commands.look_ups.wait()
        self.commands.queries.wait()
        while self._jobs:
            self._jobs.pop(0)()
        return self.replies[-1]

    def do(self, command, **args):
        reply = self.ask(command, **args)
        assert reply.ok, reply.message
        return reply

    def ago(self, minutes):
        return timestamp(self.wall() - 60 * minutes)

    def reboot(self, off, error=0.0, synced=True):
        self.true += off
        self.booted, self.error, self.synced = self.true - 1, error, synced
        self.start()

    def run(self, minutes, temperature=3.0, **others):
        """`temperature` is the first vessel's. Others are at 3 °C, unless they are named."""
        for _ in range(minutes):
            self.true += 60
            for name, vessel in self.node.vessels.items():
                value = temperature if vessel is self.vessel else others.get(name, 3.0)
                self.node.receive(vessel, "ezo-rtd", (Reading("temperature", value),))
            self.node.flush(self.node.tick())
            self.tidy()
        self.node.flush(self.node.now(), sync=True)

    def tidy(self, file=False):
        """Does what the daemon's upkeep thread would. `file` does not wait for its time."""
        if file:
            self.store.file_soon()
        while self.store.tidy(self.node.timeline.now()):
            pass

    def history(self):
        return open_history(self.config.state_dir)

    @property
    def age(self):
        return self.node.now().steady - self.vessel.saved.contents.started
