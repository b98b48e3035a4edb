"""The `[source.settings]` table. A learner takes some of these keys, and may have other defaults for them."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from ferry.base.settings import Settings, any_case

RETURN_SECONDS = 0.04
VALUE_SCALE_SHARE = 0.2


class LearnerSettings(Settings):
    discount: float = Field(default=0.99, gt=0, lt=1)
    environments: int = Field(default=16, ge=1, le=1024)
    width: int = Field(default=128, ge=1, le=4096)
    batch_size: int = Field(default=128, ge=1, le=65_536)
    learning_rate: PositiveFloat = 1e-3
    saturation_penalty: NonNegativeFloat = 0.01

    return_steps: int | None = Field(default=None, ge=1, le=100)
    value_scale: PositiveFloat | None = None
    target_rate: float = Field(default=0.02, gt=0, le=1)
    steps_per_update: PositiveInt = 4
    replay_size: int = Field(default=1_000_000, ge=100, le=100_000_000)
    noise: Annotated[Literal["gaussian", "ornstein-uhlenbeck", "auto"], any_case] = "gaussian"
    noise_scale: float = Field(default=0.4, gt=0, le=10)
    hindsight: Annotated[Literal["future", "final", "episode", "none"], any_case] | None = None
    hindsight_share: float = Field(default=0.8, gt=0, le=1)

    rollout_steps: int = Field(default=128, ge=1, le=100_000)
    gae_lambda: float = Field(default=0.95, ge=0, le=1)
    entropy_bonus: NonNegativeFloat = 0.0
    epochs: int = Field(default=10, ge=1, le=1000)
    clip: float = Field(default=0.2, gt=0, le=1)
    largest_kl: PositiveFloat = 0.02

    iterations: int = Field(default=60, ge=1, le=10_000)
    variant: Annotated[Literal["plain", "boosted", "double"], any_case] = "plain"
    trees: int = Field(default=20, ge=1, le=1000)
    leaf_size: PositiveInt = 2
    basis: Annotated[Literal["gaussian", "polynomial"], any_case] = "gaussian"
    basis_size: int = Field(default=50, ge=1, le=2000)

    caution: float = Field(default=1.0, ge=0.001, le=1000)
    online_steps: int = Field(default=0, ge=0, le=100_000_000)
    members: int = Field(default=4, ge=2, le=50)

    planner: Annotated[Literal["mppi", "cem", "shooting"], any_case] = "mppi"
    horizon: int = Field(default=12, ge=1, le=200)
    candidates: int = Field(default=128, ge=6, le=10_000)
    guided: bool = True
    reward: str | None = None

    def return_steps_for(self, control_period: float | None) -> int:
        """Return `return_steps`, or else as many steps as it takes for an action's effect to show."""
        if self.return_steps:
            return self.return_steps
        return min(max(int(RETURN_SECONDS / control_period + 1e-6), 1), 5) if control_period else 3

    def chosen_value_scale(self) -> float:
        """Return `value_scale`, or else a share of the number of steps that the discount looks ahead."""
        return self.value_scale or VALUE_SCALE_SHARE / (1 - self.discount)
