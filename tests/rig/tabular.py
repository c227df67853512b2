"""Tables to train on, and peers for the models that come of them."""

from pathlib import Path

import numpy as np

from fermwatch.models.card import Number, Output
from fermwatch_export.tabular.experiment import Experiment

EXAMPLES = Path(__file__).parents[2] / "examples"
STORAGE = EXAMPLES / "storage-simulated.csv"


def experiment(x, y):
    inputs = tuple(Number(f"x{i}", "", float(c.min()), float(c.max())) for i, c in enumerate(x.T))
    return Experiment(inputs, (Output("y", "", {}),), np.array(x, float), y[:, None], "")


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
