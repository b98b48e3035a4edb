"""The one type that acts."""

from typing import Any

import numpy as np
import torch

from ferry.base.errors import FerryError
from ferry.data.history import History, Moment
from ferry.data.spaces import Spaces
from ferry.models.links import Chain


class Policy:
    """Maps an environment's observation to the action that its `step` takes.

    `notes` holds plain facts that travel with the file: the discount, and for a translated policy its verdict.
    """

    def __init__(self, chain: Chain, spaces: Spaces, notes: dict[str, Any] | None = None) -> None:
        self.chain = chain
        self.spaces = spaces
        self.notes = notes or {}
        self.device = next(chain.parameters()).device
        self._history = History(chain.history)
        self.reset()

    def reset(self) -> None:
        """Mark the start of an episode, so that readings from before it are forgotten."""
        self._starting, self._last_actions = True, np.zeros((1, self.spaces.action_size), np.float32)

    def __call__(self, observation: Any) -> np.ndarray:
        """Return the action for one observation, in the environment's own units, shape and bounds."""
        readings = self.spaces.flatten(observation)
        if not np.isfinite(readings).all():
            name = self.spaces.observation_names[np.isfinite(readings).argmin()]
            raise FerryError(f"The reading {name!r} is not finite, so the policy has no action. Check that sensor.")
        moment = Moment(readings[None], np.zeros(1, int), np.array([self._starting]), self._last_actions)
        self._starting, self._last_actions = False, self.act(self._history.advance(moment))
        return self.spaces.denormalise(self._last_actions[0]).reshape(self.spaces.action_shape)

    @torch.inference_mode()
    def act(self, observations: np.ndarray) -> np.ndarray:
        """Map float32 observations (windows, if the chain has a history) to (batch, action_size) in [-1, 1]."""
        actions, _ = self.chain(torch.as_tensor(observations, device=self.device))
        return actions.cpu().numpy()
