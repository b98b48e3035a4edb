"""Q-learning (Watkins and Dayan, 1992), in a table."""

import math

import numpy as np
import torch

from ferry.data.spaces import Spaces
from ferry.learners.classical import Classical
from ferry.learners.experience import Experience
from ferry.learners.learner import Lesson, needs_discrete
from ferry.models.choosers import Table

MOST_ENTRIES = 10_000_000
BURST_STEPS = 256
INHERITED_VISITS = 100
"""What a start's entry counts for. At none, the first step would overwrite it."""


class QLearning(Classical):
    default_steps = 1_000_000
    converges = True
    saved = (*Classical.saved, "_visits")

    def __init__(self, lesson: Lesson) -> None:
        spaces, start = lesson.spaces, lesson.start and lesson.start.chain.links[0]
        firsts, counts = map(list, zip(*spaces.observation_values, strict=True))
        self._table = Table(spaces.observation_size, spaces.action_size, firsts, counts)
        self._visits = np.zeros(self._table.entries.shape)
        if isinstance(start, Table) and start.sizes == self._table.sizes:
            self._table.entries.copy_(start.entries)
            self._visits += INHERITED_VISITS
        super().__init__(lesson, self._table)

    @staticmethod
    def misfit(spaces: Spaces) -> str | None:
        entries = spaces.action_size * math.prod(count for _, count in spaces.observation_values)
        is_tabular = spaces.observation_values and entries <= MOST_ENTRIES
        return (
            needs_discrete(spaces)
            if is_tabular
            else f"discrete readings and actions, in {MOST_ENTRIES:,} pairs at most"
        )

    def advance(self, experience: Experience) -> None:
        rows, table = experience.gather(self.explore, min(BURST_STEPS, self.total - self.done)), self._table
        columns = table.rows(rows.observations), rows.actions.argmax(dim=1), table.rows(rows.next_observations)
        discounts, values = self.settings.discount * (1 - rows.terminated), table.entries.cpu().numpy()
        # With the discount's horizon, this rate forgets early guesses fast enough (Wainwright, 2019). As the horizon
        # falls to 1, it turns into a plain mean, which is far less noisy.
        horizon = (1 - self.settings.discount) ** (self.done / self.total - 1)
        for state, action, reached, reward, discount in zip(
            *(column.tolist() for column in (*columns, rows.rewards, discounts)), strict=True
        ):
            rate = horizon / (horizon + self._visits[state, action])
            values[state, action] += rate * (reward + discount * values[reached].max() - values[state, action])
            self._visits[state, action] += 1
        table.entries.copy_(torch.from_numpy(values))
        self.done = experience.steps
