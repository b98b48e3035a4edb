"""The one type that acts."""

from typing import Any

import numpy as np
import torch

from ferry.base.errors import FerryError
from ferry.data.frames import Frame, handles
from ferry.data.history import History, Moment
from ferry.data.limits import is_outside
from ferry.data.spaces import Spaces
from ferry.models.encoder import Encoder
from ferry.models.links import Chain


class Policy:
    """Maps an environment's observation to the action that its `step` takes.

    `notes` holds plain facts that travel with the file: the discount, and for a translated policy its verdict.
    An `encoder` turns each frame into more readings for the chain.
    """

    saved = ("chain",)

    def __init__(
        self, chain: Chain, spaces: Spaces, notes: dict[str, Any] | None = None, encoder: Encoder | None = None
    ) -> None:
        self.chain, self.encoder = chain, encoder
        self.spaces = spaces
        self.notes = notes or {}
        self.device = next(iter(chain.state_dict().values())).device
        self._history = History(chain.history)
        self._ranges = spaces.limits and spaces.limits.reading_ranges(spaces.observation_names)
        self.reset()

    def reset(self) -> None:
        """Mark the start of an episode, so that readings from before it are forgotten."""
        self._starting, self._last_actions = True, np.zeros((1, self.spaces.action_size), np.float32)
        self._last_sent = self._last_actions
        self.stopped: str | None = None
        """Why it gives only its limits' stop action, until the next `reset`."""

    def __call__(self, observation: Any) -> Any:
        """Return the action for one observation: in the environment's own units, shape and bounds, or an integer."""
        readings = self.spaces.flatten(observation)
        if self._ranges is not None:
            self.stopped = self.stopped or self._fault(readings, observation)
            if self.stopped:
                return self._stop_action()
        if not np.isfinite(readings).all():
            name = self.spaces.observation_names[np.isfinite(readings).argmin()]
            raise FerryError(f"The reading {name!r} is not finite, so the policy has no action. Check that sensor.")
        frames = handles([Frame.holding(self.encoder.picture.take(observation))]) if self.encoder else None
        moment = Moment(readings[None], np.zeros(1, int), np.array([self._starting]), self._last_actions, frames)
        wanted = self.act(self._history.advance(self.see(moment)))
        if not np.isfinite(wanted).all():
            self.stopped = "The readings were too large for it to give a finite action."
            if self._ranges is None:
                raise FerryError(f"{self.stopped} Check the sensors, and their units.")
            return self._stop_action()
        self._last_actions, self._last_sent = self.spaces.command(wanted, self._last_sent, moment.starting)
        self._starting = False
        return self.spaces.for_step(self._last_sent[0])

    def _stop_action(self) -> Any:
        return self.spaces.for_step(self.spaces.stop(None if self._starting else self._last_sent[0]))

    def _fault(self, readings: np.ndarray, observation: Any) -> str | None:
        if (outside := np.flatnonzero(is_outside(readings, self._ranges))).size:
            return f"The reading {self.spaces.observation_names[outside[0]]!r} was {readings[outside[0]]:g}."
        is_blind = self.encoder and not np.isfinite(self.encoder.picture.look_up(observation)).all()
        return "The image was not finite." if is_blind else None

    def remember(self, action: Any) -> None:
        """Take `action` to be the one that was sent, in place of the last that it returned."""
        self._last_actions = self.spaces.from_user(action)[None]
        self._last_sent = self.spaces.denormalise(self._last_actions)

    def see(self, moment: Moment) -> Moment:
        return self.encoder.see(moment) if self.encoder else moment

    @torch.inference_mode()
    def act(self, observations: np.ndarray) -> np.ndarray:
        """Map float32 observations (windows, if the chain has a history) to (batch, action_size) in [-1, 1]."""
        actions, _ = self.chain(torch.as_tensor(observations, device=self.device))
        return actions.cpu().numpy()
