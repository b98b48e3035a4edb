"""G from a short history, for readings that are missing or noisy, and for motors that answer late.

The source's states are known, so G learns them from readings made to look like the target's.
"""

from dataclasses import replace

import numpy as np
import torch

from ferry.data.history import windows_of
from ferry.data.transitions import Transitions
from ferry.models.links import StateTranslator
from ferry.transfer.correspondence import Correspondence
from ferry.transfer.effort import Effort
from ferry.transfer.source_models import SourceModels
from ferry.transfer.state_map import fit_to_states, learnable_translator, with_extra_columns

HISTORY = 3
STEPS = 8000
NOISY_FROM = 0.22
"""The share of a reading's error that must swing back at the next step, beyond any that does in the source."""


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


def fit_estimator(
    found: Correspondence,
    probe: Transitions,
    noise: np.ndarray,
    delay: int,
    action_map: np.ndarray,
    source_data: Transitions,
    models: SourceModels,
    effort: Effort,
) -> StateTranslator:
    """Return a G that gives the state in which the next action will take effect.

    `action_map`, (target, source), gives the target's action for one of the source's.
    """
    generator = np.random.default_rng(int(torch.randint(2**31, ())))
    # Readings that stand for nothing get unrelated values, so that G learns to ignore them.
    readings = generator.choice(probe.observations, len(source_data))
    for match in found.readings:
        readings[:, match.target] = (source_data.observations[:, match.source] - match.offset) / match.gain
    readings += noise * generator.standard_normal(readings.shape)
    sent = np.roll(source_data.spaces.normalise(source_data.actions), -delay, axis=0) @ action_map.T
    simulated = replace(source_data, spaces=probe.spaces, observations=readings, next_observations=readings)
    windows, _ = windows_of(replace(simulated, actions=probe.spaces.denormalise(sent)), max(HISTORY, delay))
    usable = np.roll(source_data.ages, -delay) == source_data.ages + delay
    inputs, states = (
        torch.as_tensor(rows[usable], device=models.device)
        for rows in (windows, np.roll(source_data.observations, -delay, axis=0))
    )
    translator = learnable_translator(
        with_extra_columns(found, probe), probe.spaces, inputs, models.dynamics.standardise
    )
    fit_to_states(translator, inputs, states, STEPS, effort)
    return translator


def _swing(data: Transitions, columns: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the negative covariance of each column's successive errors of prediction, and their variance."""
    before, after = data.observations[:, columns].astype(float), data.next_observations[:, columns]
    inputs = np.column_stack([before, data.spaces.normalise(data.actions), np.ones(len(data))])
    errors = after - inputs @ np.linalg.lstsq(inputs, after)[0]
    pairs = (errors[1:] * errors[:-1])[~data.ended[:-1]]
    return -pairs.sum(axis=0) / max(len(pairs), 1), errors.var(axis=0) + 1e-6 * before.var(axis=0) + 1e-30
