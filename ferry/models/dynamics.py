"""Learned models of a step: what follows an action, which action it was, and what it paid."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ferry.data.replay import Rows
from ferry.models.networks import Mlp, Standardiser, fold_action_map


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

    def next_states(self, states: Tensor, actions: Tensor, noise: float = 0.0) -> Tensor:
        """Return the states that follow, with Gaussian `noise` in deviations of a step's change."""
        change = self(states, actions) + noise * torch.randn_like(states)
        return states + self.standardise_change.restore(change)

    def read_actions_through(self, action_map: nn.Linear) -> None:
        first = self.network.layers[0]
        fold_action_map(first.weight, first.bias, action_map)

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
    """Two successive states in; the reward, and whether the task ends there, out.

    It does not read the action, and so holds for a domain whose actions mean something else.
    """

    def __init__(self, rows: Rows, width: int = 128) -> None:
        super().__init__(rows)
        self.standardise_reward = Standardiser.of(rows.rewards[:, None])
        self.network = Mlp([2 * self.state_size, width, width, 2], functional.silu)

    def _outputs(self, states: Tensor, next_states: Tensor) -> tuple[Tensor, ...]:
        return self.network(self.both_states(states, next_states)).unbind(dim=1)

    def forward(self, states: Tensor, next_states: Tensor) -> tuple[Tensor, Tensor]:
        """Return (batch,) rewards in the source's units, and (batch,) flags that are 1 where the task ends."""
        reward, ending = self._outputs(states, next_states)
        return self.standardise_reward.restore(reward), (ending > 0).float()

    def loss(self, rows: Rows) -> Tensor:
        reward, ending = self._outputs(rows.observations, rows.next_observations)
        # A squared error predicts the mean, so that predicted rewards add up to an unbiased return.
        reward_loss = functional.mse_loss(reward, self.standardise_reward(rows.rewards))
        return reward_loss + functional.binary_cross_entropy_with_logits(ending, rows.terminated)
