"""Scoring a policy while keeping what it takes to show any of its episodes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import mujoco
import numpy as np

from ferry.base.errors import FerryError, explained
from ferry.data.history import Moment
from ferry.data.spaces import Spaces
from ferry.domains.domain import Domain, Recipe
from ferry.domains.loading import mujoco_data, mujoco_model, takes_render_mode
from ferry.domains.rendering.film import RAYS, best_renderer, film
from ferry.domains.rendering.poses import read_pose, resample
from ferry.domains.rollout import Behaviour, Scores, Step, rollout, tally
from ferry.report.beliefs import Witness
from ferry.report.conduct import Conduct

COPIES = 25
FRAME_RATE = 20
PANEL_PIXELS = 500
RAY_PIXELS = 200
RAY_SECONDS = 10.5
LONGEST_SECONDS = 120


@dataclass(frozen=True)
class Performance:
    """One policy's evaluation episodes in one domain."""

    recipe: Recipe
    behaviour: Callable[[], Behaviour]
    spaces: Spaces
    seeds: list[int]
    scores: Scores
    distinct_starts: int
    period: float
    """Seconds a step."""
    model: mujoco.MjModel | None
    poses: list[list[np.ndarray]]
    """For each episode in a MuJoCo domain, the pose before each step."""
    witness: Witness | None
    """For a policy that reads a camera."""
    conduct: dict[str, float]
    is_paid: bool
    """Whether every step had a reward."""
    has_paid_something: bool

    @property
    def drawn_by_rays(self) -> bool:
        return self.model is not None and not self.witness and best_renderer() == RAYS

    def frame_steps(self, episode: int) -> np.ndarray:
        """Return the fractional step that each frame shows, in real time."""
        seconds = min(
            self.scores.lengths[episode] * self.period, RAY_SECONDS if self.drawn_by_rays else LONGEST_SECONDS
        )
        return np.arange(max(math.ceil(round(seconds * FRAME_RATE, 6)), 1)) / (FRAME_RATE * self.period)

    def whole_steps(self, episode: int) -> np.ndarray:
        return (self.frame_steps(episode) + 1e-6).astype(int)

    def frames(self, episode: int, camera: str | None) -> Iterator[np.ndarray]:
        """Yield one (height, width, 3) uint8 frame for each of `frame_steps`."""
        steps = self.frame_steps(episode)
        if self.witness and (picture := self.spaces.picture):
            return (picture.for_eyes(self.witness.frames[episode][step].load()) for step in self.whole_steps(episode))
        if self.model is None:
            return self._own_frames(episode, self.whole_steps(episode))
        poses = resample(self.model, np.array(self.poses[episode]), steps)
        return film(self.model, poses, camera, RAY_PIXELS if self.drawn_by_rays else PANEL_PIXELS, best_renderer())

    def _own_frames(self, episode: int, steps: np.ndarray) -> Iterator[np.ndarray]:
        """Run the episode again from its seed, and let the environment draw it."""
        settings = self.recipe.settings
        if self.recipe.machine:
            raise FerryError("Filming would move the hardware again.")
        arguments: dict[str, Any] = {"render_mode": "rgb_array"} if takes_render_mode(settings) else {}
        with (
            explained(f"{settings.env} cannot render", "Give it an rgb_array render mode, and what that needs."),
            Domain(self.recipe, **arguments) as domain,
        ):
            replay = rollout(domain, self.behaviour(), [self.seeds[episode]])
            for step, _ in enumerate(islice(replay, steps[-1] + 1)):
                if repeats := np.count_nonzero(steps == step):
                    frame = domain.instances[0].render()
                    if not (isinstance(frame, np.ndarray) and frame.dtype == np.uint8 and frame.ndim in (2, 3)):
                        raise FerryError(f"{settings.env} does not render to an image.")
                    yield from [frame] * repeats


def perform(
    recipe: Recipe,
    behaviour: Callable[[], Behaviour],
    seeds: list[int],
    advance: Callable[[int], object],
    witness: Witness | None = None,
) -> Performance:
    """Run one episode for each seed. `advance` counts finished episodes."""
    poses: list[list[np.ndarray]] = [[] for _ in seeds]
    starts: dict[int, bytes] = {}
    with Domain(recipe, 1 if recipe.machine else min(COPIES, len(seeds))) as domain:
        conduct = Conduct(domain.spaces, len(seeds))
        envs = [instance.env for instance in domain.instances]
        model = mujoco_model(envs[0]) if mujoco_data(envs[0]) else None
        latest: list[np.ndarray] = []
        act = partial(witness.act, domain) if witness else behaviour()

        def behave(moment: Moment) -> np.ndarray:
            latest[:] = [read_pose(mujoco_data(envs[index])) for index in moment.copies] if model else []
            return act(moment)

        def watched() -> Iterator[Step]:
            for step in rollout(domain, behave, seeds):
                for episode, pose in zip(step.episodes, latest, strict=False):
                    poses[episode].append(pose)
                for row, episode in enumerate(step.episodes):
                    if episode not in starts:
                        first = step.transitions[row : row + 1]
                        starts[episode] = first.observations.tobytes() + b"".join(
                            frame.packed() for frame in (() if first.frames is None else first.frames)
                        )
                conduct.keep(step)
                if witness:
                    witness.keep(step)
                advance(int(step.transitions.ended.sum()))
                yield step

        scores = tally(watched(), len(seeds))
        period = domain.spaces.control_period or 1 / (getattr(envs[0], "metadata", {}).get("render_fps") or FRAME_RATE)
    seen = len(set(starts.values())), period, model, poses, witness
    is_paid = bool(np.isfinite(scores.returns).all())
    return Performance(
        recipe, behaviour, domain.spaces, seeds, scores, *seen, conduct.figures(), is_paid, conduct.was_paid
    )
