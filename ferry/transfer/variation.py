"""Whether logs vary each motor enough to learn from.

An action that the readings determine says nothing of what another action would have done there.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch

from ferry.data.history import windows_of
from ferry.data.transitions import Transitions
from ferry.models.policy import Policy
from ferry.transfer.effort import Effort
from ferry.transfer.merging import distil

STRETCH_ROWS = 50
LEAST_DEVIATION = 0.025
"""Of half an action's range."""
FEWEST_STEPS = 500
COPYING_EFFORT = 0.15
COPIED_ROWS = 30_000


class Variation(NamedTuple):
    """One entry for each motor."""

    deviations: np.ndarray
    """Of what neither the readings nor the other motors explain, as a share of half the range."""
    varied_steps: np.ndarray
    """Those in stretches where that is large enough."""

    @property
    def is_enough(self) -> np.ndarray:
        return self.varied_steps >= FEWEST_STEPS


def find_variation(data: Transitions, policies: Iterable[Policy]) -> Variation:
    """Explain each stretch by whichever does it best: one of the `policies` that may have driven, or a fitted copy."""
    guesses = np.array([*(surprises(data, policy) for policy in policies), *_unexplained_by_copies(data)])
    starts = np.arange(0, len(data), STRETCH_ROWS)
    sizes = np.diff(starts, append=len(data))
    likeliest = np.add.reduceat(np.square(guesses).sum(axis=2), starts, axis=1).argmin(axis=0)
    rest = guesses[np.repeat(likeliest, sizes), np.arange(len(data))].astype(float)
    # Motors that vary only together cannot be told apart.
    precision = np.linalg.inv(rest.T @ rest / len(rest) + 1e-10 * np.eye(rest.shape[1]))
    own = np.square(rest @ precision / np.diag(precision))
    is_varied = np.add.reduceat(own, starts) / sizes[:, None] > LEAST_DEVIATION**2
    return Variation(np.sqrt(own.mean(axis=0)), sizes @ is_varied)


def surprises(data: Transitions, policy: Policy) -> np.ndarray:
    """Return (rows, action_size): each logged action less the one that `policy` would have sent, on a scale of ±1."""
    wanted = policy.act(windows_of(data, policy.chain.history)[0])
    return (
        data.spaces.normalise(data.actions)
        - data.spaces.command(wanted, np.roll(data.actions, 1, axis=0), data.ages == 0)[0]
    )


@torch.no_grad()
def _unexplained_by_copies(data: Transitions) -> list[np.ndarray]:
    """A linear copy is exact for the usual hand-made controllers, and a network comes near the rest."""
    actions = data.spaces.normalise(data.actions)
    inputs = np.column_stack([data.observations, np.ones(len(data))])
    rests = [actions - inputs @ np.linalg.lstsq(inputs, actions)[0]]
    if len(data) >= FEWEST_STEPS and data.observations.size:
        readings, every = torch.tensor(data.observations), len(data) // COPIED_ROWS + 1
        with torch.enable_grad():
            actor, _ = distil(readings[::every], torch.tensor(actions[::every]), Effort(COPYING_EFFORT))
        rests.append(actions - actor(readings, readings)[0].numpy())
    return rests
