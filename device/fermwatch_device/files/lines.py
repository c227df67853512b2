"""The numbered lines of a sheet, and their cells."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from fermwatch_device.errors import InputError
from fermwatch_device.files import layout
from fermwatch_device.files.layout import Row, trimmed

_FOOTER = re.compile(
    r'"?(totals?|summ?e?|gesamt|mean|average|mittelwert|median|min|max|sd|std ?dev|```)'
    r'[:" ]*([,;|\t]|$)',
    re.I,
)


class Lines:
    """The lines from the table's first on, counted."""

    def __init__(self, path: Path, lines: Iterator[str], top: int, delimiter: str, mark: str):
        self.path, self.delimiter, self.mark = path, delimiter, mark
        self.notes: list[str] = []
        self.lines = self._unread = self._without_footer(enumerate(lines, top + 1), top)

    def put_back(self, lines: list[tuple[int, str]]) -> None:
        """They must have been read again before any more are put back."""
        self.lines = chain(lines, self._unread)

    def _without_footer(
        self, lines: Iterator[tuple[int, str]], top: int
    ) -> Iterator[tuple[int, str]]:
        """Totals below the table would pass for samples."""
        held: list[tuple[int, str]] = []
        for number, line in lines:
            if number > top + 3 and _FOOTER.match(line):
                held.append((number, line))
            elif not held:
                yield number, line
            elif line.strip(f"{self.delimiter} \n"):
                yield from held
                yield number, line
                held = []
        self.notes += [
            f"Left out line {number}: it is a summary, not a sample" for number, _ in held
        ]

    def cells(self, number: int, line: str) -> Row:
        """The row that starts with this line. A quoted cell may run on over the next ones."""
        if '"' not in line:
            return trimmed(line.split(None if self.delimiter == " " else self.delimiter))
        more = (text for _, text in islice(self.lines, 100))
        row = next(iter(layout.split(chain([line], more, ["\0"]), self.delimiter)))
        if row[-1].endswith("\0"):
            raise self.error(number, "a quotation mark is never closed")
        return trimmed(row)

    def rows(self) -> Iterator[tuple[int, Row]]:
        return ((n, row) for n, line in self.lines if (row := self.cells(n, line)))

    def error(self, number: int, cause: str) -> InputError:
        return InputError(cause, self.path, f"line {number}")
