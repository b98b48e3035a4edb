"""The target's limits, as rollouts in a model meet them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ferry.transfer.correspondence import Correspondence, main_matches


class Fence(NamedTuple):
    actions: Tensor
    """(3, action_size): `Limits.bounds` on the scale where the action space is ±1."""
    states: Tensor
    """(2, source state_size): the ranges of the readings that stand for a source state."""

    @classmethod
    def of(cls, known: Correspondence, device: torch.device) -> "Fence | None":
        spaces = known.target.spaces
        if not spaces.limits:
            return None
        low, high, change = np.array(spaces.limits.bounds)
        actions = [spaces.normalise(low), spaces.normalise(high), change / spaces.action_range[1].clip(min=1e-30)]
        readings = spaces.limits.reading_ranges(spaces.observation_names)
        states = np.repeat([[-np.inf], [np.inf]], known.source.spaces.observation_size, axis=1)
        for column, match in main_matches(known.readings).items():
            states[:, column] = np.sort(match.gain * readings[:, match.target] + match.offset)
        return cls(*(torch.tensor(np.array(each), dtype=torch.float32, device=device) for each in (actions, states)))
