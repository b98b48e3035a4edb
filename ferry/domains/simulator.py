"""The source, as transfer may use it: a simulator whose steps are free."""

from collections.abc import Iterator
from itertools import islice
from typing import Self

from ferry.data.transitions import Transitions
from ferry.domains.domain import Domain, Recipe
from ferry.domains.loading import mujoco_data
from ferry.domains.rollout import Behaviour, record, rollout
from ferry.domains.studio import COPIES, FULL_LIGHT, ModelStudio, SketchStudio, Studio

__all__ = ["COPIES", "FULL_LIGHT", "Simulator", "Studio"]


class Simulator:
    def __init__(self, recipe: Recipe, starts: Iterator[int]) -> None:
        self._domain, self._starts = Domain(recipe), starts
        self._recipe = recipe
        self.spaces, self.skeleton = self._domain.spaces, self._domain.skeleton

    def episode(self, behaviour: Behaviour, limit: int | None = None) -> Transitions:
        """Run one episode from a new start, cut at `limit` steps."""
        return record(islice(rollout(self._domain, behaviour, [next(self._starts)]), limit))

    def studio(self, camera: str | None, starts: Iterator[int]) -> Studio:
        """Return a way to draw the source: from its MuJoCo model's `camera`, or else through its own `render`."""
        env = self._domain.instances[0].env
        return (
            ModelStudio(self._recipe, starts, env, camera) if mujoco_data(env) else SketchStudio(self._recipe, starts)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._domain.__exit__()
