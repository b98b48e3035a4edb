"""The source, as transfer may use it: a simulator whose steps are free."""

from collections.abc import Iterator
from itertools import islice
from typing import Self

from ferry.base.errors import FerryError
from ferry.data.transitions import Transitions, concatenate
from ferry.domains.domain import Domain, Recipe
from ferry.domains.loading import mujoco_data
from ferry.domains.randomized import PHYSICS_SIZE, Physics, RandomisedDomain
from ferry.domains.rollout import Behaviour, record, rollout, uniform
from ferry.domains.studio import COPIES, FULL_LIGHT, ModelStudio, SketchStudio, Studio

__all__ = ["COPIES", "FULL_LIGHT", "PHYSICS_SIZE", "ModelStudio", "Physics", "Simulator", "Studio", "uniform"]


class Simulator:
    def __init__(self, recipe: Recipe, starts: Iterator[int]) -> None:
        self._domain, self._starts = Domain(recipe), starts
        self._recipe = recipe
        self.spaces, self.skeleton = self._domain.spaces, self._domain.skeleton
        self.is_learned = recipe.stand_in is not None
        """Whether it is a model of logs, which holds only near them."""

    def episode(self, behaviour: Behaviour, limit: int | None = None) -> Transitions:
        """Run one episode from a new start, cut at `limit` steps."""
        return record(islice(rollout(self._domain, behaviour, [next(self._starts)]), limit))

    def episodes(self, behaviour: Behaviour, steps: int, limit: int) -> Transitions:
        """Run episodes of at most `limit` steps, until they add up to `steps`."""
        episodes = []
        while steps > 0:
            episodes.append(self.episode(behaviour, limit))
            steps -= len(episodes[-1])
        return concatenate(episodes)

    def varied(self, behaviour: Behaviour, steps: int, limit: int) -> Transitions:
        """Run COPIES at a time, in episodes of at most `limit` steps, each with its own physics where that can be."""
        kind = RandomisedDomain if self.skeleton else Domain
        with kind(self._recipe, COPIES) as domain:
            for instance in domain.instances:
                instance.episode_steps = min(limit, domain.episode_steps)
            return record(rollout(domain, behaviour, self._starts), steps)

    def studio(self, camera: str | None, starts: Iterator[int]) -> Studio:
        """Return a way to draw the source: from its MuJoCo model's `camera`, or else through its own `render`."""
        if self.is_learned:
            raise FerryError("It is known only by its logs.")
        env = self._domain.instances[0].env
        return (
            ModelStudio(self._recipe, starts, env, camera) if mujoco_data(env) else SketchStudio(self._recipe, starts)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._domain.__exit__()
