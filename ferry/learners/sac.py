"""Soft actor-critic (Haarnoja et al., 2018), with a learned temperature."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ferry.data.history import Moment
from ferry.data.replay import Batch
from ferry.learners.actor_critic import ActorCritic, Restraint
from ferry.learners.learner import needs_continuous
from ferry.learners.off_policy import OffPolicy, Update
from ferry.learners.settings import LearnerSettings
from ferry.models.critic import Critic
from ferry.models.links import Chain

LOG_SPREADS = (-5.0, 1.0)
FIRST_TEMPERATURE = 0.1
"""In typical rewards."""
TEMPERATURE_GAIN = 3.0
"""How many times faster than a weight its logarithm moves."""
CAREFUL_SPREAD = 0.2
"""With which a finished policy starts."""


def squashed(centres: Tensor, log_spreads: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Return the tanh of a Gaussian draw, (batch, actions), and its (batch,) log density."""
    drives = torch.addcmul(centres, log_spreads.exp(), noise)
    log_slopes = 2 * (math.log(2) - drives - functional.softplus(-2 * drives))
    return drives.tanh(), (-(noise.square() + math.log(2 * math.pi)) / 2 - log_spreads - log_slopes).sum(dim=1)


class SacUpdate(ActorCritic):
    saved = (*ActorCritic.saved, "spread", "_heat")

    def __init__(self, actor: Chain, critic: Critic, settings: LearnerSettings, is_finished: bool) -> None:
        last, first_spread = actor.actor.network.layers[-1], CAREFUL_SPREAD if is_finished else 1
        self.spread = nn.Linear(last.in_features, last.out_features, device=last.bias.device)
        nn.init.zeros_(self.spread.weight)
        nn.init.constant_(self.spread.bias, math.log(first_spread))
        self._heat = nn.Parameter(last.bias.new_tensor(math.log(FIRST_TEMPERATURE * first_spread) / TEMPERATURE_GAIN))
        super().__init__(actor, critic, settings, *self.spread.parameters(), self._heat)

    @property
    def temperature(self) -> Tensor:
        return (TEMPERATURE_GAIN * self._heat.detach()).exp()

    def draw(self, observations: Tensor, noise: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return actions and their log densities."""
        actor = self.actor.actor
        features = actor.features(observations)
        centres, log_spreads = actor.network.layers[-1](features), self.spread(features).clamp(*LOG_SPREADS)
        return squashed(centres, log_spreads, torch.randn_like(centres) if noise is None else noise)

    def later_values(self, observations: Tensor) -> Tensor:
        actions, log_densities = self.draw(observations)
        return self.slow_critic(observations, actions).amin(dim=0) - self.temperature * log_densities

    def actor_loss(self, batch: Batch, restraint: Restraint | None) -> Tensor:
        observations = batch.observations
        actions, log_densities = self.draw(observations)
        log_density = log_densities.mean()
        # The temperature rises while the entropy is under its goal, which is -1 for each action.
        heat_loss = self._heat * (actions.shape[1] - log_density.detach())
        return self.temperature * log_density - self.critic(observations, actions).amin(dim=0).mean() + heat_loss


class Sac(OffPolicy):
    """It explores by its own spread, with draws that are Gaussian or smooth in time."""

    takes = tuple(key for key in OffPolicy.takes if key != "noise_scale")
    defaults = OffPolicy.defaults | {"noise": "auto"}
    misfit = staticmethod(needs_continuous)
    update: SacUpdate

    def _make_update(self) -> Update:
        return SacUpdate(self.policy.chain, self._first_critic(), self.settings, bool(self.lesson.start))

    @torch.inference_mode()
    def explore(self, moment: Moment) -> np.ndarray:
        observations = torch.as_tensor(moment.observations, device=self.lesson.device)
        return self.update.draw(observations, observations.new_tensor(self.noise(moment)))[0].cpu().numpy()

    def entropy(self, observations: Tensor) -> float:
        return -float(self.update.draw(observations)[1].mean())
