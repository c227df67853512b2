"""A column of cells as one array of UTF-8."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermwatch_device.samples import Floats

Texts = NDArray[Any]  # bytes of a fixed width, or objects if a cell is wider than WIDE
Indices = NDArray[np.intp]
MAX_COLUMNS = 16_384  # beside the spectrum: as many as Excel has
WIDE = 64  # no number or time is wider
WORD = 8  # bytes of a cell that can be handled as one integer
_WORTH_HASHING = 5_000  # cells
_SLOT_BITS, _GOLDEN_RATIO = 16, np.uint64(0x9E3779B97F4A7C15)  # for Fibonacci hashing
_PART = 2**14  # rows


class BadCell(ValueError):
    """Whoever knows the line of the row at `index` turns this into an InputError."""

    def __init__(self, index: int | np.integer, cause: str) -> None:
        super().__init__(cause)
        self.index = int(index)


def texts(cells: Iterable[str]) -> Texts:
    encoded = [cell.encode(errors="replace") for cell in cells]
    return np.array(encoded, dtype="S" if max(map(len, encoded), default=0) <= WIDE else object)


def strings(cells: Texts) -> list[str]:
    return [cell.decode(errors="replace") for cell in cells.tolist()]


def fixed_width(cells: Texts) -> Texts:
    """Cells that are held as objects are cut to WIDE bytes."""
    return np.ascontiguousarray(cells, dtype=f"S{WIDE}" if cells.dtype == object else None)


def characters(cells: Texts) -> NDArray[np.uint8]:
    """A row of bytes for each cell, padded with zeros."""
    fixed = fixed_width(cells)
    return fixed.view(np.uint8).reshape(len(fixed), fixed.itemsize)


def distinct(cells: Texts) -> tuple[list[str], Indices]:
    """The different cells in order of appearance, and which of them each row has."""
    starts = np.flatnonzero(np.concatenate(([True], cells[1:] != cells[:-1]))[: len(cells)])
    heads = cells[starts].tolist()
    numbers = {cell: number for number, cell in enumerate(dict.fromkeys(heads))}
    codes = np.fromiter(map(numbers.__getitem__, heads), np.intp, len(heads))
    lengths = np.diff(starts, append=len(cells))
    return [cell.decode(errors="replace") for cell in numbers], np.repeat(codes, lengths)


def rows_of_each(codes: Indices) -> list[Indices]:
    """The rows that hold each of the cells that `distinct` found."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def is_empty(cells: Texts) -> NDArray[np.bool_]:
    empty: NDArray[np.bool_] = (
        cells == b"" if cells.dtype == object else characters(cells)[:, 0] == 0
    )
    return empty


def contains(cells: Texts, text: str) -> bool:
    """Bytes compare several times as fast as cells, so the first byte is tried first."""
    wanted = text.encode()
    return bool((cells[characters(cells)[:, 0] == wanted[0]] == wanted).any())


def convert_each_once(cells: Texts, convert: Callable[[Texts], Floats]) -> Floats:
    """A long log repeats a few short values. A hash table finds them without sorting."""
    if cells.dtype != f"S{WORD}" or len(cells) < _WORTH_HASHING:
        return convert(cells)
    words = np.ascontiguousarray(cells).view(np.uint64)
    slots = words * _GOLDEN_RATIO
    slots >>= 64 - _SLOT_BITS
    slots = slots.view(np.int64)
    table, known = np.zeros(2**_SLOT_BITS, np.uint64), np.empty(2**_SLOT_BITS)
    table[slots] = words
    used = np.r_[0, np.flatnonzero(table != 0)]  # an empty cell is 0, and so is its slot
    known[used] = convert(table[used].view(cells.dtype))
    values = known.take(slots)
    if (missed := np.flatnonzero(table.take(slots) != words)).size:
        values[missed] = convert(cells[missed])
    return values


def in_parts(rows: int) -> list[slice]:
    """Parts that fit the processor's cache: on those, numpy is several times as fast."""
    return [slice(start, start + _PART) for start in range(0, rows, _PART)]
