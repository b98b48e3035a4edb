"""Windows of the latest readings and actions: [o(t), a(t-1), o(t-1), a(t-2), ...], with actions in [-1, 1].

Before an episode's start, the readings are its first and the actions are zero.
"""

from typing import NamedTuple

import numpy as np

from ferry.data.transitions import Transitions


class Moment(NamedTuple):
    """What the running copies of an environment show, with a row for each."""

    observations: np.ndarray
    copies: np.ndarray
    starting: np.ndarray
    """Whether this is an episode's first observation."""
    last_actions: np.ndarray
    """In [-1, 1]. Meaningless where `starting`."""
    frames: np.ndarray | None = None
    """Handles, where the observation has an image."""


class History:
    """Keeps a window of `steps` earlier steps for each copy."""

    def __init__(self, steps: int) -> None:
        self._steps = steps
        self._windows: dict[int, np.ndarray] = {}

    def advance(self, moment: Moment) -> np.ndarray:
        """Return the windows that end at `moment`. Call it once for each step."""
        if not self._steps:
            return moment.observations
        windows = _opening(moment.observations, moment.last_actions, self._steps)
        for row, copy in enumerate(moment.copies):
            if not moment.starting[row]:
                windows[row] = _push(self._windows[copy], moment.last_actions[row], moment.observations[row])
            self._windows[copy] = windows[row]
        return windows


def windows_of(data: Transitions, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the windows that end at each row's observation, and at its next one."""
    actions = data.spaces.normalise(data.actions)
    windows, follows = _opening(data.observations, actions, steps), np.flatnonzero(~data.ended[:-1]) + 1
    for _ in range(steps):
        windows[follows] = _push(windows[follows - 1], actions[follows - 1], data.observations[follows])
    return windows, _push(windows, actions, data.next_observations)


def _opening(observations: np.ndarray, actions: np.ndarray, steps: int) -> np.ndarray:
    return np.hstack([observations, *[np.zeros_like(actions), observations] * steps], dtype=np.float32)


def _push(windows: np.ndarray, actions: np.ndarray, observations: np.ndarray) -> np.ndarray:
    return np.concatenate([observations, actions, windows], axis=-1)[..., : windows.shape[-1]]
