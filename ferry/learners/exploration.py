"""Behaviours: a policy as it is, with noise, or no policy at all."""

import numpy as np

from ferry.data.history import History, Moment
from ferry.data.noise import Noise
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


def smoothly_noisy(policy: Policy, noise: Noise, generator: np.random.Generator) -> Behaviour:
    """Add bounded noise that changes slowly, for one copy."""
    intend, added = greedy(policy), np.zeros((1, policy.spaces.action_size))

    def behave(moment: Moment) -> np.ndarray:
        added[:] = noise.advance(added * ~moment.starting, generator.random(added.shape))
        return intend(moment) + added

    return behave


def hampered(policy: Policy, copies: int, generator: np.random.Generator) -> Behaviour:
    """Give each episode its own gain, offsets, sluggishness and noise, so that the policy shows many gaits."""
    intend, size = greedy(policy), policy.spaces.action_size
    gains, offsets, inertias, deviations = (np.zeros((copies, width)) for width in (1, size, 1, 1))

    def behave(moment: Moment) -> np.ndarray:
        for copy in moment.copies[moment.starting]:
            gains[copy], inertias[copy], deviations[copy] = generator.uniform((0.5, 0, 0), (1.2, 0.7, 0.4))
            offsets[copy] = generator.uniform(0, 0.3) * generator.standard_normal(size)
        rows, last = moment.copies, moment.last_actions * ~moment.starting[:, None]
        wanted = gains[rows] * intend(moment) + offsets[rows] + deviations[rows] * generator.standard_normal(last.shape)
        return wanted + inertias[rows] * (last - wanted)

    return behave


def misled(behaviour: Behaviour, deviations: np.ndarray, copies: int, generator: np.random.Generator) -> Behaviour:
    """Give each episode its own false offsets to the readings, of up to about their `deviations`."""
    offsets = np.zeros((copies, len(deviations)), np.float32)

    def behave(moment: Moment) -> np.ndarray:
        for copy in moment.copies[moment.starting]:
            offsets[copy] = generator.random() * deviations * generator.standard_normal(len(deviations))
        return behaviour(moment._replace(observations=moment.observations + offsets[moment.copies]))

    return behave


def scripted(actions: np.ndarray) -> Behaviour:
    """Send (steps, action_size) in order, in one episode of one copy."""
    waiting = iter(actions)
    return lambda moment: next(waiting)[None]


def noise_spread(low: float, high: float, copies: int) -> np.ndarray:
    """Give each copy its own deviation, so that one setting yields both careful and bold episodes."""
    return low + (high - low) * (np.arange(copies) + 0.5) / copies
