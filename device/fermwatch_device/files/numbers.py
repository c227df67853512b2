"""Numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

from fermwatch_device.samples import Floats

MISSING = frozenset(
    {"", "-", "--", "–", "—", "?", "na", "n/a", "n.a.", "nan", "#n/a", "#nv", "null", "none"}
)
_TIDY = str.maketrans({"−": "-", "–": "-", "’": " ", "'": " ", "\xa0": " ", "\u202f": " "})
_WRITTEN = {
    point: re.compile(
        rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} ][0-9]{{3}})+)(?:[{point}][0-9]*)?"
        rf"|[{point}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    )
    for point, group in (".,", ",.")
}
_NOT_PLAIN = re.compile(r"[^0-9eE.+\- ]")


class BadCell(ValueError):
    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes it a number."""
    text = cell.translate(_TIDY).strip()
    return {
        point: float(text.replace(group, "").replace(" ", "").replace(",", "."))
        for point, group in (".,", ",.")
        if _WRITTEN[point].fullmatch(text)
    }


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell proves: "1,5" does, "1,500" and "15" do not."""
    return {mark for cell in cells if len(found := readings(cell)) == 1 for mark in found}


def to_numbers(cells: Sequence[str], usual: str) -> Floats:
    """NaN for an empty cell. `usual` is the file's decimal mark, or empty where none is evident."""
    if (plain := _plain(cells, usual)) is not None:
        return plain
    found = {cell: readings(cell) for cell in dict.fromkeys(cells)}
    proven = {mark for values in found.values() if len(values) == 1 for mark in values}
    # "1.250" is 1250 only beside a cell like "2.000,5": beside "0,5" it may be a slip of the hand.
    grouped = any(len(v) == 1 and c.count(".") + c.count(",") > 1 for c, v in found.items())
    marks = proven or {usual or "."}
    numbers = {}
    for cell, values in found.items():
        try:
            numbers[cell] = _choose(cell, values, marks, grouped)
        except ValueError as error:
            raise BadCell(cells.index(cell), str(error)) from None
    return np.array([numbers[cell] for cell in cells])


def _plain(cells: Sequence[str], usual: str) -> Floats | None:
    """The quick way, for cells that hold nothing but digits and the usual mark."""
    joined = "".join(cells)
    if usual == ",":
        if "." in joined:
            return None
        joined, cells = joined.replace(",", ""), [cell.replace(",", ".") for cell in cells]
    if _NOT_PLAIN.search(joined):
        return None
    try:
        numbers = np.array([float(cell) if cell else math.nan for cell in cells])
    except ValueError:
        return None
    return None if np.isinf(numbers).any() else numbers


def _choose(cell: str, values: dict[str, float], marks: set[str], grouped: bool) -> float:
    if cell.strip().casefold() in MISSING:
        return math.nan
    if not values or not all(map(math.isfinite, values.values())):
        raise ValueError(f"{cell[:40]!r} is not a number")
    if len(set(values.values())) == 1:
        return next(iter(values.values()))
    mark, *others = marks
    if not others and (grouped or mark in cell):
        return values[mark]
    low, high = sorted(values.values(), key=abs)
    raise ValueError(
        f"{cell!r} may mean {low:g} or {high:g}: "
        "save the file with one decimal mark and no thousands separators"
    )
