"""Forms that start, end, mend and move batches."""

import re

from fermwatch.client.place import Place
from fermwatch.contract.messages import Batch, Verdict, epoch_seconds
from fermwatch.dashboard.forms.form import Field, Form, Target, time_field
from fermwatch.dashboard.tree import Sentence, when
from fermwatch.scale import Scale
from fermwatch.spelling import FITNESS, title
from fermwatch_device.errors import InputError

STATES = [("cleaning", "Cleaning"), ("empty", "Empty"), ("in_use", "In use")]


def start_batch(place: Place, _: Target, __: Scale) -> Form:
    fields = [
        *_facts(place, None),
        time_field("started", "Started"),
        Field("reuse_name", "Use the name again, if an earlier batch had it", "tick"),
    ]
    return Form("Start batch", "start_batch", fields)


def end_batch(place: Place, target: Target, _: Scale) -> Form:
    """It names the batch that was on the screen, so that the node refuses it for any other."""
    name, running = _batch(target).batch, place.batch
    if running and running.id != _batch(target).id:
        raise InputError(f"{name} has been ended already. The running batch is {running.batch}")
    good = Field("good", "A good batch: compare later ones with it", "tick")
    text = f"This ends {name}. The vessel is then empty, and its process alarms are suppressed."
    return Form(
        "End batch", "end_batch", [good, time_field("ended", "Ended")], [text], {"name": name}
    )


def mend_batch(place: Place, target: Target, _: Scale) -> Form:
    batch = _batch(target)
    times = {"started": batch.started, "ended": batch.ended}
    fields = _facts(place, batch) + [
        Field(name, title(name), "time", True, value=epoch_seconds(ts))
        for name, ts in times.items()
        if ts
    ]
    text = f"Correct what was entered for {batch.batch}. The log keeps who changed what."
    return Form("Mend batch", "mend_batch", fields, [text], _naming(batch), mends=True)


def resume_batch(_: Place, target: Target, __: Scale) -> Form:
    batch = _batch(target)
    text = f"{batch.batch} was ended by mistake. It runs on as if it had not been."
    return Form("Resume batch", "mend_batch", [], [text], _naming(batch) | {"resume": True})


def withdraw_batch(_: Place, target: Target, __: Scale) -> Form:
    batch = _batch(target)
    text = f"{batch.batch} was started by mistake, and leaves the list. Its readings stay."
    return Form("Withdraw batch", "mend_batch", [], [text], _naming(batch) | {"withdraw": True})


def set_state(_: Place, __: Target, ___: Scale) -> Form:
    text = "An empty vessel, or one being cleaned, raises no process alarms."
    return Form("Set state", "set_state", [Field("state", "State", "choice", True, STATES)], [text])


def move(place: Place, target: Target, _: Scale) -> Form:
    seen, held = target.batch, place.get("batch", Batch)
    if seen and held and seen.id != held.id:
        raise InputError(f"{place.name} no longer holds {seen.batch}")
    others = [other for _, other in sorted(place.node.vessels.items()) if other is not place]
    choices = [("", "Choose a vessel"), *((str(v.name), _move_to(place, v)) for v in others)]
    fields = [
        Field("to", "To", "choice", True, choices),
        Field("kg", "Amount, kg", "number", hint="Empty: all." if place.stores_yeast else ""),
        Field("name", "Name of the new batch", hint="Empty: the name that it has now."),
        time_field("at", "Moved"),
    ]
    text = f"The yeast{f' of {seen.batch}' if seen else ''} goes with its age, warmth and counts."
    if seen and seen.kg is not None:
        text += f" {place.name} holds {seen.kg:g} kg."
    verdict = place.get("verdict", Verdict)
    if verdict and verdict.verdict == "do_not_pitch":
        text += f" Its verdict is: {FITNESS[verdict.verdict]}."
        hint = "To pitch it all the same, give your reason. It is recorded."
        fields.append(Field("override", "Override", hint=hint))
    elif any(other.stores_yeast and other.batch for other in others):
        hint = "Only to top up another strain, or condemned yeast: your reason. It is recorded."
        fields.append(Field("override", "Override", hint=hint))
    return Form("Move yeast", "move", fields, [text])


def undo_top_up(place: Place, target: Target, _: Scale) -> Form:
    seen, running = _batch(target), place.batch
    if not (running and seen.top_up_at and running.top_up_at == seen.top_up_at):
        raise InputError(f"{seen.batch} has changed meanwhile: look at it again")
    step = running.ancestry.split("; ")[0].partition(": ")[2]
    text: Sentence = ["This takes back the top-up of ", when(seen.top_up_at), f": {step}."]
    args = {"vessel": running.top_up_from, "to": place.name, "undo": True}
    return Form("Undo top-up", "move", [], text, args)


def _move_to(source: Place, destination: Place) -> str:
    if not destination.stores_yeast:
        kind = "pitch"
    elif destination.batch:
        kind = "top up"
    else:
        kind = "transfer" if source.stores_yeast else "harvest"
    holding = f" (holds {destination.batch.batch})" if destination.batch else ""
    return f"{destination.name}: {kind}{holding}"


def _facts(place: Place, batch: Batch | None) -> list[Field]:
    """The fields for what is known of a batch, filled from `batch`."""

    def filled(name: str) -> str | None:
        value = getattr(batch, name, None)
        return (
            f"{value:.12g}" if isinstance(value, float) else None if value is None else str(value)
        )

    fields = [
        Field("name", "Batch name", needed=True, value=filled("batch")),
        Field("strain", "Strain", value=filled("strain")),
        Field("generation", "Generation", "whole", value=filled("generation")),
    ]
    if place.stores_yeast:
        fields += [
            Field("ph", "pH of the beer at cropping", "number", value=filled("ph")),
            Field("kg", "Amount, kg", "number", value=filled("kg")),
        ]
    given = dict(re.findall(r"(\w+)=(.*?)(?=, \w+=|$)", batch.properties if batch else ""))
    taken = {field.name for field in fields}
    names = dict.fromkeys([*(place.info.properties if place.info else []), *given])
    return fields + [
        Field(name, title(name), "property", value=given.get(name))
        for name in names
        if name not in taken
    ]


def _batch(target: Target) -> Batch:
    if target.batch is None:
        raise InputError("No batch is running")
    return target.batch


def _naming(batch: Batch) -> dict[str, object]:
    return {"batch": batch.id or batch.batch}
