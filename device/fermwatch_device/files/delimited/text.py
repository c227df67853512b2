"""A file's bytes as text, in blocks of whole lines."""

import codecs
import io
import math
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from fermwatch_device.errors import InputError

MAX_LINE = 4 * 2**20
MAX_WHOLE = 256 * 2**20  # bytes of a file that cannot be read in blocks
MAX_QUOTED_LINES = 100  # of one cell
BLOCK = 2**19
CUT_OFF = "the file ends inside a number, as if it were still being written"
_ROWS_COMPARED, _ROWS_ALIKE = 200, 10  # above a last line that may be cut off
_ENCODINGS = ["utf_16", "utf_8", "cp1252"]
_UNKNOWN = "not a file of a known format, nor text in UTF-8, UTF-16 or Windows-1252"
_BINARY = re.compile(r"[\x01-\x06\x0e-\x19]")
_SNIFFED, _STRAY_CONTROLS = 1024, 4  # bytes, and the control codes that text may have in them
_DOS_END = "\x1a"  # Ctrl-Z, with which DOS marks the end of a file
_NUL = "\0"
_HOLE = _NUL * 4  # a power cut leaves a run of NULs where rows should be


def read_whole(file: io.BufferedReader, path: Path) -> bytes:
    content = file.read(MAX_WHOLE + 1)
    _check_size(len(content), path)
    return content


def text_blocks(file: io.BufferedReader, path: Path, notes: list[str]) -> Iterator[str]:
    """Every line ends in a line feed, and no quoted cell is split between two blocks."""
    source: io.BufferedReader | io.BytesIO = file
    if file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        source = io.BytesIO(_decode(read_whole(file, path), path).encode())  # it cannot be cut
    # Latin-1 passes each byte through, so that lines are found before they are decoded.
    with io.TextIOWrapper(source, "latin-1") as raw:
        is_first = True
        while block := _next_block(raw, path):
            if is_first and len(_BINARY.findall(block, 0, _SNIFFED)) > _STRAY_CONTROLS:
                raise InputError(_UNKNOWN, path)
            if _NUL in block:
                block = _without_nuls(block, notes)
            if not block.isascii():
                block = _decode(block.encode("latin-1"), path)
                block = block.replace("\xa0", " ").replace("\ufeff", "")
            if _DOS_END in block:  # `in` is many times as fast as `replace`
                block = block.replace(_DOS_END, "")
            yield block if block.endswith("\n") else _with_last_line_ended(block, notes)
            is_first = False


def _with_last_line_ended(block: str, notes: list[str]) -> str:
    """Gives the last line its line end, or leaves it out if it stops inside a number.

    That shows only if the rows above all have one form, and this one has just the start of it.
    """
    *above, last = block.rsplit("\n", _ROWS_COMPARED)
    mark = "[.,]" if re.search("[;\t]", last) else r"\."

    def form(line: str) -> str:
        """The digits behind a decimal mark are counted, and those before it are not."""
        return re.sub(r"\d", "0", re.sub(rf"(?<!\d)(?<!{mark})-?\d+", "0", line))

    start, usual = form(last), set(map(form, above[1:][-_ROWS_ALIKE:]))
    whole = usual.pop() if len(usual) == 1 and len(above) > _ROWS_ALIKE else ""
    around_end = whole[len(start) - 1 : len(start) + 1] if whole.startswith(start) else ""
    if not re.fullmatch(f"00|0{mark}|{mark}0", around_end) or start in map(form, above[1:]):
        return f"{block}\n"
    notes.append(f"Left out {last[:60]!r}: {CUT_OFF}")
    return block.removesuffix(last)


def _next_block(raw: io.TextIOWrapper, path: Path) -> str:
    """BLOCK bytes, and then on to the end of a line that is not within quotation marks."""
    parts = [raw.read(BLOCK)]
    quotes = parts[0].count('"') if '"' in parts[0] else 0
    for line in islice(iter(lambda: raw.readline(MAX_LINE - BLOCK), ""), MAX_QUOTED_LINES):
        if len(line) == MAX_LINE - BLOCK:
            raise InputError(f"a line is longer than {MAX_LINE // 2**20} MB", path)
        parts.append(line)
        quotes += line.count('"')
        if quotes % 2 == 0:
            break
    return "".join(parts)


def joined(blocks: Iterator[str], path: Path) -> str:
    """For a format that cannot be read in blocks."""
    text = io.StringIO()
    for block in blocks:
        text.write(block)
        _check_size(text.tell(), path)
    return text.getvalue()


def _check_size(size: int, path: Path) -> None:
    if size > MAX_WHOLE:
        raise InputError(f"larger than {MAX_WHOLE // 2**20} MB", path)


def _decode(content: bytes, path: Path) -> str:
    from charset_normalizer import from_bytes

    # It ranks by how much a text looks like prose, which tables do not: take the first that fits.
    fitting = from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    if not fitting:
        raise InputError(_UNKNOWN, path)
    return str(min(fitting, key=lambda match: _ENCODINGS.index(match.encoding)))


def _without_nuls(block: str, notes: list[str]) -> str:
    """What stands before a hole in its line was cut off: its last number may lack digits."""
    lines = block.split("\n")
    for index, line in enumerate(lines):
        torn, _, rest = line.rpartition(_HOLE)
        if not rest and index < len(lines) - 1 and not torn[:1].isdigit():
            rest = torn  # a title that was padded
        elif torn.strip(_NUL):
            notes.append(f"Left out {torn.rstrip(_NUL)[:60]!r}: NULs cut that row off")
        lines[index] = rest.replace(_NUL, "")
    return "\n".join(lines)
