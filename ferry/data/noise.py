"""Exploration noise that is bounded and smooth in time."""

import math
from typing import Any, NamedTuple

BOUND = 2.0
"""In deviations."""


class Noise(NamedTuple):
    deviation: float
    """As a share of half the action range."""
    smoothing: float
    """Steps until it has mostly forgotten its value."""

    @property
    def bound(self) -> float:
        return BOUND * self.deviation

    def advance(self, last: Any, draws: Any) -> Any:
        """Return the noise that follows `last`, from uniform `draws` in [0, 1]; both are arrays, or both tensors."""
        kept = math.exp(-1 / self.smoothing) if self.smoothing else 0.0
        fresh = self.deviation * math.sqrt(3 * (1 - kept**2)) * (2 * draws - 1)
        return (kept * last + fresh).clip(-self.bound, self.bound)
