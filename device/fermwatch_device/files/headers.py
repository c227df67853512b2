"""What a header says: a name, a unit, or a point of a spectral axis."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from fermwatch_device.samples import AxisUnit

_BRACKETS = re.compile(r"[(\[（]([^()\[\]]{0,40})[)\]）]\s*$")
_CELSIUS = re.compile(r"^(?:[°º˚\ufffd]|deg\.?) ?([CF])$", re.I)
_PER_CM = r"cm\^?[-−⁻ _.][1¹]|1/cm"
_AXIS_UNIT = rf"nm|nanomet\w+|[uµμ]m|micromet\w+|microns?|{_PER_CM}"
_AXIS_NAME = re.compile(
    rf"(wave ?(length|number)s?|wellen(l\w*\W?nge|zahl)|lambda|λ|wl|wn|{_AXIS_UNIT})"
    rf"[\s_/,]*(in )?[(\[（]?({_AXIS_UNIT})?[)\]）]?",
    re.I,
)
_POINT = re.compile(
    rf"(\D*?)(\d(?:[\d.,]|\s(?=\d\d\d))*(?:e[+-]?\d+)?)[\s_]*[(\[]?({_AXIS_UNIT})?[)\]]?", re.I
)
_ORDINATES = {
    r"absorb|extinktion|log ?\(?1/[rt]|\babs\b": "absorbance",
    r"transmi|% ?t\b|\bt ?\(?%": "transmittance",
    r"refle[ckx]|% ?r\b|\br ?\(?%": "reflectance",
    r"kubelka": "kubelka-munk",
    r"single.?beam": "single beam",
}


def split_unit(header: str) -> tuple[str, str]:
    """ "Glucose (g/L)" gives "Glucose" and "g/L"."""
    if (found := _BRACKETS.search(header)) and found.start():
        unit = _CELSIUS.sub(lambda degree: f"°{degree[1].upper()}", found[1].strip())
        return header[: found.start()].strip(), "" if unit in ("-", "–", "unitless") else unit
    return header.strip(), ""


def key(text: str) -> str:
    """What remains of a name when case, spaces and punctuation do not count."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())


def quantity_name(header: str) -> str:
    letters = unicodedata.normalize("NFKD", split_unit(header)[0].casefold().replace("β", "beta"))
    name = "_".join(re.findall("[a-z0-9]+", re.sub("[\u0300-\u036f]", "", letters)))
    return (name if name[:1].isalpha() else f"value_{name}")[:64].rstrip("_")


def names_axis(header: str) -> bool:
    return len(header) < 60 and bool(_AXIS_NAME.fullmatch(header.strip()))


def labels_axes(corner: str) -> bool:
    """Whether the cell left of the axis describes the spectra, and not the column below it."""
    return names_axis(corner) or bool(re.search("wave ?(length|number)", corner, re.I))


def axis_unit(text: str) -> tuple[AxisUnit, float]:
    """The unit that a label gives an axis, and the factor that brings its points to that unit."""
    text = text.casefold().replace("_", " ")
    if re.search(rf"{_PER_CM}|wave ?number|wellenzahl", text):
        return "cm-1", 1
    if re.search(r"(?<![a-z])([uµμ]m|micromet\w+|microns?)(?![a-z])", text):
        return "nm", 1000
    return ("nm" if re.search(r"(?<![a-z])nm(?![a-z])|nanomet", text) else ""), 1


def y_unit(label: str) -> str:
    """Our name for the y unit that a label states. Empty unless it states just one."""
    label = label.casefold()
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
        if len(text) < 60 and (found := _POINT.fullmatch(text.strip())):
            families[found[1]][index] = found[2]
            units.add(found[3] or "")
    prefix, points = max(families.items(), key=lambda item: len(item[1]), default=("", {}))
    if len(points) < (16 if prefix else 2) or (prefix and min(map(len, points.values())) < 3):
        return {}, ""
    return points, " ".join([prefix, *sorted(units)])
