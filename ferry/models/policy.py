"""The one type that acts."""

from typing import Any

import numpy as np
import torch

from ferry.base.errors import FerryError
from ferry.data.frames import Frame, handles
from ferry.data.history import History, Moment
from ferry.data.spaces import Spaces
from ferry.models.encoder import Encoder
from ferry.models.links import Chain


class Policy:
    """Maps an environment's observation to the action that its `step` takes.

    `notes` holds plain facts that travel with the file: the discount, and for a translated policy its verdict.
    An `encoder` turns each frame into more readings for the chain.
    """

    def __init__(
        self, chain: Chain, spaces: Spaces, notes: dict[str, Any] | None = None, encoder: Encoder | None = None
    ) -> None:
        self.chain, self.encoder = chain, encoder
        self.spaces = spaces
        self.notes = notes or {}
        self.device = next(chain.parameters()).device
        self._history = History(chain.history)
        self.reset()

    def reset(self) -> None:
        """Mark the start of an episode, so that readings from before it are forgotten."""
        self._starting, self._last_actions = True, np.zeros((1, self.spaces.action_size), np.float32)

    def __call__(self, observation: Any) -> Any:
        """Return the action for one observation: in the environment's own units, shape and bounds, or an integer."""
        readings = self.spaces.flatten(observation)
        if not np.isfinite(readings).all():
            name = self.spaces.observation_names[np.isfinite(readings).argmin()]
            raise FerryError(f"The reading {name!r} is not finite, so the policy has no action. Check that sensor.")
        frames = handles([Frame.holding(self.encoder.picture.take(observation))]) if self.encoder else None
        moment = Moment(readings[None], np.zeros(1, int), np.array([self._starting]), self._last_actions, frames)
        wanted = self.act(self._history.advance(self.see(moment)))
        self._starting, self._last_actions = False, self.spaces.feasible(wanted)
        return self.spaces.for_step(self.spaces.denormalise(self._last_actions[0]))

    def remember(self, action: Any) -> None:
        """Take `action` to be the one that was sent, in place of the last that it returned."""
        self._last_actions = self.spaces.from_user(action)[None]

    def see(self, moment: Moment) -> Moment:
        return self.encoder.see(moment) if self.encoder else moment

    @torch.inference_mode()
    def act(self, observations: np.ndarray) -> np.ndarray:
        """Map float32 observations (windows, if the chain has a history) to (batch, action_size) in [-1, 1]."""
        actions, _ = self.chain(torch.as_tensor(observations, device=self.device))
        return actions.cpu().numpy()
