"""How long an episode lasts, where nobody has said."""

from dataclasses import replace

import numpy as np

from ferry.domains.domain import DEFAULT_EPISODE_STEPS, Domain, Recipe
from ferry.domains.rollout import record, rollout, uniform

PROBE_STEPS = 5001
PROBE_SEEDS = range(4)


def find_episode_steps(recipe: Recipe) -> int:
    """Return a simulator's time limit: the declared one, else one that all random episodes meet, else the default."""
    with Domain(replace(recipe, fallback_episode_steps=PROBE_STEPS)) as domain:
        if domain.declared_episode_steps:
            return domain.declared_episode_steps
        random = uniform(domain.spaces, np.random.default_rng(0))
        episodes = [record(rollout(domain, random, [seed])) for seed in PROBE_SEEDS]
    lengths = {len(episode) for episode in episodes} - {PROBE_STEPS}
    # An old-style environment may report its time limit as a plain `done`, always at the same step.
    timed_out = domain.instances[0].is_old_style or all(episode.truncated[-1] for episode in episodes)
    return lengths.pop() if timed_out and len(lengths) == 1 else max([*lengths, DEFAULT_EPISODE_STEPS])
