"""The lines below a table's header, and their cells."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np

from fermwatch_device.errors import InputError
from fermwatch_device.files.cells import Texts
from fermwatch_device.files.delimited.layout import Layout
from fermwatch_device.files.delimited.row_kinds import Row, trimmed
from fermwatch_device.files.delimited.settings import Settings
from fermwatch_device.files.delimited.text import MAX_QUOTED_LINES
from fermwatch_device.files.numbers import to_numbers
from fermwatch_device.files.options import FileOptions
from fermwatch_device.samples import Floats

Numbered = Iterator[tuple[int, str]]
_SUMMARY = re.compile(
    r'"?(totals?|summ?e?|gesamt|mean|average|avg|mittelwert|durchschnitt|median|count'
    r"|min(imum)?|max(imum)?|r?sd|std?\.? ?dev|standard ?(deviation|abweichung)|```)\.?"
    r'[:" ]*([,;|\t]|$)',
    re.I,
)
_FIGURES = re.compile(r"-?\d[-\d.,:/ TZ+]*")
_MAX_FOOTER = 50  # lines
_LONG_LINE = 2_000  # characters


@dataclass(frozen=True)
class Body:
    path: Path
    layout: Layout
    options: FileOptions
    text: Iterator[str]  # in blocks, from the first row of data on
    first_line: int
    notes: list[str]

    @cached_property
    def settings(self) -> Settings:
        return Settings(self.layout.above)

    def blocks(self) -> Iterator[tuple[int, str]]:
        """Each with the number of its first line. Totals below the table are left out."""
        number, held = self.first_line, next(self.text, "")
        for block in self.text:
            if len(block) < len(held) / 4:
                held += block  # the footer may have begun already
                continue
            if held:
                yield number, held
            number, held = number + _count_lines(held), block
        if held := self._without_footer(number, held):
            yield number, held

    def cells(self, number: int, line: str, following: Numbered) -> Row:
        """The row that starts with this line. A quoted cell may run on over the next ones."""
        delimiter = self.layout.delimiter
        if '"' not in line:
            return trimmed(line.split(None if delimiter == " " else delimiter))
        more = (f"{text}\n" for _, text in islice(following, MAX_QUOTED_LINES))
        lines = chain([f"{line}\n"], more, ["\0"])  # only an open quote reads on to the NUL
        row = next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        if row[-1].endswith("\0"):
            raise self.error(number, "a quotation mark is never closed")
        if any("\n" in cell and _holds_rows(cell, len(row), delimiter) for cell in row):
            cause = "a stray quotation mark makes one cell of this row and those below: delete it"
            raise self.error(number, cause)
        return trimmed(row)

    def numbers(self, cells: Texts) -> Floats:
        return to_numbers(cells, self.layout.decimal_mark, certain=bool(self.options.decimal_mark))

    def header_error(self, cause: str) -> InputError:
        return self.error(self.layout.header_line, cause)

    def error(self, number: int, cause: str) -> InputError:
        return InputError(cause, self.path, f"line {number}" if number else "")

    def _without_footer(self, number: int, block: str) -> str:
        lines = block.rsplit("\n", _MAX_FOOTER)
        last = number + _count_lines(block)
        notes = []
        while lines:
            if last > self.first_line + 1 and "\n" not in lines[-1] and _SUMMARY.match(lines[-1]):
                notes.append(f"Left out line {last}: it is a summary, not a sample")
            elif lines[-1].strip(f"{self.layout.delimiter} "):
                break
            lines.pop()
            last -= 1
        self.notes.extend(reversed(notes))
        return "".join(f"{line}\n" for line in lines)


def numbered(first: int, block: str) -> Numbered:
    """On the long lines of spectra, `find` is many times as fast as `split`."""
    start = 0
    while (end := block.find("\n", start)) >= 0:
        yield first, block[start:end]
        first, start = first + 1, end + 1


def _holds_rows(cell: str, width: int, delimiter: str) -> bool:
    """Whether a quoted cell of several lines is really the rows between two stray marks.

    It then has the delimiters of a whole row for each line end, and a number or a time among them.
    """
    if cell.count(delimiter) < cell.count("\n") * max(width - 1, 1):
        return False
    return any(map(_FIGURES.fullmatch, re.split(f"[\n{re.escape(delimiter)}]", cell)))


def _count_lines(block: str) -> int:
    """Either way is several times as fast as `str.count`."""
    if block.find("\n") > _LONG_LINE:
        return sum(1 for _ in numbered(0, block))
    return int(np.count_nonzero(np.frombuffer(block.encode(), np.uint8) == ord("\n")))
