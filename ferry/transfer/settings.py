"""The `[translate]` table."""

from pydantic import Field

from ferry.base.settings import Settings


class TranslateSettings(Settings):
    rounds: int | None = Field(default=None, ge=1, le=1000)
    """Rounds of learning and then acting in the target. By default, they follow the budget."""
    noise: float = Field(default=0.15, gt=0, le=1)
    """Exploration noise in the rounds, as a share of half the action range."""
    effort: float = Field(default=1.0, gt=0, le=100)
    """Multiplies the number of gradient steps."""
