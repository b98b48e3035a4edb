"""All that transfer may know of the target."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, Self

from ferry.base.errors import FerryError
from ferry.data.transitions import Transitions
from ferry.domains.domain import Domain, Recipe
from ferry.domains.rollout import Behaviour, record, rollout


class Episode(NamedTuple):
    transitions: Transitions
    whole: bool
    """False if it was cut before the target ended it."""


class TargetView:
    """The target's observations, actions and episode ends, within a budget.

    It pays no reward, takes no seed, and charges one step for each `step` and each `reset`.
    """

    def __init__(self, recipe: Recipe, budget: int, spent: int, starts: Iterator[int], expected_steps: int) -> None:
        self.__domain = Domain(recipe, blind=True)
        self.__starts = starts
        self.__spent = spent
        self.budget = budget
        self.spaces = self.__domain.spaces
        self.episode_steps = self.__domain.declared_episode_steps or expected_steps
        """The time limit: as declared or expected at first, and then the longest episode that ran into it."""
        self.__timed_out_after: list[int] = []

    @property
    def spent(self) -> int:
        return self.__spent

    @property
    def remaining(self) -> int:
        return self.budget - self.__spent

    def episode(self, behaviour: Behaviour, limit: int | None = None) -> Episode:
        """Run one episode, cut at `limit` steps or where the budget ends."""
        if self.remaining < 2:
            raise FerryError(f"The budget of {self.budget:,} target steps is spent. Raise target.steps.")
        allowed = min(limit or self.remaining, self.remaining - 1)
        steps = list(islice(rollout(self.__domain, behaviour, [next(self.__starts)]), allowed))
        self.__spent += 1 + len(steps)
        last = steps[-1].transitions
        if last.truncated[0]:
            self.__timed_out_after.append(len(steps))
            self.episode_steps = max(self.__timed_out_after)
        return Episode(record(steps), whole=bool(last.ended[0]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.__domain.__exit__()
