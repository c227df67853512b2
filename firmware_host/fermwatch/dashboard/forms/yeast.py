"""The form that works out the kilograms to pitch. It sends nothing to the node."""

from fermwatch.client.place import Place
from fermwatch.contract.messages import Verdict
from fermwatch.contract.quantities import plausible_range
from fermwatch.contract.yeast import RATES, USUAL_RATE, kilograms, read_gravity, read_volume
from fermwatch.dashboard.forms.form import Args, Field, Form, Target
from fermwatch.dashboard.wording import number
from fermwatch.scale import Scale
from fermwatch.spelling import FITNESS
from fermwatch_device.errors import InputError


def pitch_rate(place: Place, _: Target, __: Scale) -> Form:
    verdict = place.get("verdict", Verdict)
    cells, dead = (verdict.slurry_cells, verdict.dead_cells) if verdict else (None, None)
    figures = {
        "rate": ("Million live cells a mL for each °P", USUAL_RATE, RATES),
        "cells": ("Million cells in a gram of slurry", cells, plausible_range("slurry_cells")),
        "viability": ("Viability, %", None if dead is None else 100 - dead, (1, 100)),
    }
    fields = [
        Field("volume", "Volume of the wort", needed=True, hint="Such as 20hl, 500l or 15bbl."),
        Field("gravity", "Gravity", needed=True, hint="Such as 12P or 1.048."),
        *(
            Field(name, label, "number", True, value=None if known is None else f"{known:g}")
            for name, (label, known, _) in figures.items()
        ),
    ]

    def work_out(args: Args) -> str:
        for name, (label, _, (least, most)) in figures.items():
            if not least <= args[name] <= most:
                raise InputError(f"{label} must be from {least:g} to {most:g}")
        try:
            litres, plato = read_volume(args["volume"]), read_gravity(args["gravity"])
        except ValueError as error:
            raise InputError(str(error)) from None
        needed = kilograms(litres, plato, args["rate"], args["cells"], args["viability"])
        text = f"Pitch {number(needed)} kg, for {litres:g} l at {plato:.1f} °P."
        if place.batch and place.batch.kg is not None and place.batch.kg < needed:
            text += f" That is more than the {place.batch.kg:g} kg in {place.name}."
        if verdict and verdict.verdict != "fit":
            text += f" But its verdict is: {FITNESS[verdict.verdict]}."
        return text

    return Form("Work out the pitch", "", fields, work_out=work_out)
