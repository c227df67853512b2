"""Delimited text into tables, whichever way its spectra run."""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from fermwatch_device.errors import InputError
from fermwatch_device.files.delimited.body import Body
from fermwatch_device.files.delimited.columns import read_columns
from fermwatch_device.files.delimited.layout import find_layout
from fermwatch_device.files.delimited.rows import Rows
from fermwatch_device.files.options import FileOptions
from fermwatch_device.files.table import Table

HEAD_LINES = 240  # 200 for titles and settings, and some rows below them
_HEAD_CHARACTERS = 100_000  # rows of spectra are long, and a few of them show the layout
_LEAST_LINES = 8
_LINE = re.compile(r".*\n")


def read_sheet(
    path: Path,
    blocks: Iterator[str],
    options: FileOptions,
    notes: list[str],
    cells: int | None = None,
    lines_before: int = 0,
) -> Iterator[Table]:
    """Tables of at most `cells` cells each, or one table of all."""
    text = next(blocks, "")
    head = []
    for line in _LINE.finditer(text):
        head.append(line[0])
        if len(head) == HEAD_LINES or (line.end() > _HEAD_CHARACTERS and len(head) > _LEAST_LINES):
            break
    try:
        layout = find_layout(head, options)
        if layout.header_line:
            layout = replace(layout, header_line=layout.header_line + lines_before)
        below = chain([text[sum(map(len, head[: layout.start])) :]], blocks)
        body = Body(path, layout, options, below, lines_before + layout.start + 1, notes)
        if layout.axis_down:
            yield read_columns(body)
        elif cells:
            yield from Rows(body).in_blocks(cells)
        else:
            yield Rows(body).whole()
    except csv.Error as error:
        raise InputError(f"not readable as a table ({error})", path) from None
    except ValueError as error:
        raise InputError(str(error), path) from None
