"""The off-policy learners' loop: many environments, a replay, and few and small updates."""

import copy
from collections.abc import Iterable
from typing import Protocol

import numpy as np
from torch import Tensor

from ferry.base.randomness import stream
from ferry.data.hindsight import HindsightReplay
from ferry.data.history import Moment
from ferry.data.replay import Batch, Replay, Rows, minibatches
from ferry.domains.rollout import Behaviour, uniform
from ferry.learners.actor_critic import Bounds
from ferry.learners.experience import Experience
from ferry.learners.exploration import Drift, noise_spread, varied
from ferry.learners.learner import Learner, Lesson
from ferry.learners.scouting import OPENING_STEPS, scout
from ferry.models.critic import Critic

RANDOM_STEPS = 10_000
UPDATES_PER_BURST = 64
WARM_UP_UPDATES = 1000
NOISE_RANGE = 8
"""How many times more noise the boldest environment has than the most careful."""


class Update(Protocol):
    bounds: Bounds

    def calibrate(self, rewards: Tensor) -> None: ...
    def set_learning_rates(self, actor: float, critic: float) -> None: ...
    def train(self, batches: Iterable[Batch], move_actor: bool = True) -> None: ...
    def values(self, observations: Tensor) -> Tensor | None: ...


class OffPolicy(Learner):
    """Given a start, it keeps that policy's scales for readings, and its critic's for rewards."""

    takes = (
        *Learner.takes,
        *("width", "batch_size", "learning_rate", "return_steps", "value_scale", "target_rate", "steps_per_update"),
        *("replay_size", "noise", "noise_scale", "hindsight", "hindsight_share"),
    )
    gains_from_gpu = True
    saved = (*Learner.saved, "update", "replay", "_generator", "_drift", "_is_smooth")

    def __init__(self, lesson: Lesson) -> None:
        super().__init__(lesson)
        settings, lanes, self.actor = self.settings, self.settings.environments, self._first_actor()
        self.policy = self._acting_through(self.actor)
        self.update = self._make_update()
        capacity, self._return_steps = self._capacity(), settings.return_steps or 1
        if lesson.goals:
            strategy = settings.hindsight or "future"
            self.replay: Replay = HindsightReplay(capacity, lanes, lesson.goals, strategy, settings.hindsight_share)
        else:
            self.replay = Replay(capacity, lanes)
            self._return_steps = settings.return_steps or self._usual_return_steps()
        self._generator = stream(lesson.seed, "exploration")
        self._rescales = not lesson.start
        self._is_smooth = settings.noise == "ornstein-uhlenbeck"
        self._drift = Drift(lesson.spaces, lanes, self._generator)
        self._deviations = noise_spread(settings.noise_scale / NOISE_RANGE, settings.noise_scale, lanes)

    def _capacity(self) -> int:
        return min(self.lesson.steps + self.settings.environments, self.settings.replay_size)

    def _usual_return_steps(self) -> int:
        return self.settings.return_steps_for(self.lesson.spaces.control_period)

    def _make_update(self) -> Update:
        raise NotImplementedError

    def _first_critic(self) -> Critic:
        self.critic, spaces, settings = copy.deepcopy(self.lesson.start_critic), self.lesson.spaces, self.settings
        if not self.critic:
            sizes = spaces.observation_size, spaces.action_size, settings.width
            self.critic = Critic(*sizes, settings.chosen_value_scale()).to(self.lesson.device)
            self.critic.standardise = self.actor.standardise
        return self.critic

    def explore(self, moment: Moment) -> np.ndarray:
        actions, noise = self.policy.act(moment.observations), self.noise(moment)
        return varied(self.lesson.spaces, actions, self._deviations[:, None], noise)

    def noise(self, moment: Moment) -> np.ndarray:
        """Return standard normal draws, a row for each lane."""
        return self._drift.draw(moment, self._is_smooth)

    def advance(self, experience: Experience) -> None:
        if not self.done:
            self._open(experience)
        self._gather(experience, self.explore, UPDATES_PER_BURST * self.settings.steps_per_update)
        self.update.set_learning_rates(self._falling_rate(), self._falling_rate())
        self._train(UPDATES_PER_BURST, move_actor=True)

    def cut(self, lanes: Tensor) -> None:
        self.replay.cut(lanes)

    def values(self, observations: Tensor) -> Tensor | None:
        return self.update.values(observations)

    def _open(self, experience: Experience) -> None:
        lesson, steps, opening = self.lesson, min(RANDOM_STEPS, self.total // 5), list[Rows]()

        def gather(count: int, is_smooth: bool) -> Rows:
            def wander(moment: Moment) -> np.ndarray:
                return self._drift.draw(moment)[:, : lesson.spaces.action_size]

            random = wander if is_smooth else uniform(lesson.spaces, self._generator)
            opening.append(self._gather(experience, self.explore if lesson.start else random, count))
            return opening[-1]

        if self.settings.noise == "auto" and not lesson.start:
            plain = gather(count := min(OPENING_STEPS, steps // 4), is_smooth=False)
            self._is_smooth = bool(scout(plain, lambda: gather(count, is_smooth=True), lambda: self.done < steps))
            if len(opening) > 1 and not (self._is_smooth or lesson.goals):
                # The scouts found nothing, and may have left a robot on its back, where it would learn to crawl.
                # Hindsight learns from any step.
                for used in (experience, self.replay, opening):
                    used.clear()
                steps += self.done
        if self.done < steps:
            gather(steps - self.done, self._is_smooth)
        rewards = self.replay.sample(RANDOM_STEPS, 1, 1).returns if lesson.goals else Rows.join(opening).rewards
        if not (self.critic and lesson.start_critic):
            self.update.calibrate(rewards)
        if lesson.goals and len(rewards.unique()) == 2:
            # A sparse reward bounds every value, and a critic that knows so does not run away.
            low, high = (reward / (1 - self.settings.discount) for reward in rewards.aminmax())
            self.update.bounds = low.clamp(max=0), high.clamp(min=0)
        if lesson.start:
            # Until the critic knows this domain's values, its gradient would only do harm.
            self._train(WARM_UP_UPDATES, move_actor=False)

    def _gather(self, experience: Experience, behaviour: Behaviour, count: int) -> Rows:
        rows = experience.gather(behaviour, max(min(count, self.total - self.done), 1))
        self.replay.add(rows)
        self.done = experience.steps
        if self._rescales:
            self.actor.standardise.observe(rows.observations)
        return rows

    def _train(self, updates: int, move_actor: bool) -> None:
        sample = self.replay.sample(updates * self.settings.batch_size, self.settings.discount, self._return_steps)
        self.update.train(minibatches([sample], updates), move_actor)
