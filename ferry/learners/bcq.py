"""Batch-constrained Q-learning (Fujimoto, Meger and Precup, 2019): the best of a few actions like the logged ones.

The policy that is saved is one network, which learns along to copy that choice.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ferry.data.replay import Batch
from ferry.learners.actor_critic import ActorCritic, Restraint
from ferry.learners.learner import needs_continuous
from ferry.learners.off_policy import Update
from ferry.learners.offline import Offline
from ferry.learners.settings import LearnerSettings
from ferry.models.critic import Critic
from ferry.models.links import Chain
from ferry.models.networks import Mlp

CANDIDATES = 4
LARGEST_NUDGE = 0.1
"""As a share of half the action range, at a `caution` of 1."""
LARGEST_CODE = 0.5
CODE_COST = 0.5
PESSIMISM = 0.75
"""The weight of the lower critic."""


class Proposer(nn.Module):
    """A variational autoencoder of the logs' actions, and a network that nudges what it draws. States are standard."""

    def __init__(self, state_size: int, action_size: int, width: int, largest_nudge: float) -> None:
        super().__init__()
        self._code_size, self._largest_nudge = 2 * action_size, largest_nudge
        self.encoder = Mlp([state_size + action_size, width, 2 * self._code_size])
        self.decoder = Mlp([state_size + self._code_size, width, width, action_size])
        self.nudger = Mlp([state_size + action_size, width, action_size])

    def _decode(self, states: Tensor, codes: Tensor) -> Tensor:
        return self.decoder(torch.cat([states, codes], dim=1)).tanh()

    def loss(self, states: Tensor, actions: Tensor) -> Tensor:
        means, logs = self.encoder(torch.cat([states, actions], dim=1)).chunk(2, dim=1)
        spreads = (logs := logs.clamp(-4, 4)).exp()
        copies = self._decode(states, means + spreads * torch.randn_like(means))
        divergence = ((means.square() + spreads.square() - 1) / 2 - logs).mean()
        return functional.mse_loss(copies, actions) + CODE_COST * divergence

    def forward(self, states: Tensor) -> Tensor:
        with torch.no_grad():
            codes = states.new_empty(len(states), self._code_size).normal_().clamp(-LARGEST_CODE, LARGEST_CODE)
            actions = self._decode(states, codes)
        return (actions + self._largest_nudge * self.nudger(torch.cat([states, actions], dim=1)).tanh()).clamp(-1, 1)


class BcqUpdate(ActorCritic):
    saved = (*ActorCritic.saved, "_proposer")

    def __init__(self, actor: Chain, critic: Critic, settings: LearnerSettings) -> None:
        sizes = actor.actor.sizes["observation_size"], actor.actor.sizes["action_size"], settings.width
        self._proposer = Proposer(*sizes, LARGEST_NUDGE / settings.caution).to(critic.reward_unit.device)
        super().__init__(actor, critic, settings, *self._proposer.parameters())

    def later_values(self, observations: Tensor) -> Tensor:
        repeated = observations.repeat(CANDIDATES, 1)
        actions = self._proposer(self.critic.standardise(repeated))
        low, high = self.slow_critic(repeated, actions).aminmax(dim=0)
        values, picks = high.lerp(low, PESSIMISM).view(CANDIDATES, -1).max(dim=0)
        self._choices = actions.unflatten(0, (CANDIDATES, -1)).take_along_dim(picks[None, :, None], dim=0)[0]
        return values

    def actor_loss(self, batch: Batch, restraint: Restraint | None) -> Tensor:
        states = self.critic.standardise(batch.observations)
        gain = self.critic(batch.observations, self._proposer(states), first_only=True).mean()
        copying = functional.mse_loss(self.actor(batch.later_observations)[0], self._choices)
        return self._proposer.loss(states, batch.actions) - gain + copying


class Bcq(Offline):
    takes = (*Offline.takes, "caution")
    default_steps = 20_000
    misfit = staticmethod(needs_continuous)

    def _make_update(self) -> Update:
        return BcqUpdate(self.policy.chain, self._first_critic(), self.settings)
