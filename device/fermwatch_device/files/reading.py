"""Opening a file of any format that we know."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from fermwatch_device.errors import InputError
from fermwatch_device.files.delimited.sheets import read_sheet
from fermwatch_device.files.delimited.text import joined, read_whole, text_blocks
from fermwatch_device.files.formats.jcamp import is_jcamp, read_jcamp
from fermwatch_device.files.formats.sections import has_sections, read_sections
from fermwatch_device.files.formats.vendors import find_reader, library
from fermwatch_device.files.formats.workbooks import is_workbook, sheet_as_text
from fermwatch_device.files.options import AUTOMATIC, FileOptions
from fermwatch_device.files.spectra import spectra_tables
from fermwatch_device.files.table import Table

_ENDINGS = re.compile(
    r"\.(csv|tsv|txt|dpt|prn|asc|xlsx?|sp[agc]|j?dx|jcm|jcamp|sed|sig|t[rt]t|tat|\d+)$", re.I
)


def read_table(path: Path, options: FileOptions = AUTOMATIC) -> Table:
    table, *others = read_tables(path, options)
    if others:
        what = "spectra on different axes or in different units" if table.axis else "several tables"
        raise InputError(f"it holds {what}, where one table is needed", path)
    return table


def read_tables(path: Path, options: FileOptions = AUTOMATIC) -> list[Table]:
    """Most files hold one. Spectra on different axes, or a DASGIP's vessels, have one each."""
    return list(read_blocks(path, None, options))


def read_blocks(path: Path, cells: int | None, options: FileOptions = AUTOMATIC) -> Iterator[Table]:
    """The file's tables, with long ones in parts of at most `cells` cells that share one axis."""
    try:
        with path.open("rb") as file:
            yield from _read(file, path, cells, options)
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None


def _read(
    file: io.BufferedReader, path: Path, cells: int | None, options: FileOptions
) -> Iterator[Table]:
    """A file's first bytes tell its format. What is left is delimited text."""
    start = file.peek(512)
    notes: list[str] = []
    if found := find_reader(path, start):
        kind, read = found
        with library(path, kind):
            scans = read(path, read_whole(file, path), options)
            tables = spectra_tables(path, scans, f"an {kind}", options)
        yield from tables
    elif is_workbook(start):
        sheet, text = sheet_as_text(path, read_whole(file, path), options.sheet)
        for table in read_sheet(path, iter([text]), replace(options, delimiter=","), notes, cells):
            layout = table.layout.replace("text with commas", f"a workbook, {sheet}")
            yield replace(table, layout=layout)
    else:
        if options.sheet:
            notes.append("--sheet is not used, since this is text and no workbook")
        blocks = text_blocks(file, path, notes)
        first = next(blocks, "")
        blocks = chain([first], blocks)
        if is_jcamp(first):
            scans = read_jcamp(path, joined(blocks, path), options)
            yield from spectra_tables(path, scans, "JCAMP-DX", options)
        elif has_sections(first):
            yield from read_sections(path, joined(blocks, path), options, notes)
        else:
            yield from read_sheet(path, blocks, options, notes, cells)


def may_be_spectrum(name: str) -> bool:
    """By its name: not hidden, not an editor's lock file, and with the ending of a known format."""
    return not name.startswith((".", "~")) and bool(_ENDINGS.search(name))


def spectrum_files(folder: Path) -> list[Path]:
    """In the order in which a file manager lists them: scan2 before scan10."""
    found = [path for path in folder.iterdir() if may_be_spectrum(path.name) and path.is_file()]
    if not found:
        cause = "there are no spectrum files in this folder"
        if any(path.is_dir() for path in folder.iterdir()):
            cause += ", and its subfolders are not read: name those instead"
        raise InputError(cause, folder)
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), path.name))
