"""Running candidate policies in the target, and judging them by translated reward."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from ferry.data.replay import Rows
from ferry.data.transitions import Transitions, concatenate
from ferry.domains.target_view import TargetView
from ferry.learners.exploration import noisy, uniform
from ferry.models.policy import Policy
from ferry.transfer.source_models import SourceModels

FEWEST_TESTS = 4
SHORTEST_SHARE = 0.2
PROBE_EPISODE_STEPS = 40


@dataclass(eq=False)
class Candidate:
    name: str
    policy: Policy
    noisy_returns: list[float] = field(default_factory=list)
    clean_returns: list[float] = field(default_factory=list)
    """Translated returns of its target episodes, with exploration noise and without."""


@dataclass(frozen=True)
class Trial:
    """One target episode, for the report."""

    candidate: str
    target_steps: int
    noisy: bool
    whole: bool
    translated_return: float


class Trials:
    """Spends the view's budget on episodes, and keeps all that they show."""

    def __init__(
        self, view: TargetView, first: Transitions, models: SourceModels, generator: np.random.Generator
    ) -> None:
        self._view, self._models, self._generator = view, models, generator
        self._first = models.with_translated_rewards(first)
        self._longest_test = max(view.remaining // FEWEST_TESTS - 1, 1)
        self.episodes: list[Transitions] = []
        self.log: list[Trial] = []

    @property
    def test_cost(self) -> int:
        """What one test episode takes from the budget, with its reset. A small budget cuts even these short."""
        return min(self._view.episode_steps, self._longest_test) + 1

    def rows(self, since: int | None = None) -> Rows:
        """Return all target rows, with translated rewards; or those from episode number `since` on."""
        pieces = [self._first, *self.episodes] if since is None else self.episodes[since:]
        return Rows.of(concatenate(pieces), self._models.rows.rewards.device)

    def first_observations(self, count: int) -> Tensor:
        """Return (count, observation_size) from the starts of the target's episodes so far."""
        starts = [self.episodes[index % len(self.episodes)].observations[0] for index in range(count)]
        return torch.as_tensor(np.array(starts), device=self._models.rows.rewards.device)

    def probe(self, steps: int) -> Rows:
        """Run short episodes of random actions, which show what each motor does near the start. Return their rows.

        A policy's own actions follow the state, so their effects cannot be told from the state's.
        """
        since, goal = len(self.episodes), self._view.spent + steps
        while (left := goal - self._view.spent) > 1:
            data, _ = self._view.episode(
                uniform(self._view.spaces, self._generator), min(left - 1, PROBE_EPISODE_STEPS)
            )
            self.episodes.append(self._models.with_translated_rewards(data))
        return self.rows(since)

    def explore(self, candidate: Candidate, steps: int, noise: float) -> None:
        """Run noisy episodes for at most `steps` steps. A longer one is cut, so that learning need not wait."""
        left = steps
        while left > max(steps * SHORTEST_SHARE, 1):
            candidate.noisy_returns.append(self._run(candidate, noise, left - 1))
            left -= len(self.episodes[-1]) + 1
            # A short episode's opening says little about its return, so only whole ones are started.
            if left <= self._view.episode_steps < steps:
                return

    def test(self, candidate: Candidate, steps: float) -> None:
        """Run whole episodes without noise: about `steps` steps of them, and at least one if the budget allows."""
        goal = self._view.spent + steps
        while self._view.remaining >= self.test_cost:
            candidate.clean_returns.append(self._run(candidate, 0.0, self._longest_test))
            if self._view.spent + len(self.episodes[-1]) / 2 >= goal:
                return

    def _run(self, candidate: Candidate, noise: float, limit: int) -> float:
        """Return one episode's translated return, scaled up to a whole episode's length if it was cut."""
        data, whole = self._view.episode(noisy(candidate.policy, np.array([noise]), self._generator), limit)
        self.episodes.append(self._models.with_translated_rewards(data))
        total = float(np.asarray(self.episodes[-1].rewards, float).sum())
        if not whole:
            total *= max(self._view.episode_steps / len(data), 1)
        self.log.append(Trial(candidate.name, self._view.spent, noise > 0, whole, total))
        return total
