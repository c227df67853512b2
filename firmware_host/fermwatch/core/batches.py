"""Starting and ending batches, and the state of a vessel between them.

Each function that takes a command raises ValueError, and changes nothing, if it cannot be done.
"""

import math
from collections.abc import Sequence
from typing import TypeVar, get_args

from fermwatch.contract.commands import EndBatch, SetState, StartBatch
from fermwatch.contract.messages import Batch, VesselState, epoch_seconds, short_id, timestamp
from fermwatch.core.facts.baseline import can_be_baseline
from fermwatch.core.facts.contents import Contents, nameless
from fermwatch.core.facts.past import Lot
from fermwatch.core.now import Now
from fermwatch.core.saved import BatchRecord, SavedVessel
from fermwatch.core.wiring import Wiring
from fermwatch.models.card import Category, Number
from fermwatch_device.durations import MINUTE, spoken

EARLIER_BATCHES = 10  # that a vessel remembers by itself. The history has them all
Properties = dict[str, float | str]
BatchMessage = TypeVar("BatchMessage", bound=Batch)


def start(
    saved: SavedVessel, wiring: Wiring, command: StartBatch, others: Sequence[BatchRecord], now: Now
) -> None:
    """`others` are the vessel's earlier batches."""
    if saved.running:
        raise ValueError(f"Batch {saved.running.name} is running: end it first")
    if not command.reuse_name:
        check_name(command.name, others)
    started = now.past(command.started)
    if command.started:
        started = clear_of(others, started, math.inf)
    check_ph(wiring, command.ph)
    batch = BatchRecord(
        id=new_id(command.name, started),
        name=command.name,
        started=started,
        strain=command.strain,
        generation=command.generation,
        ph=command.ph,
        properties=checked_properties(wiring, command.properties),
        kg=command.kg,
    )
    steady = now.steady_at(started)
    begin(saved, batch, Contents(steady, now.steady, [Lot(steady, steady, origin=batch.id)]))


def begin(saved: SavedVessel, batch: BatchRecord, contents: Contents) -> None:
    contents.emptied = _emptied(saved)
    _retire_batch(saved)
    saved.state, saved.batch, saved.contents = "in_use", batch, contents


def end(saved: SavedVessel, command: EndBatch, now: Now) -> None:
    if not (running := saved.running):
        raise ValueError("No batch is running. To mark the vessel as empty, set its state")
    if command.name is not None and command.name not in (running.name, running.id):
        raise ValueError(
            f"Nothing was ended: the running batch is {running.name}, not {command.name}"
        )
    ended = now.past(command.ended)
    if command.ended and ended < running.started:
        raise ValueError(
            f"Batch {running.name} started after that, at {timestamp(running.started)}"
        )
    running.ended, running.good = ended, command.good
    saved.state, saved.contents.ended = "empty", now.steady_at(ended)


def set_state(saved: SavedVessel, command: SetState, now: Now) -> None:
    if saved.running:
        raise ValueError(f"Batch {saved.running.name} is running: end it first")
    if command.state == saved.state:
        raise ValueError(f"The vessel's state is {command.state} already")
    emptied = now.steady if saved.state == "in_use" else _emptied(saved)
    _retire_batch(saved)
    saved.state, saved.contents = command.state, nameless(now.steady, emptied=emptied)


def new_id(name: str, started: float) -> str:
    return short_id(name, timestamp(started))


def check_name(name: str, others: Sequence[BatchRecord]) -> None:
    if any(other.name.casefold() == name.casefold() for other in others):
        raise ValueError(
            f"This vessel has had a batch {name} before. Choose another name, or give "
            "--reuse-name. If it was ended by mistake, use mend-batch --resume"
        )


def clear_of(others: Sequence[BatchRecord], started: float, ended: float) -> float:
    """The start, if no other batch overlaps. People give times in minutes, so less is forgiven."""
    for other in others:
        other_end = math.inf if other.ended is None else other.ended
        if other_end - MINUTE < started < other_end:
            started = other_end
        elif started < other_end and other.started < ended:
            overlap = spoken(min(ended, other_end) - max(started, other.started))
            raise ValueError(
                f"That overlaps batch {other.name} by {overlap}. "
                f"If {other.name}'s times are wrong, first correct them with mend-batch"
            )
    return started


def check_ph(wiring: Wiring, ph: float | None) -> None:
    """A slip here would lift the pH limits for the whole batch."""
    limits = wiring.limits.get("ph")
    if ph is not None and limits and not can_be_baseline(limits, ph):
        raise ValueError(
            f"pH {ph:g} cannot be the beer's: it is outside the vessel's "
            "limits.ph.baseline_low to baseline_high"
        )


def checked_properties(wiring: Wiring, given: Properties) -> Properties:
    """A slip here would cost the whole batch its predictions, so it is refused at once."""
    if wiring.properties and (unknown := [name for name in given if name not in wiring.properties]):
        takers = "model or formula" if wiring.settings.formulas else "model"
        raise ValueError(f"No {takers} takes {unknown[0]}, only {', '.join(wiring.properties)}")
    for formula in (source.formula for source in wiring.sources.values() if source.formula):
        if wrong := [name for name in formula.property_names if isinstance(given.get(name), str)]:
            raise ValueError(f"{wrong[0]} must be a number")
    for wanted in (wanted for model in wiring.models for wanted in model.card.inputs):
        if wanted.name not in wiring.properties or (value := given.get(wanted.name)) is None:
            continue
        if isinstance(wanted, Number) and isinstance(value, str):
            raise ValueError(f"{wanted.name} must be a number")
        if isinstance(wanted, Category):
            text = f"{value:g}" if isinstance(value, float) else value
            if text.strip().casefold() not in map(str.casefold, wanted.categories):
                raise ValueError(f"{wanted.name} must be one of: {', '.join(wanted.categories)}")
            given = given | {wanted.name: text}
    return given


def to_message(
    kind: type[BatchMessage], batch: BatchRecord | None, state: VesselState, now: Now
) -> BatchMessage:
    message = kind(ts=now.ts, state=state, state_code=get_args(VesselState).index(state))
    if batch:
        message.id, message.batch, message.started = batch.id, batch.name, timestamp(batch.started)
        message.ended = None if batch.ended is None else timestamp(batch.ended)
        message.strain, message.generation = batch.strain, batch.generation
        message.good, message.ph, message.kg = batch.good, batch.ph, batch.kg
        message.properties = ", ".join(f"{k}={v}" for k, v in batch.properties.items())
        message.ancestry = "; ".join(batch.ancestry)
        if batch.top_up_at is not None and batch.ended is None:
            message.top_up_from, message.top_up_at = batch.top_up_from, timestamp(batch.top_up_at)
    return message


def from_message(message: Batch) -> BatchRecord:
    """A past batch as the history has it."""
    assert message.batch is not None and message.id and message.started
    pairs = (pair.partition("=") for pair in message.properties.split(", ") if pair)
    return BatchRecord(
        id=message.id,
        name=message.batch,
        started=epoch_seconds(message.started),
        # One that never ended was lost with the saved state, some time after its last message.
        ended=epoch_seconds(message.ended or message.ts),
        strain=message.strain,
        generation=message.generation,
        ph=message.ph,
        properties={name: value for name, _, value in pairs},
        good=message.good,
        kg=message.kg,
        ancestry=message.ancestry.split("; ") if message.ancestry else [],
    )


def _emptied(saved: SavedVessel) -> float | None:
    """When the vessel last became empty."""
    return saved.contents.emptied if saved.contents.ended is None else saved.contents.ended


def _retire_batch(saved: SavedVessel) -> None:
    saved.earlier, saved.batch = saved.batches[-EARLIER_BATCHES:], None
