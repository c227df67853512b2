"""Which batch a vessel held at each time, once names and starts have been mended."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from fermwatch.contract.messages import Batch, Message, epoch_seconds
from fermwatch.store.blocks import Block
from fermwatch.store.columns import Choices, Integers, Ints

Stamp = Callable[[int], str | None]
"""The batch that the message at an index was sent with."""


def span(batch: Batch) -> tuple[float, float]:
    """From its start to its end, which is infinity while it runs."""
    assert batch.started
    return epoch_seconds(batch.started), epoch_seconds(batch.ended) if batch.ended else math.inf


class BatchCalendar:
    def __init__(self, batches: Sequence[Batch]) -> None:
        """`batches` are in order of their starts. Each ends, at the latest, as the next begins."""
        self.names = [None, *(batch.batch for batch in batches)]
        spans = np.array([(-math.inf, -math.inf), *map(span, batches)])
        self._starts, self._ends = np.rint(1000 * spans).T

    def numbers(self, times: Ints, stamp: Stamp) -> NDArray[np.intp]:
        """For times in milliseconds, places in `names`.

        In the very millisecond that a batch ends, only the message can tell its side.
        """
        latest = np.searchsorted(self._starts, times, "right") - 1
        numbers = np.where(times <= self._ends[latest], latest, 0)
        for index in np.flatnonzero(times == self._ends[latest]).tolist():
            if stamp(index) is None:
                numbers[index] = 0
        for index in np.flatnonzero(times == self._ends[latest - 1]).tolist():
            if stamp(index) == self.names[latest[index] - 1]:
                numbers[index] = latest[index] - 1
        return numbers

    def restamp(self, block: Block) -> None:
        """Gives each message of the block the batch of its time."""
        stamps = block.columns["batch"]
        numbers = self.numbers(block.times, lambda index: stamps.values(block.count)[index])
        if (numbers == numbers[0]).all():
            block.columns["batch"] = Choices.constant(self.names[numbers[0]])
        else:
            block.columns["batch"] = Choices(self.names, Integers.of(numbers.astype(np.int64)))

    def restamp_messages(self, messages: Sequence[tuple[float, Message]]) -> None:
        """Gives each message the batch of the time, in seconds, that stands before it."""
        times = np.rint(1000 * np.array([time for time, _ in messages])).astype(np.int64)
        numbers = self.numbers(times, lambda index: messages[index][1].batch)
        for (_, message), number in zip(messages, numbers.tolist(), strict=True):
            message.batch = self.names[number]
