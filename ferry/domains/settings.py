"""How a task file describes an environment and its shift."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat

from ferry.base.errors import FerryError
from ferry.base.names import matching_columns
from ferry.base.settings import ByColumn, Settings, as_list, names_function
from ferry.data.spaces import MOST_COLUMNS
from ferry.domains.rendering.look import Look

WHOLE_MODEL = "*"
LONGEST_EPISODE = 1_000_000
MOST_LIMBS = 100

_by_part = BeforeValidator(lambda given: given if isinstance(given, dict) else {WHOLE_MODEL: given})


class Limb(Settings):
    """A copy of the body `like`, with all that hangs from it and its motors."""

    like: str
    parent: str | None = None
    """By default, the original's."""
    offset: tuple[float, float, float] | None = None
    """Metres from the parent; by default, the original's."""
    turn: float = 0
    """Degrees anticlockwise about the parent's z axis."""


class Shift(Settings):
    """The `[target.shift]` table. A physics shift takes one number for the whole model, or a table by part."""

    extra_limbs: list[Limb] = Field(default_factory=list, max_length=MOST_LIMBS)

    mass_scale: Annotated[dict[str, PositiveFloat], _by_part] = Field(default_factory=dict)
    friction_scale: Annotated[dict[str, NonNegativeFloat], _by_part] = Field(default_factory=dict)
    armature: Annotated[dict[str, NonNegativeFloat], _by_part] = Field(default_factory=dict)
    damping_scale: Annotated[dict[str, NonNegativeFloat], _by_part] = Field(default_factory=dict)
    gear_scale: Annotated[dict[str, NonNegativeFloat], _by_part] = Field(default_factory=dict)
    joint_range_scale: Annotated[dict[str, PositiveFloat], _by_part] = Field(default_factory=dict)
    gravity: Annotated[list[float], as_list] = Field(default_factory=list)

    action_rewiring: list[int] = Field(default_factory=list)
    action_rotation: float = 0
    action_scale: ByColumn[float] = Field(default_factory=list)
    action_bias: ByColumn[float] = Field(default_factory=list)
    action_delay: int = Field(default=0, ge=0, le=1000)

    reading_drop: Annotated[list[str], as_list] = Field(default_factory=list)
    reading_noise: ByColumn[NonNegativeFloat] = Field(default_factory=list)
    reading_scale: ByColumn[float] = Field(default_factory=list)
    reading_offset: ByColumn[float] = Field(default_factory=list)
    reading_order: list[int] = Field(default_factory=list)
    reading_mixtures: int = Field(default=0, ge=0, le=MOST_COLUMNS)

    camera: Annotated[list[Look], as_list] = Field(default_factory=list)
    """A domain takes the first."""

    def for_seed(self, seed: int) -> Shift:
        """Return the shift with the one look that a run's seed takes."""
        return self.model_copy(update={"camera": self.camera and [self.camera[seed % len(self.camera)]]})

    def changes(self, prefix: str) -> bool:
        """Whether any key that starts with `prefix` is set."""
        return any(value for name, value in self if name.startswith(prefix))


def for_each(
    column: str, key: str, values: list[float] | dict[str, float], names: Sequence[str], default: float
) -> np.ndarray:
    """Return (len(names),) from a `ByColumn` setting."""
    result = np.full(len(names), float(default))
    if isinstance(values, dict):
        for pattern, value in values.items():
            result[matching_columns([pattern], names, column)] = value
    elif len(values) not in (0, 1, size := len(names)):
        raise FerryError(f"{key} has {len(values)} numbers, and there are {size} {column}s. Give 1 or {size}.")
    elif values:
        result[:] = values
    return result


def permutation(key: str, order: list[int], size: int, meaning: str) -> list[int]:
    if order and sorted(order) != list(range(size)):
        raise FerryError(f"{key} is {order}. List each of 0 to {size - 1} once: {meaning}.")
    return order or list(range(size))


class EnvironmentSettings(Settings):
    env: str
    env_kwargs: dict[str, Any] = Field(default_factory=dict)
    episode_steps: int | None = Field(default=None, ge=1, le=LONGEST_EPISODE)

    @property
    def is_factory(self) -> bool:
        return names_function(self.env)
