"""Advantage-weighted actor-critic (Nair et al., 2020): copy the logged actions, the better ones the more.

With `online_steps`, it goes on in the environment, from its own steps and the logs alike.
"""

import torch
from torch import Tensor

from ferry.data.replay import Batch
from ferry.learners.actor_critic import BURST_UPDATES, Restraint
from ferry.learners.experience import Experience
from ferry.learners.fused import FusedTd3
from ferry.learners.learner import Lesson, needs_continuous
from ferry.learners.off_policy import Update
from ferry.learners.offline import Offline

TEMPERATURE = 0.1
"""In typical rewards, at a `caution` of 1."""
LARGEST_LOG_WEIGHT = 4.0


def advantage_weights(advantages: Tensor, temperature: float) -> Tensor:
    """Return (batch,) weights that add up to 1. The cap keeps one row from taking a whole batch."""
    return (advantages / temperature).clamp(max=LARGEST_LOG_WEIGHT).softmax(dim=0)


class AwacUpdate(FusedTd3):
    def actor_loss(self, batch: Batch, restraint: Restraint | None) -> Tensor:
        actions, _ = self.actor(batch.observations)
        with torch.no_grad():
            values = self.critic(batch.observations.repeat(2, 1), torch.cat([batch.actions, actions]))
            logged, own = values.amin(dim=0).chunk(2)
        weights = advantage_weights(logged - own, TEMPERATURE * self.settings.caution)
        return weights @ (actions - batch.actions).square().mean(dim=1)


class Awac(Offline):
    takes = (*Offline.takes, "caution", "online_steps", "environments", "steps_per_update", "noise_scale")
    misfit = staticmethod(needs_continuous)

    def __init__(self, lesson: Lesson) -> None:
        super().__init__(lesson)
        self.total += -(-self.settings.online_steps // self.settings.steps_per_update)

    def _capacity(self) -> int:
        return min(self.settings.online_steps + self.settings.environments, self.settings.replay_size)

    def _make_update(self) -> Update:
        return AwacUpdate(self.policy.chain, self._first_critic(), self.settings)

    def advance(self, experience: Experience) -> None:
        due = (min(self.done + BURST_UPDATES, self.total) - self.lesson.steps) * self.settings.steps_per_update
        if (count := min(due, self.settings.online_steps) - experience.steps) > 0:
            self.replay.add(experience.gather(self.explore, count))
        self.study()

    def samples(self, count: int) -> list[Batch]:
        if not self.replay.size:
            return super().samples(count)
        return [
            *super().samples(count - count // 2),
            self.replay.sample(count // 2, self.settings.discount, self._return_steps),
        ]
