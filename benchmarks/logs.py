"""Reading a simulated log of a million rows, beside pandas with its dates, in CPU time."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import processes, row
from fermwatch.replay.log import read_log
from fermwatch.replay.options import LogOptions

ROWS = 1_000_000
UNITS = {"temperature": "°C", "ph": ""}
STYLES = {  # the format of the dates, and the dialect
    "ISO dates": ("%Y-%m-%d %H:%M:%S", {}),
    "ISO dates in UTC": ("%Y-%m-%dT%H:%M:%SZ", {}),
    "German Excel": ("%d.%m.%Y %H:%M:%S", {"sep": ";", "decimal": ","}),
    "HOBO's dates": ("%m/%d/%y %I:%M:%S %p", {}),
}
OURS = """
import sys
from pathlib import Path
from fermwatch.replay.log import read_log
from fermwatch.replay.options import LogOptions
read_log(Path(sys.argv[1]), {"temperature": "°C", "ph": ""}, LogOptions())
"""
IN_PIECES = OURS.replace("log import", "pieces import").replace("read_log", "read_in_pieces")
PEER = "import sys, pandas; pandas.read_csv(sys.argv[1], parse_dates=['time'])"


def simulated_log():
    noise = np.random.default_rng(0).normal(size=(2, ROWS))
    return pd.DataFrame(
        {
            "time": pd.date_range("2026-04-01", periods=ROWS, freq="10s"),
            "temperature": (2.5 + 0.3 * noise[0]).round(3),
            "ph": (4.3 + 0.05 * noise[1]).round(2),
        }
    )


def compare(path, date_format, dialect, rounds=5):
    """pandas is told the dialect and the format of the dates. We find them out."""
    costs = [], []
    for _ in range(rounds):
        start = time.process_time()
        ours = read_log(path, UNITS, LogOptions())
        middle = time.process_time()
        peer = pd.read_csv(path, parse_dates=["time"], date_format=date_format, **dialect)
        costs[0].append(middle - start)
        costs[1].append(time.process_time() - middle)
    elapsed = (peer.time - peer.time[0]).dt.total_seconds()
    assert np.array_equal(ours.times - ours.times[0], elapsed)
    assert all(np.allclose(ours.columns[name], peer[name], rtol=1e-14) for name in UNITS)
    return map(statistics.median, costs)


def main() -> None:
    log = simulated_log()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        for style, (date_format, dialect) in STYLES.items():
            log.to_csv(path, index=False, date_format=date_format, **dialect)
            # Its reader of ISO 8601 is quicker than any format that is spelled out.
            told = "ISO8601" if style.startswith("ISO") else date_format
            row(f"a million rows, {style}", *compare(path, told, dialect), "s")
        log.to_csv(path, index=False)
        commands = ([sys.executable, "-c", code, path] for code in (OURS, IN_PIECES, PEER))
        whole, in_pieces, peer = processes(*commands, rounds=5)
        for how, costs in ("whole", whole), ("in pieces", in_pieces):
            for unit, ours, peers in zip(("s", "MB"), costs, peer, strict=True):
                row(f"a million rows, ISO dates, {how}, as a process", ours, peers, unit)


if __name__ == "__main__":
    main()
