"""How many gradient steps to take, and whom to tell."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    share: float
    advance: Callable[[int], object] = lambda steps: None
    """Called with the number of gradient steps just taken."""

    def of(self, steps: int) -> int:
        return max(round(self.share * steps), 1)
