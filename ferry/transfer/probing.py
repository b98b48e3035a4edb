"""Short episodes of random actions, and what they show of how a target answers its motors.

A policy's own actions follow the state, so their effects cannot be told from the state's.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from ferry.data.transitions import Transitions, concatenate
from ferry.domains.simulator import Simulator, uniform
from ferry.domains.target_view import Behaviour, TargetView

EPISODE_STEPS = 40
LONGEST_DELAY = 10
CHANCE = 1e-5
"""An effect less likely than this to arise by chance is taken as real."""


def probe_source(simulator: Simulator, steps: int, generator: np.random.Generator) -> Transitions:
    return simulator.episodes(uniform(simulator.spaces, generator), steps, EPISODE_STEPS)


def probe_target(view: TargetView, steps: int, behaviour: Callable[[], Behaviour], longest: int | None) -> Transitions:
    """Spend `steps` of the budget, and at least two."""
    episodes, goal = [], view.spent + max(steps, 2)
    while (left := goal - view.spent) > 1:
        episodes.append(view.episode(behaviour(), min(left - 1, longest or left)).transitions)
    return concatenate(episodes)


def find_delay(probe: Transitions, reference: Transitions) -> int | None:
    """Return how many steps later than the source the target answers an action, or None if it never does."""
    # Too few steps, or motors too subtle, to show in the source prove nothing of the target.
    if _chance_of_effect(reference[: len(probe) // 4], 0) > CHANCE:
        return 0
    return next((lag for lag in range(LONGEST_DELAY + 1) if _chance_of_effect(probe, lag) < CHANCE), None)


def as_applied(data: Transitions, delay: int) -> Transitions:
    """Move each action to the row in which it takes effect."""
    actions, ages = data.spaces.normalise(data.actions), data.ages
    applied = np.where(ages[:, None] >= delay, np.roll(actions, delay, axis=0), 0)
    return replace(data, actions=data.spaces.denormalise(applied)) if delay else data


def _chance_of_effect(data: Transitions, lag: int) -> float:
    """Return the p-value of an F-test that actions move some reading `lag` steps on."""
    actions = data.spaces.normalise(as_applied(data, lag).actions)
    freedom = len(data) - data.observations.shape[1] - 1 - actions.shape[1]
    if freedom < 10:
        return 1.0
    # A button may toggle a reading, and so move it as often one way as the other.
    sizes = replace(data, next_observations=data.observations + np.abs(data.next_observations - data.observations))
    gains = [
        unexplained(each, []) / unexplained(each, [actions]) for each in (data, sizes)[: 1 + bool(data.spaces.choices)]
    ]
    ratios = (np.concatenate(gains) - 1) * freedom / actions.shape[1]
    return float(special.fdtrc(actions.shape[1], freedom, max(ratios.max(), 0))) * len(ratios)


def unexplained(data: Transitions, actions: list[np.ndarray]) -> np.ndarray:
    """Return, for each reading, the summed squares of its changes that the readings and `actions` leave, linearly."""
    changes = (data.next_observations - data.observations).astype(float)
    inputs = np.column_stack([data.observations - data.observations.mean(axis=0), np.ones(len(data)), *actions])
    errors = changes - inputs @ np.linalg.lstsq(inputs, changes)[0]
    # Rounding errors are no effect.
    return np.square(errors).sum(axis=0) + 1e-9 * np.square(changes).sum(axis=0) + 1e-30
