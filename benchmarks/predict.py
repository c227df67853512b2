"""`fermwatch predict` as a whole process, beside pandas with chemotools, scikit-learn and gmr."""

import io
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.timing import processes, row
from rig.commands import BIN, train

PEER = """
import pickle, sys
import pandas as pd
with open(sys.argv[1], "rb") as file:
    model = pickle.load(file)
spectra = pd.read_csv(sys.argv[2]).iloc[:, 2:].to_numpy()
pd.DataFrame(model.predict(spectra)).to_csv(sys.stdout)
"""


def values(command, column):
    return pd.read_csv(io.BytesIO(subprocess.check_output(command)))[column].to_numpy()


def main() -> None:
    x, od, batch = peers.simulate()
    new_x, new_od, new_batch = peers.simulate(batches=500, samples=20, seed=1)
    rivals = {
        "auto": ("tuned PLS", peers.tuned_pls(x, od, batch)),
        "paper": ("GMR", peers.gmr_pipeline(x, od)),
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        peers.write_table(folder / "train.csv", x, od, batch)
        for count in 1, 10_000:
            peers.write_table(
                folder / f"{count}.csv", new_x[:count], new_od[:count], new_batch[:count]
            )
        for method, (rival, fitted) in rivals.items():
            model, pickled = folder / "model.onnx", folder / "peer.pickle"
            flags = ["--target", "od600", "--group", "batch", "--method", method]
            train("spectra", folder / "train.csv", *flags, "-o", model)
            pickled.write_bytes(pickle.dumps(fitted))
            for count, rounds in (1, 5), (10_000, 2):
                ours = [BIN / "fermwatch", "predict", model, folder / f"{count}.csv"]
                peer = [sys.executable, "-c", PEER, pickled, folder / f"{count}.csv"]
                costs = processes(ours, peer, rounds=rounds)
                for unit, our_cost, peer_cost in zip(("s", "MB"), *costs, strict=True):
                    row(
                        f"predict, {count} spectra: {method} beside {rival}",
                        our_cost,
                        peer_cost,
                        unit,
                    )
            # Each side has fitted its own model, so both are held against the simulated truth.
            found = values(ours, "value"), values(peer, "0")
            errors = [np.sqrt(np.nanmean((side - new_od) ** 2)) for side in found]
            assert max(errors) < 0.25 * new_od.std(), errors
            withheld = np.isnan(found[0]).mean()
            print(f"  RMSEP ours {errors[0]:.3f}, peer {errors[1]:.3f}; we withheld {withheld:.1%}")


if __name__ == "__main__":
    main()
