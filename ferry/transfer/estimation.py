"""G from a short history, for readings that are missing or noisy, and for motors that answer late.

The source's states are known, so G learns them from readings made to look like the target's.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ferry.data.history import windows_of
from ferry.data.transitions import Transitions
from ferry.models.links import StateTranslator
from ferry.transfer.correspondence import Correspondence
from ferry.transfer.effort import Effort
from ferry.transfer.source_models import SourceModels
from ferry.transfer.state_map import RESIDUAL_WIDTH, Affine, fit_to_states, learnable_translator

HISTORY = 3
STEPS = 8000
BIAS = 0.05
"""In deviations of a reading."""
NOISY_FROM = 0.22
"""The share of a reading's error that must swing back at the next step, beyond any that does in the source."""


class Shape(NamedTuple):
    history: int = HISTORY
    width: int = RESIDUAL_WIDTH


class Simulated(NamedTuple):
    """Source steps, as the target would have shown them."""

    data: Transitions
    readings: np.ndarray
    action_map: np.ndarray
    """(target, source): gives the target's action for one of the source's. G ignores a motor whose row is zero."""
    delay: int
    stressed: Sequence[int] = ()
    """The states whose errors count for more."""


def find_noise(found: Correspondence, probe: Transitions, reference: Transitions) -> np.ndarray:
    """Return the deviation of each target reading's noise; all zero unless some reading is plainly noisy.

    An error of prediction that noise caused is undone by the next reading. One that other physics caused is not.
    """
    targets, sources = [match.target for match in found.readings], [match.source for match in found.readings]
    gains = np.abs([match.gain for match in found.readings])
    noise = np.zeros(probe.spaces.observation_size)
    if len(probe) < 10 * len(targets):
        return noise
    (ours, our_variance), (theirs, their_variance) = _swing(reference, sources), _swing(probe, targets)
    if (theirs / their_variance - np.maximum(ours / our_variance, 0)).max() > NOISY_FROM:
        noise[targets] = np.sqrt(np.maximum(theirs - np.maximum(ours, 0) / gains**2, 0))
    return noise


def simulated_readings(found: Correspondence, probe: Transitions, noise: np.ndarray, data: Transitions) -> np.ndarray:
    """Return what the target would read in each of the source's states in `data`."""
    generator = np.random.default_rng(int(torch.randint(2**31, ())))
    # Readings that stand for nothing get unrelated values, so that G learns to ignore them.
    readings = generator.choice(probe.observations, len(data))
    for match in found.readings:
        readings[:, match.target] = (data.observations[:, match.source] - match.offset) / match.gain
    readings += noise * generator.standard_normal(readings.shape)
    return readings


def with_biases(readings: np.ndarray, data: Transitions, generator: np.random.Generator) -> np.ndarray:
    """Offset each episode's readings a little, so that G does not infer what is missing from exact postures."""
    episodes = np.cumsum(data.ages == 0) - 1
    offsets = BIAS * readings.std(axis=0) * generator.standard_normal((episodes[-1] + 1, readings.shape[1]))
    return (readings + offsets[episodes]).astype(np.float32)


def fit_estimator(
    start: Affine, probe: Transitions, simulated: Simulated, models: SourceModels, effort: Effort, shape: Shape
) -> tuple[StateTranslator, Tensor]:
    """Return a G that gives the state in which the next action will take effect, and the windows it learned from."""
    (data, readings, action_map, delay, stressed), spaces = simulated, probe.spaces
    sent = np.roll(data.spaces.normalise(data.actions), -delay, axis=0) @ action_map.T
    pretended = replace(
        data, spaces=spaces, observations=readings, next_observations=readings, actions=spaces.denormalise(sent)
    )
    windows, _ = windows_of(pretended, max(shape.history, delay))
    usable = np.roll(data.ages, -delay) == data.ages + delay
    inputs, states = (
        torch.as_tensor(rows[usable], device=models.device)
        for rows in (windows, np.roll(data.observations, -delay, axis=0))
    )
    translator = learnable_translator(start, spaces, inputs, models.dynamics.standardise, width=shape.width)
    translator.ignore_actions(np.abs(action_map).sum(axis=1) == 0)
    fit_to_states(translator, inputs, states, STEPS, effort, stressed)
    return translator, inputs


def _swing(data: Transitions, columns: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the negative covariance of each column's successive errors of prediction, and their variance."""
    before, after = data.observations[:, columns].astype(float), data.next_observations[:, columns]
    inputs = np.column_stack([before, data.spaces.normalise(data.actions), np.ones(len(data))])
    errors = after - inputs @ np.linalg.lstsq(inputs, after)[0]
    pairs = (errors[1:] * errors[:-1])[~data.ended[:-1]]
    return -pairs.sum(axis=0) / max(len(pairs), 1), errors.var(axis=0) + 1e-6 * before.var(axis=0) + 1e-30
