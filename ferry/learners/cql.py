"""Conservative Q-learning (Kumar et al., 2020): actions that the logs lack are pushed down in value."""

import math

import torch
from torch import Tensor

from ferry.data.replay import Batch
from ferry.learners.offline_sac import OfflineSac
from ferry.learners.sac import SacUpdate

DRAWS = 2
"""From the policy, and as many at random, for each row."""
WEIGHT = 0.5
"""At a `caution` of 1."""
SOFTNESS = 0.25
"""Of the maximum, in typical rewards."""


def conservative_gap(logged: Tensor, drawn: Tensor, log_densities: Tensor) -> Tensor:
    """Return how far a soft maximum over actions lies above the `logged` values, (critics, batch).

    `drawn` is (critics, draws, batch), and each draw counts less the likelier it was.
    """
    return (SOFTNESS * (drawn / SOFTNESS - log_densities).logsumexp(dim=1) - logged).mean()


class CqlUpdate(SacUpdate):
    def later_values(self, observations: Tensor) -> Tensor:
        return self.slow_critic(observations, self.draw(observations)[0]).amin(dim=0)

    def critic_loss(self, batch: Batch) -> Tensor:
        count, size = batch.actions.shape
        with torch.no_grad():
            own, log_densities = self.draw(batch.observations.repeat(DRAWS, 1))
            actions = torch.cat([batch.actions, own, torch.empty_like(own).uniform_(-1, 1)])
            log_densities = torch.cat([log_densities, torch.full_like(log_densities, size * math.log(0.5))])
        values = self.critic(batch.observations.repeat(1 + 2 * DRAWS, 1), actions).unflatten(1, (-1, count))
        gap = conservative_gap(values[:, 0], values[:, 1:], log_densities.view(-1, count))
        return (values[:, 0] - self.wanted_values(batch)).square().mean() + WEIGHT * self.settings.caution * gap


class Cql(OfflineSac):
    takes = (*OfflineSac.takes, "caution")
    default_steps = 15_000
    losses = CqlUpdate
