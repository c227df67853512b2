"""The quick way to cut plain lines into columns: numpy finds all their delimiters at once."""

import numpy as np
from numpy.typing import NDArray

from fermwatch_device.files.cells import MAX_COLUMNS, WIDE, WORD, Indices, Texts

_QUOTE, _NEWLINE, _SPACE = b'"\n '


def split_columns(block: str, delimiter: str) -> list[Texts] | None:
    """None unless all lines have as many cells, and quotes do no more than wrap whole cells."""
    if delimiter == " " or not block:
        return None
    content = block.encode()
    data = np.frombuffer(content + bytes(WIDE), np.uint8)
    is_newline = data == _NEWLINE
    ends = np.flatnonzero(is_newline | (data == ord(delimiter)))
    lines = np.count_nonzero(is_newline)
    width, odd = divmod(len(ends), lines)
    if odd or width > MAX_COLUMNS or not is_newline[ends[width - 1 :: width]].all():
        return None
    ends = np.ascontiguousarray(ends.reshape(lines, width).T)  # a row for each column
    starts = np.empty_like(ends)
    starts[0, 0], starts[0, 1:], starts[1:] = 0, ends[-1, :-1] + 1, ends[:-1] + 1
    if b'"' in content:
        quoted = (data[starts] == _QUOTE) & (data[ends - 1] == _QUOTE) & (ends - starts > 1)
        if 2 * np.count_nonzero(quoted) != np.count_nonzero(data == _QUOTE):
            return None
        starts, ends = starts + quoted, ends - quoted
    return [_cut(data, starts[i, :], ends[i, :] - starts[i, :]) for i in range(width)]


def _cut(data: NDArray[np.uint8], starts: Indices, lengths: Indices) -> Texts:
    """The cells at these places, without the spaces around them."""
    size = max(int(lengths.max()), WORD)
    if size > WIDE:
        spans = zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
        return np.array([data[a:b].tobytes().strip() for a, b in spans], dtype=object)
    from_each_byte: Texts = np.ndarray(len(data) - size + 1, f"S{size}", data, strides=(1,))
    cells = from_each_byte[starts]
    if lengths.min() < size:
        masks = np.tri(size + 1, size, -1, np.uint8) * np.uint8(255)
        cells.view(np.uint8)[:] &= masks.take(lengths, axis=0).ravel()
    edges = np.minimum(data.take(starts), data.take(starts + lengths - 1))
    return np.strings.strip(cells) if lengths[edges <= _SPACE].any() else cells
