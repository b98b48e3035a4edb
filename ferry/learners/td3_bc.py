"""TD3 with a pull toward the logged actions (Fujimoto and Gu, 2021)."""

from torch import Tensor
from torch.nn import functional

from ferry.data.replay import Batch
from ferry.learners.actor_critic import Restraint
from ferry.learners.fused import FusedTd3
from ferry.learners.learner import needs_continuous
from ferry.learners.off_policy import Update
from ferry.learners.offline import Offline

VALUE_WEIGHT = 2.5
"""The paper's, at a `caution` of 1."""


class Td3BcUpdate(FusedTd3):
    def actor_loss(self, batch: Batch, restraint: Restraint | None) -> Tensor:
        actions, _ = self.actor(batch.observations)
        values = self.critic(batch.observations, actions, first_only=True)
        gain = VALUE_WEIGHT * values.mean() / values.detach().abs().mean().clamp(min=1e-3)
        return self.settings.caution * functional.mse_loss(actions, batch.actions) - gain


class Td3Bc(Offline):
    takes = (*Offline.takes, "caution")
    misfit = staticmethod(needs_continuous)

    def _make_update(self) -> Update:
        return Td3BcUpdate(self.policy.chain, self._first_critic(), self.settings)
