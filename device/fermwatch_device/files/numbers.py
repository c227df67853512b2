"""Numbers as people, loggers and spreadsheets write them."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress

import msgspec
import numpy as np
from numpy.typing import NDArray

from fermwatch_device.files.cells import BadCell, Texts, characters, convert_each_once, distinct
from fermwatch_device.files.headers import UNIT
from fermwatch_device.samples import Floats

MISSING = frozenset(
    {"", "-", "--", "---", "–", "—", "?", "na", "n/a", "n.a.", "nan", "#n/a", "#nv"}
    | {"null", "none", "undefined", "unavailable", "unknown"}
)
_FULL_WIDTH = {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789.,+-"}  # of East Asian text
_TIDY = str.maketrans(_FULL_WIDTH | dict.fromkeys("−–", "-") | dict.fromkeys("’'\xa0\u202f", " "))
_WRITTEN = {
    point: re.compile(
        rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} ][0-9]{{3}})+)(?:[{point}][0-9]*)?"
        rf"|[{point}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    )
    for point, group in (".,", ",.")
}
_WITH_UNIT = re.compile(rf"(.{{0,30}}?[0-9])\s?({UNIT})")
_NOT_PLAIN = {
    point: ~np.isin(np.arange(256), list(f"\0 0123456789eE+-{point}".encode())) for point in ".,"
}
_decode_floats = msgspec.json.Decoder(list[float]).decode


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes it a number."""
    text = cell.translate(_TIDY).strip()
    return {
        point: float(text.replace(group, "").replace(" ", "").replace(",", "."))
        for point, group in (".,", ",.")
        if _WRITTEN[point].fullmatch(text)
    }


def split_number(cell: str) -> tuple[str, str]:
    """ "2.5 °C" gives "2.5" and "°C". Any other cell is left whole."""
    found = _WITH_UNIT.fullmatch(cell)
    return (found[1], found[2]) if found and readings(found[1]) else (cell, "")


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell proves: "1,5" does, "1,500" and "15" do not."""
    return {mark for cell in cells if len(found := readings(cell)) == 1 for mark in found}


def to_numbers(cells: Texts, usual: str, unit: str = "", certain: bool = False) -> Floats:
    """NaN for an empty cell. A number may be followed by `unit`.

    `usual` is the file's decimal mark, or empty where none is evident. If it is `certain`, the
    other mark can only group thousands.
    """
    with suppress(ValueError):
        return convert_each_once(cells, lambda some: _plain(some, usual or ".", unit))
    written, codes = distinct(cells)
    bare = [_without_unit(cell, unit) for cell in written]
    found = [readings(cell) for cell in bare]
    proofs = [(cell, *values) for cell, values in zip(bare, found, strict=True) if len(values) == 1]
    marks = {usual} if certain else {mark for _, mark in proofs} or {usual or "."}
    # "1.250" is 1250 only beside a cell like "2.000,5": beside "0,5" it may be a slip of the hand.
    grouped = certain or any(cell.count(".") + cell.count(",") > 1 for cell, _ in proofs)
    numbers = []
    for code, (cell, values) in enumerate(zip(bare, found, strict=True)):
        try:
            numbers.append(_choose(cell, values, marks, grouped))
        except ValueError as error:
            raise BadCell(int(np.argmax(codes == code)), str(error)) from None
    return np.array(numbers)[codes]


def _without_unit(cell: str, unit: str) -> str:
    return cell.removesuffix(unit).rstrip() if unit and cell != unit else cell


def _plain(cells: Texts, mark: str, unit: str) -> Floats:
    """The quick way, for cells that are missing or hold only digits and the usual mark.

    Raises ValueError for any others.
    """
    if cells.dtype == object:
        raise ValueError
    if unit:
        has_unit = np.strings.endswith(cells, unit.encode())
        ends = np.strings.str_len(cells) - np.where(has_unit, len(unit.encode()), 0)
        letters = characters(cells) * (np.arange(cells.itemsize) < ends[:, None])
    else:
        letters = characters(cells).copy()
    missing = (letters[:, 0] == 0) | (cells == b"-")
    missing[np.flatnonzero(_NOT_PLAIN[mark].take(letters)) // cells.itemsize] = True
    if missing.any() and not MISSING.issuperset(map(str.casefold, distinct(cells[missing])[0])):
        raise ValueError
    if mark == ",":
        letters[letters == ord(",")] = ord(".")
    letters.view(cells.dtype)[missing] = b"0"
    numbers = _floats(letters)
    numbers[missing] = math.nan
    return numbers


def _floats(letters: NDArray[np.uint8]) -> Floats:
    """Most numbers are valid in JSON, and msgspec reads those twice as fast as numpy does."""
    listed = np.full((len(letters), letters.shape[1] + 1), ord(","), np.uint8)
    listed[:, :-1] = np.maximum(letters, ord(" "))
    with suppress(msgspec.DecodeError):
        return np.fromiter(_decode_floats(b"[%b]" % listed.tobytes()[:-1]), float, len(letters))
    with np.errstate(all="ignore"):
        numbers = letters.view(f"S{letters.shape[1]}")[:, 0].astype(np.float64)  # such as ".5"
    if np.isinf(numbers).any():
        raise ValueError
    return numbers


def _choose(cell: str, values: dict[str, float], marks: set[str], grouped: bool) -> float:
    if cell.strip().casefold() in MISSING:
        return math.nan
    if not values or not all(map(math.isfinite, values.values())):
        raise ValueError(f"{cell[:40]!r} is not a number")
    if len(set(values.values())) == 1:
        return next(iter(values.values()))
    mark, *others = marks
    if not others and (grouped or mark in cell.translate(_TIDY)):
        return values[mark]
    low, high = sorted(values.values(), key=abs)
    raise ValueError(f"{cell!r} may mean {low:g} or {high:g}: name the decimal mark with --decimal")
