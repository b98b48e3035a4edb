"""The `[source.settings]` table."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from ferry.base.settings import Settings


class LearnerSettings(Settings):
    discount: float = Field(default=0.99, gt=0, lt=1)
    return_steps: int = Field(default=3, ge=1, le=100)
    width: int = Field(default=128, ge=1, le=4096)
    batch_size: int = Field(default=128, ge=1, le=65_536)
    learning_rate: PositiveFloat = 1e-3
    target_rate: float = Field(default=0.02, gt=0, le=1)
    saturation_penalty: NonNegativeFloat = 0.01
    steps_per_update: PositiveInt = 4
    environments: int = Field(default=16, ge=1, le=1024)
