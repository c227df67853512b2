"""The names of quantities, and units as people spell them."""

import re
from functools import lru_cache
from typing import Annotated

from msgspec import Meta

QUANTITY = r"[a-z][a-z0-9_]{0,63}"
Quantity = Annotated[str, Meta(pattern=f"^{QUANTITY}$(?!\n)")]

_SPELLINGS = {"celsius": "c", "hours": "h", "hr": "h", "days": "d", "minutes": "min"}


@lru_cache(256)  # some drivers ask at every reading
def same_unit(a: str, b: str) -> bool:
    """True unless both are stated, and differ in more than their spelling."""
    a, b = (re.sub(r"[°\s]", "", unit.casefold()) for unit in (a, b))
    return not a or not b or _SPELLINGS.get(a, a) == _SPELLINGS.get(b, b)
