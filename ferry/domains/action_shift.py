"""Shifts between the command and the motors."""

from collections import deque

import numpy as np

from ferry.base.errors import FerryError
from ferry.data.spaces import Spaces
from ferry.domains.settings import Shift, for_each, permutation


class ActionShift:
    """Rewires, rotates, scales, biases and delays a command, in that order, on the scale where its bounds are ±1."""

    def __init__(self, shift: Shift, spaces: Spaces) -> None:
        size = spaces.action_size
        self._spaces, self._delay = spaces, shift.action_delay
        scale = for_each("action", "action_scale", shift.action_scale, spaces.action_names, 1)
        wiring = np.eye(size)[permutation("action_rewiring", shift.action_rewiring, size, "the command for each motor")]
        self._matrix = scale[:, None] * _rotation(shift.action_rotation, size) @ wiring
        self._bias = for_each("action", "action_bias", shift.action_bias, spaces.action_names, 0)
        self.reset()

    @classmethod
    def of(cls, shift: Shift, spaces: Spaces) -> ActionShift | None:
        """Return None if `shift` leaves commands alone."""
        return cls(shift, spaces) if shift.changes("action_") else None

    def reset(self) -> None:
        """Drop delayed commands. Until the first new one arrives, the motors get the middle of their range."""
        self._waiting = deque(np.zeros((self._delay, self._spaces.action_size)))

    def __call__(self, action: np.ndarray) -> np.ndarray:
        """Return what the motors get at the step when `action` is sent; both (action_size,), in the same units."""
        self._waiting.append(self._matrix @ self._spaces.normalise(action) + self._bias)
        return self._spaces.denormalise(self._waiting.popleft())


def _rotation(degrees: float, size: int) -> np.ndarray:
    """Rotate each consecutive pair of commands anticlockwise; an odd last one stays."""
    if degrees and size < 2:
        raise FerryError("action_rotation needs two actions, and there is one. Use action_scale = -1 to reverse it.")
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    matrix = np.eye(size)
    for first in range(0, size - 1, 2):
        matrix[first : first + 2, first : first + 2] = [[cos, -sin], [sin, cos]]
    return matrix
