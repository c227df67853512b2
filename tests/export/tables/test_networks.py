"""Networks, from a table to a broker, and the search for the best conditions."""

import csv
import json
import time
from dataclasses import replace
from itertools import product

import numpy as np
import psutil
import pytest

from fermwatch.contract.messages import timestamp
from fermwatch.models.runner import load_model
from fermwatch_device.durations import DAY
from fermwatch_device.emulators.ezo import EzoRtdEmulator
from fermwatch_device.errors import InputError
from fermwatch_device.files import read_table
from fermwatch_export.ann import ensemble, presets, storage
from fermwatch_export.cli.ann import ann
from fermwatch_export.cli.optimise import optimise
from fermwatch_export.tabular.experiment import select
from fermwatch_export.tabular.model_file import save
from rig import tabular
from rig.commands import fermwatch, train
from rig.daemon import Daemon, ask
from rig.waiting import until

INPUTS, TARGETS = "medium,tuff,dose,days", "glycogen_cells,budding_cells,dead_cells"
GOALS = {"maximise": ["glycogen_cells,budding_cells"], "minimise": ["dead_cells"]}
PAPERS_GRID = ["dose=0:4.5:0.5", "days=0:4:0.5"]
BRINK = """
[vessels.brink]
kind = "storage"
simulated = true
models = ["%s"]
instruments = [{ driver = "ezo-rtd", port = "rtd", every = "200ms" }]
limits.dead_cells.delay = "0s"
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("ann") / "storage.onnx"
    options = "--inputs", INPUTS, "--target", TARGETS, "--valid", "temperature=2:4"
    train("ann", tabular.STORAGE, *options, "-o", path)
    return path


@pytest.fixture
def searched(path, capsys):
    def run(**options):
        optimise(str(path), as_json=True, **options)
        return json.loads(capsys.readouterr().out)

    return run


def test_the_example_is_what_the_simulator_writes_and_stays_marked(path, tmp_path):
    storage.write_example(tmp_path / "example.csv")
    assert (tmp_path / "example.csv").read_text() == tabular.STORAGE.read_text()
    assert load_model(path).card.data == "simulated"
    assert "simulated data" in path.with_suffix(".html").read_text(encoding="utf-8")


def test_it_beats_a_linear_model_and_its_intervals_cover_a_repeat_of_the_trial(path):
    model, repeat = load_model(path), storage.example(seed=9)
    for output in model.card.outputs:
        assert output.validation["rmse"] < 0.7 * output.validation["linear_rmse"]
    y = model.run(repeat.x)
    assert 0.93 < np.mean((y[:, 1:9:3] <= repeat.y) & (repeat.y <= y[:, 2:9:3])) < 0.995


def test_the_graph_agrees_with_plain_torch_modules(path):
    model = load_model(path)
    peer = tabular.in_torch(path, model.card)
    for row in product(storage.MEDIA, storage.TUFFS, (0.3, 4), (0, 1.7)):
        assert [e.value for e in model.predict_inputs(row)] == pytest.approx(peer(row), rel=1e-4)


def test_predict_takes_categories_by_name_and_refuses_an_unknown_one(path, tmp_path):
    (rows := tmp_path / "rows.csv").write_text(f"{INPUTS}\nWater,pegasin,0,3\nmilk,pegasin,0,3\n")
    found = list(csv.DictReader(fermwatch("predict", path, rows).stdout.splitlines()))
    expected = storage.shares("water", "pegasin", 0, 3)
    assert [float(row["value"]) for row in found[:3]] == pytest.approx(expected, rel=0.15)
    assert [row["value"] for row in found[3:]] == [""] * 3


def test_a_stored_batch_gets_live_values_and_a_dead_cell_alarm(path, broker, listener, tmp_path):
    def start(name, days):
        properties = {"medium": "water", "tuff": "pegasin", "dose": 0}
        started = timestamp(time.time() - days * DAY)
        ask(
            listener,
            "start_batch",
            vessel="brink",
            name=name,
            started=started,
            properties=properties,
        )
        topic = "fermwatch/n1/brink/reading/dead_cells"
        return until(lambda: listener.on(topic, batch=name, status="NORMAL"))[-1]

    probe = EzoRtdEmulator(tmp_path / "rtd", lambda: 3.0, reply_time=0)
    with probe, Daemon(tmp_path, broker, BRINK % path) as daemon:
        reading = start("G4", 2.5)
        assert reading["lower"] < storage.shares("water", "pegasin", 0, 2.5)[2] < reading["upper"]
        assert (reading["unit"], reading["simulated"]) == ("%", True)
        listener.wait("fermwatch/n1/brink/alarm/dead_cells_high", active=True, batch="G4")
        loaded = " ".join(part.path for part in psutil.Process(daemon.process.pid).memory_maps())
    assert "onnxruntime" in loaded
    assert "libtorch" not in loaded


@pytest.mark.parametrize("method", presets.PRESETS)
def test_each_preset_has_the_papers_shape_and_exports(method, tmp_path):
    hidden = {"ann1": "2 hidden layers of 30, gelu", "ann2": "4 hidden layers of 30, gelu"}
    hidden |= {"ann3": "4 hidden layers of 30, sigmoid", "ann4": "6 hidden layers of 10, sigmoid"}
    data = storage.example()
    trained = presets.train(data, method, epochs=30)
    model = save(trained, tmp_path / "m.onnx")
    assert hidden[method] in model.card.readable[2]
    assert trained.folds.sum() == len(data.y) / 4
    expected = trained.predict(data.x).clip(0)
    assert model.run(data.x)[:, 0:9:3] == pytest.approx(expected, abs=1e-4)


def test_neither_the_papers_choice_nor_the_ensemble_sees_the_test_rows():
    data = storage.example()
    test = data.folds(4, 0)[0]
    spoilt = replace(data, y=np.where(test[:, None], 0.1, data.y))
    for fit in (
        lambda d: presets.train(d, "paper", epochs=60),
        lambda d: ensemble.train(d, steps=60),
    ):
        clean, other = fit(data), fit(spoilt)
        assert clean.readable == other.readable
        assert clean.held_out[test] == pytest.approx(other.held_out[test])


def test_the_papers_way_takes_the_network_that_has_learnt():
    """After few epochs the sigmoid networks are still far below a share of 50 %."""
    glycogen = presets.train(storage.example(), "paper", epochs=150).readable[0]
    assert "gelu" in glycogen


def test_it_learns_a_measured_table(data):
    table = read_table(data / "enzyme/laccase_grid.csv")
    laccase = select(table, ["ph", "temperature_c"], ["rate_mA420_per_min"])
    assert np.std(ensemble.train(laccase).held_out - laccase.y) < 0.45 * laccase.y.std()


def test_a_share_stays_within_its_bounds_and_a_needless_network_is_called_so(tmp_path):
    rng = np.random.default_rng(0)
    x = np.linspace(0, 100, 60)
    rows = np.column_stack([x, (x + rng.normal(0, 3, 60)).clip(0, 100)])
    np.savetxt(table := tmp_path / "t.csv", rows, "%.2f", ",", header="a,share (%)", comments="")
    ann(table, "a", "share", tmp_path / "m.onnx", epochs=200)
    model = load_model(tmp_path / "m.onnx")
    value, lower, upper, _ = model.run(np.linspace(-30, 130, 50)[:, None]).T
    assert ((lower >= 0) & (lower <= value) & (value <= upper) & (upper <= 100)).all()
    assert (upper - lower).min() > 1
    assert "adds nothing" in model.card.notes[0]


def test_the_blank_sheet_trains_once_it_is_filled_in(tmp_path):
    blank = tabular.EXAMPLES / "storage-sheet.csv"
    with pytest.raises(InputError, match="no row can be used"):
        ann(blank, "medium,dose,days", TARGETS, tmp_path / "m.onnx")
    head, *rows = csv.reader(blank.read_text().splitlines())
    for row in rows:
        row[5:] = storage.shares(row[1], "pegasin", float(row[3]), float(row[4]))
    with (filled := tmp_path / "filled.csv").open("w", newline="") as file:
        csv.writer(file).writerows([head, *rows])
    data = select(read_table(filled), ["medium", "dose", "days"], TARGETS.split(","), group="crop")
    folds = ensemble.train(data, steps=20).folds
    assert sorted({rows[i][0] for i in np.flatnonzero(test)}.pop() for test in folds) == [*"ABC"]
    assert folds.sum(axis=1).tolist() == [len(rows) / 3] * 3


def test_on_the_papers_grid_it_finds_the_simulators_optimum(searched):
    found = searched(**GOALS, grid=PAPERS_GRID, extrapolate=True)
    grid = list(product(storage.MEDIA, storage.TUFFS, np.arange(10) / 2, np.arange(9) / 2))
    assert found["points"] == len(grid) == 810
    truth = np.array([storage.shares(*point) for point in grid]) * [1, 1, -1]
    for i, choice in enumerate(found["best"].values()):
        chosen, best = tuple(choice["inputs"].values()), grid[truth[:, i].argmax()]
        assert chosen[:2] == best[:2]
        assert chosen[2:] == pytest.approx(best[2:], abs=1)
        assert truth[grid.index(chosen), i] == pytest.approx(truth[:, i].max(), rel=0.05)


def test_no_point_of_the_grid_beats_a_trade_off(searched, path):
    found = searched(**GOALS, grid=["dose=0:4:1", "days=0:3:0.5"], show=50)["trade_offs"]
    grid = np.array(list(product(range(3), range(3), range(5), np.arange(7) / 2)))
    merits = load_model(path).run(grid)[:, 0:9:3] * [1, 1, -1]
    assert len(found) > 3
    for choice in found:
        own = np.multiply([output["value"] for output in choice["outputs"].values()], [1, 1, -1])
        assert not (merits > own + 1e-4).all(axis=1).any()


def test_goals_and_inputs_may_be_named_as_the_tables_columns_were(searched):
    best = searched(minimise=["Dead cells (%)"], fix=["Days=2"])["best"]["dead_cells"]
    assert best["inputs"]["days"] == 2


def test_it_stays_in_range_unless_asked_and_marks_what_is_outside(searched, path, capsys):
    worst = {"maximise": ["dead_cells"], "fix": ["medium=Water"]}
    inside = searched(**worst)["best"]["dead_cells"]
    assert (inside["inputs"]["medium"], inside["inputs"]["days"]) == ("water", 3)
    assert not inside["extrapolated"]
    optimise(str(path), **worst, grid=PAPERS_GRID, extrapolate=True)
    assert capsys.readouterr().out.endswith("extrapolated\n")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"grid": PAPERS_GRID}, "trained from 0 to 4; --extrapolate"),
        ({"maximise": ["taste"]}, "take its outputs: glycogen_cells"),
        ({"maximise": ["dead_cells"]}, "both maximised and minimised"),
        ({"fix": ["medium=milk"]}, "one of beer wort, water, young beer"),
        ({"fix": ["salt=1"]}, "its inputs are medium"),
        ({"fix": ["dose=nan"]}, "write it as dose=NUMBER"),
        ({"fix": ["dose=1"], "grid": ["dose=0:1:1"]}, "named twice"),
        ({"grid": ["dose=0:4:0"]}, "step is too small"),
        ({"grid": ["dose=0:4:0.001", "days=0:3:0.001"]}, "over 1,000,000 points"),
    ],
)
def test_a_bad_search_is_named(options, cause, path):
    with pytest.raises(InputError, match=cause):
        optimise(str(path), **GOALS | options)
