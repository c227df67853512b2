"""A node with a real database, no broker, and clocks that the test sets."""

from fermwatch.daemon.clock import Clock
from fermwatch.daemon.node import Node
from fermwatch.daemon.setup import load_wiring
from fermwatch.mqtt.outbox import Outbox
from fermwatch.store.keeper import Keeper
from fermwatch_device.samples import Reading
from rig.core import START, configure


class Machine(Clock):
    def __init__(self, folder, vessel, synced=True):
        super().__init__()
        self.config = configure(folder, vessel)
        self.config.state_dir.mkdir()
        self.true = self.booted = START
        self.error, self.synced, self.node = 0.0, synced, None  # how wrong its wall clock is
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
            self.node.keeper.close()
        keeper = Keeper(self.config.state_dir, self.config.history)
        self.node = Node(self.config, Outbox(self.config, keeper, None, None), self)
        self.node.configure(load_wiring(self.config))
        (self.vessel,) = self.node.vessels.values()

    def reboot(self, off, error=0.0, synced=True):
        self.true += off
        self.booted, self.error, self.synced = self.true - 1, error, synced
        self.start()

    def run(self, minutes, temperature=3.0):
        for _ in range(minutes):
            self.true += 60
            self.node.receive(self.vessel, "ezo-rtd", (Reading("temperature", temperature),))
            self.node.keeper.tidy(now := self.node.tick())
            self.node.flush(now)
        self.node.flush(self.node.now(), sync=True)

    @property
    def age(self):
        return self.node.now().steady - self.vessel.memory.contents.started
