"""The `[source.settings]` table."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from ferry.base.settings import Settings

RETURN_SECONDS = 0.04
VALUE_SCALE_SHARE = 0.2


class LearnerSettings(Settings):
    discount: float = Field(default=0.99, gt=0, lt=1)
    return_steps: int | None = Field(default=None, ge=1, le=100)
    value_scale: PositiveFloat | None = None
    width: int = Field(default=128, ge=1, le=4096)
    batch_size: int = Field(default=128, ge=1, le=65_536)
    learning_rate: PositiveFloat = 1e-3
    target_rate: float = Field(default=0.02, gt=0, le=1)
    saturation_penalty: NonNegativeFloat = 0.01
    steps_per_update: PositiveInt = 4
    environments: int = Field(default=16, ge=1, le=1024)

    def return_steps_for(self, control_period: float | None) -> int:
        """Return `return_steps`, or else as many steps as it takes for an action's effect to show."""
        if self.return_steps:
            return self.return_steps
        return min(max(int(RETURN_SECONDS / control_period + 1e-6), 1), 5) if control_period else 3

    def chosen_value_scale(self) -> float:
        """Return `value_scale`, or else a share of the number of steps that the discount looks ahead."""
        return self.value_scale or VALUE_SCALE_SHARE / (1 - self.discount)
