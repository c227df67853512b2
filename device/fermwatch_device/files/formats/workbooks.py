"""A sheet of an Excel workbook, as the text of a CSV file."""

import csv
import io
import re
from functools import reduce
from pathlib import Path

from fermwatch_device.errors import InputError
from fermwatch_device.files.formats.vendors import library

MAX_WORKBOOK_BYTES = 1024 * 2**20  # unpacked
MAX_WORKBOOK_CELLS = 20_000_000
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def is_workbook(start: bytes) -> bool:
    return start.startswith((_ZIP, _OLD_EXCEL))


def sheet_as_text(path: Path, content: bytes, name: str | None) -> tuple[str, str]:
    """That sheet, or the first visible one with a table in it: in words, and as text."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with library(path, "workbook"):
        if content.startswith(_ZIP):
            _check_workbook(path)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if name and name not in book.sheet_names:
            raise InputError(f"no sheet {name!r}; it has {', '.join(book.sheet_names)}", path)
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        names = [name] if name else visible
        sheets = (book.get_sheet_by_name(one, load_merged_cells=False) for one in names)
        sheet = next((sheet for sheet in sheets if sheet.width > 1 < sheet.height), None)
    if sheet is None:
        raise InputError("no sheet of the workbook holds a table", path)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in sheet.iter_rows())
    later = names[names.index(sheet.name) + 1 :]
    unread = f" (not the {len(later)} after it: see --sheet)" if later else ""
    return f"sheet {sheet.name!r}{unread}", text.getvalue()


def _check_workbook(path: Path) -> None:
    """The library makes room for every cell up to the last one used, and aborts if it cannot."""
    import zipfile

    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError("the workbook is too large: save it as CSV", path)
        for name in archive.namelist():
            with archive.open(name) as part:
                used = re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"', part.read(4096))
            if used and _column_number(used[1]) * int(used[2]) > MAX_WORKBOOK_CELLS:
                corner = (used[1] + used[2]).decode()
                cause = f"a sheet reaches cell {corner}: delete stray cells, or save it as CSV"
                raise InputError(cause, path)


def _column_number(letters: bytes) -> int:
    """A is 1, and AA is 27."""
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)


def _cell(value: object) -> str:
    if type(value) is not float:
        return " ".join(str(value).split())
    text = repr(value).removesuffix(".0")
    could_be_thousands = text[-4:-3] == "." and "e" not in text  # as 1.125 could
    return f"{text}0" if could_be_thousands else text
