"""Our tabular models rebuilt in other libraries, and tables to train on."""

import contextlib
import io
from itertools import product
from pathlib import Path

import numpy as np

from fermwatch.models.card import Number, Output
from fermwatch_export.tabular.experiment import Experiment

EXAMPLES = Path(__file__).parents[2] / "examples"
STORAGE = EXAMPLES / "storage-simulated.csv"


def experiment(x, y):
    inputs = tuple(Number(f"x{i}", "", float(c.min()), float(c.max())) for i, c in enumerate(x.T))
    return Experiment(inputs, (Output("y", "", {}),), np.array(x, float), y[:, None], "")


def in_simpful(system):
    """A function from a row of inputs to simpful's value."""
    import simpful

    bells, names = system.bells, [f"x{i}" for i in range(len(system.bells.counts))]
    shapes = iter(np.column_stack([bells.centres, bells.widths, bells.slopes]).tolist())

    def bell(centre, width, slope):
        return lambda x: 1 / (1 + abs((x - centre) / width) ** (2 * slope))

    with contextlib.redirect_stdout(io.StringIO()):
        peer = simpful.FuzzySystem(operators=["AND_PRODUCT"], show_banner=False, verbose=False)
        for name, count in zip(names, bells.counts, strict=True):
            sets = [
                simpful.FuzzySet(function=bell(*next(shapes)), term=f"t{k}") for k in range(count)
            ]
            variable = simpful.LinguisticVariable(sets, universe_of_discourse=[-1e3, 1e3])
            peer.add_linguistic_variable(name, variable)
        for number, rule in enumerate(product(*map(range, bells.counts))):
            constant, *factors = system.consequents[number].tolist()
            if factors:
                plane = "".join(f"+({f:.15f})*{n}" for f, n in zip(factors, names, strict=True))
                peer.set_output_function(f"r{number}", f"{constant:.15f}{plane}")
            else:
                peer.set_crisp_output_value(f"r{number}", constant)
            premise = " AND ".join(f"({n} IS t{k})" for n, k in zip(names, rule, strict=True))
            peer.add_rules([f"IF {premise} THEN (y IS r{number})"])

    def infer(row):
        for name, value in zip(names, row, strict=True):
            peer.set_variable(name, value)
        return peer.Sugeno_inference(["y"])["y"]

    return infer


def in_torch(path, card):
    """A function from a row of inputs to an ensemble's values, by plain `torch.nn` modules."""
    import onnx
    import torch

    arrays = map(onnx.numpy_helper.to_array, onnx.load(path).graph.initializer)
    stacked = [torch.tensor(array) for array in arrays if array.ndim == 3]
    members = []
    for member in range(len(stacked[0])):
        layers = []
        for weight, bias in zip(stacked[::2], stacked[1::2], strict=True):
            linear = torch.nn.Linear(*weight.shape[1:])
            linear.load_state_dict({"weight": weight[member].T, "bias": bias[member, 0]})
            layers += [linear, torch.nn.GELU()]
        members.append(torch.nn.Sequential(*layers[:-1]).eval())

    @torch.inference_mode()
    def infer(row):
        features = []
        for wanted, value in zip(card.inputs, row, strict=True):
            if isinstance(wanted, Number):
                features.append((value - wanted.low) / (wanted.high - wanted.low))
            else:
                features += [float(value == category) for category in wanted.categories]
        x = torch.tensor([features])
        return torch.stack([member(x) for member in members]).mean(dim=0)[0].tolist()

    return infer


def left_out_error(fit, x, y):
    """The RMSE when `fit(x, y)`, which gives a predicting function, misses each condition once."""
    errors = np.empty(len(y))
    for condition in np.unique(x, axis=0):
        test = (x == condition).all(axis=1)
        errors[test] = fit(x[~test], y[~test])(x[test]) - y[test]
    return float(np.sqrt(np.mean(errors**2)))


def fit_anfis(x, y):
    from fermwatch_export.fis.training import Recipe, learner

    return learner(experiment(x, y), Recipe())[2](x, y).predict


def fit_quadratic(x, y):
    from sklearn.linear_model import LinearRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures

    return make_pipeline(PolynomialFeatures(2), LinearRegression()).fit(x, y).predict
