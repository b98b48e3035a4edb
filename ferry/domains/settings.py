"""How a task file describes an environment and its shift."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat

from ferry.base.settings import Settings

WHOLE_MODEL = "*"
LONGEST_EPISODE = 1_000_000

_by_part = BeforeValidator(lambda given: given if isinstance(given, dict) else {WHOLE_MODEL: given})
_as_list = BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given])


class Shift(Settings):
    """The `[target.shift]` table. A physics shift takes one number for the whole model, or a table by part."""

    mass_scale: Annotated[dict[str, PositiveFloat], _by_part] = Field(default_factory=dict)
    friction_scale: Annotated[dict[str, NonNegativeFloat], _by_part] = Field(default_factory=dict)
    armature: Annotated[dict[str, NonNegativeFloat], _by_part] = Field(default_factory=dict)
    damping_scale: Annotated[dict[str, NonNegativeFloat], _by_part] = Field(default_factory=dict)
    gear_scale: Annotated[dict[str, NonNegativeFloat], _by_part] = Field(default_factory=dict)
    joint_range_scale: Annotated[dict[str, PositiveFloat], _by_part] = Field(default_factory=dict)
    gravity: Annotated[list[float], _as_list] = Field(default_factory=list)

    action_rewiring: list[int] = Field(default_factory=list)
    action_rotation: float = 0
    action_scale: Annotated[list[float], _as_list] = Field(default_factory=list)
    action_bias: Annotated[list[float], _as_list] = Field(default_factory=list)
    action_delay: int = Field(default=0, ge=0, le=1000)


class EnvironmentSettings(Settings):
    env: str
    env_kwargs: dict[str, Any] = Field(default_factory=dict)
    episode_steps: int | None = Field(default=None, ge=1, le=LONGEST_EPISODE)

    @property
    def is_factory(self) -> bool:
        """Whether `env` is "module:function". Gymnasium's own "module:Name-v0" is an id."""
        return re.fullmatch(r"[\w.]+:[\w.]+", self.env) is not None
