"""Supervised training, and how well it came out."""

import math
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from ferry.data.replay import Rows

BATCH_SIZE = 256
WARM_UP_STEPS = 20
LEAST_VARIANCE = 0.1
"""In standardised units. A robot that holds still has almost none, and is not badly modelled for that."""


def fit(
    parameters: Iterable[nn.Parameter],
    loss: Callable[[Rows], Tensor],
    rows: Rows,
    steps: int,
    rate: float,
    advance: Callable[[int], object] = lambda steps: None,
) -> None:
    """Minimise `loss` over random batches of `rows`, with a rate that falls to zero. `advance` counts the steps."""
    trained = list(parameters)
    optimiser = torch.optim.Adam(trained, rate, fused=True)
    for step in range(steps):
        # A new optimiser's first steps are all full size, which would jolt a model that is already good.
        warmth = min((step + 1) / WARM_UP_STEPS, 1)
        optimiser.param_groups[0]["lr"] = rate * warmth * (1 + math.cos(math.pi * step / steps)) / 2
        descend(optimiser, loss(rows.draw(BATCH_SIZE)))
        advance(1)


def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    """Take one step on the optimiser's parameters. No gradient is computed for any other."""
    parameters = optimiser.param_groups[0]["params"]
    for parameter, gradient in zip(parameters, torch.autograd.grad(loss, parameters), strict=True):
        parameter.grad = gradient.contiguous()
    optimiser.step()


def explained_share(predicted: Tensor, actual: Tensor) -> float:
    """Return the share of the variance of standardised `actual`, (rows, ...), that is predicted: from 0 to 1."""
    error, variance = (predicted - actual).square().mean(), actual.var(dim=0, correction=0).mean()
    return max(float(1 - error / variance.clamp(min=LEAST_VARIANCE)), 0.0)
