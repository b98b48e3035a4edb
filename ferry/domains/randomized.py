"""A source whose physics is drawn anew for each episode."""

from typing import NamedTuple

import mujoco
import numpy as np

from ferry.base.randomness import stream
from ferry.domains.domain import Domain, Recipe
from ferry.domains.loading import mujoco_model

LARGEST_FACTORS = {
    ("body_mass", "body_inertia"): 2.0,
    ("dof_armature",): 3.0,
    ("dof_damping",): 2.0,
    ("geom_friction",): 1.5,
}
"""Each group of fields is multiplied or divided by up to its factor: mostly as a whole, and a little by part."""
PHYSICS_SIZE = len(LARGEST_FACTORS)


class Physics(NamedTuple):
    """A range of physics: a `share` of the usual one, about `centre`, which is a power of each group's factor."""

    centre: np.ndarray = np.zeros(PHYSICS_SIZE)
    share: float = 1.0


class RandomisedDomain(Domain):
    def __init__(self, recipe: Recipe, copies: int) -> None:
        super().__init__(recipe, copies)
        self.physics, model = Physics(), self._model(0)
        self._plain = {field: getattr(model, field).copy() for fields in LARGEST_FACTORS for field in fields}
        self._scratch = mujoco.MjData(model)

    def _model(self, index: int) -> mujoco.MjModel:
        model = mujoco_model(self.instances[index].env)
        assert model
        return model

    def reset(self, index: int, seed: int) -> np.ndarray:
        model, generator = self._model(index), stream(seed, "physics")
        for (fields, largest), centre in zip(LARGEST_FACTORS.items(), self.physics.centre, strict=True):
            powers = 0.75 * generator.uniform(-1, 1) + 0.25 * generator.uniform(-1, 1, len(self._plain[fields[0]]))
            for field in fields:
                getattr(model, field)[:] = (self._plain[field].T * largest ** (centre + self.physics.share * powers)).T
        mujoco.mj_setConst(model, self._scratch)
        return super().reset(index, seed)
