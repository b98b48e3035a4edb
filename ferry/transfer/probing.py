"""Short episodes of random actions, and what they show of how a target answers its motors.

A policy's own actions follow the state, so their effects cannot be told from the state's.
"""

from dataclasses import replace

import numpy as np
from scipy import stats

from ferry.data.transitions import Transitions, concatenate
from ferry.domains.simulator import Simulator
from ferry.domains.target_view import TargetView
from ferry.learners.exploration import uniform

EPISODE_STEPS = 40
LONGEST_DELAY = 10
CHANCE = 1e-5
"""An effect less likely than this to arise by chance is taken as real."""


def probe_source(simulator: Simulator, steps: int, generator: np.random.Generator) -> Transitions:
    episodes = []
    while steps > 0:
        episodes.append(simulator.episode(uniform(simulator.spaces, generator), EPISODE_STEPS))
        steps -= len(episodes[-1])
    return concatenate(episodes)


def probe_target(view: TargetView, steps: int, generator: np.random.Generator) -> Transitions:
    """Spend `steps` of the budget, and at least two."""
    episodes, goal = [], view.spent + max(steps, 2)
    while (left := goal - view.spent) > 1:
        episodes.append(view.episode(uniform(view.spaces, generator), min(left - 1, EPISODE_STEPS)).transitions)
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
    changes = (data.next_observations - data.observations).astype(float)
    states = np.column_stack([data.observations - data.observations.mean(axis=0), np.ones(len(data))])
    freedom = len(data) - states.shape[1] - actions.shape[1]
    if freedom < 10:
        return 1.0
    without, given = (
        np.square(changes - inputs @ np.linalg.lstsq(inputs, changes)[0]).sum(axis=0)
        for inputs in (states, np.hstack([states, actions]))
    )
    # Rounding errors are no effect.
    floor = 1e-9 * np.square(changes).sum(axis=0) + 1e-30
    ratios = (without - given) / actions.shape[1] / ((given + floor) / freedom)
    return float(stats.f.sf(ratios.max(), actions.shape[1], freedom)) * changes.shape[1]
