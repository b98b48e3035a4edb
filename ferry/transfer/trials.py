"""Running candidate policies in the target, and judging them by translated reward."""

from dataclasses import dataclass, field

import numpy as np

from ferry.data.replay import Rows
from ferry.data.transitions import Transitions, concatenate
from ferry.domains.target_view import TargetView
from ferry.learners.exploration import noisy
from ferry.models.policy import Policy
from ferry.transfer.source_models import SourceModels

FEWEST_TRIALS = 4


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
    translated_return: float


class Trials:
    """Spends the view's budget on episodes, and keeps all that they show."""

    def __init__(
        self, view: TargetView, first: Transitions, models: SourceModels, generator: np.random.Generator
    ) -> None:
        self._view, self._models, self._generator = view, models, generator
        self._first = models.with_translated_rewards(first)
        self._longest = min(view.episode_steps, max(view.remaining // FEWEST_TRIALS - 1, 1))
        self.episodes: list[Transitions] = []
        self.log: list[Trial] = []
        self.extrapolated = False
        """Whether the budget was too small for whole episodes, so that some return was scaled up from a part."""

    @property
    def episode_cost(self) -> int:
        """The most that the next episode can take from the budget."""
        return self._longest + 1

    def rows(self, since: int | None = None) -> Rows:
        """Return all target rows, with translated rewards; or those from episode number `since` on."""
        pieces = [self._first, *self.episodes] if since is None else self.episodes[since:]
        return Rows.of(concatenate(pieces), self._models.rows.rewards.device)

    def run(self, candidate: Candidate, steps: float, noise: float = 0.0) -> None:
        """Run episodes for about `steps` steps, and at least one, as far as the budget allows."""
        view, behaviour = self._view, noisy(candidate.policy, np.array([noise]), self._generator)
        goal = view.spent + steps
        while view.remaining >= self.episode_cost:
            data, whole = view.episode(behaviour, self._longest)
            self.episodes.append(self._models.with_translated_rewards(data))
            total = float(np.sum(self.episodes[-1].rewards, dtype=float))
            if not whole:
                total *= view.episode_steps / len(data)
                self.extrapolated = True
            (candidate.noisy_returns if noise else candidate.clean_returns).append(total)
            self.log.append(Trial(candidate.name, view.spent, noise > 0, total))
            if view.spent + len(data) / 2 >= goal:
                return
