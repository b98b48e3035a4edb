"""How a policy is varied in the target, so that its steps show what other actions would do."""

import numpy as np
import torch

from ferry.data.noise import Noise
from ferry.data.spaces import Spaces
from ferry.domains.target_view import Behaviour, TargetView
from ferry.learners.exploration import noisy, smoothly_noisy
from ferry.models.links import Actor, Chain
from ferry.models.policy import Policy
from ferry.transfer.settings import TranslateSettings

SMOOTHING_STEPS = 2.0
FIRST_SHARE = 0.35
"""Of the noise, with which hardware starts."""
RISING_SHARE = 0.3
"""Of the budget, over which it grows to the whole."""
AT_REST = 2.0
"""How much more noise it takes to learn from a robot that no policy moves."""


def exploring(
    policy: Policy | None, view: TargetView, settings: TranslateSettings, generator: np.random.Generator
) -> Behaviour:
    """Return the behaviour for one episode: `policy` with noise, or noise about the start action."""
    if policy and not view.spaces.limits and settings.noise_smoothing is None:
        return noisy(policy, np.array([settings.noise]), generator)
    share = float(np.interp(view.share_spent, [0, RISING_SHARE], [FIRST_SHARE, 1])) if view.is_hardware else 1
    return smoothly_noisy(*with_noise(policy, view.spaces, settings, share), generator)


def with_noise(
    policy: Policy | None, spaces: Spaces, settings: TranslateSettings, share: float
) -> tuple[Policy, Noise]:
    """Return `policy`, or else one that holds still, and `share` of the noise for it."""
    smoothing = SMOOTHING_STEPS if settings.noise_smoothing is None else settings.noise_smoothing
    return policy or _at_rest(spaces), Noise(share * settings.noise * (1 if policy else AT_REST), smoothing)


@torch.no_grad()
def _at_rest(spaces: Spaces) -> Policy:
    actor = Actor(spaces.observation_size, spaces.action_size, 1)
    actor.network.start_at_zero()
    start = spaces.normalise(np.array(spaces.limits.start_action if spaces.limits else np.zeros(spaces.action_size)))
    actor.network.layers[-1].bias.copy_(torch.tensor(start).clamp(-0.9999, 0.9999).atanh())
    return Policy(Chain([actor]), spaces)
