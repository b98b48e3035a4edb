"""Soft actor-critic on logs, with nothing to keep it near them. It shows what the other offline learners add."""

from ferry.learners.learner import needs_continuous
from ferry.learners.off_policy import Update
from ferry.learners.offline import Offline
from ferry.learners.sac import SacUpdate


class OfflineSac(Offline):
    misfit = staticmethod(needs_continuous)
    default_steps = 20_000
    update: SacUpdate
    losses = SacUpdate

    def _make_update(self) -> Update:
        return self.losses(self.policy.chain, self._first_critic(), self.settings, bool(self.lesson.start))
