"""Model-predictive control from nothing: plan through a learned model, act, refit, and teach a network the plans."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ferry.base.randomness import stream
from ferry.data.replay import Rows
from ferry.domains.rollout import uniform
from ferry.learners.experience import Experience
from ferry.learners.exploration import greedy
from ferry.learners.learner import Learner, Lesson, Trial
from ferry.learners.off_policy import WARM_UP_UPDATES
from ferry.learners.planning import Planner, errors_by_horizon
from ferry.learners.rehearsal import Rehearsal
from ferry.models.dynamics import Dynamics, RewardModel
from ferry.models.fitting import fit
from ferry.models.world import World

ROUNDS = 60
FEWEST_ROUND_STEPS = 100
RANDOM_STEPS = 2000
MODEL_WIDTH = 128
FIRST_MODEL_STEPS, FEWEST_MODEL_STEPS = 1500, 250
MODEL_RATE = 2e-3
UPDATES_PER_STEP, FEWEST_UPDATES = 2, 625
GUIDES_LESSON = 0.1
"""Of the usual teaching. More would undo what a guide has rehearsed."""
LONGEST_EPISODE = 200
"""In steps, at a round's end. A robot that has landed on its back would spend the few steps there are."""


class Mpc(Learner):
    takes = (*Learner.takes, "width", "planner", "horizon", "candidates", "guided", "reward")
    defaults = Learner.defaults | {"environments": 4, "discount": 0.98}
    default_steps = 30_000
    reads_logs = fits_a_model = converges = gains_from_gpu = True
    saved = (*Learner.saved, "_planner", "_generator", "_contents", "_dynamics", "_reward", "_rehearsal")

    def __init__(self, lesson: Lesson) -> None:
        super().__init__(lesson)
        self._actor, self._generator = self._first_actor(), stream(lesson.seed, "exploration")
        if not lesson.start:
            self._actor.network.start_at_zero()
        self.policy, self._planner = self._acting_through(self._actor), Planner(self._actor, self.settings)
        self._columns: tuple[Tensor, ...] = ()

    @property
    def _rows(self) -> Rows:
        return Rows(*self._columns)

    @property
    def _contents(self) -> tuple[Tensor, ...]:
        return self._columns

    @_contents.setter
    def _contents(self, columns: tuple[Tensor, ...]) -> None:
        """The models take their sizes and scales from their first rows, so they are built here."""
        self._columns = columns
        self._dynamics = Dynamics(self._rows, MODEL_WIDTH).to(self.lesson.device)
        self._reward = RewardModel(self._rows).to(self.lesson.device)
        self._rehearsal = Rehearsal(self.policy.chain, self.lesson.spaces, self.settings, self._rows)

    def advance(self, experience: Experience) -> None:
        lesson, is_first, size = self.lesson, not self.done, max(self.total // ROUNDS, FEWEST_ROUND_STEPS)
        if is_first:
            random = experience.gather(uniform(lesson.spaces, self._generator), min(RANDOM_STEPS, self.total // 8))
            self._contents = tuple(Rows.join([*filter(None, [lesson.logged]), random]))
            if not lesson.start:
                self._actor.standardise.observe(self._rows.observations)
        steps = min(FIRST_MODEL_STEPS if is_first else max(size, FEWEST_MODEL_STEPS), self.total // 2)
        for model in (self._dynamics, self._reward):
            fit(model.parameters(), model.loss, self._rows, steps, MODEL_RATE)
        world, count = self._world(), max(min(size, self.total - experience.steps), 1)
        if self.settings.guided:
            if is_first and lesson.start:
                self._rehearsal.run(world, self._rows, WARM_UP_UPDATES, move_actor=False)
            self._rehearsal.run(world, self._rows, max(UPDATES_PER_STEP * size, min(FEWEST_UPDATES, self.total // 4)))
        planned = experience.gather(self._planner.behaviour(world, experience.lanes), count)
        self._columns, self.done = tuple(Rows.join([self._rows, planned])), experience.steps
        self._planner.teach(GUIDES_LESSON if self.settings.guided else 1)
        experience.clear(LONGEST_EPISODE)

    def _world(self) -> World:
        world = replace(
            World.around(self._dynamics, self._reward, self._rows),
            is_discrete=bool(self.lesson.spaces.choices),
            worth=self._rehearsal.values if self.settings.guided else None,
        )
        anything = world.rewards[0] - torch.inf, world.rewards[1] + torch.inf
        return replace(world, reward=self._given_reward, rewards=anything) if self.lesson.reward else world

    def _given_reward(self, states: Tensor, actions: Tensor, next_states: Tensor) -> tuple[Tensor, Tensor]:
        assert self.lesson.reward
        return self.lesson.reward(states, actions, next_states), self._reward(states, actions, next_states)[1]

    @torch.no_grad()
    def findings(self, trial: Trial) -> dict[str, Any]:
        """The planner cannot be saved, so say what its copy loses on the same starts, and how good the model is."""
        planned, data = trial(lambda copies: self._planner.behaviour(self._world(), copies, teaches=False))
        return {
            "planner_return": planned.mean_return,
            "copy_return": trial(lambda copies: greedy(self.policy))[0].mean_return,
            "model_errors": errors_by_horizon(self._world(), Rows.of(data, self.lesson.device), self.settings.horizon),
        }
