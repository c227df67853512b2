"""Forms for notes and lab results, and for the corrections that lab results lead to."""

import re
from functools import partial

from fermwatch.client.place import Place
from fermwatch.contract.messages import Bias, Event, Spectrum, epoch_seconds
from fermwatch.contract.quantities import QUANTITIES
from fermwatch.contract.units import SPECIFIC_GRAVITY
from fermwatch.dashboard.forms.form import Args, Field, Form, Target, read_number, time_field
from fermwatch.dashboard.tree import Sentence, when
from fermwatch.dashboard.wording import lab_result, signed, unit_of
from fermwatch.scale import Scale
from fermwatch.spelling import title
from fermwatch_device.errors import InputError

COUNTS = ("dead_cells", "viability", "slurry_cells")  # only of stored yeast
CONVERTED_DECIMALS = 4  # more would show the rounding of °F to °C and back


def note(_: Place, __: Target, ___: Scale) -> Form:
    return Form(
        "Add note", "note", [Field("text", "Note", "long", True), time_field("at", "Happened")]
    )


def lab(place: Place, target: Target, scale: Scale) -> Form:
    fields = [
        _quantity(place, scale, None),
        Field("value", "Result", "amount", True),
        time_field("at", "Sampled"),
    ]

    def finish(args: Args) -> None:
        seen, running = (batch.id if batch else None for batch in (target.batch, place.batch))
        if seen != running and "at" not in args:
            raise InputError("The batch has changed meanwhile: say when the sample was drawn")
        _in_own_unit(place, scale, None, args)

    return Form("Enter lab result", "lab", fields, finish=finish)


def mend(place: Place, target: Target, scale: Scale) -> Form:
    entry = _entry(target)
    args, at = {"entry": entry.id}, epoch_seconds(entry.ts)
    if entry.quantity is None or entry.value is None:
        text = Field("text", "Note", "long", True, value=entry.message)
        time = Field("at", "Happened", "time", True, value=at)
        return Form("Mend note", "mend", [text, time], args=args, mends=True)
    shown = scale.value(entry.value, unit_of(place, entry.quantity))
    if shown != entry.value:
        shown = round(shown, CONVERTED_DECIMALS)
    fields = [
        _quantity(place, scale, entry.quantity),
        Field("value", "Result", "amount", True, value=f"{shown:.10g}"),
        Field("at", "Sampled", "time", True, value=at),
    ]
    finish = partial(_in_own_unit, place, scale, entry.quantity)
    return Form("Mend lab result", "mend", fields, args=args, mends=True, finish=finish)


def withdraw(place: Place, target: Target, scale: Scale) -> Form:
    entry = _entry(target)
    what = lab_result(place, entry, scale) if entry.kind == "lab" else f'The note "{entry.message}"'
    text: Sentence = [
        f"{what}, of ",
        when(entry.ts),
        ", no longer counts. The log keeps who withdrew it.",
    ]
    return Form("Withdraw", "withdraw", [], text, {"entry": entry.id})


def correct(place: Place, target: Target, scale: Scale) -> Form:
    bias, name = place.get(f"bias/{target.quantity}", Bias), target.quantity or ""
    if bias is None or bias.correction != target.amount:
        raise InputError(f"The correction on offer for {name} has changed: look at it again")
    amount = signed(place, name, target.amount, scale)
    text = f"Until this batch ends, {amount} is added to {title(name)}, where the lab checked it."
    return Form("Apply correction", "correct", [], [text], {"quantity": name})


def uncorrect(place: Place, target: Target, scale: Scale) -> Form:
    name = target.quantity or ""
    amount = signed(place, name, target.amount, scale)
    text = f"{title(name)} is no longer corrected by {amount}. The model's own values return."
    return Form("Remove correction", "correct", [], [text], {"quantity": name, "undo": True})


def _quantity(place: Place, scale: Scale, chosen: str | None) -> Field:
    """A tank's lab form opens on dead cells, and any other on what its model predicts."""
    if place.get("spectrum", Spectrum) and not place.predicted:
        hint = "The quantity to calibrate for, such as od600."
        return Field("quantity", "Quantity", needed=True, value=chosen, hint=hint)
    names = [*COUNTS, "ph"] if place.stores_yeast else []
    names += [about.quantity for about in place.quantities if about.role == "value"]
    names += [chosen] if chosen else _other_quantities(names)
    choices = [
        (name, ", ".join(filter(None, (title(name), scale.unit(unit_of(place, name))))))
        for name in dict.fromkeys(names)
    ]
    return Field("quantity", "Quantity", "choice", True, choices, chosen)


def _other_quantities(offered: list[str]) -> list[str]:
    """One that has two names, as dissolved oxygen does, is offered once: by the later name."""
    taken = {QUANTITIES[name].title for name in offered if name in QUANTITIES}
    by_title = {known.title: name for name, known in QUANTITIES.items() if known.title not in taken}
    return [name for name in by_title.values() if name not in COUNTS]


def _in_own_unit(place: Place, scale: Scale, quantity: str | None, args: Args) -> None:
    if "quantity" in args:
        args["quantity"] = args["quantity"].lower()
    if "value" in args:
        name, typed = args.get("quantity") or quantity or "", args["value"]
        args["value"] = scale.entered(read_number(typed), unit_of(place, name))
        if name == "gravity" and SPECIFIC_GRAVITY[0] <= args["value"] <= SPECIFIC_GRAVITY[1]:
            args["unit"] = _gravity_unit(typed)


def _gravity_unit(typed: str) -> str:
    decimals = len(re.sub(r"^[^.,]*[.,]?", "", typed))
    if decimals == 2:
        raise InputError(f"{typed} could be SG or °P: give SG three decimals, and °P one")
    return "SG" if decimals > 2 else "°P"


def _entry(target: Target) -> Event:
    if target.entry is None:
        raise InputError("No entry was named")
    return target.entry
