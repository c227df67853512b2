"""A long log in pieces, so that the memory it takes does not grow with it.

Each piece is read by the rules for a whole log, and is then kept in a temporary file. That gives
the same as reading all at once, provided that the pieces were read alike and that each begins
where the last one ended. If not, or if a piece has an error, the log is read whole after all.
"""

import statistics
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from fermwatch.config.vessel import VesselSettings
from fermwatch.replay import spacing
from fermwatch.replay.log import Account, RecordedLog, read_log, read_rows, table_options
from fermwatch.replay.options import LogOptions
from fermwatch.replay.ordering import OrderedRows
from fermwatch.replay.spacing import Pace
from fermwatch_device.errors import InputError
from fermwatch_device.files import Table, read_blocks

LONG = 4 * 2**20  # bytes of a file that is worth reading in pieces
PIECE = 2**18  # cells
_ENOUGH = 100  # readings in a piece, to show their pace
_SAME_PACE = 1.1  # the slowest over the quickest


class _NeedsAllRows(Exception):
    """The pieces may not give what the whole log gives."""


@dataclass(frozen=True)
class _Piece:
    offset: int  # in the temporary file, of its times, after which come its columns
    start: float
    end: float
    step: float  # the usual seconds between its rows
    repeats_times: bool
    length: int
    batches: list[tuple[str, int]]  # each with its number of rows
    readings: dict[str, int]  # how many of each quantity
    paces: dict[str, Pace]
    account: Account


def read_in_pieces(
    path: Path, units: Mapping[str, str], options: LogOptions, vessel: VesselSettings | None = None
) -> Iterable[RecordedLog]:
    """What `read_log` gives, cut up and oldest first. It can be gone through more than once.

    The whole file has been checked when this returns. Each piece has the same `every` and `how`.
    """
    with suppress(_NeedsAllRows, InputError, OSError):
        if path.is_file() and path.stat().st_size > LONG:  # a pipe could not be read again
            return _StoredLog(path, units, options, vessel)
    return [read_log(path, units, options, vessel)]


class _StoredLog:
    def __init__(
        self,
        path: Path,
        units: Mapping[str, str],
        options: LogOptions,
        vessel: VesselSettings | None,
    ) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        pieces = []
        for table in _tables(read_blocks(path, PIECE, table_options(options))):
            pieces.append(self._store(*read_rows([table], units, options, vessel)))
            if not _are_read_alike(pieces[0].account, pieces[-1].account):
                raise _NeedsAllRows
        self._file.flush()
        self._pieces = _oldest_first(pieces)
        self._quantities = list(pieces[0].readings)
        pace = spacing.slowest(_paces(pieces), options.every)
        refused = {q: sum(piece.account.refused[q] for piece in pieces) for q in self._quantities}
        self._every = pace.seconds
        self._how = replace(pieces[0].account, refused=refused).worded(table, pace)

    def __iter__(self) -> Iterator[RecordedLog]:
        for piece in self._pieces:
            self._file.seek(piece.offset)
            times = np.fromfile(self._file, count=piece.length)
            columns = {q: np.fromfile(self._file, count=piece.length) for q in self._quantities}
            batches = [name for name, rows in piece.batches for _ in range(rows)]
            yield RecordedLog(times, columns, batches or None, self._every, self._how)

    def _store(self, rows: OrderedRows, account: Account) -> _Piece:
        step = spacing.usual_pace(rows.times)
        if rows.remarks or not step:
            raise _NeedsAllRows
        offset = self._file.tell()
        for values in (rows.times, *(rows.columns[quantity] for quantity in account.sources)):
            self._file.write(np.ascontiguousarray(values).data)
        return _Piece(
            offset,
            rows.times[0],
            rows.times[-1],
            step.seconds,
            bool((rows.times[1:] == rows.times[:-1]).any()),
            len(rows.times),
            [] if rows.batches is None else _runs(rows.batches),
            {q: int(np.count_nonzero(~np.isnan(rows.columns[q]))) for q in account.sources},
            spacing.paces(rows.times, rows.columns, rows.batches),
            account,
        )


def _tables(blocks: Iterable[Table]) -> Iterator[Table]:
    """Each has about PIECE cells or more. A short one might not show the order of its dates."""
    ready: list[Table] = []
    following: list[Table] = []
    for block in blocks:
        if not block.first and (ready or following):
            raise _NeedsAllRows  # an export of several tables
        following.append(block)
        if sum(map(len, following)) * len(block.columns) >= PIECE:
            if ready:
                yield _joined(ready)
            ready, following = following, []
    yield _joined(ready + following)


def _joined(blocks: Sequence[Table]) -> Table:
    columns = zip(*(block.cells for block in blocks), strict=True)
    lines = np.concatenate([block.rows for block in blocks])
    return replace(blocks[0], rows=lines, cells=tuple(map(np.concatenate, columns)))


def _runs(names: spacing.Names) -> list[tuple[str, int]]:
    bounds = [0, *spacing.changes(names).tolist(), len(names)]
    return [(names[start], end - start) for start, end in pairwise(bounds)]


def _are_read_alike(one: Account, other: Account) -> bool:
    same_doubts = len(one.doubts) == len(other.doubts)  # their words quote the piece's values
    return one.phrases == other.phrases and one.sources == other.sources and same_doubts


def _oldest_first(pieces: list[_Piece]) -> list[_Piece]:
    if pieces[0].start > pieces[-1].start:
        pieces = pieces[::-1]
    for earlier, later in pairwise(pieces):
        # A long step may be an hour of summer time that each piece has placed in its own way.
        follows = 0 < later.start - earlier.end <= spacing.GAP * earlier.step
        if not follows and not (later.start == earlier.end and earlier.repeats_times):
            raise _NeedsAllRows
    return pieces


def _paces(pieces: Sequence[_Piece]) -> dict[str, Pace]:
    """Of each quantity that has readings. It must be the same in all pieces that show it."""
    paces = {}
    for quantity in pieces[0].readings:
        if not any(piece.readings[quantity] for piece in pieces):
            continue
        shown = [p.paces.get(quantity) for p in pieces if p.readings[quantity] >= _ENOUGH]
        seconds = [pace.seconds for pace in shown if pace]
        if not seconds or max(seconds) > _SAME_PACE * min(seconds):
            raise _NeedsAllRows
        paces[quantity] = Pace(statistics.median(seconds), any(p and p.in_bursts for p in shown))
    return paces
