"""DCC's G for a camera: a convolutional network over the last three frames, trained from nothing."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from ferry.data.frames import handles
from ferry.data.replay import Rows
from ferry.data.transitions import Transitions
from ferry.models.links import StateTranslator
from ferry.models.networks import Standardiser
from ferry.transfer.problem import Problem
from ferry.transfer.state_cycle import translated_rows
from ferry.transfer.state_map import RESIDUAL_WIDTH
from ferry.transfer.vision.seen import encoded
from ferry.transfer.vision.sight import new_encoder
from ferry.transfer.vision.unaided import LANDMARKS

HISTORY = 2
RUN_ROWS = 8
"""A batch is made of runs of successive steps, which share most of their frames and so cost a third as much."""


class ImageReader(nn.Module):
    def __init__(self, problem: Problem, data: Transitions, scale: Standardiser) -> None:
        super().__init__()
        own, actions, self._data = data.spaces.observation_size, data.spaces.action_size, data
        self.encoder = new_encoder(problem, LANDMARKS)
        self.encoder.standardise_state = Standardiser(self.encoder.state_size)
        self.translator = StateTranslator(own + len(scale.mean), actions, HISTORY, len(scale.mean), RESIDUAL_WIDTH)
        self.translator.standardise_state = scale
        self.translator.ignore_actions(np.ones(actions, bool))
        self.to(scale.mean.device)
        # Windows of frame numbers, each followed by the readings that came with that frame.
        assert data.frames is not None and data.next_frames is not None  # noqa: PT018
        self._frames = handles([*data.frames, *data.next_frames[data.ended]])
        numbers = np.arange(len(data))
        later = np.where(data.ended, len(data) + np.cumsum(data.ended) - 1, numbers + 1)
        numbered = replace(
            data,
            observations=np.column_stack([data.observations, numbers]),
            next_observations=np.column_stack([data.next_observations, later]),
        )
        self._rows, self._step_size = Rows.of(numbered, scale.mean.device, HISTORY), own + 1 + actions
        self._own = own

    def draw(self, count: int) -> Rows:
        """Return `count` translated rows, through which G can be trained."""
        starts = torch.randint(self._rows.size, (count // RUN_ROWS, 1))
        rows = self._rows.take(((starts + torch.arange(RUN_ROWS)) % self._rows.size).flatten())
        return translated_rows(self._translate, rows)

    def _translate(self, windows: torch.Tensor) -> torch.Tensor:
        spare = self._step_size - self._own - 1
        steps = nn.functional.pad(windows, (0, spare)).unflatten(-1, (HISTORY + 1, self._step_size))
        readings, numbers, actions = steps.split([self._own, 1, spare], dim=-1)
        needed, places = numbers[..., 0].long().unique(return_inverse=True)
        guesses = self.encoder.train()(self.encoder.pixels(self._frames[needed.cpu().numpy()]))
        self.encoder.eval()
        return self.translator.translate(
            torch.cat([readings, guesses[places], actions], dim=-1).flatten(-2)[..., :-spare]
        )

    @torch.no_grad()
    def frozen(self) -> Callable[[int], Rows]:
        """Return `draw` for a phase in which G does not change, and each frame need be read only once."""
        rows = Rows.of(encoded(self._data, self.encoder), self._rows.actions.device, HISTORY)
        return translated_rows(self.translator.translate, rows).draw
