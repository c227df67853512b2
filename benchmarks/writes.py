"""A node at rest, with a spectrum a minute: what it writes to the card, and its CPU and memory.

It takes a quarter of an hour, which holds one filing of the journal, but hardly any CPU.
"""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.nodes import Memory, Side, cpu_seconds, prepare
from benchmarks.timing import row
from fermwatch.store.upkeep import FILE_PERIOD
from fermwatch_device.durations import DAY, MINUTE


def used(process):
    written = process.io_counters()
    return np.array([cpu_seconds(process), written.write_bytes, written.write_chars])


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        frames = prepare(Path(scratch))
        sides = [Side(stack, Path(scratch), mode) for mode in ("ours", "models")]
        memories = []
        for side in sides:
            with side.running(), side.subscribed("od600") as wait:
                side.warm_up(wait, frames[0])  # a history stores its tables and the axis only once
            stack.enter_context(side.running())
            with side.subscribed("od600") as wait:
                side.warm_up(wait, frames[0])
            memories.append(Memory(side.process.pid))
        time.sleep(10)  # past the work of the start, and so past the filing at the end
        before = [used(side.process) for side in sides]
        for minute in range(int(FILE_PERIOD // MINUTE)):
            for side, memory in zip(sides, memories, strict=True):
                side.spectrometer.send(frames[minute])
                memory.now()
            time.sleep(MINUTE)
        ours, peer = (
            (used(side.process) - first) / FILE_PERIOD
            for side, first in zip(sides, before, strict=True)
        )
        row("Resident memory", *(memory.now() for memory in memories), "MB")
    row("CPU, samples included", 100 * ours[0], 100 * peer[0], "%")
    pages, handed = ours[1:] * DAY / 1e6
    print(f"Written to disk, in whole pages by the kernel's count: {pages:.0f} MB a day")
    print(f"Of that, handed over by the node: {handed:.0f} MB a day")


if __name__ == "__main__":
    main()
