"""The target's limits, as rollouts in a model meet them."""

import numpy as np
import torch

from ferry.models.world import Fence
from ferry.transfer.correspondence import Correspondence, main_matches


def fence_of(known: Correspondence, device: torch.device) -> Fence | None:
    spaces = known.target.spaces
    if not spaces.limits:
        return None
    low, high, change = np.array(spaces.limits.bounds)
    actions = [spaces.normalise(low), spaces.normalise(high), change / spaces.action_range[1].clip(min=1e-30)]
    readings = spaces.limits.reading_ranges(spaces.observation_names)
    states = np.repeat([[-np.inf], [np.inf]], known.source.spaces.observation_size, axis=1)
    for column, match in main_matches(known.readings).items():
        states[:, column] = np.sort(match.gain * readings[:, match.target] + match.offset)
    return Fence(*(torch.tensor(np.array(each), dtype=torch.float32, device=device) for each in (actions, states)))
