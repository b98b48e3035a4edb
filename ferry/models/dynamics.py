"""Learned models of a step: what follows an action, which action it was, and what it paid."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

from ferry.data.replay import Rows
from ferry.models.networks import Mlp, Standardiser, rewired_layer


class StepModel(nn.Module):
    """A model that reads states and their changes in the units of the rows that it was built for."""

    def __init__(self, rows: Rows) -> None:
        super().__init__()
        self.state_size, self.action_size = rows.observations.shape[1], rows.actions.shape[1]
        self.standardise = Standardiser.of(rows.observations)
        self.standardise_change = Standardiser.of(rows.next_observations - rows.observations)

    def change(self, rows: Rows) -> Tensor:
        """Return the standardised change of state, (batch, state_size)."""
        return self.standardise_change(rows.next_observations - rows.observations)

    def both_states(self, states: Tensor, next_states: Tensor) -> Tensor:
        return torch.cat([self.standardise(next_states), self.standardise_change(next_states - states)], dim=1)


class Dynamics(StepModel):
    """The forward model: state and action in, the change of state out."""

    def __init__(self, rows: Rows, width: int = 256, depth: int = 3) -> None:
        super().__init__(rows)
        self.network = Mlp([self.state_size + self.action_size, *[width] * depth, self.state_size], functional.silu)

    def forward(self, states: Tensor, actions: Tensor) -> Tensor:
        """Return the standardised change, (batch, state_size), under actions in [-1, 1]."""
        return self.network(torch.cat([self.standardise(states), actions], dim=1))

    @property
    def moving(self) -> Tensor:
        """Mark the columns that ever changed. The others, such as a goal, have no scale, and must get no noise."""
        return (self.standardise_change.scale != 1) | (self.standardise_change.mean != 0)

    def next_states(self, states: Tensor, actions: Tensor, noise: float = 0.0) -> Tensor:
        """Return the states that follow, with Gaussian `noise` in deviations of a step's change."""
        change = self(states, actions) + noise * torch.randn_like(states)
        return states + self.standardise_change.restore(change)

    @torch.no_grad()
    def adapted(self, rows: Rows, action_map: nn.Linear) -> Dynamics:
        """Return a copy for `rows`, whose states may have extra columns, and whose actions `action_map` makes ours."""
        model, extra = copy.deepcopy(self), rows.observations.shape[1] - self.state_size
        model.state_size, model.action_size = self.state_size + extra, action_map.in_features
        model.standardise = self.standardise.widened(rows.observations)
        model.standardise_change = self.standardise_change.widened(rows.next_observations - rows.observations)
        first, *_, last = model.network.layers
        first.weight, first.bias = rewired_layer(first.weight, first.bias, extra, action_map)
        last.weight = nn.Parameter(functional.pad(last.weight, (0, 0, 0, extra)))
        last.bias = nn.Parameter(functional.pad(last.bias, (0, extra)))
        return model

    def loss(self, rows: Rows) -> Tensor:
        # Contacts make rare large errors, which would swamp a squared loss.
        return functional.smooth_l1_loss(self(rows.observations, rows.actions), self.change(rows), beta=0.1)


class InverseDynamics(StepModel):
    """Two successive states in, the action between them out."""

    def __init__(self, rows: Rows, width: int = 128) -> None:
        super().__init__(rows)
        self.network = Mlp([2 * self.state_size, width, width, self.action_size], functional.silu)

    def forward(self, states: Tensor, next_states: Tensor) -> Tensor:
        return self.network(self.both_states(states, next_states))

    def loss(self, rows: Rows) -> Tensor:
        return functional.mse_loss(self(rows.observations, rows.next_observations), rows.actions)


class RewardModel(StepModel):
    """Two successive states and the action in; the reward, and whether the task ends there, out.

    It reads only the action's size, through one cost for each motor's squared command, and so holds for a domain whose
    actions mean something else or are more in number. It ignores any columns past the source's state.
    """

    has_effort: Tensor

    def __init__(self, rows: Rows, width: int = 128) -> None:
        super().__init__(rows)
        self.standardise_reward = Standardiser.of(rows.rewards[:, None])
        self.network = Mlp([2 * self.state_size, width, width, 2], functional.silu)
        self.effort_cost = nn.Parameter(torch.zeros(()))
        # Discrete actions are all of one size, so a cost would be a guess that another number of them throws off.
        self.register_buffer("has_effort", (rows.actions.abs() != 1).any().float(), persistent=False)

    def _outputs(self, states: Tensor, actions: Tensor, next_states: Tensor) -> tuple[Tensor, Tensor]:
        both = self.both_states(states[:, : self.state_size], next_states[:, : self.state_size])
        reward, ending = self.network(both).unbind(dim=1)
        return reward - self.has_effort * self.effort_cost * actions.square().sum(dim=1), ending

    def forward(self, states: Tensor, actions: Tensor, next_states: Tensor) -> tuple[Tensor, Tensor]:
        """Return (batch,) rewards in the source's units, and (batch,) flags that are 1 where the task ends."""
        reward, ending = self._outputs(states, actions, next_states)
        return self.standardise_reward.restore(reward), (ending > 0).float()

    def loss(self, rows: Rows) -> Tensor:
        reward, ending = self._outputs(rows.observations, rows.actions, rows.next_observations)
        # A squared error predicts the mean, so that predicted rewards add up to an unbiased return.
        reward_loss = functional.mse_loss(reward, self.standardise_reward(rows.rewards))
        return reward_loss + functional.binary_cross_entropy_with_logits(ending, rows.terminated)
