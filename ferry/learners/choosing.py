"""The actor-critic's losses for discrete actions, where a critic's slope between two of them means nothing."""

import torch
from torch import Tensor

from ferry.data.replay import Batch
from ferry.data.spaces import Spaces
from ferry.learners.actor_critic import ActorCritic, Restraint
from ferry.learners.fused import FusedTd3
from ferry.models.networks import chosen


class ChoosingActorCritic(ActorCritic):
    """The actor's drives are taken as logits, and it learns from the value of every action."""

    def later_values(self, observations: Tensor) -> Tensor:
        return self.slow_critic(observations, chosen(self.slow_actor(observations)[0])).amin(dim=0)

    def actor_loss(self, batch: Batch, restraint: Restraint | None) -> Tensor:
        observations = batch.observations
        actions, drives = self.actor(observations)
        gain = (drives.softmax(dim=1) * self._advantages(observations, drives.shape[1])).sum(dim=1).mean()
        loss = self.settings.saturation_penalty * drives.square().mean() - gain
        return loss + restraint(observations, actions) if restraint else loss

    def pull(self, observations: Tensor) -> float:
        count = self.critic.sizes["action_size"]
        return float(self._advantages(observations, int(count)).abs().mean()) / count**2

    @torch.no_grad()
    def _advantages(self, observations: Tensor, count: int) -> Tensor:
        """Return (batch, count): how much better each action is than their mean."""
        actions = chosen(torch.eye(count, device=observations.device)).repeat(len(observations), 1)
        values = self.critic(observations.repeat_interleave(count, dim=0), actions, first_only=True).view(-1, count)
        return values - values.mean(dim=1, keepdim=True)


def actor_critic_for(spaces: Spaces) -> type[ActorCritic]:
    return ChoosingActorCritic if spaces.choices else FusedTd3
