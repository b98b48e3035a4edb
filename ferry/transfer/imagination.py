"""Short rollouts of a policy through the learned models."""

import torch
from torch import Tensor

from ferry.data.replay import Replay, Rows
from ferry.models.dynamics import Dynamics, RewardModel
from ferry.models.links import Chain

STEPS = 5
ACTION_NOISE = 0.2
STATE_NOISE = 0.1
"""In deviations of a step's change. A policy trained on an exact model learns to balance on its errors."""


@torch.no_grad()
def imagine(actor: Chain, dynamics: Dynamics, reward: RewardModel, starts: Tensor) -> Replay:
    """Return STEPS rows from each of `starts`, (count, state_size). A rollout that terminates starts over."""
    replay, states = Replay(STEPS * len(starts), lanes=len(starts)), starts
    for _ in range(STEPS):
        actions, _ = actor(states)
        actions = (actions + ACTION_NOISE * torch.randn_like(actions)).clamp(-1, 1)
        next_states = dynamics.next_states(states, actions, STATE_NOISE)
        rewards, terminated = reward(states, next_states)
        replay.add(Rows(states, actions, next_states, rewards, terminated, terminated))
        states = torch.where(terminated[:, None] > 0, starts, next_states)
    return replay
