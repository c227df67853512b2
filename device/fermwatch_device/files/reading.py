"""Opening a file of any format that we know."""

import csv
import io
import re
from collections.abc import Iterator
from functools import partial, reduce
from pathlib import Path

from fermwatch_device.errors import InputError
from fermwatch_device.files.sheets import read_sheet
from fermwatch_device.files.table import Table
from fermwatch_device.files.vendors import find_reader, library

MAX_LINE = 4 * 2**20
MAX_BINARY_BYTES = 256 * 2**20
MAX_WORKBOOK_BYTES = 1024 * 2**20  # unpacked
MAX_WORKBOOK_CELLS = 20_000_000
_ENDINGS = re.compile(r"\.(csv|tsv|txt|dpt|prn|asc|xlsx?|sp[agc]|j?dx|jcm|jcamp|\d+)$", re.I)
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def read_table(path: Path) -> Table:
    (table,) = read_blocks(path, None)
    return table


def read_blocks(path: Path, cells: int | None = 2**17) -> Iterator[Table]:
    """The table in parts of about `cells` cells that share one axis, for a file of any length."""
    try:
        with path.open("rb") as file:
            start = file.peek(512)
            reader = find_reader(path, start)
            if not reader and not start.startswith((_ZIP, _OLD_EXCEL)):
                text = io.TextIOWrapper(file, "utf-8-sig", errors="replace")
                yield from read_sheet(path, _lines(text, path), cells)
            elif path.stat().st_size > MAX_BINARY_BYTES:
                raise InputError(f"larger than {MAX_BINARY_BYTES // 2**20} MB", path)
            elif reader:
                yield reader(path)
            else:
                yield from read_sheet(path, _workbook_lines(path, start), cells)
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None


def may_be_spectrum(name: str) -> bool:
    """By its name: not hidden, not an editor's lock file, and with the ending of a known format."""
    return not name.startswith((".", "~")) and bool(_ENDINGS.search(name))


def spectrum_files(folder: Path) -> list[Path]:
    """In the order in which a file manager lists them: scan2 before scan10."""
    found = [path for path in folder.iterdir() if may_be_spectrum(path.name) and path.is_file()]
    if not found:
        raise InputError("there are no spectrum files in this folder", folder)
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), path.name))


def _lines(text: io.TextIOWrapper, path: Path) -> Iterator[str]:
    for line in iter(partial(text.readline, MAX_LINE), ""):
        if len(line) == MAX_LINE:
            raise InputError(f"a line is longer than {MAX_LINE // 2**20} MB", path)
        yield line.replace("\xa0", " ")  # or one batch could pass for two


def _workbook_lines(path: Path, start: bytes) -> Iterator[str]:
    """The first visible sheet with a table in it, as the lines of a CSV file."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with library(path, "workbook"):
        if start.startswith(_ZIP):
            _check_workbook(path)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        visible = (s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible)
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in visible)
        sheet = next((sheet for sheet in sheets if sheet.width > 1 < sheet.height), None)
    if sheet is None:
        raise InputError("no sheet of the workbook holds a table", path)
    line = io.StringIO()
    writer = csv.writer(line, lineterminator="\n")
    for row in sheet.iter_rows():
        line.seek(0)
        line.truncate()
        writer.writerow(map(_cell, row))
        yield line.getvalue()


def _check_workbook(path: Path) -> None:
    """The library makes room for every cell up to the last one used, and aborts if it cannot."""
    import zipfile

    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError("the workbook is too large: save it as CSV", path)
        for name in archive.namelist():
            with archive.open(name) as part:
                used = re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"', part.read(4096))
            if used:
                width = reduce(lambda number, letter: 26 * number + letter - 64, used[1], 0)
                if width * int(used[2]) > MAX_WORKBOOK_CELLS:
                    corner = (used[1] + used[2]).decode()
                    cause = f"a sheet reaches cell {corner}: delete stray cells, or save it as CSV"
                    raise InputError(cause, path)


def _cell(value: object) -> str:
    if type(value) is not float:
        return " ".join(str(value).split())
    text = repr(value).removesuffix(".0")
    return f"{text}0" if text[-4:-3] == "." and "e" not in text else text  # not like thousands
