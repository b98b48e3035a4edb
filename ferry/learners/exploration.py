"""Behaviours: a policy as it is, with noise, or no policy at all."""

import numpy as np

from ferry.data.spaces import Spaces
from ferry.domains.rollout import Behaviour
from ferry.models.policy import Policy


def greedy(policy: Policy) -> Behaviour:
    return lambda observations, copies: policy.act(observations)


def uniform(spaces: Spaces, generator: np.random.Generator) -> Behaviour:
    return lambda observations, copies: generator.uniform(-1, 1, (len(copies), spaces.action_size))


def noisy(policy: Policy, deviations: np.ndarray, generator: np.random.Generator) -> Behaviour:
    """Add Gaussian noise. `deviations` is (copies,), as a share of half the action range."""

    def behave(observations: np.ndarray, copies: np.ndarray) -> np.ndarray:
        actions = policy.act(observations)
        return actions + deviations[copies, None] * generator.standard_normal(actions.shape)

    return behave


def noise_spread(low: float, high: float, copies: int) -> np.ndarray:
    """Give each copy its own deviation, so that one setting yields both careful and bold episodes."""
    return low + (high - low) * (np.arange(copies) + 0.5) / copies
