"""What takes the simulator's place for a source that is known only by its logs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ferry.data.spaces import Spaces
from ferry.models.world import World


class StandIn:
    """An environment that starts where a logged episode did, and steps through a model of the logs.

    `starts` is (episodes, observation_size). `world` is on the CPU, and is not asked for until the first step.
    """

    def __init__(self, spaces: Spaces, starts: np.ndarray, world: Callable[[], World]) -> None:
        self.spaces, self._starts, self._world = spaces, starts, world

    def reset(self, seed: int) -> tuple[Any, dict[str, Any]]:
        self._state = torch.tensor(np.random.default_rng(seed).choice(self._starts))[None]
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        world = self._world()
        with torch.no_grad():
            row, _ = world.step(self._state, torch.from_numpy(self.spaces.from_user(action))[None], 0)
        self._state = row.next_observations
        return self._observation(), float(row.rewards), bool(row.terminated), False, {}

    def _observation(self) -> Any:
        return self.spaces.unflatten(self._state[0].numpy())
