"""JCAMP-DX files: labelled blocks, whose ordinates are written out or packed into letters."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from fermwatch_device.durations import DAY
from fermwatch_device.errors import InputError
from fermwatch_device.files import headers
from fermwatch_device.files.cells import BadCell, texts
from fermwatch_device.files.options import DateOrder, FileOptions
from fermwatch_device.files.spectra import Scans
from fermwatch_device.files.times import to_times
from fermwatch_device.samples import MAX_POINTS, RAMAN, Floats

Block = dict[str, str]  # each label's value, which may run over many lines
MAX_SPECTRA = 20_000
MAX_VALUES = 2**24  # in a file: a repeat count packs thousands of them into a few bytes
_LABEL = re.compile(r"^[ \t]*##([^=\n]*)=", re.M)
_PLAIN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)"
_PLAIN_TOKEN = re.compile(rf"{_PLAIN}(?:[Ee][+-]?[0-9]+)?|[^\s,;]")
_PACKED_TOKEN = re.compile(rf"[@%A-Za-s][0-9]*\.?[0-9]*|{_PLAIN}|[^\s,;]")
# "E" is a packed digit too. It is an exponent only if each stands alone within a longer line.
_PACKED = re.compile(
    r"[@%A-DF-Za-df-s]|(?<![0-9.])[Ee]|[Ee](?![+-]?[0-9])|[Ee][0-9]+[Ee]|^ *[0-9.]+[Ee][0-9]+ *$",
    re.M,
)
_MAX_PADDING = 40  # zeros that fill the last line
# A letter stands for a number's sign and first digit, and tells what kind of number it is.
_VALUE = {letter: str(digit) for digit, letter in enumerate("ihgfedcba@ABCDEFGHI", -9)}
_DIFFERENCE = {letter: str(digit) for digit, letter in enumerate("rqponmlkj%JKLMNOPQR", -9)}
_REPEAT = {letter: str(digit) for digit, letter in enumerate("STUVWXYZs", 1)}
_SHORT_Y_UNITS = {"A": "absorbance", "T": "transmittance", "R": "reflectance"}


def is_jcamp(text: str) -> bool:
    """Shimadzu's plain text has a ##TITLE too, but none of the format's other labels."""
    starts_so = re.match(r"(\s|\$\$.*\n)*+## ?(TITLE|JCAMP)", text[:4096], re.I)
    return bool(starts_so and re.search(r"## ?(JCAMP|XY|END)", text, re.I))


def read_jcamp(path: Path, text: str, options: FileOptions) -> list[Scans]:
    """Every spectrum in the file. Blocks of peaks, structures or other methods are passed over."""
    found: list[Scans] = []
    other_axis, values = "", 0
    try:
        for block in _blocks(text):
            if "XYDATA" not in block and "XYPOINTS" not in block:
                continue
            label = block.get("XUNITS", "")
            unit, factor = headers.axis_unit(label)
            if not unit and not re.fullmatch(r"(arbitrary.*|wavelengths?|no units)?", label, re.I):
                other_axis = label
                continue
            if unit != "nm" and "RAMAN" in f"{block.get('DATATYPE')} {block.get('YUNITS')}".upper():
                unit = RAMAN
            with np.errstate(all="ignore"):
                x, y = _points(block)
                x = x * factor
            if (values := values + len(x)) > MAX_VALUES or len(found) == MAX_SPECTRA:
                cause = f"it holds over {MAX_SPECTRA:,} spectra or {MAX_VALUES:,} values"
                raise InputError(f"{cause}: split it", path)
            y_label = block.get("YUNITS", "")
            y_unit = _SHORT_Y_UNITS.get(y_label) or headers.y_unit(y_label)
            found.append(Scans(x, y[None], unit, y_unit, [_time(block, path, options)]))
    except ValueError as error:
        raise InputError(f"a damaged or incomplete JCAMP-DX file ({error})", path) from None
    if not found:
        cause = f"its axis is in {other_axis[:40]}" if other_axis else "it has no ##XYDATA"
        raise InputError(f"not a spectrum: {cause}", path)
    return found


def _blocks(text: str) -> Iterator[Block]:
    """Each runs from ##TITLE to ##END, and may hold others."""
    parts = _LABEL.split(re.sub(r"\$\$.*", "", text))
    open_blocks: list[Block] = []
    for written, value in zip(parts[1::2], parts[2::2], strict=True):
        label = re.sub(r"[\s/_-]", "", written).upper()
        if label == "END":
            yield open_blocks.pop() if open_blocks else {}
            continue
        if not open_blocks or (label == "TITLE" and label in open_blocks[-1]):
            open_blocks.append({})
        if label in ("XYDATA", "XYPOINTS") and label in open_blocks[-1]:
            raise ValueError(f"a block has ##{label} twice")
        open_blocks[-1][label] = value.strip()
    if open_blocks:
        raise ValueError("it has no ##END")


def _number(block: Block, label: str, default: float | None = None) -> float:
    if label not in block and default is not None:
        return default
    with suppress(KeyError, ValueError):
        if math.isfinite(value := float(block[label].replace(",", "."))):
            return value
    raise ValueError(f"##{label} is missing or is no number")


def _points(block: Block) -> tuple[Floats, Floats]:
    form, _, data = block.get("XYDATA", block.get("XYPOINTS", "")).partition("\n")
    x_factor, y_factor = _number(block, "XFACTOR", 1), _number(block, "YFACTOR", 1)
    if "++" in form:
        count = int(_number(block, "NPOINTS"))
        if not 2 <= count <= MAX_POINTS:
            raise ValueError(f"it declares {count} points; a spectrum has 2 to {MAX_POINTS}")
        x = np.linspace(_number(block, "FIRSTX"), _number(block, "LASTX"), count)
        y = np.array(_ordinates(data, count))
    else:
        tokens = re.findall(r"[^\s,;()]+", data)
        pairs = np.array([math.nan if token == "?" else float(token) for token in tokens])
        x, y = pairs[::2] * x_factor, pairs[1::2]
        count = int(_number(block, "NPOINTS", len(x)))
    if len(y) != count or len(x) != count:
        raise ValueError(f"it declares {count} points and holds {len(y)}")
    return x, y * y_factor


def _ordinates(data: str, count: int) -> list[float]:
    """Each line has an abscissa and then ordinates, written out or packed."""
    find_tokens = (_PACKED_TOKEN if _PACKED.search(data) else _PLAIN_TOKEN).findall
    lines = [tokens[1:] for line in data.split("\n") if len(tokens := find_tokens(line)) > 1]
    y: list[float] = []
    is_checked = False
    for number, tokens in enumerate(lines, 1):
        values, ends_in_difference = _line(tokens, count + _MAX_PADDING - len(y))
        # After a difference, the next line starts with the same ordinate again, as a check.
        if is_checked:
            check = values.pop(0)
            is_closing_zero = number == len(lines) and not values and check == 0  # as SPECFILE's
            if not math.isclose(check, y[-1], abs_tol=1e-6) and not is_closing_zero:
                raise ValueError("its own check values do not match")
        y += values
        is_checked = ends_in_difference
    return y if any(y[count:]) else y[:count]


def _line(tokens: list[str], room: int) -> tuple[list[float], bool]:
    """A line's ordinates, and whether the last one was given as a difference."""
    values: list[float] = []
    difference: float | None = None
    for token in tokens:
        letter, rest = token[0], token[1:]
        if letter in _REPEAT and values:
            for _ in range(min(int(_REPEAT[letter] + rest) - 1, room + 1 - len(values))):
                values.append(values[-1] + (difference or 0))
        elif letter in _DIFFERENCE and values:
            difference = float(_DIFFERENCE[letter] + rest)
            values.append(values[-1] + difference)
        else:
            difference = None
            values.append(math.nan if token == "?" else float(_VALUE.get(letter, letter) + rest))
        if len(values) > room:
            raise ValueError("it holds more points than it declares")
    return values, difference is not None


def _time(block: Block, path: Path, options: FileOptions) -> float | None:
    """OMNIC has the day in ##LONGDATE and the hour in ##TIME. A day alone is of no use."""
    written = block.get("LONGDATE") or block.get("DATE", "")
    if ":" not in written:
        written = f"{written} {block.get('TIME', '')}"
    if ":" not in written:
        return None
    found = []
    orders: list[DateOrder] = [options.dates] if options.dates else ["ymd", "dmy", "mdy"]
    for order in orders:
        with suppress(BadCell):
            found.append(float(to_times(texts([written]), order, options.zone).seconds[0]))
    # The format has the year first, but some programs write the date as their country does.
    saved = path.stat().st_mtime
    if recent := [time for time in found if abs(time - saved) < 2 * DAY]:
        return recent[0]
    year_is_last = re.match(r"\d+\D+\d+\D+\d{4}", written)
    return found[0] if found and not (year_is_last and len(set(found)) > 1) else None
