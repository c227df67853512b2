from typing import Literal

from msgspec import Struct

Result = Literal["ok", "warning", "failed"]


class Finding(Struct, frozen=True):
    """One row of `fermwatch check`."""

    subject: str
    result: Result
    detail: str
