"""Running candidate policies in the target, and judging them by translated reward."""

from dataclasses import dataclass, field
from functools import cache, partial
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from ferry.data.replay import Rows
from ferry.data.transitions import Transitions
from ferry.domains.target_view import TargetView, hit_a_limit
from ferry.learners.exploration import noisy
from ferry.models.links import StateTranslator
from ferry.models.policy import Policy
from ferry.transfer.exploring import exploring
from ferry.transfer.problem import Problem
from ferry.transfer.state_cycle import translated_rows
from ferry.transfer.watch import Pace, Standstill, Watch, window_steps

FEWEST_TESTS = 5
SHORTEST_SHARE = 0.2
NEARLY_WHOLE = 0.9
EXPLORING, CHOOSING, PREDICTING, LOGGED = "exploring", "choosing", "predicting", "logged"


@dataclass
class Trial:
    """One target episode."""

    purpose: str
    data: Transitions
    whole: bool
    target_steps: int
    translated_return: float = 0.0
    """Scaled up to a whole episode's length if it was cut."""
    given_up: bool = False
    is_stuck: bool = False
    rewards: np.ndarray = field(default_factory=lambda: np.zeros(0))


@dataclass(eq=False)
class Candidate:
    name: str
    policy: Policy
    trials: list[Trial] = field(default_factory=list)

    @property
    def was_cut_short(self) -> bool:
        return any(trial.given_up for trial in self.trials)

    @property
    def standing(self) -> float:
        """The mean translated return of all its episodes. One that also survives noise ranks higher."""
        return fmean(trial.translated_return for trial in self.trials)

    def returns(self, *purposes: str) -> list[float]:
        return [trial.translated_return for trial in self.trials if trial.purpose in purposes]


class Tests:
    """Episodes without noise. A budget that is small when this is made cuts even these short."""

    def __init__(self, view: TargetView) -> None:
        self._view, self.longest = view, max(view.remaining // FEWEST_TESTS - view.overhead, 1)

    @property
    def cost(self) -> int:
        """What one takes from the budget, with its reset and any stop action."""
        return min(self._view.episode_steps, self.longest) + self._view.overhead

    def fit(self) -> bool:
        """Whether the budget allows another."""
        return self._view.remaining + self._view.overhead - 1 >= self.cost

    def within(self, share: float) -> int:
        """Return the cost of as many as fit in `share` of the remaining budget, and of at least one."""
        return max(int(share * self._view.remaining / self.cost), 1) * self.cost


class Trials:
    """Spends the view's budget on episodes, and reads them through `reader`, the best G so far."""

    def __init__(self, problem: Problem, reader: StateTranslator, tests: Tests | None = None) -> None:
        self._problem, self._view, self._reader = problem, problem.target, reader
        self.tests = tests or Tests(problem.target)
        self._random_reward = float(problem.source.models.reference.rewards.mean())
        self._log: list[tuple[Candidate, Trial]] = []
        self._standstill_for = cache(partial(Standstill.of, problem.source))

    @property
    def candidates(self) -> list[Candidate]:
        """Those that have run so far."""
        return list(dict.fromkeys(candidate for candidate, _ in self._log))

    def read_with(self, reader: StateTranslator) -> None:
        self._reader = reader
        for _, trial in self._log:
            self._score(trial)

    @torch.no_grad()
    def rows(self, data: Transitions | None = None) -> Rows:
        """Return `data`, or else all target rows, with translated states and rewards."""
        models = self._problem.source.models
        raw = Rows.of(data or self._problem.target_data(), models.device, self._reader.sizes["history"])
        rows = translated_rows(self._reader.translate, raw)
        return rows._replace(rewards=models.reward(rows.observations, rows.actions, rows.next_observations)[0])

    def first_states(self, count: int) -> Tensor:
        """Return (count, state_size) from the starts of the target's episodes so far."""
        data = self._problem.target_data()
        starts = self.rows(data).observations[data.ages == 0]
        return starts[torch.arange(count) % len(starts)]

    def is_stuck(self, best: Candidate) -> bool:
        """Whether episodes have got stuck, and even the `best` candidate earns no more than a stuck robot may."""
        has_stuck = any(trial.is_stuck for _, trial in self._log)
        return has_stuck and best.standing < self._standstill.reward * self._view.episode_steps

    def summary(self) -> list[dict[str, object]]:
        """List the episodes, for the report."""
        fields = ("purpose", "target_steps", "whole", "translated_return")
        return [{"candidate": each.name} | {key: getattr(trial, key) for key in fields} for each, trial in self._log]

    def explore(self, candidate: Candidate, steps: int) -> None:
        """Run noisy episodes for at most `steps` steps. A longer one is cut, so that learning need not wait."""
        left = steps
        while left > max(steps * SHORTEST_SHARE, 1) and self._view.remaining > 1 and not candidate.was_cut_short:
            left -= self._run(candidate, EXPLORING, left - 1) + self._view.overhead
            # A short episode's opening says little about its return, so only whole ones are started.
            if left <= self._view.episode_steps < steps and not candidate.trials[-1].is_stuck:
                return

    def test(self, candidate: Candidate, steps: float, purpose: str = CHOOSING) -> None:
        """Run whole episodes without noise: about `steps` steps of them, and at least one if the budget allows."""
        goal = self._view.spent + steps
        while self.tests.fit():
            length = self._run(candidate, purpose, self.tests.longest)
            if self._view.spent + length / 2 >= goal:
                return

    def predict(self, candidate: Candidate) -> None:
        """Spend the rest of the budget on episodes that take no part in choosing."""
        self.test(candidate, float("inf"), PREDICTING)
        if not candidate.returns(PREDICTING) and self._view.remaining > 1:
            self._run(candidate, PREDICTING, self._view.remaining - 1)

    def adopt(self, candidate: Candidate, episode: Transitions, purpose: str) -> None:
        """Count an episode from the logs as the candidate's."""
        whole = bool(episode.terminated[-1]) or len(episode) >= NEARLY_WHOLE * self._view.episode_steps
        steps = len(episode) + (self._log[-1][1].target_steps if self._log else 0)
        self._keep(candidate, Trial(purpose, episode, whole, steps))

    def _run(self, candidate: Candidate, purpose: str, limit: int) -> int:
        problem, view = self._problem, self._view
        if purpose == EXPLORING:
            behaviour = exploring(candidate.policy, view, problem.settings, problem.generator)
        else:
            behaviour = noisy(candidate.policy, np.zeros(1), problem.generator)
        given_up = is_stuck = False
        if purpose == EXPLORING and view.spaces.limits:
            watch = Watch(behaviour, self._reader, problem.source, self._best_pace(candidate), self._standstill)
            data, whole = view.episode(watch, limit, lambda: watch.is_clearly_worse() or watch.is_stuck())
            given_up = watch.has_fallen_early(data) if whole else watch.is_clearly_worse()
            is_stuck = not whole and not given_up and watch.is_stuck()
        else:
            data, whole = view.episode(behaviour, limit)
        self._keep(candidate, Trial(purpose, data, whole, view.spent, given_up=given_up, is_stuck=is_stuck))
        return len(data)

    def _best_pace(self, running: Candidate) -> Pace | None:
        if not (others := [each for each in self.candidates if each is not running]):
            return None
        rewards = [trial.rewards for trial in max(others, key=lambda each: each.standing).trials]
        return Pace(rewards, self._random_reward, window_steps(self._view.episode_steps))

    @property
    def _standstill(self) -> Standstill:
        """The length of an episode may be only a guess until one has timed out."""
        return self._standstill_for(self._view.episode_steps)

    def _keep(self, candidate: Candidate, trial: Trial) -> None:
        candidate.trials.append(trial)
        self._log.append((candidate, trial))
        self._score(trial)

    def _score(self, trial: Trial) -> None:
        rewards, steps = self.rows(trial.data).rewards.double(), self._view.episode_steps
        trial.rewards, total, left = rewards.cpu().numpy(), float(rewards.sum()), max(steps - len(trial.data), 0)
        if trial.given_up and not trial.whole:
            total += left * trial.rewards[-window_steps(steps) :].mean()
        elif trial.is_stuck:
            total += left * trial.rewards[-self._standstill.steps :].mean()
        elif hit_a_limit(trial.data):
            # Where steps cost reward, running into a limit must not pay.
            total += left * min(self._random_reward, 0)
        elif not trial.whole:
            total *= max(steps / len(trial.data), 1)
        trial.translated_return = float(total)
