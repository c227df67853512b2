"""A vessel takes a sample, a command or a tick, with the time, and leaves messages to be taken."""

from collections.abc import Sequence
from typing import TypeVar

from fermwatch.contract.commands import EndBatch, MendBatch, SetState, StartBatch
from fermwatch.contract.messages import Batch, Event, Info, MendedBatch, Message, epoch_seconds
from fermwatch.core import batches, mending
from fermwatch.core.alarm_states import AlarmStates
from fermwatch.core.dispatch import Dispatch
from fermwatch.core.facts.contents import nameless
from fermwatch.core.facts.past import Doubt, LabResult
from fermwatch.core.failures import Failures
from fermwatch.core.info import describe
from fermwatch.core.monitor import BatchChange, Context, Monitor, ResultChange
from fermwatch.core.now import Downtime, Now
from fermwatch.core.predictions.monitor import PredictionMonitor
from fermwatch.core.recorder import Facts
from fermwatch.core.saved import BatchRecord, SavedVessel
from fermwatch.core.values import PresentValues
from fermwatch.core.wiring import Wiring
from fermwatch_device.durations import HOUR, MINUTE
from fermwatch_device.samples import Fault, Sample, Spectrum

TIDY_PERIOD = 30 * MINUTE
SAME_CONTENTS = HOUR  # a batch that is back-dated to this close to nameless contents names them
SomeMonitor = TypeVar("SomeMonitor", bound=Monitor)


class Vessel:
    def __init__(
        self,
        name: str,
        wiring: Wiring,
        saved: SavedVessel | None,
        now: Now,
        alarms_only: bool = False,
    ) -> None:
        """With `alarms_only`, it spares itself the readings and the routine verdicts."""
        self.name, self.wiring, self.settings = name, wiring, wiring.settings
        self.saved = saved = saved or SavedVessel(nameless(now.steady, found=True))
        self.unreadable: list[str] = []  # parts of the saved state that were lost
        self._out: list[Message] = []
        self.failures, self.facts = Failures(), Facts(name, wiring, saved)
        self.alarms = AlarmStates(saved.alarms, self.send, now, saved.state != "in_use")
        self.values = PresentValues(wiring.sources, saved, None if alarms_only else self.send)
        self._context = Context(
            wiring,
            saved,
            self.facts,
            self.values,
            self.alarms,
            self.failures,
            self.send,
            self.unreadable.append,
            alarms_only,
        )
        self._dispatch = Dispatch(self._context, now)
        self.instruments, self.monitors = self._dispatch.inputs.instruments, self._dispatch.monitors
        self.dropped_alarms = [] if self._dispatch.unbuilt else self.alarms.drop_undeclared()
        self._fact_changes = 0
        self._tidy_due, self._told_bounds = now.steady, self._bounds()

    def monitor(self, kind: type[SomeMonitor]) -> SomeMonitor:
        """Raises ValueError if the vessel has none of this kind."""
        for monitor in self.monitors:
            if isinstance(monitor, kind):
                return monitor
        raise ValueError(f"{self.name} has no {kind.name} monitor")

    def take(self) -> list[Message]:
        """The messages since the last call."""
        out, self._out = self._out, []
        return out

    def send(self, message: Message, at: float | None = None) -> None:
        """The message is marked with the batch of the wall time `at`, or else the running one."""
        message.vessel, message.simulated = self.name, self.settings.simulated
        if not isinstance(message, Batch):
            batch = self.saved.running if at is None else self.saved.batch_at(at)
            message.batch = batch.name if batch else None
        self._out.append(message)

    def receive(self, label: str, sample: Sample, now: Now) -> None:
        self._dispatch.take_sample(label, sample, now)

    def receive_late(self, label: str, spectrum: Spectrum, now: Now) -> None:
        """For a spectrum too old to be live. Its messages belong in the back-fill."""
        for monitor in self.monitors:
            if isinstance(monitor, PredictionMonitor) and label == self.wiring.spectrometer:
                for reading in monitor.late_readings(spectrum, now):
                    self.send(reading, now.wall - spectrum.age)

    def tick(self, now: Now) -> None:
        """Call about once a second: whatever happens for want of an event happens here."""
        self.alarms.tick(now)
        for label, instrument in self.instruments.items():
            if reason := instrument.silence(now):
                self.receive(label, Fault(reason), now)
        for name, error in self._dispatch.unbuilt.items():
            self.failures.add(name, error, now)
        self._dispatch.tick(now)
        if now.steady >= self._tidy_due:
            self._tidy_due = now.steady + TIDY_PERIOD
            self.facts.tidy(now)
        if self.facts.changes != self._fact_changes:
            self._fact_changes = self.facts.changes
            if self._bounds() != self._told_bounds:  # as when a baseline has been learnt
                self._send_info(now)

    def announce(self, now: Now) -> None:
        """Republishes every retained message except readings."""
        self._send_info(now)
        self.send(batches.to_message(Batch, self.saved.batch, self.saved.state, now))
        self.alarms.announce(now)
        self._dispatch.each("announce", now)

    def info(self, now: Now) -> Info:
        return describe(self.name, self._context, self.monitors, now)

    def change_batch(
        self, command: StartBatch | EndBatch | SetState, now: Now, past: Sequence[Batch] = ()
    ) -> str:
        """What was done, in words. Raises ValueError, and changes nothing, if it cannot be.

        `past` are the vessel's batches as the history has them.
        """
        saved, before, was_in_use = self.saved, self.saved.contents, self.saved.state == "in_use"
        if isinstance(command, StartBatch):
            batches.start(saved, self.wiring, command, self.known_batches(past), now)
            moved = saved.contents.started - before.started
            same = was_in_use and command.started and abs(moved) < SAME_CONTENTS
            change = BatchChange("mended", moved) if same else BatchChange("started")
            self.batch_changed(change, now, relearn=True)
            return f"Started batch {command.name}"
        if isinstance(command, EndBatch):
            batches.end(saved, command, now)
            self.batch_changed(BatchChange("ended"), now)
            assert saved.batch
            return f"Ended batch {saved.batch.name}{', marked good' if command.good else ''}"
        batches.set_state(saved, command, now)
        change = BatchChange("started" if saved.state == "in_use" else "ended")
        self.batch_changed(change, now, relearn=True)
        return f"Set the vessel's state to {command.state}"

    def mend_batch(
        self, command: MendBatch, now: Now, past: Sequence[Batch] = ()
    ) -> tuple[BatchRecord, str]:
        """The batch as it now stands, and what was done. Raises ValueError if it cannot be."""
        saved, known = self.saved, self.known_batches(past)
        old = mending.find(known, command.batch)
        current, started = old is saved.batch, saved.contents.started
        if command.withdraw:
            mending.withdraw(saved, old)
            new, done = old, f"Withdrew batch {old.name}"
            if current and saved.state == "in_use":
                done += f". {self.name} is still in use: if it is empty, set its state"
        else:
            others = [batch for batch in known if batch is not old]
            new = mending.mended(saved, self.wiring, old, command, others, now)
            mending.put(saved, old, new, bool(command.started), now)
            changes = "; ".join(mending.differences(old, new)) or "its start is confirmed"
            done = f"Mended batch {old.name}: {changes}"
        message = batches.to_message(MendedBatch, new, saved.state, now)
        message.withdrawn = command.withdraw
        self.send(message)
        relearn = current and (bool(command.started) or new.ph != old.ph)
        self.batch_changed(BatchChange("mended", saved.contents.started - started), now, relearn)
        return new, done

    def batch_changed(self, change: BatchChange, now: Now, relearn: bool = False) -> None:
        """Call once `saved` has the change. With `relearn`, the start or its pH is new."""
        saved, in_use = self.saved, self.saved.state == "in_use"
        if relearn:
            ph = saved.batch.ph if saved.batch else None
            self.facts.relearn({} if ph is None else {"ph": ph}, now)
        self.send(batches.to_message(Batch, saved.batch, saved.state, now))
        if not in_use:
            self.alarms.suppress(True, now)
        if change.kind != "mended":
            self.alarms.clear_batch(now)
        self.alarms.suppress(not in_use, now)
        self._dispatch.each("change_batch", now, change)

    def known_batches(self, past: Sequence[Batch]) -> list[BatchRecord]:
        """Oldest first. What the vessel remembers is never behind the history."""
        own = {batch.id: batch for batch in self.saved.batches}
        older = [batches.from_message(message) for message in past if message.id not in own]
        return [*older, *own.values()]

    def revise_result(self, vessel: str, change: ResultChange, now: Now) -> bool:
        """Whether a change to a lab result of `vessel` bears on this one, as its yeast's source."""
        removed, added = _result(change.removed, now), _result(change.added, now)
        of_past = self.facts.revise_past(vessel, removed, added)
        if vessel == self.name:
            self.facts.revise_results(removed, added)
            self._dispatch.each("take_result", now, change)
        elif of_past:
            self._dispatch.each("take_result", now, ResultChange(None, None, None))
        return of_past or vessel == self.name

    def carry_on_from(self, old: "Vessel") -> None:
        """Takes over the live state of this vessel as it was before a change of config."""
        sources, before = self.wiring.sources, old.wiring.sources
        self.values.present |= {
            quantity: present
            for quantity, present in old.values.present.items()
            if quantity in sources and sources[quantity].name == before[quantity].name
        }
        for label, new in self.instruments.items():
            if (was := old.instruments.get(label)) and was.instrument == new.instrument:
                new.status, new.reason, new.heard = was.status, was.reason, was.heard

    def doubt(self, reason: str, now: Now) -> None:
        """Until dead cells are counted, the yeast here is not fit."""
        for lot in self.saved.contents.lots:
            lot.doubts = [*(d for d in lot.doubts if d.reason != reason), Doubt(now.steady, reason)]

    def lose_past(self, now: Now) -> None:
        self._dispatch.each("lose_past", now)

    def add_downtime(self, downtime: Downtime) -> None:
        self.facts.add_downtime(downtime)
        self.alarms.add_downtime(downtime)
        self._dispatch.add_downtime(downtime)

    def redate(self, shift: float, boot: float) -> None:
        """The wall clock has been wrong by `shift` since steady time `boot`."""
        self.alarms.redate(shift, boot)
        batch, contents = self.saved.batch, self.saved.contents
        if batch and contents.since >= boot:
            batch.started += shift
        if batch and batch.ended and contents.ended is not None and contents.ended >= boot:
            batch.ended += shift

    def _bounds(self) -> list[dict[str, float]]:
        return [self.facts.bounds(quantity) for quantity in self.settings.limits]

    def _send_info(self, now: Now) -> None:
        self._told_bounds = self._bounds()
        self.send(self.info(now))


def _result(event: Event | None, now: Now) -> LabResult | None:
    if event is None:
        return None
    assert event.id and event.quantity and event.value is not None
    at = now.steady_at(epoch_seconds(event.ts))
    return LabResult(event.id, event.quantity, event.value, at, now.steady, event.ts)
