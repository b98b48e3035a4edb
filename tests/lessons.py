"""Short trainings of any learner on a toy task."""

import functools

import numpy as np
from support import CPU, recipe

from ferry.data.replay import Rows
from ferry.domains.domain import Domain
from ferry.domains.goals import find_goals
from ferry.domains.rollout import record, rollout, score
from ferry.learners import training
from ferry.learners.catalogue import LEARNERS, settings_for
from ferry.learners.exploration import greedy, varied
from ferry.learners.learner import Lesson
from ferry.learners.settings import LearnerSettings
from ferry.models.compute import repeatable

POINT, CORRIDOR = "toys:Point", "toys:Corridor"
CASES = [
    (name, env)
    for env in (POINT, CORRIDOR)
    for name, learner in LEARNERS.items()
    if not learner.misfit(Domain(recipe(env)).spaces)
]
QUICK = {"width": 32, "discount": 0.9, "rollout_steps": 16, "iterations": 12, "trees": 3, "basis_size": 9}
QUICK |= {"members": 2, "horizon": 4, "candidates": 24}
STEPS = {name: 750 if learner.needs_logs else 6000 for name, learner in LEARNERS.items()}
STEPS |= {"ppo": 20_000, "trpo": 12_000, "a2c": 70_000, "fqi": 2000, "lspi": 2000, "gail": 2000, "mpc": 400}


@functools.cache
def demonstrations(env, noise=0.4, episodes=100, pull=2.0):
    """Episodes of a noisy controller that heads for the origin."""
    generator = np.random.default_rng(0)
    with Domain(recipe(env), 10) as domain:
        spaces = domain.spaces

        def behave(moment):
            seen = moment.observations
            wanted = 2 * np.eye(3)[1 - np.sign(seen[:, 0]).astype(int)] - 1 if spaces.choices else -pull * seen
            draws = generator.standard_normal((len(seen), spaces.action_size + bool(spaces.choices)))
            return varied(spaces, wanted, np.full((len(seen), 1), noise), draws)

        return record(rollout(domain, behave, range(episodes)))


def prepare(name, env, steps, seed=0, start=None, device=CPU, logs=None, **settings):
    kind = LEARNERS[name]
    given = {key: value for key, value in QUICK.items() if key in kind.takes} | settings
    chosen = settings_for(name, LearnerSettings(**given))
    domain, testing = Domain(recipe(env), chosen.environments), Domain(recipe(env), 16)
    begun = (start.policy, start.critic) if start else (None, None)
    logged = Rows.of(logs or demonstrations(env), device) if kind.needs_logs else None
    learner = kind(Lesson(domain.spaces, steps, chosen, seed, device, *begun, find_goals(testing), logged))
    return training.Training(learner, domain, testing)


def learn(name, env, steps, seed=0, start=None, show=lambda curve: None, saved_at=None, **settings):
    with repeatable(seed, "test"):
        run = prepare(name, env, steps, seed, start, **settings)
        return run.run(show, saved_at), run.curve


@functools.cache
def learned(name, env):
    return learn(name, env, STEPS[name])


def stop(curve):
    """As `show`, it stops a training before its end, and after a save."""
    if len(curve) == 2:
        raise KeyboardInterrupt


def success(policy, env):
    return score(Domain(recipe(env), 10), greedy(policy), range(20)).success_rate
