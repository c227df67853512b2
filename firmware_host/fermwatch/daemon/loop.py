"""The daemon's loop. One lock guards the node: drivers take it, and all else uses `post`."""

import logging
import math
import threading
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING

from paho.mqtt.client import MQTTMessage

from fermwatch.config.node import Config
from fermwatch.contract.topics import COMMAND, CONTROL, QUERY
from fermwatch.daemon.clock import Clock
from fermwatch.daemon.handler import CommandHandler
from fermwatch.daemon.health import NodeHealth
from fermwatch.daemon.health_alarms import HealthAlarms
from fermwatch.daemon.mailbox import Mailbox
from fermwatch.daemon.node import Node
from fermwatch.daemon.outbox import Outbox
from fermwatch.daemon.reloading import Loaded, Loader
from fermwatch.daemon.retained import RetainedTopics
from fermwatch.daemon.sampling import Sampling
from fermwatch.daemon.upkeep import upkeep_thread
from fermwatch.mqtt.publisher import Publisher
from fermwatch.store.folder import OUTPUT_LIST, exclusive
from fermwatch.store.store import Store
from fermwatch.systemd import notify

if TYPE_CHECKING:
    from fermwatch.daemon.outputs import Outputs

log = logging.getLogger(__name__)
REFUSED = "config_refused"  # the alarm
STALL = 1.0  # seconds by which a tick is late, past which the node itself has stood still
SAVE_PERIOD = 30.0  # seconds of readings that a power cut can cost
SHORTEST_TICK = 0.2  # seconds, however fast a simulated plant runs
GOODBYE = 2.0  # seconds that a stop waits for the broker
# Seconds for which the broker's confirmations of a sample are left to gather. Reading each at once
# would take the processor and the lock from the next sample, and from the broker itself.
GATHER = 0.002


class Daemon:
    def __init__(self, config: Config, clock: Clock | None = None, embedded: bool = False) -> None:
        """Checks all that can be checked before the start. `embedded` adds a broker."""
        self.clock, self.embedded = clock or Clock(), embedded
        self._mailbox, self._lock = Mailbox(), threading.Lock()
        self.post = self._mailbox.post
        self._loader = Loader(config, embedded, self.post, self._switch_to, self._refuse_reload)
        self.config, self.wiring = self._loader.load(config)
        self.outputs: Outputs | None = None  # until a config names one
        self._running = True
        self._link = 0, False  # the connection, and whether its name clashes, at the last tick
        self._tick_period = max(1 / self.clock.speed, SHORTEST_TICK)
        self._next_tick = self._next_save = 0.0

    def stop(self) -> None:
        self._running = False
        self._mailbox.wake()

    def reload(self) -> None:
        """Reads the config and the models anew, while monitoring goes on. Safe from any thread."""
        self.post(self._loader.start_reload)

    def run(self) -> None:
        with ExitStack() as stack:
            self._start(stack)
            log.info(
                "Node %s is running, with %s", self.config.node, ", ".join(self.config.vessels)
            )
            notify("READY=1")
            self._next_tick = time.monotonic()
            while self._running:
                self._turn()
            notify("STOPPING=1")
            self._finish()

    def _start(self, stack: ExitStack) -> None:
        config = self.config
        stack.enter_context(exclusive(config.state_dir))
        if self.embedded:
            from fermwatch.mqtt.embedded import embedded_broker

            stack.enter_context(embedded_broker(config.mqtt.port))
        self.store = store = Store(config.state_dir, config.history, self.clock.boot())
        stack.callback(store.close)
        self.publisher = Publisher(config, store, self.post, self._received)
        self.session = self.publisher.session
        stack.callback(self.session.close)
        outbox = Outbox(config.node, store, self.publisher)
        self.session.clash.own_epoch = outbox.numbering.epoch
        self.node = node = Node(config, store, outbox, self.clock)
        self.retained = RetainedTopics(node, self.publisher)
        self.sampling = Sampling(node, self._lock, self._wake_to_write)
        self.acquisition = self.sampling.acquisition
        self.commands = CommandHandler(node, self.acquisition, self.post)
        stack.callback(self.commands.stop)
        self.health = NodeHealth(node, self.publisher, self.acquisition)
        self.health_alarms = HealthAlarms(node, store, self.publisher)
        self.session.tick()
        stack.callback(self.acquisition.stop)
        stack.callback(self._stop_outputs)
        with self._lock:
            self._apply()
        stack.enter_context(upkeep_thread(store, node.timeline.now, self._upkeep_failed))

    def _upkeep_failed(self, error: Exception) -> None:
        now = self.node.timeline.now()
        self.post(lambda: self.node.report_fault("The upkeep of the history", error, now))

    def _switch_to(self, loaded: Loaded) -> None:
        if loaded.config.mqtt != self.config.mqtt:
            self.session.change_broker(loaded.config.mqtt)
        self.config, self.wiring = loaded
        self.store.configure(self.config.history)
        self.node.timeline.trusted = self.config.trust_clock
        self._apply()
        self._record_reload("Reloaded the config and the models")

    def _refuse_reload(self, reason: str) -> None:
        """The files stay on the disk, where the next start will meet them."""
        action = "Mend it and reload. Until then, the node may not start again after a power cut"
        self.node.alarms.clear(REFUSED, now := self.node.now())  # a new cause is raised anew
        self.node.alarms.set(REFUSED, now, "medium", reason, action)
        self._record_reload(reason)

    def _record_reload(self, outcome: str) -> None:
        self.node.event(None, "config", outcome, now := self.node.now())
        self.node.flush(now)

    def _apply(self) -> None:
        self.node.alarms.clear(REFUSED, self.node.now())
        with self.node.alone("Setting up the vessels"):
            self.node.configure(self.wiring)
            self.sampling.share_temperatures()
        with self.node.alone("Starting the outputs"):
            had_outputs = (self.config.state_dir / OUTPUT_LIST).exists()
            if (self.config.outputs or had_outputs) and not self.outputs:
                from fermwatch.daemon.outputs import Outputs

                self.outputs = Outputs(self.node)
            if self.outputs:
                self.outputs.update(self.config)
        with self.node.alone("Starting the instruments"):
            self.acquisition.update(self.config.instruments)
        with self.node.alone("Listing the retained topics"):
            self.retained.update(self.config)
        self._next_save = 0.0

    def _turn(self) -> None:
        pause = None
        with self._lock:
            while self._mailbox.jobs:
                with self.node.alone("A command or an answer"):
                    self._mailbox.jobs.popleft()()
            if (late := time.monotonic() - self._next_tick) >= 0 and self._running:
                self._excuse(late)
                self._tick()
            with self.node.alone("The back-fill"):
                pause = self.publisher.catch_up()
            sockets = self.session.sockets()
            link = self.session.connections, self.session.clash.present
            if link != self._link and self.publisher.repeated and self._running:
                self._link, self._next_tick = link, time.monotonic()  # `health` is due at once
        wait = min(self._next_tick - time.monotonic(), math.inf if pause is None else pause)
        readable, writable = self._mailbox.wait(*sockets, wait)
        if readable or writable:
            if time.monotonic() - self.sampling.last_taken < GATHER and self.session.at_ease:
                time.sleep(GATHER)
            with self._lock:
                self.session.serve(readable, writable)

    def _wake_to_write(self) -> None:
        if self.session.blocked:
            self._mailbox.wake()

    def _excuse(self, late: float) -> None:
        """While the node itself stands still, its instruments cannot be heard."""
        if late > STALL:
            log.warning("The node stood still for %.1f s", late)
            with self.node.alone("The timers"):  # it may have begun just after the last tick
                self.node.excuse_stall((late + self._tick_period) * self.clock.speed)

    def _tick(self) -> None:
        self._next_tick = time.monotonic() + self._tick_period
        notify("WATCHDOG=1")
        node = self.node
        with self.node.alone("The link to the broker"):
            self.session.tick()
            self.publisher.tick()
            self.retained.tick()
        now = node.timeline.now()
        with self.node.alone("The timers"):
            now = self.outputs.tick() if self.outputs else node.tick()
            self.sampling.share_temperatures()
        health = []
        with self.node.alone("The node's own health"):
            self.health_alarms.update(now)
            health = self.health.due_message(now)
        if save := time.monotonic() >= self._next_save:
            self._next_save = time.monotonic() + SAVE_PERIOD
        with self.node.alone("Sending"):
            node.flush(now, *health, sync=save)

    def _stop_outputs(self) -> None:
        if self.outputs:
            self.outputs.stop()

    def _finish(self) -> None:
        self._stop_outputs()
        self.acquisition.stop()
        with self._lock:
            self.sampling.accepting = False
            with self.node.alone("Saving"):
                self.node.flush(self.node.now(), sync=True)
            self.publisher.say_goodbye()
        self._next_tick = deadline = time.monotonic() + GOODBYE
        while self.session.up and not self.publisher.settled and time.monotonic() < deadline:
            self._turn()
        self.publisher.mark_delivered()

    def _received(self, message: MQTTMessage) -> None:
        prefix = self.session.prefix
        if message.topic.startswith(prefix):
            channel, _, user = message.topic.removeprefix(prefix).partition("/")
            if channel in (COMMAND, CONTROL, QUERY):
                self.commands.handle(channel, user, bytes(message.payload), message.retain)
            else:
                self.retained.hear(message)
        elif message.payload == b"online":  # Home Assistant has started
            self.publisher.repeat()
