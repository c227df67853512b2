"""The default: the mean of a few small networks, stopped early.

Each member trains without one part of the rows, and those parts together say when to stop.
Validation trains one such ensemble for each fold, all in the same stack as the final one.
"""

import numpy as np
import torch

from fermwatch_device.samples import Floats
from fermwatch_export.ann.stack import Activation, Stack, tensor
from fermwatch_export.spectra.folds import Mask
from fermwatch_export.tabular.experiment import Experiment, deal
from fermwatch_export.tabular.features import Features
from fermwatch_export.tabular.trained import Trained

FOLDS = 4  # each tests a quarter of the rows, as the paper's split does
MEMBERS = 8
HIDDEN = [16, 16, 16]
ACTIVATION: Activation = "gelu"
RATE, DECAY = 0.01, 0.03  # against the sum of squares, so that it counts for less with more rows
BATCH = 256
STEPS = 3000  # at most
LOOK = 20  # steps between two looks at the validation loss
PATIENCE, GAIN = 600, 0.995  # it stops after this many steps in which no loss fell to this share
LEAST_CONDITIONS = 16


def train(data: Experiment, seed: int = 0, steps: int | None = None) -> Trained:
    data.require(LEAST_CONDITIONS)
    torch.set_num_threads(1)  # networks this small lose time to more
    encode = Features(data.inputs)
    features = encode(data.x)
    folds = data.folds(FOLDS, seed)
    usable = np.vstack([~folds, np.ones(len(data.y), bool)])
    *tested, final = _fit(data, features, usable, seed, steps or STEPS)
    held_out = np.empty_like(data.y)
    for test, stack in zip(folds, tested, strict=True):
        held_out[test] = stack.predict(features[test])
    shape = f"{len(HIDDEN)} hidden layers of {HIDDEN[0]}, {ACTIVATION}"
    return Trained(
        experiment=data,
        family="ann",
        method="ensemble",
        predict=lambda x: final.predict(encode(x)),
        trace=lambda _, encoded: final.trace(encoded.cast(np.float32)).cast(np.float64),
        folds=folds,
        held_out=held_out,
        readable=(f"The mean of {MEMBERS} networks, each with {shape}, stopped early",),
    )


def _fit(data: Experiment, features: Floats, usable: Mask, seed: int, steps: int) -> list[Stack]:
    """An ensemble for each row of `usable`, which no other row of the data has any bearing on."""
    watched = np.zeros((len(usable), MEMBERS, len(data.y)), bool)
    for masks, rows in zip(watched, usable, strict=True):
        parts = deal(data.conditions[rows], MEMBERS, seed)
        masks[: len(parts), rows] = parts
    mean = np.array([data.y[rows].mean(axis=0) for rows in usable])
    spread = np.array([data.y[rows].std(axis=0) for rows in usable])
    targets = (data.y - mean[:, None]) / np.where(spread, spread, 1)[:, None]

    rng = torch.Generator().manual_seed(seed)
    sizes = [features.shape[1], *HIDDEN, data.y.shape[1]]
    stack = Stack.random(len(usable) * MEMBERS, sizes, ACTIVATION, rng)
    x, y = tensor(features), tensor(targets.repeat(MEMBERS, axis=0))
    taught = (usable[:, None] & ~watched).reshape(len(y), -1)
    best = _descend(stack, x, y, taught, watched.reshape(len(y), -1), steps, rng)

    return [
        best.members(slice(i * MEMBERS, (i + 1) * MEMBERS)).followed(np.diag(spread[i]), mean[i])
        for i in range(len(usable))
    ]


def _descend(
    stack: Stack,
    x: torch.Tensor,
    y: torch.Tensor,
    taught: Mask,
    watched: Mask,
    steps: int,
    rng: torch.Generator,
) -> Stack:
    """Each ensemble as it was when its members did best on the rows that they watch."""
    optimiser = torch.optim.Adam(stack.parameters, RATE, weight_decay=DECAY, fused=True)
    teaching, watching = tensor(taught)[..., None], tensor(watched)[..., None]
    kept = [parameter.detach().clone() for parameter in stack.parameters]
    least, gained = torch.full((len(y) // MEMBERS,), torch.inf), torch.zeros(len(y) // MEMBERS)
    for step in range(1, steps + 1):
        rows = torch.randint(len(x), (BATCH,), generator=rng) if len(x) > BATCH else slice(None)
        optimiser.zero_grad()
        predicted = stack(x[rows])
        # Passing the squared error's gradient spares building the loss at every step.
        torch.autograd.backward(predicted, (predicted.detach() - y[:, rows]) * teaching[:, rows])
        optimiser.step()
        if step % LOOK and step < steps:
            continue
        with torch.no_grad():
            loss = ((stack(x) - y) ** 2 * watching).reshape(len(least), -1).sum(dim=1)
            running = step - gained <= PATIENCE
            better = running & (loss < least)
            gained[running & (loss < GAIN * least)] = step
            least[better] = loss[better]
            members = better.repeat_interleave(MEMBERS)
            for copy, parameter in zip(kept, stack.parameters, strict=True):
                copy[members] = parameter[members]
        if not running.any():
            break
    return Stack(stack.activation, kept[: len(stack.weights)], kept[len(stack.weights) :])
