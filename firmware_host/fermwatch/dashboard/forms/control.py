"""Forms that change what a loop does. They need the role `controller`."""

from fermwatch.client.place import Place
from fermwatch.contract.messages import Loop, ProfileStep
from fermwatch.contract.topics import CONTROL
from fermwatch.dashboard.forms.form import Args, Field, Form, Target, read_number
from fermwatch.scale import Scale
from fermwatch.spelling import title
from fermwatch_device.durations import parse_duration, spoken
from fermwatch_device.errors import InputError

SPANS = ("5m", "15m", "30m", "1h", "4h")


def set_point(place: Place, target: Target, scale: Scale) -> Form:
    loop = _loop(place, target)
    unit = next((q.unit for q in place.quantities if q.quantity == loop.quantity), "")
    least, most = (
        scale.value(each or 0.0, unit) for each in (loop.min_set_point, loop.max_set_point)
    )
    allowed = f"{least:g} to {most:g} {scale.unit(unit)}".rstrip()

    def in_the_nodes_unit(args: Args) -> None:
        if not least <= (value := read_number(args["value"])) <= most:
            raise InputError(f"The set point must be from {allowed}")
        args["value"] = scale.entered(value, unit)

    return Form(
        f"{title(loop.quantity)} set point",
        "set_point",
        [Field("value", "Set point", needed=True, hint=f"From {allowed}.")],
        ["It holds until it is released, a step gives a new one, or the batch ends."],
        {"quantity": loop.quantity},
        finish=in_the_nodes_unit,
        channel=CONTROL,
    )


def release(place: Place, target: Target, _: Scale) -> Form:
    text = "The profile or the config gives the set point again."
    args = {"quantity": _loop(place, target).quantity}
    return Form("Release the set point", "set_point", [], [text], args, channel=CONTROL)


def set_mode(place: Place, target: Target, _: Scale) -> Form:
    loop = _loop(place, target)
    return Form(
        f"{title(loop.quantity)} control",
        "set_mode",
        [Field("mode", "Mode", "choice", True, [("auto", "Auto"), ("off", "Off")])],
        ["Auto also lets heating or dosing go on after a stop. Check the probe first."],
        {"quantity": loop.quantity},
        channel=CONTROL,
    )


def manual(place: Place, target: Target, _: Scale) -> Form:
    loop = _loop(place, target)
    outputs = [(name, title(name)) for name in (loop.down, loop.up) if name]
    spans = [(span, spoken(parse_duration(span))) for span in SPANS]

    def with_level(args: Args) -> None:
        args["level"] = read_number(args["level"])

    return Form(
        f"{title(loop.quantity)} by hand",
        "set_mode",
        [
            Field("output", "Output", "choice", True, outputs),
            Field(
                "level", "Level", needed=True, value="100", hint="Percent: a switch takes 0 or 100."
            ),
            Field("duration", "For", "choice", True, spans),
        ],
        ["The limits still hold. Afterwards the loop returns to its mode."],
        {"quantity": loop.quantity, "mode": "manual"},
        finish=with_level,
        channel=CONTROL,
    )


def next_step(place: Place, _: Target, __: Scale) -> Form:
    """The step is a field, so that the form is refused if the batch has moved on meanwhile."""
    now = place.get("profile/step", ProfileStep)
    choices = [(now.next, now.next)] if now and now.next else []
    field = Field("step", "Step", "choice", True, choices)
    return Form("Next step", "step", [field], ["Its set points hold at once."], channel=CONTROL)


def _loop(place: Place, target: Target) -> Loop:
    if loop := place.get(f"control/{target.quantity}", Loop):
        return loop
    raise InputError("This page is out of date: load it again.")
