"""Names as people read them, and numbers as they type them."""

import math
import re

from fermwatch_device.errors import InputError

FITNESS = {
    "fit": "Fit to pitch",
    "test_first": "Test first",
    "do_not_pitch": "Do not pitch",
    "unknown": "Unknown",
}
NOTHING_READ_YET = "Nothing read yet"  # a node's reason for FAILURE, until the first sample is due
_SPELT = {"ph": "pH", "od": "OD", "od600": "OD600", "co2": "CO₂", "ezo": "EZO", "rtd": "RTD"}


def title(name: str) -> str:
    """Of a quantity or an alarm: "ph_high" is "pH high"."""
    return sentence(words(name))


def words(name: str) -> str:
    """The same within a sentence: "temperature_high" is "temperature high"."""
    return " ".join(_SPELT.get(word, word) for word in re.split("[-_]", name))


def awaits_first_reading(reason: str | None) -> bool:
    """Of an instrument, or of a value that is worked out from one."""
    return (reason or "").lower().endswith(NOTHING_READ_YET.lower())


def printable(text: str) -> str:
    """On one line, and with nothing that a terminal would obey."""
    return "".join(filter(str.isprintable, re.sub(r"[^\S ]+", " ", text)))


def sentence(text: str) -> str:
    return text if text.startswith("pH") else text[:1].upper() + text[1:]


def typed_number(text: str) -> float | None:
    """None if it is no number. A decimal comma counts, unless it may as well group thousands."""
    if re.fullmatch(r"[-+−]?[1-9]\d{0,2},\d{3}", text.strip()):
        raise InputError(f"{text!r} is ambiguous: write it with a decimal point, or none")
    try:
        number = float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return number if math.isfinite(number) else None
