"""Training on simulated spectra of the paper's size and ten times that, and CARS beside a peer."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.cross_decomposition import PLSRegression

from benchmarks import peers
from benchmarks.timing import interleaved, processes, row
from fermwatch_export.spectra.cars import SAMPLED, cars, schedule
from fermwatch_export.spectra.folds import split


def peer_cars(x, y, held_out, components, rng):
    """The same draws on scikit-learn's PLS, with one fit a fold for all component counts."""
    kept, trials = np.arange(x.shape[1]), []
    for allowed in schedule(x.shape[1]):
        part, count = x[:, kept], min(components, len(kept))
        sampled = rng.permutation(len(y)) < SAMPLED * len(y)
        press = np.zeros(count)
        for fold in held_out:
            pls = PLSRegression(count, scale=False).fit(part[~fold], y[~fold])
            shares = pls.transform(part[fold]) * pls.y_loadings_
            press += np.square(shares.cumsum(1) + (y[~fold].mean() - y[fold, None])).sum(0)
        trials.append((press.min(), kept))
        weight = np.abs(PLSRegression(count, scale=False).fit(part[sampled], y[sampled]).coef_[0])
        strongest = np.argsort(-weight, kind="stable")[:allowed]
        drawn = rng.multinomial(x.shape[1], weight[strongest] / weight[strongest].sum()) > 0
        drawn[:2] = True
        kept = np.sort(kept[strongest[drawn]])
    return min(trials, key=lambda trial: trial[0])[1]


def main() -> None:
    x, od, batch = peers.simulate()
    folds = split(batch, np.random.default_rng(0))

    def ours():
        return cars(x, od, folds, 5, np.random.default_rng(0)).chosen

    def theirs():
        return peer_cars(x, od, folds, 5, np.random.default_rng(0))

    np.testing.assert_array_equal(ours(), theirs())
    row(
        "CARS, 114 × 1557",
        *(1e3 * seconds for seconds in interleaved(ours, theirs, rounds=5)),
        "ms",
    )

    with tempfile.TemporaryDirectory() as folder:
        table, model = Path(folder, "table.csv"), Path(folder, "od.onnx")
        options = ["--target", "od600", "--group", "batch", "--simulated", "-o", model]
        for batches in (6, 60):
            peers.write_table(table, *peers.simulate(batches))
            [(seconds, peak)] = processes(["fermwatch-train", "spectra", table, *options], rounds=1)
            print(f"auto with its report, {19 * batches} × 1557: {seconds:.1f} s, {peak:.0f} MB")


if __name__ == "__main__":
    main()
