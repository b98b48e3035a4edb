"""All that transfer may know of the target."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ferry.base.errors import FerryError
from ferry.data.history import Moment
from ferry.data.transitions import Transitions
from ferry.domains.domain import Domain, Recipe
from ferry.domains.rollout import Behaviour, record, rollout, spooled

__all__ = ["Behaviour", "Episode", "TargetView"]


class Episode(NamedTuple):
    transitions: Transitions
    whole: bool
    """False if it was cut before the target ended it."""


class TargetView:
    """The target's observations, actions, episode ends and skeleton, within a budget.

    It pays no reward, takes no seed, and charges one step for each `step` and each `reset`.
    """

    def __init__(self, recipe: Recipe, budget: int, spent: int, starts: Iterator[int], expected_steps: int) -> None:
        self.__domain = Domain(recipe, blind=True)
        self.__starts = starts
        self.__spent = spent
        self.__budget = budget
        self.episodes: list[Transitions] = []
        """All that it has run."""
        self.spaces = self.__domain.spaces
        self.skeleton = self.__domain.skeleton
        self.episode_steps = self.__domain.declared_episode_steps or expected_steps
        """The time limit: as declared or expected at first, and then the longest episode that ran into it."""
        self.__timed_out_after: list[int] = []

    @property
    def spent(self) -> int:
        return self.__spent

    @property
    def remaining(self) -> int:
        return self.__budget - self.__spent

    def episode(self, behaviour: Behaviour, limit: int | None = None) -> Episode:
        """Run one episode, cut at `limit` steps or where the budget ends."""
        if self.remaining < 2:
            raise FerryError(f"The budget is spent, after {self.__spent:,} target steps. Raise target.steps.")
        allowed = min(limit or self.remaining, self.remaining - 1)
        steps = list(spooled(islice(rollout(self.__domain, behaviour, [next(self.__starts)]), allowed)))
        self.__spent += 1 + len(steps)
        last = steps[-1].transitions
        if last.truncated[0]:
            self.__timed_out_after.append(len(steps))
            self.episode_steps = max(self.__timed_out_after)
        self.episodes.append(record(steps))
        return Episode(self.episodes[-1], whole=bool(last.ended[0]))

    def run(self, act: Callable[..., ArrayLike], limit: int | None = None) -> Transitions:
        """As `episode`, for a function from one flat observation to an action in the target's own units.

        Where the target has a camera, the function is given the frame as a second argument.
        """

        def behave(moment: Moment) -> np.ndarray:
            frames = [] if moment.frames is None else [moment.frames[0].load()]
            return self.spaces.from_user(act(moment.observations[0].copy(), *frames))[None]

        return self.episode(behave, limit).transitions

    def charge(self, steps: int) -> None:
        """Count steps that were taken in the target some other way."""
        self.__spent += max(steps, 0)

    @contextmanager
    def keeping(self, steps: int) -> Iterator[None]:
        """Hold `steps` of the budget back for the length of the block."""
        kept = max(steps, 0)
        self.__budget -= kept
        try:
            yield
        finally:
            self.__budget += kept

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.__domain.__exit__()
