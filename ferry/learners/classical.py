"""What the classical learners share: a value for each discrete action, and a policy that takes the best."""

from typing import ClassVar

import numpy as np
from torch import Tensor

from ferry.base.randomness import stream
from ferry.data.history import Moment
from ferry.data.replay import Rows
from ferry.domains.rollout import uniform
from ferry.learners.experience import Experience
from ferry.learners.exploration import noise_spread, noisy
from ferry.learners.learner import Learner, Lesson, needs_discrete
from ferry.models.choosers import Valuer

RANDOM_CHANCES = (0.05, 1.0)
ROUNDS = 4


class Classical(Learner):
    defaults: ClassVar = {"discount": 0.95}
    is_network = False
    misfit = staticmethod(needs_discrete)
    saved = (*Learner.saved, "_generator")

    def __init__(self, lesson: Lesson, valuer: Valuer) -> None:
        super().__init__(lesson)
        self.policy, self._valuer = self._acting_through(valuer), valuer
        self._generator = stream(lesson.seed, "exploration")
        self._chances = noise_spread(*RANDOM_CHANCES, self.settings.environments)

    def explore(self, moment: Moment) -> np.ndarray:
        """Act from nearly greedily to wholly at random, by lane. A start, or else chance, leads the first steps."""
        leader = self.policy if self.done * ROUNDS >= self.total else self.lesson.start
        if leader is None:
            return uniform(self.lesson.spaces, self._generator)(moment)
        return noisy(leader, self._chances, self._generator)(moment)

    def values(self, observations: Tensor) -> Tensor:
        return self._valuer.values(observations).amax(dim=1)


class FromRows(Classical):
    """Sweeps over all its rows, in a few rounds. Before each, it adds a share of its steps to any logs."""

    takes = (*Classical.takes, "iterations")
    default_steps = 60_000
    reads_logs = True
    saved = (*Classical.saved, "_gathered")

    def __init__(self, lesson: Lesson, valuer: Valuer) -> None:
        super().__init__(lesson, valuer)
        self.total, self.unit = ROUNDS, "round"
        self._gathered: list[tuple[Tensor, ...]] = []

    def sweep(self, rows: Rows, iterations: int) -> None:
        raise NotImplementedError

    def advance(self, experience: Experience) -> None:
        if (wanted := self.lesson.steps * (self.done + 1) // ROUNDS - experience.steps) > 0:
            self._gathered.append(tuple(experience.gather(self.explore, wanted)))
        rows = Rows.join([*filter(None, [self.lesson.logged]), *(Rows(*columns) for columns in self._gathered)])
        self.sweep(rows, -(-self.settings.iterations // ROUNDS))
        self.done += 1
