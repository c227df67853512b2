"""What a header says: a name, a unit, or a point of a spectral axis."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from fermwatch_device.samples import RAMAN, AxisUnit

UNIT = (
    r"[°º˚] ?[CFP]|[℃℉]|(?i:deg(?:rees?)?\.? ?[CF])|% ?[A-Za-z]{0,3}|[^\W\d]{1,7}/[^\W_]{1,3}"
    r"|[CFKUh]|AU|min|pH|nm|cm-1|mV|rpm|ppm|m?bar|psi|[hk]Pa|k?g|m?L|SG"
)
"""A pattern for the units that stand without brackets, in a row of units or behind a number."""

_BRACKETS = re.compile(r"[(\[（]([^()\[\]]{0,40})[)\]）]\s*$")
_SERIAL_NUMBERS = re.compile(r"\((?:LGR|SEN) S/N:[^()]*\)\s*$")  # in a HOBO logger's headers
_AFTER_COMMA = re.compile(rf"[,/] ?({UNIT})\s*$")
_DEGREES = re.compile(
    r"(?:[°º˚*?]|(?<=[(\[])[^\w\s]|(?<![a-z])deg(?:rees?)?\.?)[ _]?([CF])(?![a-z])", re.I
)
_PER_CM = r"cm\^?[-−⁻ _.][1¹]|1/cm"
_AXIS_UNIT = rf"nm|nanomet\w+|[uµμ]m|micromet\w+|microns?|(?:raman |rel\. ?)?(?:{_PER_CM})"
_AXIS_NAME = re.compile(
    r"(#|x.axis: ?)?(shift(?=.*cm)|wave ?((length|number)s?)?|"
    r"wellen(länge|laenge|zahl)|lambda|λ|wv?l|wn|x.axis"
    rf"|raman[ _.]?(shifts?|verschiebung)|{_AXIS_UNIT})"
    rf"[\s_/,]*(in )?[(\[（]?({_AXIS_UNIT})?[)\]）.]?",
    re.I,
)
_POINT = re.compile(
    rf"(\D*?)((?:^-)?\d(?:[\d.,]|\s(?=\d\d\d))*(?:e[+-]?\d+)?)[\s_]*[(\[]?({_AXIS_UNIT})?[)\]]?",
    re.I,
)
_LONGEST = 60  # characters in the name of an axis or of a point
_LEAST_PREFIXED, _LEAST_DIGITS = 16, 3  # columns like "X1100" that make an axis, and their digits
_LONGEST_QUANTITY = 64
_CACHED = 128  # names: each block of a long file looks up the same few
_ORDINATES = {
    r"absorb|extinktion|log ?\(?1/[rt]|\babs\b": "absorbance",
    r"transmi|% ?tr?\b|\bt ?\(?%": "transmittance",
    r"refle[ckx]|% ?r\b|\br ?\(?%|tgt\./ref": "reflectance",
    r"kubelka": "kubelka-munk",
    r"single.?beam": "single beam",
}


@lru_cache(maxsize=_CACHED)
def split_unit(header: str) -> tuple[str, str]:
    """ "Glucose (g/L)" gives "Glucose" and "g/L". Degrees count anywhere: "Temp (°F) c:1"."""
    header = _SERIAL_NUMBERS.sub("", header.replace("℃", "°C").replace("℉", "°F")).strip()
    found = _BRACKETS.search(header) or _AFTER_COMMA.search(header)
    name, unit = header, ""
    if found and found.start() and (found[0][0] != "/" or _DEGREES.search(found[0])):
        name, unit = header[: found.start()].strip(), found[1].strip()
    if "/" not in unit and (degrees := _DEGREES.search(unit) or _DEGREES.search(header)):
        unit = f"°{degrees[1].upper()}"
    return name, "" if unit in ("-", "–", "unitless") else unit


@lru_cache(maxsize=_CACHED)
def key(text: str) -> str:
    """What remains of a name when case, spaces and punctuation do not count."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())


def bare_key(header: str) -> str:
    """The `key` of a header without its unit."""
    return key(split_unit(header)[0])


SPELLINGS = (str, key, bare_key)
"""The ways to compare two names, from the strictest to the loosest."""


def quantity_name(header: str) -> str:
    letters = unicodedata.normalize("NFKD", split_unit(header)[0].casefold().replace("β", "beta"))
    name = "_".join(re.findall("[a-z0-9]+", re.sub("[\u0300-\u036f]", "", letters)))
    return (name if name[:1].isalpha() else f"value_{name}")[:_LONGEST_QUANTITY].rstrip("_")


def names_axis(header: str) -> bool:
    return len(header) < _LONGEST and bool(_AXIS_NAME.fullmatch(header.strip()))


def labels_axes(corner: str) -> bool:
    """Whether the cell left of the axis describes the spectra, and not the column below it."""
    return names_axis(corner) or bool(re.search("wave ?(length|number)|raman ?shift", corner, re.I))


def axis_unit(text: str) -> tuple[AxisUnit, float]:
    """The unit that a label gives an axis, and the factor that brings its points to that unit."""
    text = text.casefold().replace("_", " ")
    if re.search(rf"raman.?(shift|verschiebung|{_PER_CM})|^shift|rel\. ?({_PER_CM})", text):
        return RAMAN, 1
    if re.search(rf"{_PER_CM}|wave ?number|wellenzahl", text):
        return "cm-1", 1
    if re.search(r"(?<![a-z])([uµμ]m|micromet\w+|microns?)(?![a-z])", text):
        return "nm", 1000
    return ("nm" if re.search(r"(?<![a-z])nm(?![a-z])|nanomet", text) else ""), 1


def y_unit(label: str) -> str:
    """Our name for the y unit that a label states. Empty unless it states just one."""
    label = re.sub(r"-log.?(refle|transmi)", "absorb", label.casefold())
    found = [name for pattern, name in _ORDINATES.items() if re.search(pattern, label)]
    if len(found) != 1:
        return ""
    percent = found[0] in ("transmittance", "reflectance") and re.search("%|percent", label)
    return f"%{found[0]}" if percent else found[0]


def axis_points(header: Sequence[str]) -> tuple[dict[int, str], str]:
    """The number in each header that is a point of the spectrum, and the text around them.

    A prefix, as in R's "X1100", counts only on many columns: "od600" and "x2" are quantities.
    """
    families: dict[str, dict[int, str]] = defaultdict(dict)
    units = set()
    for index, text in enumerate(header):
        if len(text) < _LONGEST and (found := _POINT.fullmatch(text.strip())):
            families[found[1]][index] = found[2]
            units.add(found[3] or "")
    prefix, points = max(families.items(), key=lambda item: len(item[1]), default=("", {}))
    if len(points) < (_LEAST_PREFIXED if prefix else 2):
        return {}, ""
    if prefix and min(map(len, points.values())) < _LEAST_DIGITS:
        return {}, ""
    return points, " ".join([prefix, *sorted(units)])
