"""What stands once entries and batches have been mended. The history keeps every version."""

from collections.abc import Iterable
from itertools import filterfalse

from fermwatch.contract.messages import Alarm, AlarmState, Batch, Event, MendedBatch, short_id

IMPORTED = "i"  # begins the id of an imported batch, so that what mends it goes with the import


def standing_events(records: Iterable[tuple[float, Event]]) -> list[tuple[float, Event]]:
    """From a vessel's events in the order of storing, those that stand, in order of time."""
    latest: dict[object, tuple[float, Event]] = {}
    for number, (time, event) in enumerate(records):
        if event.id is None and event.kind == "lab":  # history format 1 has no ids
            event.id = short_id(event.ts, event.quantity)
        elif event.id is None and event.kind == "note":
            event.id = short_id(event.epoch, event.seq)
        latest[event.id or number] = time, event
    return sorted((each for each in latest.values() if not each[1].withdrawn), key=lambda e: e[0])


def standing_batches(messages: Iterable[Batch]) -> list[Batch]:
    """From a vessel's batch messages in the order of storing, the last word on each batch."""
    named = [message for message in messages if message.batch is not None]
    # Format 1 has no ids. There, messages in a row are of one batch until it has ended.
    unnumbered: list[Batch] = []
    for message in (each for each in named if each.id is None):
        last = unnumbered[-1] if unnumbered else None
        if last and last.batch == message.batch and (not last.ended or message.ended):
            unnumbered.pop()
        unnumbered.append(message)
    latest = {message.id: message for message in named if message.id}
    for message in unnumbered:
        message.id = short_id(message.batch, message.started)
    found = ({message.id: message for message in unnumbered} | latest).values()
    originals = {message.id for message in named if not isinstance(message, MendedBatch)}

    def is_gone(batch: Batch) -> bool:
        unimported = str(batch.id).startswith(IMPORTED) and batch.id not in originals
        return unimported or (isinstance(batch, MendedBatch) and batch.withdrawn)

    return sorted(filterfalse(is_gone, found), key=lambda batch: batch.started or "")


def alarm_changes(records: Iterable[tuple[float, Alarm]]) -> list[tuple[float, Alarm]]:
    """Leaves out the repeats of a state, and the first word of an alarm that was never raised."""
    changes, seen = [], dict[str, tuple[object, ...]]()
    for time, alarm in records:
        state = alarm.state, alarm.active, alarm.priority, alarm.shelved_until is None, alarm.ts
        never_raised = (alarm.state, alarm.message, alarm.user) == (AlarmState.NORM, "Normal", None)
        before, seen[alarm.alarm] = seen.get(alarm.alarm), state
        if before != state and not (before is None and never_raised):
            changes.append((time, alarm))
    return changes
