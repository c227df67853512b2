"""Networks of one shape, stacked so that each step of training or inference serves them all."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, Self

import numpy as np
import torch

from fermwatch_device.samples import Floats
from fermwatch_export.graph import Tensor

Activation = Literal["gelu", "sigmoid", "tanh"]
ACTIVATIONS: dict[Activation, Callable[[torch.Tensor], torch.Tensor]] = {
    "gelu": torch.nn.functional.gelu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
}


@dataclass(frozen=True, eq=False)
class Stack:
    activation: Activation
    weights: list[torch.Tensor]  # for each layer: members, inputs, outputs
    biases: list[torch.Tensor]  # for each layer: members, 1, outputs

    @classmethod
    def random(
        cls, members: int, sizes: list[int], activation: Activation, rng: torch.Generator
    ) -> Self:
        """Drawn as `torch.nn.Linear` draws them."""

        def draw(rows: int, inputs: int, outputs: int) -> torch.Tensor:
            drawn, limit = torch.empty(members, rows, outputs), inputs**-0.5
            return drawn.uniform_(-limit, limit, generator=rng).requires_grad_()

        weights = [draw(a, a, b) for a, b in pairwise(sizes)]
        return cls(activation, weights, [draw(1, a, b) for a, b in pairwise(sizes)])

    @property
    def parameters(self) -> list[torch.Tensor]:
        return [*self.weights, *self.biases]

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        """Members, rows, outputs."""
        x = x.expand(len(self.weights[0]), -1, -1)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = torch.baddbmm(bias, ACTIVATIONS[self.activation](x) if layer else x, weight)
        return x

    def members(self, chosen: slice) -> "Stack":
        weights, biases = (
            [p.detach()[chosen] for p in part] for part in (self.weights, self.biases)
        )
        return Stack(self.activation, weights, biases)

    def preceded(self, factor: Floats, offset: Floats) -> "Stack":
        """The stack that does to x what this one does to `x * factor + offset`."""
        first, bias = self.weights[0], self.biases[0] + tensor(offset)[None] @ self.weights[0]
        weights = [first * tensor(factor)[:, None], *self.weights[1:]]
        return Stack(self.activation, weights, [bias, *self.biases[1:]])

    def followed(self, matrix: Floats, offset: Floats) -> "Stack":
        """The stack that gives `self(x) @ matrix + offset`."""
        last, bias = self.weights[-1] @ tensor(matrix), self.biases[-1] @ tensor(matrix)
        biases = [*self.biases[:-1], bias + tensor(offset)]
        return Stack(self.activation, [*self.weights[:-1], last], biases)

    def predict(self, features: Floats) -> Floats:
        """The members' mean."""
        with torch.no_grad():
            return self(tensor(features)).mean(dim=0).numpy().astype(np.float64)

    def trace(self, features: Tensor) -> Tensor:
        """`predict` as a graph, in float32 as it was trained."""
        x = features
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = (self._activate(x) if layer else x) @ weight.numpy() + bias.numpy()
        return x.op("ReduceMean", (0,), keepdims=0)

    def _activate(self, x: Tensor) -> Tensor:
        if self.activation == "gelu":  # in the form that onnxruntime fuses into one node
            return x * ((x / math.sqrt(2)).op("Erf") + 1.0) * 0.5
        return x.op(self.activation.title())


def tensor(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(array, dtype=torch.float32)
