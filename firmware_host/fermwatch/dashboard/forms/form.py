"""A form as data, which static/actions.js draws, and the reading of what was typed into it."""

import re
from collections.abc import Callable
from typing import Any, Literal

import msgspec
from msgspec import Struct

from fermwatch.contract.commands import COMMANDS, CONTROLS
from fermwatch.contract.messages import Batch, Event, timestamp
from fermwatch.contract.topics import COMMAND
from fermwatch.dashboard.tree import Sentence
from fermwatch.spelling import typed_number
from fermwatch_device.durations import parse_duration
from fermwatch_device.errors import InputError

Typed = str | float | bool | None
"""A text, a time in seconds since 1970, or a tick."""

Args = dict[str, Any]
# An amount is a number that is passed on as it was typed, since its digits may tell its unit.
Kind = Literal["text", "long", "number", "amount", "whole", "time", "tick", "choice", "property"]
LAST_TIME = 4e9  # seconds since 1970: a later time, or one before 1970, is a slip in the year
BOUNDS = {
    "<=": "must be at most",
    ">=": "must be at least",
    ">": "must be more than",
    "length <=": "may have no more characters than",
}


class Target(Struct, frozen=True):
    """What a button was about when it was drawn."""

    node: str
    vessel: str | None = None
    alarm: str | None = None
    seen: str | None = None  # the alarm's `ts`
    quantity: str | None = None
    amount: float = 0.0  # of a correction
    batch: Batch | None = None
    entry: Event | None = None


class Field(Struct, frozen=True):
    name: str
    label: str
    kind: Kind = "text"
    needed: bool = False
    choices: list[tuple[str, str]] = []  # values and their labels
    value: Typed = None  # at first
    hint: str = ""


class Form(Struct, frozen=True):
    heading: str
    command: str
    fields: list[Field] = []
    text: Sentence = []
    args: Args = {}  # those that no field gives
    mends: bool = False  # it sends only what was changed, and unsets what was emptied
    finish: Callable[[Args], None] | None = None  # changes or checks the arguments last
    work_out: Callable[[Args], str] | None = None  # gives an answer in place of a command
    channel: str = COMMAND

    def read(self, values: dict[str, Typed]) -> Args:
        """The command's arguments. Raises InputError with a cause that names the field."""
        args = dict(self.args)
        for field in self.fields:
            value = values.get(field.name)
            value = value.strip() if isinstance(value, str) else value
            if self.mends and value == field.value:
                continue
            if value and field.kind == "choice" and value not in dict(field.choices):
                raise InputError(f"{field.label}: that is no longer on offer. Open the form again")
            if value and field.kind == "property":
                args.setdefault("properties", {})[field.name] = _parsed(field, value)
            elif value:
                args[field.name] = _parsed(field, value)
            elif field.needed:
                raise InputError(f"{field.label} is missing")
            elif self.mends and field.value:
                args.setdefault("unset", []).append(field.name)
        if self.finish:
            self.finish(args)
        self._check(args)
        return args

    def _check(self, args: Args) -> None:
        """By the command's own limits, so that the node has no cause to refuse in its words."""
        for kind in (k for k in (*COMMANDS, *CONTROLS) if k.__struct_config__.tag == self.command):
            try:
                msgspec.convert(args, kind, dec_hook=lambda _, text: parse_duration(text))
            except msgspec.ValidationError as error:
                cause, _, name = str(error).rstrip("`").partition(" - at `$.")
                label = next((f.label for f in self.fields if f.name == name), "A field")
                if bound := re.search(r"(length <=|<=|>=|>) (\S+)$", cause):
                    raise InputError(f"{label} {BOUNDS[bound[1]]} {float(bound[2]):g}") from None
                rule = "lower-case letters, digits and _" if "a-z" in cause else "one short line"
                raise InputError(f"{label} may only have {rule}") from None


def time_field(name: str, label: str) -> Field:
    return Field(name, label, "time", hint="Empty means now.")


def read_number(text: str) -> float:
    if (value := typed_number(text)) is None:
        raise InputError(f'"{text}" is not a number')
    return value


def _parsed(field: Field, value: str | float) -> Any:
    if field.kind == "tick":
        return True
    if field.kind == "time":
        if isinstance(value, str) or not 0 < value < LAST_TIME:
            raise InputError(f"{field.label} has a year that cannot be right")
        return timestamp(value)
    text = str(value)
    if field.kind == "whole":
        if not re.fullmatch(r"[0-9]{1,9}", text):
            raise InputError(f"{field.label} must be a whole number")
        return int(text)
    if field.kind == "number" or (field.kind == "property" and re.fullmatch(r"[-+]?[\d.,]+", text)):
        return read_number(text)
    return text
