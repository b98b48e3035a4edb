"""A robot as a drawing shows it: joints, how they hang together, and which motor drives which."""

from dataclasses import dataclass

import numpy as np

WORLD = -1


@dataclass(frozen=True)
class Joint:
    """Vectors are (3,), in metres and world axes, with the robot at rest."""

    name: str
    kind: str
    """One of "hinge", "slide", "ball" and "free"."""
    parent: int
    """The joint that carries this one, or WORLD. It always comes earlier in the skeleton."""
    axis: np.ndarray
    anchor: np.ndarray
    tip: np.ndarray
    """The farthest marked point of the link that this joint moves."""
    rest: float
    """The joint's position at rest."""


@dataclass(frozen=True)
class Skeleton:
    joints: tuple[Joint, ...]
    motors: dict[str, int]
    """The joint that each motor drives, by the motor's name."""

    def children(self, parent: int) -> list[int]:
        return [index for index, joint in enumerate(self.joints) if joint.parent == parent]

    def lineage(self, joint: int) -> list[int]:
        """Return the joints from the world out to `joint`, which is the last."""
        return [] if joint == WORLD else [*self.lineage(self.joints[joint].parent), joint]
