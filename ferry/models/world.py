"""Rollouts of a policy through the learned models."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ferry.data.limits import held, is_outside
from ferry.data.replay import Rows
from ferry.models.dynamics import Dynamics, RewardModel
from ferry.models.ensemble import Ensemble
from ferry.models.links import Chain
from ferry.models.networks import chosen

HORIZON_SHARE = 0.5
STEP_RANGE = (10, 50)
ACTION_NOISE = 0.2
STATE_NOISE = 0.1
"""In deviations of a step's change. A policy trained on an exact model learns to balance on its errors."""
EPISODE_STATE_NOISE = 0.03
LONGEST_EPISODE = 1000
MARGIN = 0.15
"""How far past the data a rollout may go, as a share of each column's range."""


class Fence(NamedTuple):
    """A domain's limits, as rollouts meet them."""

    actions: Tensor
    """(3, action_size): `Limits.bounds` on the scale where the action space is ±1."""
    states: Tensor
    """(2, some state_size): the ranges of the first columns."""


@dataclass(frozen=True)
class World:
    """The models, held within the states and rewards that data has shown. Far outside, they could promise anything."""

    dynamics: Dynamics | Ensemble
    reward: Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]
    """As a `RewardModel`."""
    states: tuple[Tensor, Tensor]
    rewards: tuple[Tensor, Tensor]
    poor_reward: Tensor
    """What an episode is taken to earn at each step once it has left them."""
    fence: Fence | None = None
    is_discrete: bool = False
    worth: Callable[[Tensor], Tensor] | None = None
    """The value of what follows a state at which a rollout stops, if anything knows it."""

    @classmethod
    def around(cls, dynamics: Dynamics | Ensemble, reward: RewardModel, rows: Rows, *more_states: Tensor) -> World:
        def widened(values: Tensor) -> tuple[Tensor, Tensor]:
            low, high = values.aminmax(dim=0)
            margin = MARGIN * (high - low) + 1e-3
            return low - margin, high + margin

        states = torch.cat([rows.observations, rows.next_observations, *more_states])
        return cls(dynamics, reward, widened(states), widened(rows.rewards), rows.rewards.quantile(0.1))

    def step(self, states: Tensor, actions: Tensor, noise: float, last: Rows | None = None) -> tuple[Rows, Tensor]:
        """Return the step that follows `last`, and a (batch,) mask of the rows that had to be held."""
        if self.is_discrete:
            actions = chosen(actions)
        elif self.fence:
            before = actions if last is None else torch.where(last.ended[:, None] > 0, actions, last.actions)
            actions = held(actions, before, self.fence.actions)
        reached = self.dynamics.next_states(states, actions, noise).where(self.dynamics.moving, states)
        next_states = reached.clamp(*self.states)
        rewards, terminated = self.reward(states, actions, next_states)
        if self.fence:
            ranges = self.fence.states
            terminated = torch.maximum(terminated, is_outside(reached[:, : ranges.shape[1]], ranges).any(dim=1))
        rows = Rows(states, actions, next_states, rewards.clamp(*self.rewards), terminated, terminated)
        return rows, (reached != next_states).any(dim=1)


def rollout_steps(discount: float) -> int:
    """Return a length that follows the steps that the discount looks ahead. Shorter rollouts never reach a fall."""
    return min(max(round(HORIZON_SHARE / (1 - discount)), STEP_RANGE[0]), STEP_RANGE[1])


@torch.no_grad()
def imagine(actor: Callable[[Tensor], tuple[Tensor, Tensor]], world: World, starts: Tensor, steps: int) -> Rows:
    """Return `steps` steps from `starts`, (count, state_size), a step at a time. One that ends starts over."""
    states, taken = starts, list[Rows]()
    for _ in range(steps):
        actions, _ = actor(states)
        noise = torch.randn_like(actions)
        if world.is_discrete:
            actions = torch.where(torch.rand_like(noise[:, :1]) < ACTION_NOISE, noise, actions)
        else:
            actions = (actions + ACTION_NOISE * noise).clamp(-1, 1)
        step, is_held = world.step(states, actions, STATE_NOISE, taken[-1] if taken else None)
        taken.append(step._replace(ended=torch.maximum(step.terminated, is_held)))
        states = torch.where(taken[-1].ended[:, None] > 0, starts, step.next_observations)
    return Rows.join(taken)


@torch.no_grad()
def imagined_return(
    actor: Chain, world: World, starts: Tensor, episode_steps: int, noise: float = EPISODE_STATE_NOISE
) -> float:
    """Return the mean return of whole episodes in the model. It shows late falls that a short real episode misses."""
    horizon = min(episode_steps, LONGEST_EPISODE)
    returns = episode_returns(lambda states: actor(states)[0], world, starts, horizon, noise)
    return float(returns.mean()) * episode_steps / horizon


def episode_returns(
    act: Callable[[Tensor], Tensor], world: World, starts: Tensor, steps: int, noise: float, may_stray: bool = False
) -> Tensor:
    """Return (count,) returns over `steps` steps from `starts`, with state `noise`.

    Unless it `may_stray`, an episode is lost once it has to be held within the data.
    """
    states, total, running = starts, starts.new_zeros(len(starts)), starts.new_ones(len(starts))
    is_lost, step = running < 0, None
    for _ in range(steps):
        step, is_held = world.step(states, act(states), noise, step)
        if not may_stray:
            is_lost |= is_held & (step.terminated == 0)
        total += running * torch.where(is_lost, world.poor_reward, step.rewards)
        if world.fence:
            # An ending is then charged as a loss is, wherever that costs more than stopping.
            is_lost |= (step.terminated > 0) & (world.poor_reward < 0)
        running *= 1 - step.terminated * ~is_lost
        states = step.next_observations
    return total + running * world.worth(states) if world.worth else total
