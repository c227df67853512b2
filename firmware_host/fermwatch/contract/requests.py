"""The envelope in which a command or a query reaches a node, and how it is read."""

import secrets
from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from fermwatch.contract.messages import timestamp
from fermwatch_device.durations import parse_duration

MAX_BYTES = 16_384
MAX_AGE = 60.0  # seconds, after which a request is too old to obey
REPEATED = "This request has been answered already"

Time = Annotated[datetime, Meta(tz=True)]
Line = Annotated[str, Meta(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f]*$(?!\n)")]


class Request(Struct, frozen=True, forbid_unknown_fields=True):
    id: Line
    ts: Time
    command: Line
    args: dict[str, Any] = {}


class Args(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`vessel` is left out only for the node's own alarms and events."""

    vessel: Line | None = None


def new_request(
    command: str, args: dict[str, Any], now: float, name: str = ""
) -> tuple[str, bytes]:
    """A request's id and its payload. `name` is the id of one that may have been sent before."""
    name = name or secrets.token_hex(8)
    request = {"id": name, "ts": timestamp(now), "command": command, "args": args}
    return name, msgspec.json.encode(request)


def read_request(payload: bytes) -> Request:
    """Raises ValueError with a cause for the sender, as does `read_args`."""
    if len(payload) > MAX_BYTES:
        raise ValueError(f"A request may have at most {MAX_BYTES} bytes")
    try:
        return msgspec.json.decode(payload, type=Request)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise ValueError(f"Malformed request: {error}") from None


def read_args(request: Request, allowed: tuple[type[Args], ...]) -> Any:
    """The request's arguments, as one of the records in `allowed`."""
    kinds = {str(kind.__struct_config__.tag): kind for kind in allowed}
    if request.command not in kinds:
        raise ValueError(f"Unknown here: {request.command!r}. Known: {', '.join(kinds)}")
    try:
        return msgspec.convert(
            request.args, kinds[request.command], dec_hook=lambda _, text: parse_duration(text)
        )
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$.")
        if "matching regex" in cause:
            cause = "use lower-case letters, digits and _" if "a-z" in cause else "use one line"
        where = f" ({place.rstrip('`')})" if place else ""
        raise ValueError(f"Bad arguments{where}: {cause}") from None
