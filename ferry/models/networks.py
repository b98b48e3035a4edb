"""The pieces that every model is built from."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


class Standardiser(nn.Module):
    """Shifts and scales each column by the mean and deviation of all the rows that it has observed."""

    LIMIT = 20.0
    """Deviations at which a value is cut off, so that a column that barely moved cannot explode later."""

    saved = ("_count", "_variance")

    mean: Tensor
    scale: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))
        self._count = 0
        self._variance: Tensor | float = 0.0

    @classmethod
    def of(cls, rows: Tensor) -> Standardiser:
        standardiser = cls(rows.shape[1]).to(rows.device)
        standardiser.observe(rows)
        return standardiser

    def widened(self, rows: Tensor) -> Standardiser:
        """Return a fixed copy that takes any further columns' statistics from (rows, size or more)."""
        standardiser, size = Standardiser.of(rows), len(self.mean)
        standardiser.mean[:size], standardiser.scale[:size] = self.mean, self.scale
        return standardiser

    def observe(self, rows: Tensor) -> None:
        """Take (rows, size) into the statistics."""
        self._count += len(rows)
        share = len(rows) / self._count
        variance, mean = torch.var_mean(rows, dim=0, correction=0)
        gap = mean - self.mean
        self._variance = (1 - share) * self._variance + share * variance + share * (1 - share) * gap**2
        self.mean += share * gap
        deviation = self._variance.sqrt()
        self.scale.copy_(torch.where(deviation > 1e-6 * self.mean.abs().clamp(min=1), deviation, 1.0))

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.scale).clamp(-self.LIMIT, self.LIMIT)

    def restore(self, standardised: Tensor) -> Tensor:
        return torch.addcmul(self.mean, standardised, self.scale)


class Mlp(nn.Module):
    """Linear layers of the given sizes, with an activation between each two."""

    def __init__(self, sizes: Sequence[int], activation: Callable[[Tensor], Tensor] = torch.relu) -> None:
        super().__init__()
        self.activation = activation
        self.layers = [nn.Linear(inputs, outputs) for inputs, outputs in pairwise(sizes)]
        for index, layer in enumerate(self.layers):
            self.add_module(str(index), layer)

    def features(self, values: Tensor) -> Tensor:
        """Return the last layer's inputs."""
        for layer in self.layers[:-1]:
            values = self.activation(layer(values))
        return values

    def forward(self, values: Tensor) -> Tensor:
        return self.layers[-1](self.features(values))

    def start_at_zero(self) -> None:
        """Make the output zero for every input, as a residual should start."""
        for parameter in self.layers[-1].parameters():
            nn.init.zeros_(parameter)


def chosen(scores: Tensor) -> Tensor:
    """Return the discrete action with the highest of (batch, actions) `scores`: 1 in its column, and -1 elsewhere."""
    return 2 * functional.one_hot(scores.argmax(dim=1), scores.shape[1]).float() - 1


def linear_layer(weight: Tensor, bias: Tensor) -> nn.Linear:
    """Return a layer that holds copies of `weight`, (outputs, inputs), and `bias`."""
    # On the meta device it would draw no random numbers either, but would import SymPy, which takes most of a second.
    with torch.random.fork_rng(devices=[]):
        layer = nn.Linear(weight.shape[1], weight.shape[0])
    layer.weight, layer.bias = (nn.Parameter(part.detach().clone().contiguous()) for part in (weight, bias))
    return layer


@torch.no_grad()
def rewired_layer(
    weight: Tensor, bias: Tensor, extra_states: int, action_map: nn.Linear
) -> tuple[nn.Parameter, nn.Parameter]:
    """Return a first layer that reads (state, extra, a) as the given one read (state, `action_map(a)`).

    `weight` is (..., outputs, inputs) with the actions last, and `bias` is (..., outputs).
    """
    state_weight, action_weight = weight.tensor_split([-action_map.out_features], dim=-1)
    widened = torch.cat([functional.pad(state_weight, (0, extra_states)), action_weight @ action_map.weight], dim=-1)
    return nn.Parameter(widened), nn.Parameter(bias + action_weight @ action_map.bias)
