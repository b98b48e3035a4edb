"""The modules that a policy chains together. Actions between them lie in [-1, 1]."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ferry.models.networks import Mlp, Standardiser


class Link(nn.Module):
    """One step from observation to action. `sizes` holds the constructor's arguments, for the policy file."""

    sizes: dict[str, int]

    def forward(self, observations: Tensor, signal: Tensor) -> tuple[Tensor, Tensor]:
        """Turn the previous link's `signal` (for the first link, the observations) into the next.

        Also returns the strain, shaped like the output: training keeps it small so that actions do not saturate.
        """
        raise NotImplementedError


class Actor(Link):
    """A state in, an action out."""

    def __init__(self, observation_size: int, action_size: int, width: int) -> None:
        super().__init__()
        self.sizes = {"observation_size": observation_size, "action_size": action_size, "width": width}
        self.standardise = Standardiser(observation_size)
        self.network = Mlp([observation_size, width, width, action_size])

    def forward(self, observations: Tensor, signal: Tensor) -> tuple[Tensor, Tensor]:
        drive = self.network(self.standardise(signal))
        return drive.tanh(), drive


class ActionTranslator(Link):
    """One domain's action in, the other's out: a linear map plus a residual that reads the observation.

    H and its inverse P are both of this kind. A new one is the identity.
    """

    def __init__(self, observation_size: int, input_size: int, output_size: int, width: int) -> None:
        super().__init__()
        self.sizes = {
            "observation_size": observation_size,
            "input_size": input_size,
            "output_size": output_size,
            "width": width,
        }
        self.standardise = Standardiser(observation_size)
        self.linear = nn.Linear(input_size, output_size)
        self.residual = Mlp([observation_size + input_size, width, width, output_size])
        self.residual.start_at_zero()
        self.set_linear(torch.eye(output_size, input_size), torch.zeros(output_size))

    @torch.no_grad()
    def set_linear(self, weight: Tensor, bias: Tensor) -> None:
        self.linear.weight.copy_(weight)
        self.linear.bias.copy_(bias)

    def correction(self, observations: Tensor, actions: Tensor) -> Tensor:
        return self.residual(torch.cat([self.standardise(observations), actions], dim=1))

    def unbounded(self, observations: Tensor, actions: Tensor) -> Tensor:
        """Return the translation before it is cut to [-1, 1]."""
        return self.linear(actions) + self.correction(observations, actions)

    def forward(self, observations: Tensor, signal: Tensor) -> tuple[Tensor, Tensor]:
        wanted = self.unbounded(observations, signal)
        bounded = wanted.clamp(-1, 1)
        # No gradient passes the bound, so the overshoot is what draws a saturated action back in.
        return bounded, wanted - bounded


LINKS: dict[str, type[Link]] = {"actor": Actor, "action-translator": ActionTranslator}


class Chain(nn.Module):
    """Links applied in order: (batch, observation_size) to (batch, action_size) in [-1, 1], and their strains."""

    def __init__(self, links: Sequence[Link]) -> None:
        super().__init__()
        self.links = list(links)
        for index, link in enumerate(links):
            self.add_module(str(index), link)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        signal, strains = observations, []
        for link in self.links:
            signal, strain = link(observations, signal)
            strains.append(strain)
        return signal, torch.cat(strains, dim=1)
