"""TD3 (Fujimoto, van Hoof and Meger, 2018), whose losses are the shared update's own."""

from ferry.learners.fused import FusedTd3
from ferry.learners.learner import needs_continuous
from ferry.learners.off_policy import OffPolicy, Update


class Td3(OffPolicy):
    takes = (*OffPolicy.takes, "saturation_penalty")
    misfit = staticmethod(needs_continuous)

    def _make_update(self) -> Update:
        return FusedTd3(self.policy.chain, self._first_critic(), self.settings)
