"""The loop around every learner: periodic evaluation, keeping the best policy, and going on after a stop."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ferry.base.console import progress_bar, say
from ferry.base.randomness import seed_stream
from ferry.data.transitions import Transitions
from ferry.domains.domain import Domain
from ferry.domains.rollout import Behaviour, Scores, record, rollout, tally
from ferry.learners.experience import Experience
from ferry.learners.exploration import greedy
from ferry.learners.learner import Learner
from ferry.learners.progress import CurvePoint
from ferry.models.checkpoints import resume, saving
from ferry.models.critic import Critic
from ferry.models.policy import Policy
from ferry.models.snapshots import restore, snapshot

EVALUATIONS = 20
STEPS_PER_EVALUATION = 5_000
EPISODES_PER_EVALUATION = 25
"""At most. It only names the finalists, and with short episodes would take as many steps as the training."""
FINALISTS = 4
FINAL_STEPS = 20_000
FEWEST_EPISODES = 3


@dataclass
class Checkpoint:
    policy: Policy
    critic: Critic | None

    saved = ("policy", "critic")


class Training:
    """Runs `learner` in `domain`, and scores it in `testing`, which is another copy, if it `is_scored` at all."""

    saved = ("_learner", "_experience", "_history")

    def __init__(self, learner: Learner, domain: Domain, testing: Domain, is_scored: bool = True) -> None:
        self._learner, self._lesson, self._testing = learner, learner.lesson, testing
        self._experience = Experience(domain, self._lesson.seed, self._lesson.device)
        self._size = self._lesson.steps + (self._lesson.logged.size if self._lesson.logged else 0)
        self._is_scored = is_scored
        self._finalists: list[tuple[float, Checkpoint]] = []
        self.curve: list[CurvePoint] = []

    def run(self, show: Callable[[Sequence[CurvePoint]], object], saved_at: Path | None = None) -> Checkpoint:
        """Return the best policy. It is saved now and then at `saved_at`, and goes on from what it finds there."""
        learner = self._learner
        if resume(self, saved_at, self._lesson.device):
            learner.cut(self._experience.catch_up())
            say(f"Going on from {learner.unit} {learner.done:,}, where this training was stopped.")
        evaluations = min(EVALUATIONS, max(self._size // STEPS_PER_EVALUATION, 2), learner.total)
        with progress_bar("train-source", learner.total, learner.unit, learner.done) as bar:
            for _ in saving(self, saved_at, lambda: learner.done < learner.total):
                learner.advance(self._experience)
                bar.update(min(learner.done, learner.total) - bar.n)
                if self._is_scored and learner.done * evaluations >= (len(self.curve) + 1) * learner.total:
                    bar.set_postfix_str(str(self._evaluate()), refresh=False)
                    show(self.curve)
        return Checkpoint(learner.policy, learner.critic) if learner.converges or not self._is_scored else self._best()

    def findings(self) -> dict[str, Any]:
        return self._learner.findings(
            lambda behaviour: self._try(behaviour(self._testing.copies), STEPS_PER_EVALUATION, "findings")
        )

    def _try(self, behaviour: Behaviour, allowance: int, purpose: str) -> tuple[Scores, Transitions]:
        """Run about `allowance` steps of episodes."""
        # Short runs get short evaluations, or they would do little else.
        count = max(min(allowance, self._size // 10) // self._testing.episode_steps, FEWEST_EPISODES)
        steps = list(rollout(self._testing, behaviour, islice(seed_stream(self._lesson.seed, purpose), count)))
        return tally(steps, count), record(steps)

    def _discounted_return(self, data: Transitions) -> float:
        return float(np.sum(data.rewards * self._lesson.settings.discount**data.ages) / data.ended.sum())

    @torch.no_grad()
    def _evaluate(self) -> Scores:
        learner = self._learner
        allowance = min(STEPS_PER_EVALUATION, EPISODES_PER_EVALUATION * self._testing.episode_steps)
        scores, data = self._try(greedy(learner.policy), allowance, f"curve {len(self.curve)}")
        seen = torch.as_tensor(data.observations, device=self._lesson.device)
        values = learner.values(seen[data.ages == 0])
        point = CurvePoint(
            self._experience.steps,
            learner.done,
            scores.mean_return,
            self._discounted_return(data),
            None if values is None else float(values.mean()),
            learner.entropy(seen),
            scores.success_rate,
        )
        self.curve.append(point)
        self._finalists.append((scores.mean_return, self._copy()))
        self._finalists = sorted(self._finalists, key=lambda entry: entry[0])[-FINALISTS:]
        return scores

    def _copy(self) -> Checkpoint:
        return copy.deepcopy(Checkpoint(self._learner.policy, self._learner.critic))

    def _best(self) -> Checkpoint:
        """A few episodes flatter some checkpoints, so the leaders meet again on more, and on the same starts."""

        def merit(checkpoint: Checkpoint) -> tuple[float, float]:
            scores, data = self._try(greedy(checkpoint.policy), FINAL_STEPS, "finalists")
            return scores.mean_return, self._discounted_return(data)

        field = [checkpoint for _, checkpoint in reversed(self._finalists)]
        if start := self._lesson.start:
            field.append(Checkpoint(start, self._lesson.start_critic))
        return max(field, key=merit)

    @property
    def _history(self) -> dict[str, Any]:
        finalists = [(merit, snapshot(checkpoint)) for merit, checkpoint in self._finalists]
        return {"curve": list(map(tuple, self.curve)), "finalists": finalists}

    @_history.setter
    def _history(self, history: dict[str, Any]) -> None:
        self.curve = [CurvePoint(*point) for point in history["curve"]]
        for merit, state in history["finalists"]:
            self._finalists.append((merit, self._copy()))
            restore(self._finalists[-1][1], state)
