"""Rounds of learning and acting: first match the effects of actions, then refine for value."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from ferry.data.replay import Rows
from ferry.data.spaces import Spaces
from ferry.models.critic import Critic
from ferry.models.policy import Policy
from ferry.transfer import matching, refinement
from ferry.transfer.direct import translated_policy
from ferry.transfer.effort import Effort
from ferry.transfer.imagination import imagined_return
from ferry.transfer.selection import standing
from ferry.transfer.source_models import SourceModels
from ferry.transfer.trials import Candidate, Trials

MATCHING_ROUNDS = 2
FINAL_PACE = 0.3


class Rounds:
    """Proposes one candidate a round, from all the data that `trials` holds by then."""

    def __init__(self, source: Policy, critic: Critic, models: SourceModels, target: Spaces, effort: Effort) -> None:
        self._source, self._critic, self._models, self._target, self._effort = source, critic, models, target, effort
        self._unchanged = self.translators = matching.direct_translators(source.spaces, target, models)
        self._dynamics = models.dynamics
        self.direct = Candidate("direct", translated_policy(source, self._unchanged.to_target, target))

    def candidates(self, trials: Trials, probe: Rows, count: int) -> Iterator[Candidate]:
        """Yield `count` candidates. Each must be run in the target before the next is asked for."""
        inverses = {self.direct: self._unchanged.to_source}
        self.translators = matching.first_guess(self._unchanged, probe, self._models)
        for number in range(min(count, MATCHING_ROUNDS)):
            more = matching.explained_rows(self.translators.to_source, trials.rows(), self._models) if number else []
            self.translators = matching.match_effects(
                self.translators, Rows.join([probe, *more]), self._models, self._effort
            )
            policy = translated_policy(self._source, self.translators.to_target, self._target)
            candidate = Candidate(f"matched {number + 1}", policy)
            inverses[candidate] = self.translators.to_source
            yield candidate
        start = max(inverses, key=standing)
        refiner = refinement.Refinement(start.policy, inverses[start], self._critic, self._models, self._effort)
        self._dynamics = refiner.dynamics
        for number, pace in enumerate(np.linspace(1, FINAL_PACE, max(count - MATCHING_ROUNDS, 0))):
            yield Candidate(f"refined {number + 1}", refiner.improve(trials.rows(), float(pace)))

    def imagined_return(self, candidate: Candidate, starts: Tensor, episode_steps: int) -> float:
        """Return the candidate's mean return from `starts` in the latest model of the target."""
        return imagined_return(candidate.policy.chain, self._dynamics, self._models.reward, starts, episode_steps)


def planned_updates(effort: Effort, count: int) -> int:
    matched = min(count, MATCHING_ROUNDS)
    return matched * matching.planned_updates(effort) + refinement.planned_updates(effort, count - matched)
