"""Units, as people spell them."""

import re

_SPELLINGS = {"celsius": "c", "hours": "h", "hr": "h", "days": "d", "minutes": "min"}


def same_unit(a: str, b: str) -> bool:
    """True unless both are stated, and differ in more than their spelling."""
    a, b = (re.sub(r"[°\s]", "", unit.casefold()) for unit in (a, b))
    return not a or not b or _SPELLINGS.get(a, a) == _SPELLINGS.get(b, b)
