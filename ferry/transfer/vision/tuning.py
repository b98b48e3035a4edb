"""Finding the source physics under which the robot moves as it does in the target's frames.

A frame shows no speeds, so G infers them from how the robot moves. That is only right under like physics.
"""

import numpy as np
from torch import Tensor

from ferry.base.errors import FerryError
from ferry.data.transitions import Transitions
from ferry.domains.simulator import COPIES, PHYSICS_SIZE, ModelStudio, Physics, Studio, uniform
from ferry.transfer.probing import EPISODE_STEPS
from ferry.transfer.vision.finding import Footage

TRIES = 32
REACHES = (1.3, 0.6)
FARTHEST = 2.0
"""Both are shares of the usual range of random physics."""
PRIOR = 4.0
LEAST_ERROR = 0.05
"""Of the log of a landmark's response."""
ROWS_PER_INPUT = 5


def fit_physics(
    footage: Footage, view: np.ndarray, probe: Transitions, found: Tensor, generator: np.random.Generator
) -> np.ndarray | None:
    """Return the centre of a `Physics` under which random actions move the landmarks as far as those `found`."""
    studio, places = footage.studio, found.flatten(1).cpu().numpy()
    if not isinstance(studio, ModelStudio) or len(probe) < ROWS_PER_INPUT * (
        places.shape[1] + probe.spaces.action_size
    ):
        return None
    centre, wanted, acting = np.zeros(PHYSICS_SIZE), _responses(probe, places), uniform(footage.data.spaces, generator)
    for reach in REACHES:
        tried = centre + reach * generator.uniform(-1, 1, (TRIES, PHYSICS_SIZE))
        try:
            takes = studio.takes(acting, COPIES * EPISODE_STEPS, EPISODE_STEPS, [Physics(each, 0) for each in tried])
        except FerryError:  # A model may be unstable with other physics than its own.
            return None
        responses = np.array([_responses(take, _seen(studio, take, view)) for take in takes])
        inputs = np.column_stack([tried, np.ones(TRIES)])
        *slopes, usual = fitted = np.linalg.lstsq(inputs, responses)[0]
        errors = np.hypot((responses - inputs @ fitted).std(axis=0), LEAST_ERROR)
        weighed, gaps = np.array(slopes) / errors, (wanted - usual) / errors
        # What the frames leave open stays as the source has it.
        centre = np.linalg.solve(weighed @ weighed.T + PRIOR * np.eye(PHYSICS_SIZE), weighed @ gaps).clip(
            -FARTHEST, FARTHEST
        )
    return centre


def _seen(studio: Studio, take: Transitions, view: np.ndarray) -> np.ndarray:
    assert take.frames is not None
    return studio.lens.project(studio.landmarks(take.frames), view).reshape(len(take), -1)


def _responses(data: Transitions, places: np.ndarray) -> np.ndarray:
    """Return the log of how far actions move each landmark in one step and in two. Their wiring does not matter."""
    actions, ages = data.spaces.normalise(data.actions), data.ages
    rows = np.flatnonzero(np.roll(ages, -2) == ages + 2)
    inputs = np.column_stack([actions[rows], actions[rows + 1], places[rows], np.ones(len(rows))])
    moves = np.hstack([places[rows + 1], places[rows + 2]])
    gains = np.linalg.lstsq(inputs, moves, rcond=1e-4)[0][: actions.shape[1]]
    sizes = np.sqrt(np.square(gains).reshape(len(gains), -1, 2).sum(axis=(0, 2)))
    # The floor hides landmarks that hardly move, whose response is the finder's noise.
    return np.log(sizes + 0.1 * sizes.max() + 1e-9)
