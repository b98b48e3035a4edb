"""The `[translate]` table."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ferry.base.settings import Pairs, Settings, any_case, names_function

OWN_METHOD = "ferry"
Part = Literal["state-cycle", "matching", "refinement", "imagination", "selection", "renders"]


class Corrections(Settings):
    """Target names to source names. "-name" reverses the sign, and "" says that there is no counterpart."""

    joints: Pairs
    readings: Pairs
    actions: Pairs


class TranslateSettings(Settings):
    method: Annotated[str, BeforeValidator(lambda name: name if names_function(str(name)) else str(name).lower())] = (
        OWN_METHOD
    )
    rounds: int | None = Field(default=None, ge=1, le=1000)
    """Rounds of learning and then acting in the target. By default, they follow the budget."""
    noise: float = Field(default=0.15, gt=0, le=1)
    """Exploration noise in the target, as a share of half the action range."""
    noise_smoothing: float | None = Field(default=None, ge=0, le=1000)
    """Steps. By default, noise is smooth wherever a machine may be at stake."""
    action_rate: float = Field(default=1.5, gt=0)
    """How many times faster than the source policy's a refined policy's actions may change."""
    effort: float = Field(default=1.0, gt=0, le=100)
    """Multiplies the number of gradient steps."""
    without: list[Part] = Field(default_factory=list)
    """Parts of ferry's method to leave out, to measure what they add."""
    encoder: Annotated[Literal["small", "resnet18"], any_case] = "small"
    pretrained: bool | str = False
    """For resnet18: true to fetch its usual weights, or the path of a safetensors file."""
    camera: str | None = None
    """The source model's camera that is most like the target's."""
    correspondence: Corrections = Corrections.parse({}, "")

    @model_validator(mode="after")
    def _has_weights_to_load(self) -> Self:
        if self.pretrained and self.encoder != "resnet18":
            raise ValueError('pretrained weights are for encoder = "resnet18". Set that too.')
        return self
