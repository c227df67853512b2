"""Moves yeast between two vessels, with its past: a harvest, a transfer, a top-up or a pitch."""

import math
from collections.abc import Sequence
from copy import deepcopy
from itertools import count

from msgspec.structs import replace

from fermwatch.contract.commands import EndBatch, Move, SetState
from fermwatch.contract.messages import timestamp
from fermwatch.core import batches, move_checks, top_ups
from fermwatch.core.facts import trace
from fermwatch.core.facts.contents import Contents
from fermwatch.core.facts.past import Doubt, LabResult, Lot, Stay
from fermwatch.core.monitor import BatchChange
from fermwatch.core.now import Now
from fermwatch.core.pitching.evidence import DEAD_CELL_QUANTITIES
from fermwatch.core.saved import BatchRecord
from fermwatch.core.vessel import Vessel
from fermwatch_device.durations import DAY

MAX_STAYS = 50  # of all the lots in a vessel together
NAME_STEM = 90  # characters, which leaves room for a number in a batch's name
IN_CONE = 2 * DAY  # before a harvest, in which a count in the fermenter is of the crop


def move(
    source: Vessel, target: Vessel, command: Move, others: Sequence[BatchRecord], now: Now
) -> str:
    """What was done, in words. Raises ValueError, and changes nothing, if it cannot be.

    `others` are the target's batches.
    """
    if command.undo:
        if command.kg or command.name or command.at:
            raise ValueError("An undo takes back the whole top-up: give no weight, name or time")
        return top_ups.undo(source, target, now)
    from_store, to_store = source.wiring.kind.stores_yeast, target.wiring.kind.stores_yeast
    topping_up = bool(target.saved.running)
    at = now.past(command.at)
    if command.at and not topping_up:
        at = batches.clear_of(others, at, math.inf)
    move_checks.check(source, target, command, now.steady_at(at))
    remark = ""
    if from_store and not to_store:
        remark = move_checks.verdict_on_pitch(source, command, now)
    elif to_store and topping_up:
        remark = move_checks.doubt_on_mixing(source, target, command, now)
    crop = _crop(source, command, at, now)
    lots = _lots(source, now.steady_at(at), now) if to_store else []
    if sum(len(lot.stays) + 1 for lot in [*lots, *target.saved.contents.lots]) > MAX_STAYS:
        raise ValueError(
            f"That would be yeast from over {MAX_STAYS} moves and top-ups in one vessel"
        )

    verb = ("Moved" if from_store else "Harvested") if to_store else "Pitched"
    amount = "" if crop.kg is None else f"{crop.kg:g} kg of "
    what = f"batch {source.saved.batch.name}" if source.saved.batch else "yeast"
    step = f"{verb} {amount}{what} from {source.name} to {target.name}"
    crop.ancestry = [f"{timestamp(at)[:10]}: {step}", *crop.ancestry]
    if target.saved.running:
        record = top_ups.top_up(source.name, target, crop, lots, now)
        record.emptied_source, record.left_kg = _takes_all(source, command), _left(source, command)
        step += f", into batch {target.saved.running.name}"
    else:
        crop.name = _name(command, crop.name, others)
        _fill(target, crop, lots, now)
        step += f", as batch {crop.name}"
    if from_store:
        step += _take_from(source, command, now)
    return step + remark


def _crop(source: Vessel, command: Move, at: float, now: Now) -> BatchRecord:
    """The yeast that moves, as a batch of its own."""
    batch = source.saved.batch or BatchRecord(id="", name=source.name, started=at)
    crop = BatchRecord(
        id="", name=batch.name, started=at, strain=batch.strain, ancestry=batch.ancestry
    )
    crop.parent = batch.id or None
    if source.wiring.kind.stores_yeast:
        crop.generation, crop.properties = batch.generation, dict(batch.properties)
        crop.ph, crop.kg = source.facts.baseline("ph"), command.kg or batch.kg
    else:
        crop.generation = None if batch.generation is None else batch.generation + 1
        crop.kg = command.kg
    return crop


def _lots(source: Vessel, at: float, now: Now) -> list[Lot]:
    """A copy of the source's lots, with their stay there closed. A fermenter gives a new one."""
    if not source.wiring.kind.stores_yeast:
        counts = [r for r in source.facts.results(*DEAD_CELL_QUANTITIES) if r.at > at - IN_CONE]
        cone = Stay(source.name, at - IN_CONE, at, results=_dated_by(at, counts))
        return [Lot(at, at, cone=cone)]
    lots = []
    for lot in source.facts.lots(now):
        *earlier, stay = lot.stays
        courses = {
            quantity: replace(course, spans=trace.clipped(course.spans, stay.start, at))
            for quantity, course in stay.courses.items()
        }
        closed = Stay(stay.vessel, min(stay.start, at), at, courses, _dated_by(at, stay.results))
        lots.append(
            deepcopy(replace(lot, born=min(lot.born, at), arrived=at, stays=[*earlier, closed]))
        )
        if source.alarms.active("ph_drift"):
            raised = source.alarms.records["ph_drift"].raised or at
            lots[-1].doubts.append(Doubt(raised, f"pH was drifting in {source.name}"))
    return lots


def _dated_by(moved: float, results: list[LabResult]) -> list[LabResult]:
    """One from after a back-dated move tells of this yeast, but of no time after it left."""
    return [replace(result, at=min(result.at, moved)) for result in results]


def _name(command: Move, usual: str, others: Sequence[BatchRecord]) -> str:
    if command.name:
        batches.check_name(command.name, others)
        return command.name
    taken = {other.name.casefold() for other in others}
    names = (usual if n == 1 else f"{usual[:NAME_STEM]}-{n}" for n in count(1))
    return next(name for name in names if name.casefold() not in taken)


def _fill(target: Vessel, batch: BatchRecord, lots: list[Lot], now: Now) -> None:
    batch.id, at = batches.new_id(batch.name, batch.started), now.steady_at(batch.started)
    batch.ancestry = batch.ancestry[: top_ups.MAX_ANCESTRY]
    if not target.wiring.kind.stores_yeast:
        batch.kg, batch.ph, batch.properties = None, None, {}
    lots = lots or [Lot(at, at)]
    if not (was_stored := bool(lots[0].stays)):
        lots[0].origin = batch.id
    contents = Contents(at, now.steady, lots, arrived_cold=was_stored)
    batches.begin(target.saved, batch, contents)
    target.batch_changed(BatchChange("started"), now, relearn=True)


def _takes_all(source: Vessel, command: Move) -> bool:
    batch = source.saved.running
    return command.kg is None or (batch is not None and command.kg == batch.kg)


def _left(source: Vessel, command: Move) -> float | None:
    """The kilograms that a draw leaves, if they are known."""
    batch = source.saved.running
    if not batch or batch.kg is None or command.kg is None:
        return None
    return round(batch.kg - command.kg, 6)


def _take_from(source: Vessel, command: Move, now: Now) -> str:
    batch = source.saved.running
    if _takes_all(source, command):
        source.change_batch(EndBatch(ended=command.at) if batch else SetState(state="empty"), now)
        return f". {source.name} is now empty"
    if not batch or (left := _left(source, command)) is None:
        return ""
    batch.kg = left
    source.batch_changed(BatchChange("mended"), now)
    return f". {batch.kg:g} kg are left"
