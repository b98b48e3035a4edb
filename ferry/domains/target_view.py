"""All that transfer may know of the target."""

from collections.abc import Iterator
from typing import Self

from ferry.base.errors import FerryError
from ferry.data.transitions import Transitions
from ferry.domains.domain import Domain, Recipe
from ferry.domains.rollout import Behaviour, record, rollout


class TargetView:
    """The target's observations, actions and episode ends, within a budget.

    It pays no reward, takes no seed, and charges one step for each `step` and each `reset`.
    """

    def __init__(self, recipe: Recipe, budget: int, spent: int, starts: Iterator[int]) -> None:
        self.__domain = Domain(recipe, blind=True)
        self.__starts = starts
        self.__spent = spent
        self.budget = budget
        self.spaces = self.__domain.spaces
        self.episode_steps = self.__domain.episode_steps

    @property
    def spent(self) -> int:
        return self.__spent

    @property
    def remaining(self) -> int:
        return self.budget - self.__spent

    def episode(self, behaviour: Behaviour, limit: int | None = None) -> Transitions:
        """Run one episode, cut at `limit` steps or where the budget ends."""
        if self.remaining < 2:
            raise FerryError(f"The budget of {self.budget:,} target steps is spent. Raise target.steps.")
        steps = min(limit or self.remaining, self.remaining - 1)
        data = record(rollout(self.__domain, behaviour, [next(self.__starts)]), steps)
        self.__spent += 1 + len(data)
        return data

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.__domain.__exit__()
