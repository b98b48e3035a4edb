"""Supervised training, and how well it came out."""

import math
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from ferry.data.replay import Rows
from ferry.models.checkpoints import resumable
from ferry.models.descent import Descent, require_finite
from ferry.models.graphs import Graphs
from ferry.models.networks import linear_layer

BATCH_SIZE = 256
WARM_UP_STEPS = 20
RIDGE = 1e-3
LEAST_VARIANCE = 0.1
"""In standardised units. A robot that holds still has almost none, and is not badly modelled for that."""


def fit(
    trained: nn.Module | Iterable[nn.Parameter],
    loss: Callable[[Rows], Tensor],
    rows: Rows,
    steps: int,
    rate: float,
    advance: Callable[[int], object] = lambda steps: None,
    batch_size: int = BATCH_SIZE,
) -> None:
    """Minimise `loss` over random batches of `rows`, with a rate that falls to zero. `advance` counts the steps.

    `loss` must keep the rules of `Graphs`. If it changes running statistics, `trained` must be their module.
    """
    module = trained if isinstance(trained, nn.Module) else nn.ParameterList(trained)
    descent, graphs = Descent(module.parameters(), rate), Graphs()
    for step in resumable(steps, advance, module=module, descent=descent):
        # A new optimiser's first steps are all full size, which would jolt a model that is already good.
        warmth = min((step + 1) / WARM_UP_STEPS, 1)
        descent.set_rate(rate * warmth * (1 + math.cos(math.pi * step / steps)) / 2)
        last = graphs.run(lambda index: descent.step(loss(rows.take(index))), [rows.places(batch_size)])
        if step == steps - 1:
            require_finite(last, "a model")


def fit_pairs(
    trained: nn.Module | Iterable[nn.Parameter],
    loss: Callable[[Tensor, Tensor], Tensor],
    inputs: Tensor,
    labels: Tensor,
    steps: int,
    rate: float,
    advance: Callable[[int], object],
    batch_size: int = BATCH_SIZE,
) -> None:
    """As `fit`, for a loss of inputs and their labels."""
    unused = inputs.new_empty(len(inputs), 0)
    rows = Rows(inputs, labels, unused, unused, unused, unused)
    fit(trained, lambda batch: loss(batch.observations, batch.actions), rows, steps, rate, advance, batch_size)


def regress(inputs: Tensor, outputs: Tensor) -> nn.Linear:
    """Return the ridge regression of (rows, outputs) on (rows, inputs); a dead column does not make it singular."""
    centred = inputs - inputs.mean(dim=0)
    covariance = centred.T @ centred / len(inputs) + RIDGE * torch.eye(inputs.shape[1], device=inputs.device)
    weight = torch.linalg.solve(covariance, centred.T @ outputs / len(inputs)).T
    return linear_layer(weight, outputs.mean(dim=0) - weight @ inputs.mean(dim=0))


def explained_share(predicted: Tensor, actual: Tensor) -> float:
    """Return the share of the variance of standardised `actual`, (rows, ...), that is predicted: from 0 to 1."""
    error, variance = (predicted - actual).square().mean(), actual.var(dim=0, correction=0).mean()
    return max(float(1 - error / variance.clamp(min=LEAST_VARIANCE)), 0.0)
