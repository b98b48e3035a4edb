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
from ferry.learners.planning import Planner, errors_by_horizon
from ferry.models.dynamics import Dynamics, RewardModel
from ferry.models.fitting import fit
from ferry.models.world import World

ROUNDS = 60
FEWEST_ROUND_STEPS = 100
RANDOM_STEPS = 2000
MODEL_WIDTH = 128
FIRST_MODEL_STEPS, MODEL_STEPS = 1500, 250
MODEL_RATE = 2e-3


class Mpc(Learner):
    takes = (*Learner.takes, "width", "planner", "horizon", "candidates", "guided", "reward")
    defaults = Learner.defaults | {"environments": 4}
    default_steps = 30_000
    reads_logs = fits_a_model = converges = gains_from_gpu = True
    saved = (*Learner.saved, "_planner", "_generator", "_contents", "_dynamics", "_reward")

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

    def advance(self, experience: Experience) -> None:
        lesson, steps = self.lesson, MODEL_STEPS if self.done else FIRST_MODEL_STEPS
        if not self.done:
            random = experience.gather(uniform(lesson.spaces, self._generator), min(RANDOM_STEPS, self.total // 8))
            rows = Rows.join([*filter(None, [lesson.logged]), random])
            self._contents = tuple(rows)
            if not lesson.start:
                self._actor.standardise.observe(rows.observations)
        for model in (self._dynamics, self._reward):
            fit(model.parameters(), model.loss, self._rows, min(steps, self.total // 2), MODEL_RATE)
        count = min(max(self.total // ROUNDS, FEWEST_ROUND_STEPS), self.total - experience.steps)
        planned = experience.gather(self._planner.behaviour(self._world(), experience.lanes), max(count, 1))
        self._columns, self.done = tuple(Rows.join([self._rows, planned])), experience.steps
        self._planner.teach()

    def _world(self) -> World:
        world = replace(
            World.around(self._dynamics, self._reward, self._rows), is_discrete=bool(self.lesson.spaces.choices)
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
