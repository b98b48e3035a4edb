"""States that end nothing but that the source policy never gets out of, such as lying on its back.

Under a discount, one costs a second or two of reward, where it truly costs the rest of the episode. So refinement
takes it as a fall.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ferry.data.replay import Rows
from ferry.data.transitions import Transitions
from ferry.models.critic import Critic
from ferry.models.policy import Policy
from ferry.transfer.source_models import SourceModels

BAR_SHARE = 0.55
"""Of the way from a random policy's value to the source policy's after a few random steps."""
STAYING_SHARE = 0.6
"""Of an episode's later states, that must look dead too. A translated state may flicker."""
STAYING_STEPS = 20
FEWEST_CASES = 3
FOR_GOOD = 0.8
"""Of the source's steps in such states, that must be part of a dead end."""
HORIZONS = 2
"""How many times the discount's horizon a dead end must last, for it to cost more than the discount shows."""


@dataclass(frozen=True)
class DeadEnds:
    policy: Policy
    critic: Critic
    bar: float
    """The value under which a state is one."""

    @staticmethod
    def can_be(data: Transitions, discount: float) -> bool:
        """Whether the source's episodes never end early, and are long enough to hold one."""
        return not data.terminated.any() and data.ages.max() > HORIZONS / (1 - discount)

    @classmethod
    def find(cls, policy: Policy, critic: Critic, models: SourceModels) -> DeadEnds | None:
        """Return None unless the source's own episodes show them."""
        rows, horizon = models.rows, 1 / (1 - policy.notes["discount"])
        random = float(models.reference.rewards.mean()) * horizon
        usual = float(cls(policy, critic, 0).values(models.reference.observations).quantile(0.1))
        found = cls(policy, critic, random + BAR_SHARE * (usual - random))
        kept = found.cut(rows)
        cases, lost = int(kept.terminated.sum()), rows.size - kept.size
        is_lasting = (
            lost >= FOR_GOOD * float(found.holds(rows.next_observations).sum()) and lost > HORIZONS * horizon * cases
        )
        return found if usual > random and cases >= FEWEST_CASES and is_lasting else None

    @torch.no_grad()
    def values(self, states: Tensor) -> Tensor:
        states = states[:, : self.policy.spaces.observation_size]
        return self.critic(states, self.policy.chain(states)[0], first_only=True)[0] * self.critic.reward_unit

    def holds(self, states: Tensor) -> Tensor:
        return self.values(states) < self.bar

    def cut(self, rows: Rows) -> Rows:
        """Return whole episodes of translated `rows`, each terminated where it runs into a dead end."""
        is_dead = self.holds(rows.next_observations).cpu().numpy()
        is_kept, is_fall = np.ones(rows.size, bool), np.zeros(rows.size, bool)
        for episode in np.split(np.arange(rows.size), np.flatnonzero(rows.ended.cpu().numpy()[:-1]) + 1):
            later = np.cumsum(is_dead[episode[::-1]])[::-1] / np.arange(len(episode), 0, -1)
            # A stumble from which it recovers is followed by live states, however the episode ends.
            soon = np.convolve(is_dead[episode], np.ones(STAYING_STEPS) / STAYING_STEPS)[STAYING_STEPS - 1 :]
            if (starts := episode[is_dead[episode] & (np.minimum(later, soon) >= STAYING_SHARE)]).size:
                is_fall[starts[0]], is_kept[starts[0] + 1 : episode[-1] + 1] = True, False
        falls = rows.ended.new_tensor(is_fall)
        ending = rows._replace(terminated=rows.terminated.maximum(falls), ended=rows.ended.maximum(falls))
        return ending.take(torch.as_tensor(is_kept, device=falls.device))
