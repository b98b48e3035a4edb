"""The source's steps that the image translator learns from."""

from contextlib import suppress
from functools import partial

import numpy as np
from torch import Tensor

from ferry.base.errors import FerryError
from ferry.base.randomness import seed_stream, stream
from ferry.data.transitions import Transitions, concatenate
from ferry.domains.simulator import COPIES, Physics, Studio, uniform
from ferry.learners.exploration import hampered, misled, noisy
from ferry.transfer import probing
from ferry.transfer.problem import Problem
from ferry.transfer.vision.finding import Footage
from ferry.transfer.vision.tuning import fit_physics

RANDOM_STEPS = 6400
POLICY_STEPS = 24_000
VARIED_STEPS = 48_000
MISTAKEN_STEPS = 48_000
MISTAKEN_EPISODE_STEPS = 24
EARLY_STEPS = 14
MISLEADING = 1.0
OTHER_PHYSICS_FROM = 0.35
TUNED_SHARE = 0.4
"""Both are shares of the usual range of random physics."""
EPISODE_STEPS = 200
FEWEST_STEPS = 320
POLICY_NOISE = np.geomspace(0.05, 1.0, COPIES)


def shoot(problem: Problem) -> Footage:
    """Record the source under random actions and under its policy, mostly with other physics."""
    source, generator = problem.source, stream(problem.seed, "footage noise")
    studio = source.simulator.studio(problem.settings.camera, seed_stream(problem.seed, "footage"))
    acting, spaces = noisy(source.policy, POLICY_NOISE, generator), source.simulator.spaces
    steps = partial(_steps, problem, studio)
    random = studio.shoot(uniform(spaces, generator), steps(RANDOM_STEPS), probing.EPISODE_STEPS)
    pieces = [random, studio.shoot(acting, steps(POLICY_STEPS), EPISODE_STEPS)]
    with suppress(FerryError):  # A model may be unstable with other physics than its own.
        pieces.append(studio.shoot(acting, steps(VARIED_STEPS), EPISODE_STEPS, Physics()))
    data = concatenate(pieces)
    assert data.frames is not None
    assert problem.target.spaces.picture
    studio.settle(data.frames[:: len(data) // 500 + 1], problem.target.spaces.picture.aspect)
    return Footage(studio, data, studio.landmarks(data.frames), np.arange(len(data)) < len(random))


def _steps(problem: Problem, studio: Studio, count: int) -> int:
    return max(round(min(problem.effort.share, 1) * count / studio.cost), FEWEST_STEPS)


def under_like_physics(
    problem: Problem, footage: Footage, view: np.ndarray, probe: Transitions, found: Tensor
) -> Footage:
    """Shoot again, if the target moves like the source under other physics."""
    studio, generator = footage.studio, stream(problem.seed, "tuning")
    centre = None if problem.is_gentle else fit_physics(footage, view, probe, found, generator)
    if centre is None or np.abs(centre).max() < OTHER_PHYSICS_FROM:
        return footage
    steps, physics = partial(_steps, problem, studio), Physics(centre, TUNED_SHARE)
    with suppress(FerryError):
        random = studio.shoot(
            uniform(footage.data.spaces, generator), steps(RANDOM_STEPS), probing.EPISODE_STEPS, physics
        )
        acting = noisy(problem.source.policy, POLICY_NOISE, generator)
        # Refinement will look for another gait there, whose speed G must not take for the usual one.
        gaits = (acting, POLICY_STEPS), (hampered(problem.source.policy, COPIES, generator), 2 * VARIED_STEPS)
        data = concatenate(
            [random, *(studio.shoot(gait, steps(count), EPISODE_STEPS, physics) for gait, count in gaits)]
        )
        assert data.frames is not None
        is_random = np.arange(len(data)) < len(random)
        return with_mistakes(problem, Footage(studio, data, studio.landmarks(data.frames), is_random, is_tuned=True))
    return footage


def with_mistakes(problem: Problem, footage: Footage) -> Footage:
    """Among loose objects, trade most of the policy's successes for episodes in which it misreads the state.

    From successes, G would learn that an object which it hardly sees is at its goal, and refinement to hide it.
    """
    studio, generator = footage.studio, stream(problem.seed, "mistakes")
    if studio.rearranged(footage.shots[:1]) is None:
        return footage
    acting = noisy(problem.source.policy, POLICY_NOISE / 2, generator)
    acting = misled(acting, MISLEADING * footage.data.observations.std(axis=0), COPIES, generator)
    mistakes = studio.shoot(acting, _steps(problem, studio, MISTAKEN_STEPS), MISTAKEN_EPISODE_STEPS)
    assert mistakes.frames is not None
    is_kept = footage.is_random | (footage.data.ages < EARLY_STEPS)
    data = concatenate([footage.data.keeping(is_kept), mistakes])
    points = np.concatenate([footage.points[is_kept], studio.landmarks(mistakes.frames)])
    return footage._replace(data=data, points=points, is_random=np.arange(len(data)) < footage.is_random.sum())
