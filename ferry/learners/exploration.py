"""Behaviours: a policy as it is, with noise, or no policy at all."""

import numpy as np

from ferry.data.history import History, Moment
from ferry.data.spaces import Spaces
from ferry.domains.rollout import Behaviour
from ferry.models.policy import Policy


def greedy(policy: Policy) -> Behaviour:
    history = History(policy.chain.history)
    return lambda moment: policy.act(history.advance(policy.see(moment)))


def uniform(spaces: Spaces, generator: np.random.Generator) -> Behaviour:
    return lambda moment: generator.uniform(-1, 1, (len(moment.copies), spaces.action_size))


def noisy(policy: Policy, deviations: np.ndarray, generator: np.random.Generator) -> Behaviour:
    """Add Gaussian noise. `deviations` is (copies,), as a share of half the action range."""
    intend = greedy(policy)

    def behave(moment: Moment) -> np.ndarray:
        actions = intend(moment)
        return actions + deviations[moment.copies, None] * generator.standard_normal(actions.shape)

    return behave


def scripted(actions: np.ndarray) -> Behaviour:
    """Send (steps, action_size) in order, in one episode of one copy."""
    waiting = iter(actions)
    return lambda moment: next(waiting)[None]


def noise_spread(low: float, high: float, copies: int) -> np.ndarray:
    """Give each copy its own deviation, so that one setting yields both careful and bold episodes."""
    return low + (high - low) * (np.arange(copies) + 0.5) / copies
