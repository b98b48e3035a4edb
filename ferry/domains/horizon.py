"""How long an episode lasts, where nobody has said."""

from dataclasses import replace

import numpy as np

from ferry.domains.domain import DEFAULT_EPISODE_STEPS, Domain, Recipe
from ferry.domains.rollout import record, rollout

PROBE_STEPS = 10_000
PROBE_EPISODES = 3


def find_episode_steps(recipe: Recipe) -> int:
    """Return a simulator's time limit: the declared one, else one that random episodes run into, else the default."""
    generator = np.random.default_rng(0)
    with Domain(replace(recipe, fallback_episode_steps=PROBE_STEPS)) as domain:
        if domain.declared_episode_steps:
            return domain.declared_episode_steps
        size, lengths = (1, domain.spaces.action_size), set()
        for seed in range(PROBE_EPISODES):
            episode = record(rollout(domain, lambda *_: generator.uniform(-1, 1, size), [seed]))
            if not episode.terminated[-1]:
                return len(episode) if len(episode) < PROBE_STEPS else DEFAULT_EPISODE_STEPS
            lengths.add(len(episode))
    # An old-style environment may report its time limit as a plain `done`, always at the same step.
    return (
        lengths.pop()
        if len(lengths) == 1 and domain.instances[0].is_old_style
        else max(*lengths, DEFAULT_EPISODE_STEPS)
    )
