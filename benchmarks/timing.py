"""Timing that both sides of a comparison share."""

import os
import statistics
import subprocess
import time

from rig.commands import BIN

TIME = "/usr/bin/time"  # a child of this process would inherit its peak memory


def interleaved(*calls, rounds=15, seconds=0.05):
    """The median seconds per call of each, taking turns so that all meet the same machine."""
    results = [[] for _ in calls]
    for _ in range(rounds):
        for call, result in zip(calls, results, strict=True):
            count, start = 0, time.perf_counter()
            while not count or time.perf_counter() - start < seconds:
                call()
                count += 1
            result.append((time.perf_counter() - start) / count)
    return [statistics.median(result) for result in results]


def processes(*commands, rounds=5):
    """The median (seconds, peak MB) of each command as a whole process, taking turns."""
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    results = [[] for _ in commands]
    for _ in range(rounds):
        for command, result in zip(commands, results, strict=True):
            start = time.perf_counter()
            done = subprocess.run(
                [TIME, "-f", "%M", *map(str, command)],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env=environment,
                check=True,
            )
            result.append((time.perf_counter() - start, int(done.stderr.split()[-1]) / 1024))
    return [tuple(map(statistics.median, zip(*result, strict=True))) for result in results]


def row(work, ours, peer, unit):
    """One line of results. The ratio is the peer's cost over ours."""
    print(f"{work:58} ours {ours:9.4g} {unit:3} peer {peer:9.4g} {unit:3} ×{peer / ours:.2f}")
