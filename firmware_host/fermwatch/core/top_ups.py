"""Adds yeast to a running batch, and takes the last such top-up back."""

from msgspec import Struct
from msgspec.structs import replace

from fermwatch.contract.commands import MendBatch
from fermwatch.core.facts.past import Lot
from fermwatch.core.monitor import BatchChange
from fermwatch.core.now import Now
from fermwatch.core.salvage import salvage
from fermwatch.core.saved import BatchRecord
from fermwatch.core.vessel import Vessel

MAX_ANCESTRY = 30  # moves that a batch names
SAVED_AS = "top_up"  # among the target's saved monitors


class TopUp(Struct):
    """What it takes to undo one. This record is a stored format."""

    source_batch: str | None = None  # its id
    emptied_source: bool = False
    left_kg: float | None = None  # in the source
    kg: float | None = None
    lots: int = 0  # that the target held before
    before: BatchRecord | None = None  # the target's batch
    after: BatchRecord | None = None


def top_up(source: str, target: Vessel, crop: BatchRecord, lots: list[Lot], now: Now) -> TopUp:
    """Gives the saved record, for the caller to fill in what is left in the source."""
    batch, contents = target.saved.running, target.saved.contents
    assert batch
    record = TopUp(crop.parent, kg=crop.kg, lots=len(contents.lots), before=replace(batch))
    batch.top_up_from, batch.top_up_at = source, crop.started
    if target.wiring.kind.stores_yeast:
        contents.lots += lots
        batch.kg = None if batch.kg is None or crop.kg is None else batch.kg + crop.kg
    elif not batch.ancestry:  # its first pitch: what was typed at the start yields to the facts
        batch.parent, batch.strain = crop.parent, crop.strain or batch.strain
        batch.generation = batch.generation if crop.generation is None else crop.generation
        crop.strain, crop.generation = batch.strain, batch.generation
    if batch.strain != crop.strain:
        strains = f"{batch.strain or 'unknown'} + {crop.strain or 'unknown'}".split(" + ")
        batch.strain = " + ".join(dict.fromkeys(strains))
    if batch.generation is None or crop.generation is None:
        batch.generation = None
    else:
        batch.generation = max(batch.generation, crop.generation)
    merged = sorted({*batch.ancestry, *crop.ancestry[1:]}, reverse=True)
    batch.ancestry = [crop.ancestry[0], *merged][:MAX_ANCESTRY]
    record.after = replace(batch)
    target.saved.monitors[SAVED_AS] = record
    target.batch_changed(BatchChange("mended"), now)
    return record


def undo(source: Vessel, target: Vessel, now: Now) -> str:
    """What was done, in words. Raises ValueError, and changes nothing, if it cannot be."""
    saved, batch = target.saved, target.saved.running
    last = salvage(saved.monitors.get(SAVED_AS, {}), TopUp, SAVED_AS, target.unreadable.append)
    if not (batch and last.lots and last.before and last.after and last.after.id == batch.id):
        raise ValueError(
            f"{target.name} has no top-up to undo. Only the last one of a running batch can be. "
            "To undo a move that started a batch, withdraw that batch (mend-batch --withdraw)"
        )
    if batch.top_up_from != source.name:
        raise ValueError(f"The last top-up of {target.name} was from {batch.top_up_from}")
    del saved.monitors[SAVED_AS], saved.contents.lots[last.lots :]
    batch.top_up_from, batch.top_up_at = None, None
    done = f"Undid the top-up of batch {batch.name} in {target.name} from {source.name}"
    if batch.kg == last.after.kg:
        batch.kg = last.before.kg
    else:
        done += _forget_weight(batch, target.name)
    for field in ("strain", "generation", "parent", "ancestry"):
        if getattr(batch, field) == getattr(last.after, field):  # what was mended since stays
            setattr(batch, field, getattr(last.before, field))
        elif field in ("strain", "generation"):
            done += f". Its {field} was mended after the top-up, and stays so"
    target.batch_changed(BatchChange("mended"), now)
    return done + (_give_back(source, last, now) if source.wiring.kind.stores_yeast else "")


def _give_back(source: Vessel, last: TopUp, now: Now) -> str:
    batch = source.saved.batch
    if not batch or batch.id != last.source_batch:
        return f". {source.name} no longer has that batch, so nothing was put back there"
    back = f". The yeast is back in batch {batch.name} of {source.name}"
    if last.emptied_source:
        if batch.ended is not None:
            source.mend_batch(MendBatch(batch=batch.id, resume=True), now)
        return back
    if batch.ended is not None:
        return f". Batch {batch.name} of {source.name} has ended, so nothing was put back there"
    if batch.kg != last.left_kg:
        back += _forget_weight(batch, source.name)
    elif batch.kg is not None and last.kg is not None:
        batch.kg = round(batch.kg + last.kg, 6)
    source.batch_changed(BatchChange("mended"), now)
    return back


def _forget_weight(batch: BatchRecord, vessel: str) -> str:
    """After a draw or a mend, nothing tells whether the figure counts the top-up or not."""
    if batch.kg is None:
        return ""
    was, batch.kg = batch.kg, None
    return (
        f". The weight in {vessel} was changed to {was:g} kg after the top-up, so it is now "
        "unknown: enter it with mend-batch --kg"
    )
