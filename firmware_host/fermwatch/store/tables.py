"""History as CSV that a spreadsheet opens safely. Readings are written a column at a time."""

import csv
import io
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from fermwatch.contract.messages import Alarm, Event, Reading, epoch_seconds
from fermwatch.store.blocks import Block
from fermwatch.store.columns import Choices, Ints
from fermwatch.store.history import History
from fermwatch_device.errors import InputError
from fermwatch_device.files.spreadsheet import safe_cell
from fermwatch_device.samples import Floats
from fermwatch_device.units import same_unit

Texts = NDArray[np.object_]
COLUMNS = (
    *("time", "batch", "kind", "name", "value", "lower", "upper", "unit"),
    *("status", "message", "source", "clock_ok", "simulated"),
)
_NOT_SHOWN = ("ts", "node", "epoch", "seq", "vessel", "quantity", "status_code", "valid_until")
# Any other field that a reading has, such as a correction, gets a column of its own.
FURTHER = tuple(
    field for field in Reading.__struct_fields__ if field not in (*COLUMNS, *_NOT_SHOWN, "reason")
)
_TAIL = ("unit", "status", "reason", "source", "clock_ok", "simulated", *FURTHER)


def history_csv(
    history: History,
    vessel: str | None,
    start: float,
    end: float,
    readings: bool = True,
    newline: str = "\n",
) -> Iterator[str]:
    """A row for each reading, change of alarm state and event, in pieces of text.

    With no `vessel`, it is of all vessels and of the node, and a last column names the vessel.
    """
    owners = [vessel] if vessel else [None, *history.vessels()]
    yield ",".join([*COLUMNS, *FURTHER, *([] if vessel else ["vessel"])]) + newline

    def ending(owner: str | None) -> str:
        return newline if vessel else f",{owner or ''}{newline}"

    happenings = sorted(
        (round(ts * 1000), message.seq, _happening(ts, message) + ending(owner))
        for owner in owners
        for ts, message in history.happenings(owner, start, end)
    )
    for first, until, blocks in history.reading_blocks(vessel, start, end) if readings else ():
        count = bisect_left(happenings, (until,))
        parts = [_reading_rows(b, first, until, ending(b.topic.partition("/")[0])) for b in blocks]
        yield _in_order([*parts, _other_rows(happenings[:count])])
        del happenings[:count]
    yield _in_order([_other_rows(happenings)])


def wide_csv(
    history: History, vessel: str, start: float, end: float, newline: str = "\n"
) -> Iterator[str]:
    """A row for each second that has a reading, and a column for each quantity: a log to replay."""
    quantities = history.quantities(vessel)
    yield ",".join(["time", "batch", *quantities]) + newline
    units: dict[str, str] = {}
    for first, until, blocks in history.reading_blocks(vessel, start, end):
        blocks.sort(key=lambda block: block.times[0])
        within = [(block.times >= first) & (block.times < until) for block in blocks]
        times = [block.times[rows] // 1000 for block, rows in zip(blocks, within, strict=True)]
        seconds = np.unique(np.concatenate([np.empty(0, np.int64), *times]))
        table = np.full((len(seconds), 2 + len(quantities)), "", object)
        table[:, 0] = np.array(_times(seconds * 1000), object) + "Z"
        for block, rows, own in zip(blocks, within, times, strict=True):
            if (quantity := block.topic.rpartition("/")[2]) in quantities:
                _check_unit(quantity, block, rows, units)
                places = np.searchsorted(seconds, own)
                table[places, 1] = _cells(block, ("batch",))[rows]
                table[places, 2 + quantities.index(quantity)] = _numbers(
                    block.floats("value")[rows]
                )
        yield "".join([",".join(row) + newline for row in table.tolist()])


def _check_unit(
    quantity: str, block: Block, rows: NDArray[np.bool_], units: dict[str, str]
) -> None:
    """A column cannot hold two units. `units` has each quantity's first, and gains this one's."""
    valued = rows & ~np.isnan(block.floats("value"))
    stated = _cells(block, ("unit",))[valued]
    for unit in filter(None, dict.fromkeys(stated)):
        if not same_unit(first := units.setdefault(quantity, unit), unit):
            [when] = _times(block.times[valued][stated == unit][:1])
            raise InputError(
                f"{quantity} changes from {first} to {unit} at {when}Z, and one column cannot hold "
                "both. Export each side with --until and --since, or leave out --wide"
            )


def rows_csv(rows: Iterable[Sequence[object]], newline: str = "\n") -> Iterator[str]:
    """For rows whose text is safe already."""
    for row in rows:
        line = io.StringIO()
        csv.writer(line).writerow(row)
        yield line.getvalue().removesuffix("\r\n") + newline


def _happening(ts: float, message: Alarm | Event) -> str:
    what: tuple[object, ...]
    if isinstance(message, Alarm):
        what = "alarm", message.alarm, None, None, None, None, message.state.value
    else:
        value = message.value
        if message.kind == "phase" and value is not None:  # as a rule, it is a model's value
            value = float(f"{value:.7g}")
        what = message.kind, message.quantity, value, None, None, None, None
    redated = abs(epoch_seconds(message.ts) - ts) > 1
    how = message.message, message.user, message.clock_ok or redated, message.simulated
    return "Z," + ",".join(map(_cell, (message.batch, *what, *how))) + "," * len(FURTHER)


def _other_rows(happenings: Sequence[tuple[int, int, str]]) -> tuple[Ints, Floats, Texts]:
    pieces = np.full((len(happenings), 4), "", object)
    pieces[:, 1] = [text for _, _, text in happenings]
    times = np.array([time for time, _, _ in happenings], np.int64)
    return times, np.array([seq for _, seq, _ in happenings], float), pieces


def _reading_rows(block: Block, first: int, until: int, ending: str) -> tuple[Ints, Floats, Texts]:
    """Times, `seq`, and four pieces of each row. The first is left for the time."""
    if block.shift:  # its times have been put right
        block.columns["clock_ok"] = Choices.constant(True)
    pieces = np.empty((block.count, 4), object)
    pieces[:, 1] = _cells(block, ("batch",), "Z,", f",reading,{block.topic.rpartition('/')[2]},")
    values, lower, upper = (block.floats(field) for field in ("value", "lower", "upper"))
    if np.isnan(lower).all() and np.isnan(upper).all():
        pieces[:, 2] = _numbers(values)
        pieces[:, 3] = _cells(block, _TAIL, ",,,", ending)
    else:
        triples = msgspec.json.encode(np.array([values, lower, upper]).T.tolist()).decode()
        pieces[:, 2] = triples[2:-2].replace("null", "").split("],[")
        pieces[:, 3] = _cells(block, _TAIL, ",", ending)
    rows = slice(*np.searchsorted(block.times, [first, until]))
    return block.times[rows], block.floats("seq")[rows], pieces[rows]


def _in_order(parts: Sequence[tuple[Ints, Floats, Texts]]) -> str:
    times, seqs, pieces = (np.concatenate(column) for column in zip(*parts, strict=True))
    order = np.lexsort((seqs, times))
    pieces = pieces[order]
    pieces[:, 0] = _times(times[order])
    return "".join(pieces.ravel().tolist())


def _cells(block: Block, fields: Sequence[str], before: str = "", after: str = "") -> Texts:
    """These fields of each row as text. Rows seldom differ, so each text is made once."""
    columns = [block.columns.get(field) or Choices.constant(None) for field in fields]
    count = (
        1 if all(isinstance(c, Choices) and len(c.options) == 1 for c in columns) else block.count
    )
    rows = zip(*(column.values(count) for column in columns), strict=True)
    texts = np.empty(block.count, object)
    texts[:] = [before + ",".join(map(_cell, row)) + after for row in rows]
    return texts


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, list | dict):
        value = msgspec.json.encode(value).decode()
    return _text_cell(value) if isinstance(value, str) else str(value)


@lru_cache(maxsize=1024)
def _text_cell(text: str) -> str:
    return next(rows_csv([[safe_cell(text)]], "")) if text else ""


def _numbers(values: Floats) -> list[str]:
    """JSON's encoder writes the shortest exact digits, several times faster than `repr`."""
    text = msgspec.json.encode(values.tolist()).decode()
    return text[1:-1].replace("null", "").split(",") if len(values) else []


def _times(milliseconds: Ints) -> list[str]:
    """In UTC, without the Z."""
    texts = milliseconds.astype("datetime64[ms]").astype("S23")
    return b",".join(texts.tolist()).decode().split(",") if len(texts) else []
