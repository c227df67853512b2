"""The fuzzy system and its learning, against arithmetic, simpful and measured data."""

from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

from fermwatch.models.runner import load_model
from fermwatch_device.status import Status
from fermwatch_export.fis.cross import find_cross
from fermwatch_export.fis.editing import stored_in
from fermwatch_export.fis.partition import Partition
from fermwatch_export.fis.rules import Rules
from fermwatch_export.fis.sugeno import Sugeno
from fermwatch_export.fis.training import Recipe, train
from fermwatch_export.tabular.model_file import save
from rig import tabular
from rig.sugeno import in_simpful

GRID = np.array(list(product(np.linspace(3, 8, 6), np.linspace(20, 70, 6))))
CROSS = np.array([*product(np.arange(3, 8.1, 0.5), [40]), *product([5], range(22, 71, 4))], float)


def activity(x):
    return 10 * np.exp(-(((x[:, 0] - 5.5) / 1.5) ** 2) - ((x[:, 1] - 50) / 20) ** 2)


@pytest.fixture(scope="module")
def builtin():
    return load_model("builtin:beta-glucosidase")


def test_the_builtin_fits_the_ten_points_as_well_as_the_paper(builtin, data):
    table = np.loadtxt(data / "enzyme/agaricus_table2.csv", delimiter=",", skiprows=1)
    values = [builtin.predict_inputs(row)[0].value for row in table[:, 1:3].tolist()]
    errors = 100 * np.abs(values / table[:, 4] - 1)
    assert errors.mean() <= 3.97
    assert errors.max() <= 7.9


def test_the_builtin_keeps_the_papers_rules_and_ordered_functions(builtin):
    system = stored_in(builtin).system
    singletons = dict(zip("12345", [0.12, 0.5, 1.25, 2.25, 2.75], strict=True))
    rows = "23111", "34221", "45222", "34211", "23111"
    by_temperature = [[singletons[n] for n in row] for row in rows]
    assert system.consequents.reshape(5, 5).T.tolist() == by_temperature
    assert (np.diff(system.bells.centres.reshape(2, 5)) > 0).all()
    assert "If ph is low and temperature is medium, then enzyme_activity is 2.75 U" in (
        builtin.card.readable
    )
    assert "ten published points" in builtin.card.notes[0]
    assert "not a validation" in builtin.card.notes[1]
    assert "The rules were given" in builtin.card.notes[-1]


def test_the_builtin_says_where_it_knows_little_or_nothing(builtin):
    near, far, cold = (builtin.predict_inputs(x)[0] for x in ((5.5, 60), (3.5, 68), (5.5, 4)))
    assert (near.status, far.status, cold.status) == (Status.NORMAL, *[Status.OFF_SPEC] * 2)
    assert far.upper - far.value > 1.5 * (near.upper - near.value)
    assert cold.value is None
    figures = builtin.card.outputs[0].validation
    assert near.upper - near.value > 2 * figures["rmse"] > 6 * figures["fit_rmse"]


@pytest.mark.parametrize(("order", "counts"), [(0, (4,)), (0, (5, 3)), (1, (3, 2)), (1, (2,) * 4)])
def test_the_graph_agrees_with_simpful(order, counts, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 9, (40, len(counts)))
    system, trained = train(tabular.experiment(x, np.sin(x / 2).sum(1) - 1), Recipe(order, counts))
    model, peer = save(trained, tmp_path / "m.onnx"), in_simpful(system)
    for row in rng.uniform(2, 8, (10, len(counts))).tolist():
        assert model.predict_inputs(row)[0].value == pytest.approx(peer(row), abs=1e-9)


@given(
    st.lists(st.integers(0, 999), min_size=2, max_size=9, unique=True), st.integers(2, 7), st.data()
)
def test_no_tuning_can_disorder_or_part_the_functions(levels, count, draws):
    partition = Partition([np.array(sorted(levels), float)], (count,))
    knobs = [draws.draw(st.sampled_from([low, 0, high])) for low, high in partition.limits()]
    bells = partition.bells(np.array(knobs))
    for i, (left, right) in enumerate(pairwise(bells.centres)):
        assert left < right
        memberships = bells.memberships(np.linspace(left, right, 2001)[:, None])
        assert memberships[:, i : i + 2].min(axis=1).max() > 0.47


@pytest.mark.parametrize("order", [0, 1])
def test_the_gradient_is_that_of_finite_differences(order):
    rng = np.random.default_rng(1)
    partition = Partition([np.unique(column) for column in GRID.T], (4, 3))
    knobs, pull = rng.uniform(*partition.limits().T), rng.normal(size=len(GRID))
    rules = rng.normal(size=(12, 1 + 2 * order))
    expected = approx_fprime(
        knobs, lambda k: pull @ Sugeno(partition.bells(k), rules).predict(GRID)
    )
    found = partition.gradient(knobs, Sugeno(partition.bells(knobs), rules), GRID, pull)
    assert found == pytest.approx(expected, rel=1e-4, abs=1e-3)


def test_on_laccase_it_has_half_the_error_of_a_response_surface(data):
    table = np.loadtxt(data / "enzyme/laccase_grid.csv", delimiter=",", skiprows=1)
    x, y = table[:, :2], table[:, 3]
    quadratic = tabular.left_out_error(tabular.fit_quadratic, x, y)
    assert tabular.left_out_error(tabular.fit_anfis, x, y) <= quadratic / 2


def test_an_input_with_no_effect_gets_fewer_functions():
    y = np.sin(1.5 * GRID[:, 0]) + np.random.default_rng(2).normal(0, 0.05, len(GRID))
    counts = train(tabular.experiment(GRID, y), Recipe())[0].bells.counts
    assert counts[0] >= 5 > counts[1]


def test_held_out_predictions_owe_nothing_to_their_own_rows():
    x = np.repeat(GRID, 2, axis=0)
    y, spoilt = activity(x), (x == GRID[14]).all(axis=1)
    clean, other = (train(tabular.experiment(x, y + n * spoilt), Recipe())[1] for n in (0, 50))
    assert clean.held_out[spoilt] == pytest.approx(other.held_out[spoilt])


def test_two_stages_recover_a_surface_from_its_cross(tmp_path):
    assert find_cross(GRID) is None
    data = tabular.experiment(CROSS, activity(CROSS))
    (two, trained), (one, _) = train(data, Recipe()), train(data, Recipe(two_stage=False))
    worst = [np.abs(system.predict(GRID) - activity(GRID)).max() for system in (two, one)]
    assert worst[0] < min(0.6, worst[1] / 2)
    model = save(trained, tmp_path / "m.onnx")
    assert model.card.method.startswith("two-stage")
    assert model.predict_inputs([7.5, 65])[0].status == Status.OFF_SPEC


def test_given_rules_stay_and_the_functions_move_to_the_data():
    x = np.linspace(0, 10, 9)[:, None]
    y = 1 + 4 / (1 + np.exp(-2 * (x[:, 0] - 7)))
    system, _ = train(tabular.experiment(x, y), Recipe(rules=Rules((2,), np.array([[1.0], [5]]))))
    assert system.consequents.tolist() == [[1], [5]]
    assert system.predict(np.array([[7.0]])) == pytest.approx(3, abs=0.4)


def test_intervals_cover_new_measurements(tmp_path):
    rng, covered = np.random.default_rng(3), []
    for _ in range(5):
        y = activity(GRID) + rng.normal(0, 0.3, len(GRID))
        model = save(train(tabular.experiment(GRID, y), Recipe())[1], tmp_path / "m.onnx")
        x = rng.uniform(GRID.min(axis=0), GRID.max(axis=0), (200, 2))
        fresh, (_, lower, upper, distance) = activity(x) + rng.normal(0, 0.3, 200), model.run(x).T
        covered.append((lower <= fresh) & (fresh <= upper))
        assert distance.max() < 1  # nowhere within a full grid is far from it
    assert np.mean(covered) > 0.94
