"""A real node and its outputs, on a clock of the test's own, with simulated devices and no I/O."""

import math
from types import SimpleNamespace

from fermwatch.contract.messages import Alarm, Event
from fermwatch.core.control.monitor import ControlMonitor
from fermwatch.daemon.clock import Clock
from fermwatch.daemon.node import Node
from fermwatch.daemon.output_thread import cause_of, make_safe
from fermwatch.daemon.outputs import Outputs
from fermwatch.daemon.setup import load_wiring
from fermwatch_device.errors import InstrumentError
from fermwatch_device.output import Device
from fermwatch_device.samples import Reading
from rig.core import START, configure

LABELS = {"temperature": "ezo-rtd", "ph": "ezo-ph"}


class SimulatedDevice(Device):
    """It keeps each stretch for which it was on, as [from, until], with its timer in mind."""

    def __init__(self, rig, has_timer):
        self.rig, self.has_timer, self.stretches, self.level = rig, has_timer, [], 0.0
        self.link = "up"  # or "down", or "deaf": a write arrives, but its answer does not
        self.stuck = False

    @property
    def on(self):
        return bool(self.stretches) and self.rig.t < self.stretches[-1][1]

    def read(self):
        if self.link == "down":
            raise InstrumentError("It does not answer")
        return self.level if self.on else 0.0

    def write(self, level, seconds):
        self.read()
        until = self.rig.t + seconds if seconds and self.has_timer else math.inf
        if not self.stuck:
            self.level = level
            if self.on:
                self.stretches[-1][1] = until if level else self.rig.t
            elif level:
                self.stretches.append([self.rig.t, until])
        if self.link == "deaf":
            raise InstrumentError("Its reply is garbled")


class _SteppedThread:
    """An OutputThread whose turns the rig gives it."""

    def __init__(self, rig, lease, _simulated, clock, _predecessors):
        self.lease, self.simulated, self.clock, self.left_unsafe = lease, False, clock, None
        settings, self.alive = lease.settings, True
        self.device = rig.devices.setdefault(
            settings.place(), SimulatedDevice(rig, settings.has_timer())
        )
        rig.threads.append(self)

    def turn(self):
        if self.alive and self.lease.wait(self.clock()) < 1e-6:
            try:
                self.lease.exchange(self.device, self.clock)
            except InstrumentError as error:
                self.lease.fail(cause_of(error))

    def stop(self):
        if self.alive:
            self.alive, self.left_unsafe = False, make_safe(self.lease.settings, self.device, False)

    def is_alive(self):
        return self.alive

    def start(self, *_):
        pass

    wake = join = start


class ControlRig(Clock):
    def __init__(self, folder, vessel, step=10.0):
        super().__init__()
        self.folder, self.step, self.t, self.booted = folder, step, 0.0, 0.0
        self.devices, self.state, self.disk_works = {}, None, True
        self.latest, self.events, self.raised = {}, [], {}
        self.load(vessel)
        self.config.state_dir.mkdir(exist_ok=True)
        (self.config.state_dir / "outputs.json").unlink(missing_ok=True)
        self.start()

    def wall(self):
        return START + self.t

    def uptime(self):
        return self.t - self.booted

    def boot(self):
        return str(self.booted)

    def synchronised(self):
        return True

    def load(self, vessel):
        self.config = configure(self.folder, vessel)
        self.wiring = load_wiring(self.config)

    def start(self, state_lost=False):
        """Whatever ran before has died, with no chance to make anything safe."""
        store = SimpleNamespace(
            saved_state=lambda: self.state,
            state_lost=state_lost,
            restored_from=lambda: None,
            folder=self.folder,
        )
        outbox = SimpleNamespace(send=self._send, connected=False)
        self.node, self.threads = Node(self.config, store, outbox, self), []
        self.node.report_fault = self._fail
        self.outputs = Outputs(self.node, lambda *args: _SteppedThread(self, *args))
        self.reload()

    def reload(self, vessel=None):
        if vessel:
            self.load(vessel)
        self.node.configure(self.wiring)
        self.vessel = self.node.vessels["v"]
        self.outputs.update(self.config)

    def device(self, name):
        return self.devices[self.config.outputs["v", name].place()]

    def obey(self, command):
        done = self.vessel.monitor(ControlMonitor).obey(command, "ann", self.node.now())
        self.node.flush(self.node.now(), sync=True)
        return done

    def tick(self, **values):
        """A value is a number or a sample. None is silence."""
        for quantity, value in values.items():
            if value is not None:
                sample = (Reading(quantity, value),) if isinstance(value, int | float) else value
                self.node.receive(self.vessel, LABELS[quantity], sample)
        self.node.flush(self.outputs.tick())

    def turn_threads(self):
        for thread in self.threads:
            thread.turn()

    def run(self, minutes, **values):
        """As `tick`, but a value may be a function, which is called at each step."""
        for _ in range(round(minutes * 60 / self.step)):
            self.t += self.step
            self.tick(**{q: each() if callable(each) else each for q, each in values.items()})
            self.turn_threads()
        return self

    def active(self):
        return {name for name, record in self.vessel.alarms.records.items() if record.active}

    def _send(self, messages, _now, state, *_):
        for message in messages:
            self.latest[message.topic.removeprefix("v/")] = message
            if isinstance(message, Event):
                self.events.append(message)
            if isinstance(message, Alarm) and message.active:
                self.raised.setdefault(message.alarm, self.t)
        if state and self.disk_works:
            self.state = state
        return self.disk_works

    def _fail(self, _part, error, _now):
        raise error
