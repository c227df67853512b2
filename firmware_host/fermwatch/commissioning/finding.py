"""What `fermwatch check` says of one part."""

from typing import Literal

from msgspec import Struct

Result = Literal["ok", "warning", "failed"]


class Finding(Struct, frozen=True):
    subject: str
    result: Result
    detail: str
