"""Rollouts of a policy through the learned models."""

from collections.abc import Iterator
from itertools import islice

import torch
from torch import Tensor

from ferry.data.replay import Rows
from ferry.models.dynamics import Dynamics, RewardModel
from ferry.models.links import Chain

HORIZON_SHARE = 0.5
STEP_RANGE = (10, 50)
ACTION_NOISE = 0.2
STATE_NOISE = 0.1
"""In deviations of a step's change. A policy trained on an exact model learns to balance on its errors."""
EPISODE_STATE_NOISE = 0.03
LONGEST_EPISODE = 1000


def rollout_steps(discount: float) -> int:
    """Return a length that follows the steps that the discount looks ahead. Shorter rollouts never reach a fall."""
    return min(max(round(HORIZON_SHARE / (1 - discount)), STEP_RANGE[0]), STEP_RANGE[1])


@torch.no_grad()
def imagine(actor: Chain, dynamics: Dynamics, reward: RewardModel, starts: Tensor, steps: int) -> Rows:
    """Return `steps` steps from `starts`, (count, state_size), a step at a time. One that terminates starts over."""
    return Rows.join(list(islice(_roll(actor, dynamics, reward, starts, ACTION_NOISE, STATE_NOISE), steps)))


@torch.no_grad()
def imagined_return(actor: Chain, dynamics: Dynamics, reward: RewardModel, starts: Tensor, episode_steps: int) -> float:
    """Return the mean return of whole episodes in the model. It shows late falls that a short real episode misses."""
    horizon = min(episode_steps, LONGEST_EPISODE)
    total, running = starts.new_zeros(len(starts)), starts.new_ones(len(starts))
    for step in islice(_roll(actor, dynamics, reward, starts, 0, EPISODE_STATE_NOISE), horizon):
        total += running * step.rewards
        running *= 1 - step.terminated
    return float(total.mean()) * episode_steps / horizon


def _roll(
    actor: Chain, dynamics: Dynamics, reward: RewardModel, starts: Tensor, action_noise: float, state_noise: float
) -> Iterator[Rows]:
    states = starts
    while True:
        actions, _ = actor(states)
        actions = (actions + action_noise * torch.randn_like(actions)).clamp(-1, 1)
        next_states = dynamics.next_states(states, actions, state_noise)
        rewards, terminated = reward(states, actions, next_states)
        yield Rows(states, actions, next_states, rewards, terminated, terminated)
        states = torch.where(terminated[:, None] > 0, starts, next_states)
