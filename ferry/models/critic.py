"""The value of an action."""

import copy
from itertools import pairwise

import torch
from torch import Tensor, nn

from ferry.models.networks import Standardiser, rewired_layer


def typical_size(rewards: Tensor) -> Tensor:
    size = rewards.square().mean().sqrt()
    return torch.where(size > 1e-8, size, 1.0)


class Critic(nn.Module):
    """Two action-value networks, evaluated in one batched product. Values are in units of `reward_unit`.

    `value_scale` multiplies the output. Values run to hundreds of rewards, and a network that must first grow its
    weights to reach them stalls in poor gaits.
    """

    reward_unit: Tensor

    def __init__(self, observation_size: int, action_size: int, width: int, value_scale: float = 1.0) -> None:
        super().__init__()
        self.sizes = {
            "observation_size": observation_size,
            "action_size": action_size,
            "width": width,
            "value_scale": value_scale,
        }
        self.standardise = Standardiser(observation_size)
        self.register_buffer("reward_unit", torch.ones(()))
        for index, (inputs, outputs) in enumerate(pairwise([observation_size + action_size, width, width, 1])):
            weight, bias = (
                nn.Parameter(torch.empty(2, rows, outputs).uniform_(-1, 1) / inputs**0.5) for rows in (inputs, 1)
            )
            self.register_parameter(f"weight{index}", weight)
            self.register_parameter(f"bias{index}", bias)

    @property
    def layers(self) -> list[tuple[Tensor, Tensor]]:
        """Each layer's weight, (2, inputs, outputs), and bias, (2, 1, outputs)."""
        return [(getattr(self, f"weight{index}"), getattr(self, f"bias{index}")) for index in range(3)]

    def calibrate(self, rewards: Tensor) -> None:
        """Take a typical reward's size as the unit, so that one set of learning settings suits any reward scale."""
        self.reward_unit.copy_(typical_size(rewards))

    def adapted(self, states: Tensor, action_map: nn.Linear) -> Critic:
        """Return a copy for `states`, which may have extra columns, and for actions that `action_map` makes ours."""
        critic, extra = copy.deepcopy(self), states.shape[1] - len(self.standardise.mean)
        critic.sizes |= {"observation_size": states.shape[1], "action_size": action_map.in_features}
        critic.standardise = self.standardise.widened(states)
        weight, bias = self.layers[0]
        weight, bias = rewired_layer(weight.mT, bias[:, 0], extra, action_map)
        critic.weight0, critic.bias0 = nn.Parameter(weight.mT.contiguous()), nn.Parameter(bias[:, None])
        return critic

    def forward(self, observations: Tensor, actions: Tensor, first_only: bool = False) -> Tensor:
        """Map (batch, observation_size) and (batch, action_size) in [-1, 1] to (2, batch), or to (1, batch)."""
        *hidden, (weight, bias) = [(w[:1], b[:1]) for w, b in self.layers] if first_only else self.layers
        values = torch.cat([self.standardise(observations), actions], dim=1).expand(len(weight), -1, -1)
        for hidden_weight, hidden_bias in hidden:
            values = torch.baddbmm(hidden_bias, values, hidden_weight).relu_()
        return self.sizes["value_scale"] * ((values * weight.view(len(weight), 1, -1)).sum(dim=2) + bias[:, 0])
