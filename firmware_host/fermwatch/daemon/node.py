"""A node's vessels and its own alarms, and the state that they keep across restarts."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from fermwatch.config.node import Config
from fermwatch.contract.alarms import NODE_ALARMS
from fermwatch.contract.messages import Alarm, Event, EventKind, Message
from fermwatch.core.alarm_states import AlarmStates
from fermwatch.core.now import Downtime, Now
from fermwatch.core.vessel import Vessel
from fermwatch.core.wiring import Wiring
from fermwatch.daemon import promotions, roster, saved
from fermwatch.daemon.clock import Clock
from fermwatch.daemon.outbox import Outbox
from fermwatch.daemon.own_alarms import OwnAlarms
from fermwatch.daemon.setup import defaults_in, describe, differences
from fermwatch.daemon.spectra import SpectrumIntake
from fermwatch.daemon.timeline import Timeline
from fermwatch.store.store import Store
from fermwatch_device.durations import spoken
from fermwatch_device.samples import Sample, Spectrum

log = logging.getLogger(__name__)
PAST_LOST = "Part of its past was lost with the node's saved state"
RESTORED = "The node was restored from a backup, so later entries may be missing"
MOST_PLACES = 10  # that are named, of those in the saved state that cannot be read


class Node:
    def __init__(self, config: Config, store: Store, outbox: Outbox, clock: Clock) -> None:
        self.store, self.outbox, self.config_folder = store, outbox, config.path.parent
        self.configured: dict[str, Wiring] = {}  # as the config has it, without promotions
        self._unreadable: list[str] = []  # the places of what could not be decoded
        self._payload = store.saved_state()
        self.saved = saved.SavedNode()
        if self._payload:
            self.saved = saved.decode(self._payload, config.vessels, self._unreadable.append)
        self.timeline = Timeline(clock, self.saved.timeline, config.trust_clock)
        self.vessels: dict[str, Vessel] = {}
        self._out: list[Message] = []
        self._spectra = SpectrumIntake(store, outbox, self.saved.receipts, self._send)
        now = self.timeline.now()
        self.alarms = AlarmStates(self.saved.alarms, self._out.append, now)
        for name in NODE_ALARMS:
            self.alarms.declare(name)
        self.alarms.drop_undeclared()
        self._own_alarms = OwnAlarms(self.alarms, now)

    def now(self) -> Now:
        if self.timeline.jumped(now := self.timeline.now()):
            self._check_clock(now)
        return now

    def configure(self, wiring: dict[str, Wiring]) -> None:
        """Starts the vessels, or changes them with no gap in what they know."""
        now, old, self.vessels = self.timeline.now(), self.vessels, {}
        self.configured = wiring
        former = {name: was for was, name in roster.rename_vessels(self.saved, wiring)}
        for name, was in former.items():
            self.store.rename_vessel(was, name)
            self.event(None, "config", f"Vessel {was} is now {name}, and keeps its past", now)
        if not old and self.timeline.owed:
            for name, vessel in self.saved.vessels.items():
                if self.timeline.rebooted or name not in wiring:
                    roster.note_power_cut(vessel, name in wiring and self.timeline.anchored)
        for name, wired in wiring.items():
            with self.alone(f"Setting up {name}"):
                self._set_up(name, wired, old.get(name) or old.get(former.get(name, "")), now)
        self._report_unwatched(wiring, now)
        self._report_lost_state(now, starting=not old)
        if made := self.store.restored_from():
            self._report_restore(made, now)
        self._check_clock(now)
        self.announce(now)
        if self.flush(now) and made:
            self.store.forget_restore()

    def set_up_again(self, name: str) -> None:
        """After a change to the vessel's promotions."""
        self.flush(now := self.now())
        self._set_up(name, self.configured[name], self.vessels[name], now)
        self.vessels[name].announce(now)

    def announce(self, now: Now) -> None:
        self.alarms.announce(now)
        for vessel in self.vessels.values():
            with self.alone(vessel.name):
                vessel.announce(now)

    def receive(self, vessel: Vessel, label: str, sample: Sample) -> None:
        now = self.now()
        if isinstance(sample, Spectrum):
            self._spectra.receive(vessel, label, sample, now)
        else:
            vessel.receive(label, sample, now)
            self._send(vessel.take(), now)

    def tick(self) -> Now:
        self._check_clock(now := self.timeline.now())
        self.alarms.tick(now)
        for vessel in self.vessels.values():
            with self.alone(vessel.name):
                vessel.tick(now)
            for part, error in vessel.failures.take():
                self.report_fault(f"In {vessel.name}, {part}", error, now)
        self._own_alarms.tick(now)
        return now

    def report_fault(self, part: str, error: Exception, now: Now) -> None:
        """Logs an error in the node's own code, and raises `internal_error`."""
        self._own_alarms.report_error(part, error, now)

    def give_notice(self, message: str, now: Now) -> None:
        """Something that needs watching has left the config."""
        self.event(None, "config", message, now)
        self._own_alarms.give_notice("no_longer_watched", message, now)

    def excuse_stall(self, seconds: float) -> None:
        """The node itself stood still for this long, so no instrument was silent meanwhile."""
        now = self.timeline.now()
        for vessel in self.vessels.values():
            for instrument in vessel.instruments.values():
                instrument.heard = min(instrument.heard + seconds, now.steady)

    def event(
        self, vessel: str | None, kind: EventKind, message: str, now: Now, user: str | None = None
    ) -> None:
        log.info("%s: %s", vessel or "Node", f"{message} ({user})" if user else message)
        event = Event(ts=now.ts, kind=kind, message=message, entered=now.ts, user=user)
        if vessel in self.vessels:
            self.vessels[vessel].send(event)
        else:
            self._out.append(event)

    def flush(self, now: Now, *more: Message, sync: bool = False) -> bool:
        """Sends all that the vessels and the node have to say. Gives whether it was stored."""
        out = [message for vessel in self.vessels.values() for message in vessel.take()]
        out += [*self._out, *more]
        self._out.clear()
        return self._send(out, now, sync) if out or sync else True

    @contextmanager
    def alone(self, part: str) -> Iterator[None]:
        """A part that raises is reported, and the rest runs on."""
        try:
            yield
        except Exception as error:
            self.report_fault(part, error, self.timeline.now())

    def _send(
        self,
        out: list[Message],
        now: Now,
        sync: bool = False,
        live: bool = True,
        spectrum: tuple[str, Spectrum] | None = None,
    ) -> bool:
        for message in out:
            sync |= message.durable
            if type(message) is Alarm and message.ts == now.ts and message.message != "Normal":
                log.warning("%s is %s: %s", message.topic, message.state, message.message)
        state = None
        if sync:
            with self.alone("Saving the state"):
                self.saved.timeline = self.timeline.mark(now)
                state = saved.encode(self.saved)
        stored = self.outbox.send(out, now, state, live, spectrum)
        return stored and (state is not None or not sync)

    def _set_up(self, name: str, wiring: Wiring, old: Vessel | None, now: Now) -> None:
        kept, ended = self.saved.vessels.get(name), list[str]()
        if kept:
            wiring = promotions.promoted(wiring, kept.promotions, self.store.folder, ended.append)
        vessel = self.vessels[name] = Vessel(name, wiring, kept, now)
        for message in ended:
            self.event(name, "model", message, now)
        self.saved.vessels[name] = vessel.saved
        self._unreadable += [f"{name}.{place}" for place in vessel.unreadable]
        if old:
            vessel.carry_on_from(old)
        before, self.saved.settings[name] = self.saved.settings.get(name), describe(wiring)
        defaults = () if old else defaults_in(wiring.settings)
        changes = differences(before, self.saved.settings[name], defaults) if before else {}
        if "models" in changes:
            self.event(name, "model", changes.pop("models"), now)
        if changes:
            self.event(name, "config", "; ".join(changes.values()), now)

    def _report_unwatched(self, wiring: dict[str, Wiring], now: Now) -> None:
        notices = [
            f"{vessel.name} no longer has the alarm {alarm}, which was active"
            for vessel in self.vessels.values()
            for alarm in vessel.dropped_alarms
        ]
        for news, needs_watching in roster.remove_departed(self.saved, wiring):
            if needs_watching:
                notices.append(news)
            else:
                self.event(None, "config", news, now)
        if notices:
            self.give_notice(". ".join(notices), now)

    def _report_lost_state(self, now: Now, starting: bool) -> None:
        places, self._unreadable = self._unreadable, []
        all_lost = starting and self.store.state_lost
        for name, vessel in self.vessels.items():
            harmed = any(place.partition(".")[0] == name for place in places)
            if harmed or all_lost:
                vessel.doubt(PAST_LOST, now)
            if places or all_lost:
                vessel.lose_past(now)
        if places:
            kept = self.store.keep_undecodable(self._payload) if self._payload else None
            named = ", ".join(places[:MOST_PLACES])
            message = f"Part of the saved state could not be read: {named}"
            if kept:
                message += f". The whole is kept as {kept.name}"
            self.event(None, "config", message, now)
            self._own_alarms.give_notice("state_damaged", message, now)
        self._payload = None

    def _report_restore(self, made: str, now: Now) -> None:
        for vessel in self.vessels.values():
            vessel.doubt(RESTORED, now)
            vessel.lose_past(now)
        message = f"The node was restored from a backup of {made}. Later entries are missing"
        self.event(None, "config", message, now)

    def _check_clock(self, now: Now) -> None:
        change, start = self.timeline.check(now), self.timeline.boot_start
        self.outbox.clock_ok = self.timeline.ok
        parts: list[AlarmStates | Vessel] = [self.alarms, *self.vessels.values()]
        for part in parts:
            if change.downtime is not None:
                part.add_downtime(Downtime(change.downtime, start))
            if change.misdated:
                part.redate(change.jump, start)
        if change.misdated:
            self.store.redate(change.jump)
        if change.jump:
            self.announce(now)
            way = "forward" if change.jump > 0 else "back"
            text = f"The clock jumped {way} by {spoken(abs(change.jump))}"
            if change.misdated:
                text += ". History since the boot is re-dated"
            self.event(None, "clock", text, now)
