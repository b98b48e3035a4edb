"""The TD3 update (Fujimoto et al., 2018), shared by source training and refinement."""

import copy
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from ferry.base.errors import FerryError
from ferry.data.replay import Batch
from ferry.learners.settings import LearnerSettings
from ferry.models.critic import Critic
from ferry.models.fitting import descend
from ferry.models.links import Chain

SMOOTHING_NOISE = 0.2
SMOOTHING_LIMIT = 0.5
UPDATES_PER_ACTOR_STEP = 2
BURST_UPDATES = 125
"""How many batches to sample at once, where the data does not change in between."""

Bounds = tuple[Tensor, Tensor] | None
"""The lowest and highest value that any state can have."""
Restraint = Callable[[Tensor, Tensor], Tensor]
"""Maps a batch of observations and the actor's actions to a scalar penalty."""


def critic_loss(critic: Critic, slow_critic: Critic, slow_actor: Chain, batch: Batch, bounds: Bounds) -> Tensor:
    """Return the scalar squared error of both critics against the more cautious bootstrapped return."""
    with torch.no_grad():
        later_actions, _ = slow_actor(batch.later_observations)
        noise = (SMOOTHING_NOISE * torch.randn_like(later_actions)).clamp(-SMOOTHING_LIMIT, SMOOTHING_LIMIT)
        later_value = slow_critic(batch.later_observations, (later_actions + noise).clamp(-1, 1)).amin(dim=0)
        if bounds:
            later_value = later_value.clamp(bounds[0] / critic.reward_unit, bounds[1] / critic.reward_unit)
        wanted = batch.returns / critic.reward_unit + batch.bootstrap * later_value
    return (critic(batch.observations, batch.actions) - wanted).square().mean()


def actor_loss(
    actor: Chain, critic: Critic, observations: Tensor, saturation_penalty: float, restraint: Restraint | None
) -> Tensor:
    """Return the scalar negative value of the actor's actions, plus the penalties on them."""
    actions, strain = actor(observations)
    loss = saturation_penalty * strain.square().mean() - critic(observations, actions, first_only=True).mean()
    return loss + restraint(observations, actions) if restraint else loss


class ActorCritic:
    """Trains a critic, and the actor's parameters that require gradients, in place."""

    def __init__(self, actor: Chain, critic: Critic, settings: LearnerSettings) -> None:
        self.actor, self.critic, self.settings = actor, critic, settings
        self._slow_actor, self._slow_critic = copy.deepcopy(actor), copy.deepcopy(critic)
        trained = [parameter for parameter in actor.parameters() if parameter.requires_grad]
        self._actor_optimiser = torch.optim.Adam(trained, settings.learning_rate, fused=True)
        self._critic_optimiser = torch.optim.Adam(critic.parameters(), settings.learning_rate, fused=True)
        self._parameters: list[Tensor] = [*actor.parameters(), *critic.parameters()]
        self._slow_parameters: list[Tensor] = [*self._slow_actor.parameters(), *self._slow_critic.parameters()]
        self._updates = 0
        self.bounds: Bounds = None

    def set_learning_rates(self, actor: float, critic: float) -> None:
        self._actor_optimiser.param_groups[0]["lr"] = actor
        self._critic_optimiser.param_groups[0]["lr"] = critic

    def train(self, batches: Iterable[Batch], move_actor: bool = True, restraint: Restraint | None = None) -> None:
        """Update once for each batch. With `move_actor` off, the critic learns the value of the actor as it is."""
        for slow, current in ((self._slow_actor, self.actor), (self._slow_critic, self.critic)):
            for slow_statistic, statistic in zip(slow.buffers(), current.buffers(), strict=True):
                slow_statistic.copy_(statistic)
        for batch in batches:
            loss = critic_loss(self.critic, self._slow_critic, self._slow_actor, batch, self.bounds)
            descend(self._critic_optimiser, loss)
            self._updates += 1
            if self._updates % UPDATES_PER_ACTOR_STEP == 0:
                if move_actor:
                    penalty = self.settings.saturation_penalty
                    loss = actor_loss(self.actor, self.critic, batch.observations, penalty, restraint)
                    descend(self._actor_optimiser, loss)
                with torch.no_grad():
                    torch._foreach_lerp_(self._slow_parameters, self._parameters, self.settings.target_rate)
        if not loss.isfinite():
            raise FerryError("Training diverged: the loss is not finite. Lower learning_rate in [source.settings].")
