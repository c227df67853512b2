"""Correcting or withdrawing a batch after it was entered."""

import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from fermwatch.contract.commands import MendBatch
from fermwatch.contract.messages import timestamp
from fermwatch.core import batches
from fermwatch.core.facts.past import Doubt
from fermwatch.core.now import Now
from fermwatch.core.saved import BatchRecord, SavedVessel
from fermwatch.core.wiring import Wiring
from fermwatch_device.durations import MINUTE

OPTIONAL = ("strain", "generation", "ph", "kg")
MOVED_BACK = "Its record begins later than its harvest"


def find(known: Sequence[BatchRecord], name: str) -> BatchRecord:
    """The latest batch with this name or id. Raises ValueError if there is none."""
    for batch in reversed(known):
        if name in (batch.name, batch.id):
            return batch
    latest = f". Its latest are: {', '.join(batch.name for batch in known[-10:])}" if known else ""
    raise ValueError(f"This vessel has had no batch {name!r}{latest}")


def mended(
    saved: SavedVessel,
    wiring: Wiring,
    old: BatchRecord,
    command: MendBatch,
    others: Sequence[BatchRecord],
    now: Now,
) -> BatchRecord:
    """The batch as the command leaves it. Raises ValueError if that cannot be."""
    given = {key: getattr(command, key) for key in ("name", *OPTIONAL)}
    new = replace(old, **{key: value for key, value in given.items() if value is not None})
    new.properties = old.properties | batches.checked_properties(wiring, command.properties)
    for key in command.unset:
        if key in new.properties:
            del new.properties[key]
        elif key in OPTIONAL:
            setattr(new, key, None)
        else:
            raise ValueError(f"Batch {old.name} has no {key}")
    if new.name != old.name:
        batches.check_name(new.name, others)
    batches.check_ph(wiring, command.ph)
    if command.resume:
        if old is not saved.batch or old.ended is None:
            raise ValueError("Only an ended batch can be resumed, and not after a change of state")
        new.ended, new.good = None, False
    if command.ended:
        if new.ended is None:
            raise ValueError(f"Batch {old.name} is running: give its end with end-batch --ended")
        new.ended = now.past(command.ended)
    if command.started:
        new.started = now.past(command.started)
        if old is saved.batch:
            _check_own_start(saved, now.steady_at(new.started))
    if command.started or command.ended:
        end = math.inf if new.ended is None else new.ended
        new.started = batches.clear_of(others, new.started, end)
        if end < new.started:
            raise ValueError(f"Batch {old.name} would end before it starts")
    if new == old and not command.started:
        raise ValueError(f"Nothing to do: batch {old.name} stands so already")
    return new


def put(saved: SavedVessel, old: BatchRecord, new: BatchRecord, restated: bool, now: Now) -> None:
    """`restated`: the user gave the start, which settles any doubt about the age."""
    saved.earlier = [new if batch.id == old.id else batch for batch in saved.earlier]
    contents = saved.contents
    if old is saved.batch:
        saved.batch = new
        saved.state = "in_use" if new.ended is None else saved.state
        contents.ended = None if new.ended is None else now.steady_at(new.ended)
        if restated:
            contents.started, contents.since = now.steady_at(new.started), now.steady
            lot = contents.lots[0]
            lot.born, lot.arrived, lot.age = contents.started, contents.started, "known"
    elif saved.earlier and new is saved.earlier[-1] and new.ended and new.ended != old.ended:
        contents.emptied = now.steady_at(new.ended)


def withdraw(saved: SavedVessel, batch: BatchRecord) -> None:
    """What a running batch's vessel holds stays under watch, with no name and no known age."""
    saved.earlier = [other for other in saved.earlier if other.id != batch.id]
    if batch is saved.batch:
        saved.batch = None
        for lot in saved.contents.lots:
            lot.age, lot.origin = "undated", None


def follow_origin(saved: SavedVessel, origin: BatchRecord, now: Now) -> bool:
    """Whether yeast here came from this batch, whose start has been mended in its own vessel."""
    lots = [lot for lot in saved.contents.lots if lot.origin == origin.id and lot.stays]
    for lot in lots:
        born = min(now.steady_at(origin.started), lot.stays[0].end)
        lot.doubts = [doubt for doubt in lot.doubts if doubt.reason != MOVED_BACK]
        if born < lot.stays[0].start - MINUTE:
            lot.doubts.append(Doubt(now.steady, MOVED_BACK))
        lot.born, lot.age = born, "known"
    return bool(lots)


def handed_down(
    old: BatchRecord, new: BatchRecord, child: BatchRecord, older_by: int
) -> MendBatch | None:
    """The mend that gives moved yeast its source's new strain and generation.

    What was entered for the child itself stays.
    """
    command = MendBatch(batch=child.id)
    if new.strain != old.strain and child.strain == old.strain:
        command = replace(command, strain=new.strain, unset=[] if new.strain else ["strain"])
    before, after = (None if b.generation is None else b.generation + older_by for b in (old, new))
    if after != before and child.generation == before:
        unset = [*command.unset, "generation"] if after is None else command.unset
        command = replace(command, generation=after, unset=unset)
    return None if command == MendBatch(batch=child.id) else command


def differences(old: BatchRecord, new: BatchRecord) -> Iterator[str]:
    before, after = _fields(old), _fields(new)
    for key in before | after:
        if before.get(key) != after.get(key):
            yield f"{key} {before.get(key, 'none')} → {after.get(key, 'none')}"


def _fields(batch: BatchRecord) -> dict[str, str]:
    found = {key: getattr(batch, key) for key in ("name", *OPTIONAL)} | batch.properties
    found |= {"start": timestamp(batch.started), "end": batch.ended and timestamp(batch.ended)}
    return {
        k: f"{v:g}" if isinstance(v, float) else str(v) for k, v in found.items() if v is not None
    }


def _check_own_start(saved: SavedVessel, started: float) -> None:
    first, *later = saved.contents.lots
    if first.stays:
        raise ValueError(
            f"This yeast was moved here from {first.stays[0].vessel}. "
            "To correct its age, mend the start of its batch there"
        )
    if later and started > later[0].arrived:
        raise ValueError("The batch was topped up before that time")
