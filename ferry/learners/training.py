"""The loop around every learner: progress, periodic evaluation, and keeping the best policy."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from ferry.base.console import progress_bar
from ferry.base.randomness import seed_stream
from ferry.domains.domain import Domain
from ferry.domains.rollout import Scores, score
from ferry.learners.exploration import greedy
from ferry.models.critic import Critic
from ferry.models.policy import Policy

EVALUATIONS = 20
STEPS_PER_EVALUATION = 5_000
FINALISTS = 4
FINAL_STEPS = 20_000
FEWEST_EPISODES = 3


class Checkpoint(NamedTuple):
    steps: int
    policy: Policy
    critic: Critic | None


@dataclass(frozen=True)
class CurvePoint:
    steps: int
    mean_return: float
    success_rate: float | None


def train(learning: Iterator[Checkpoint], steps: int, domain: Domain, seed: int) -> tuple[Checkpoint, list[CurvePoint]]:
    """Run a learner to its end, scoring it in `domain` (not the one it learns in). Return the best and the curve."""

    def evaluate(checkpoint: Checkpoint, allowance: int, purpose: str) -> Scores:
        # Short runs get short evaluations, or they would do little else.
        episodes = max(min(allowance, steps // 10) // domain.episode_steps, FEWEST_EPISODES)
        return score(domain, greedy(checkpoint.policy), islice(seed_stream(seed, purpose), episodes))

    evaluations = min(EVALUATIONS, max(steps // STEPS_PER_EVALUATION, 2))
    curve: list[CurvePoint] = []
    finalists: list[tuple[float, Checkpoint]] = []
    with progress_bar("train-source", steps, "step") as bar:
        for checkpoint in learning:
            bar.update(min(checkpoint.steps, steps) - bar.n)
            if checkpoint.steps * evaluations < (len(curve) + 1) * steps:
                continue
            scores = evaluate(checkpoint, STEPS_PER_EVALUATION, f"curve {len(curve)}")
            curve.append(CurvePoint(checkpoint.steps, scores.mean_return, scores.success_rate))
            bar.set_postfix_str(str(scores), refresh=False)
            finalists.append((scores.mean_return, copy.deepcopy(checkpoint)))
            finalists = sorted(finalists, key=lambda entry: entry[0])[-FINALISTS:]
    # A few episodes flatter some checkpoints, so the leaders meet again on more, and on the same starts.
    _, best = max(finalists, key=lambda entry: evaluate(entry[1], FINAL_STEPS, "finalists").mean_return)
    return best, curve
