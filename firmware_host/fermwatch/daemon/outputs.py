"""Carries the core's orders to the outputs' threads, and their feedback to the core."""

import logging
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from fermwatch.config.node import Config
from fermwatch.core.alarm_states import AlarmRecord
from fermwatch.core.control.lease import STOP, Lease
from fermwatch.core.control.monitor import ControlMonitor
from fermwatch.core.now import Now
from fermwatch.daemon import output_list
from fermwatch.daemon.node import Node
from fermwatch.daemon.output_thread import OutputThread
from fermwatch_device.acquisition import Key
from fermwatch_device.errors import InputError

log = logging.getLogger(__name__)
STOP_PATIENCE = 15.0  # seconds that a stop waits for devices that do not answer


class Outputs:
    """Use it under the node's lock. Only `stop` needs none."""

    def __init__(self, node: Node, make_thread: Callable[..., OutputThread] = OutputThread) -> None:
        self._node, self._make_thread = node, make_thread
        self._threads: dict[Key, OutputThread] = {}
        self._leaving: list[tuple[Key, OutputThread]] = []
        self._stored: dict[Key, tuple[int, bool]] = {}  # the last dose, and whether it is on record
        self._state_dir: Path | None = None  # from the first update until the stop

    def update(self, config: Config) -> None:
        """An output whose settings have not changed runs on. Any other is made safe first."""
        if self._state_dir is None:
            self._state_dir = config.state_dir
            self._stop_leftovers(config)
        wanted = {
            key: (one, config.vessels[key[0]].simulated) for key, one in config.outputs.items()
        }
        for key, thread in list(self._threads.items()):
            if wanted.get(key) != (thread.lease.settings, thread.simulated):
                thread.stop()
                self._leaving.append((key, self._threads.pop(key)))
        is_first = output_list.save(config.state_dir, output_list.real_outputs(config))
        for key, (settings, simulated) in wanted.items():
            if key not in self._threads:
                leaving = [thread for _, thread in self._leaving]
                clock = self._node.timeline.now
                lease = Lease(settings, clock(), is_first)
                self._threads[key] = self._make_thread(lease, simulated, clock, leaving)
                self._threads[key].start()

    def tick(self) -> Now:
        """Gives the loops the outputs' feedback, runs the node's tick, and passes the orders on."""
        self._give_feedback()
        now = self._node.tick()
        self._take_orders(now)
        self._report_leavers(now)
        return now

    def _give_feedback(self) -> None:
        now = self._node.timeline.now()
        for vessel, monitor in self._monitors():
            monitor.node_alarms = self._alarms
            for name in monitor.feedback:
                if thread := self._threads.get((vessel, name)):
                    monitor.feedback[name] = thread.lease.feedback(now)

    def _take_orders(self, now: Now) -> None:
        """An order is taken once, so only a new tick renews a lease."""
        for vessel, monitor in self._monitors():
            orders, monitor.orders = monitor.orders, {}
            for name, order in orders.items():
                if thread := self._threads.get((vessel, name)):
                    allowed = not order.dose or self._on_record((vessel, name), order.dose, now)
                    thread.lease.renew(order if allowed else STOP, now)
                    thread.wake()

    def stop(self) -> None:
        self._leaving += self._threads.items()
        self._threads = {}
        for _, thread in self._leaving:
            thread.stop()
        deadline = time.monotonic() + STOP_PATIENCE
        unsafe = {}
        for key, thread in self._leaving:
            thread.join(max(deadline - time.monotonic(), 0))
            if cause := "It does not answer" if thread.is_alive() else thread.left_unsafe:
                log.error("%s may not be in its safe state: %s", "/".join(key), cause)
                if not thread.simulated:
                    unsafe["/".join(key)] = thread.lease.settings
        if self._state_dir:
            output_list.save(self._state_dir, unsafe)
        self._leaving, self._state_dir = [], None

    def _stop_leftovers(self, config: Config) -> None:
        """Makes safe what the last run may have left on, if this config does not drive it."""
        clock = self._node.timeline.now
        try:
            last = output_list.load(config.state_dir)
        except InputError as error:
            self._node.give_notice(f"The last run's outputs may still be on: {error}", clock())
            return
        places = {output.place() for output in output_list.real_outputs(config).values()}
        for label, settings in last.items():
            if settings.place() not in places:
                vessel, _, name = label.partition("/")
                thread = self._make_thread(Lease(settings, clock()), False, clock, [])
                thread.stop()  # so it only sets the safe state
                thread.start()
                self._leaving.append(((vessel, name), thread))

    def _on_record(self, key: Key, dose: int, now: Now) -> bool:
        """A dose that a restart would forget is not given, or its limits would not hold."""
        if self._stored.get(key, (0, False))[0] != dose:
            self._stored[key] = dose, False
            if self._node.flush(now, sync=True):
                self._stored[key] = dose, True
            else:
                log.error("%s: a dose was left out, since it could not be stored", "/".join(key))
        return self._stored[key][1]

    def _report_leavers(self, now: Now) -> None:
        for key, thread in [each for each in self._leaving if not each[1].is_alive()]:
            self._leaving.remove((key, thread))
            places = {running.lease.settings.place() for running in self._threads.values()}
            if thread.left_unsafe and thread.lease.settings.place() not in places:
                message = f"{'/'.join(key)} has left the config, and may not be in its safe state"
                self._node.give_notice(f"{message}: {thread.left_unsafe}", now)

    def _monitors(self) -> Iterator[tuple[str, ControlMonitor]]:
        for name, vessel in self._node.vessels.items():
            yield from ((name, m) for m in vessel.monitors if isinstance(m, ControlMonitor))

    def _alarms(self) -> Iterator[AlarmRecord]:
        yield from self._node.alarms.records.values()
        for vessel in self._node.vessels.values():
            yield from vessel.alarms.records.values()
