"""How many gradient steps to take, and whom to tell."""

from collections.abc import Callable
from dataclasses import dataclass

from ferry.learners.actor_critic import BURST_UPDATES

IMAGE_STEP = 25
"""About how many other gradient steps one on a batch of images lasts."""


@dataclass(frozen=True)
class Effort:
    share: float
    advance: Callable[[int], object] = lambda steps: None
    """Called with the number of gradient steps just taken."""

    def of(self, steps: int) -> int:
        return max(round(self.share * steps), 1)

    def advance_bursts(self, bursts: int) -> None:
        self.advance(BURST_UPDATES * bursts)

    def advance_images(self, steps: int) -> None:
        self.advance(IMAGE_STEP * steps)
