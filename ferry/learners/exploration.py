"""Behaviours: a policy as it is, with noise, or no policy at all."""

import numpy as np
from scipy import special

from ferry.data.history import History, Moment
from ferry.data.noise import Noise
from ferry.data.spaces import Spaces
from ferry.domains.rollout import Behaviour
from ferry.models.policy import Policy

CORRELATION_STEPS = (0.5, 40.0)


class Drift:
    """Standard normal noise for lanes that all run, with its own correlation time for each.

    It is an Ornstein-Uhlenbeck process. For discrete actions, which would flicker under one, it holds and then jumps.
    """

    saved = ("_last",)

    def __init__(self, spaces: Spaces, lanes: int, generator: np.random.Generator) -> None:
        self._generator, self._last = generator, np.zeros((lanes, noise_columns(spaces)))
        self._jumps = bool(spaces.choices)
        # The order is mixed, so that the boldest lanes are not also the slowest.
        shares = (0.9 + np.arange(lanes) * (5**0.5 - 1) / 2) % 1
        self._steps = np.exp(np.interp(shares, [0, 1], np.log(CORRELATION_STEPS)))[:, None]

    def draw(self, moment: Moment, is_smooth: bool = True) -> np.ndarray:
        """Return (lanes, noise columns)."""
        fresh = self._generator.standard_normal(self._last.shape)
        if is_smooth:
            kept = np.exp(-1 / self._steps) * ~moment.starting[:, None]
            kept = self._generator.random(kept.shape) < kept if self._jumps else kept
            fresh = kept * self._last + np.sqrt(1.0 - kept**2) * fresh
        self._last = fresh
        return fresh


def varied(spaces: Spaces, actions: np.ndarray, deviations: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return `actions` with standard normal `noise` in `deviations`, (rows, 1), as shares of half the action range.

    For discrete actions a deviation is the chance of a random one, and `noise` has one more column, which decides.
    """
    if spaces.choices:
        return np.where(special.ndtr(noise[:, -1:]) < deviations, noise[:, :-1], actions)
    return actions + deviations * noise


def noise_columns(spaces: Spaces) -> int:
    return spaces.action_size + bool(spaces.choices)


def greedy(policy: Policy) -> Behaviour:
    history = History(policy.chain.history)
    return lambda moment: policy.act(history.advance(policy.see(moment)))


def noisy(policy: Policy, deviations: np.ndarray, generator: np.random.Generator) -> Behaviour:
    """Add Gaussian noise, in (copies,) `deviations`."""
    intend = greedy(policy)

    def behave(moment: Moment) -> np.ndarray:
        noise = generator.standard_normal((len(moment.copies), noise_columns(policy.spaces)))
        return varied(policy.spaces, intend(moment), deviations[moment.copies, None], noise)

    return behave


def smoothly_noisy(policy: Policy, noise: Noise, generator: np.random.Generator) -> Behaviour:
    """Add bounded noise that changes slowly, for one copy."""
    if policy.spaces.choices:
        return noisy(policy, np.array([noise.deviation]), generator)
    intend, added = greedy(policy), np.zeros((1, policy.spaces.action_size))

    def behave(moment: Moment) -> np.ndarray:
        added[:] = noise.advance(added * ~moment.starting, generator.random(added.shape))
        return intend(moment) + added

    return behave


def hampered(policy: Policy, copies: int, generator: np.random.Generator) -> Behaviour:
    """Give each episode its own gain, offsets, sluggishness and noise, so that the policy shows many gaits."""
    if policy.spaces.choices:
        return noisy(policy, noise_spread(0, 0.6, copies), generator)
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
