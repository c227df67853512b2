"""Fuzzy systems and networks beside simpful, anfis-toolbox, eager torch and the paper's presets.

The presets run in full, which takes about five minutes. Name parts to run only those:
`python -m benchmarks.tables inference enzymes`.
"""

import csv
import sys
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from anfis_toolbox import ANFISRegressor

from benchmarks.timing import interleaved, row
from fermwatch.models.runner import load_model
from fermwatch_export.ann import ensemble, presets, storage
from fermwatch_export.fis.editing import stored_in
from fermwatch_export.fis.training import Recipe, train
from fermwatch_export.tabular.model_file import save
from rig import tabular
from rig.data import FOLDER
from rig.sugeno import in_simpful

SEEDS = (1, 2, 3)
PAPER = {"ann1": [0, 1, 2], "ann2": [0], "ann3": [1], "ann4": [2]}  # each network's outputs


def inference(folder):
    model = load_model("builtin:beta-glucosidase")
    peer, given = in_simpful(stored_in(model).system), (5.2, 45.0)
    assert np.isclose(model.predict_inputs(given)[0].value, peer(given))
    times = interleaved(lambda: model.predict_inputs(given), lambda: peer(given))
    row("25 Sugeno rules, one row, beside simpful", *np.multiply(times, 1e6), "µs")

    trained = ensemble.train(storage.example())
    model = save(trained, folder / "storage.onnx")
    peer, given = (
        tabular.in_torch(folder / "storage.onnx", model.card),
        ("water", "pegasin", 2, 1.5),
    )
    assert np.allclose([e.value for e in model.predict_inputs(given)], peer(given), rtol=1e-4)
    x = np.array([model.encode(given)])
    ours, modules, stacked = 1e6 * np.array(
        interleaved(
            lambda: model.predict_inputs(given), lambda: peer(given), lambda: trained.predict(x)
        )
    )
    row("The ensemble, one row, beside torch.nn modules", ours, modules, "µs")
    row("The same, beside torch with the members stacked", ours, stacked, "µs")


def fit_toolbox(x, y):
    """Its defaults, on inputs from 0 to 1 and averaged replicates. Otherwise it does far worse."""
    x, condition = np.unique(x, axis=0, return_inverse=True)
    low, span = x.min(axis=0), np.ptp(x, axis=0)
    means = np.bincount(condition, y) / np.bincount(condition)
    peer = ANFISRegressor(random_state=0).fit((x - low) / span, means)
    return lambda rows: peer.predict((rows - low) / span)


def enzymes(_):
    fits = tabular.fit_anfis, fit_toolbox, tabular.fit_quadratic
    table = np.loadtxt(FOLDER / "enzyme/laccase_grid.csv", delimiter=",", skiprows=1)
    x, y = table[:, :2], table[:, 3]
    ours, toolbox, quadratic = (tabular.left_out_error(fit, x, y) for fit in fits)
    row("Laccase, left-out RMSE, beside anfis-toolbox", ours, toolbox, "")
    row("Laccase, left-out RMSE, beside a quadratic", ours, quadratic, "")
    _training_time("Laccase", x, y)

    curves = defaultdict(list)
    with (FOLDER / "enzyme/beta_glucosidase_temperature.csv").open(encoding="utf-8") as file:
        for line in csv.DictReader(file):
            curves[line["enzyme"]].append((line["temperature_c"], line["relative_activity"]))
    long = [np.array(curve, float) for curve in curves.values() if len(curve) >= 7]
    errors = np.array([[tabular.left_out_error(f, c[:, :1], c[:, 1]) for f in fits] for c in long])
    for column, name in (1, "anfis-toolbox"), (2, "a quadratic"):
        work = f"{len(long)} curves, median left-out RMSE, beside {name}"
        row(work, *np.median(errors[:, [0, column]], axis=0), "")
        print(f"  ours is lower on {(errors[:, 0] < errors[:, column]).sum()}")
    _training_time("The first curve", long[0][:, :1], long[0][:, 1])


def _training_time(name, x, y):
    fit, validated, peer = 1e3 * np.array(
        interleaved(
            lambda: tabular.fit_anfis(x, y),
            lambda: train(tabular.experiment(x, y), Recipe()),
            lambda: fit_toolbox(x, y),
            rounds=5,
        )
    )
    row(f"{name}, one fit, beside anfis-toolbox", fit, peer, "ms")
    row(f"{name}, fit and validation, beside its one fit", validated, peer, "ms")


def networks(folder):
    ensemble.train(storage.example(), steps=1)  # torch loads more of itself at the first step
    for seed in SEEDS:
        data = storage.example(seed)
        start = time.process_time()
        default = ensemble.train(data, seed)
        ours, theirs = time.process_time() - start, 0
        for name, outputs in PAPER.items():
            part = replace(data, y=data.y[:, outputs], outputs=[data.outputs[i] for i in outputs])
            start = time.process_time()
            preset = presets.train(part, name, seed)
            theirs += time.process_time() - start
            [test] = preset.folds
            assert (test == default.folds[0]).all()
            for column, output in enumerate(outputs):
                predicted = default.held_out[test, output], preset.held_out[test, column]
                errors = np.sqrt(np.mean((predicted - data.y[test, output]) ** 2, axis=1))
                quantity = data.outputs[output].name
                row(f"Simulated, seed {seed}, test RMSE, {quantity}, beside {name}", *errors, "%")
        row(f"Simulated, seed {seed}, training, beside the four presets", ours, theirs, "s")
        y = save(default, folder / "storage.onnx").run(data.x)
        fresh = storage.example(seed + 1000).y
        covered = (y[:, 1:9:3] <= fresh) & (fresh <= y[:, 2:9:3])
        print(f"  its 95 % intervals cover {covered.mean():.1%} of a repeat of the trial")


def main() -> None:
    torch.set_num_threads(1)
    with TemporaryDirectory() as folder:
        for part in inference, enzymes, networks:
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(Path(folder))


if __name__ == "__main__":
    main()
