"""The source, as transfer may use it: a simulator whose steps are free."""

from collections.abc import Iterator
from itertools import islice
from typing import Self

from ferry.data.transitions import Transitions
from ferry.domains.domain import Domain, Recipe
from ferry.domains.rollout import Behaviour, record, rollout


class Simulator:
    def __init__(self, recipe: Recipe, starts: Iterator[int]) -> None:
        self._domain, self._starts = Domain(recipe), starts
        self.spaces, self.skeleton = self._domain.spaces, self._domain.skeleton

    def episode(self, behaviour: Behaviour, limit: int | None = None) -> Transitions:
        """Run one episode from a new start, cut at `limit` steps."""
        return record(islice(rollout(self._domain, behaviour, [next(self._starts)]), limit))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._domain.__exit__()
