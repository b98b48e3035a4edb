"""Scoring a policy while keeping what it takes to show any of its episodes."""

import hashlib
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
from ferry.domains.rollout import Behaviour, Scores, rollout, tally
from ferry.models.checkpoints import once
from ferry.report.beliefs import Witness
from ferry.report.conduct import Conduct, conduct_figures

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
    behaviour: Callable[[int], Behaviour]
    """Made from a seed."""
    spaces: Spaces
    seeds: list[int]
    scores: Scores
    distinct_starts: int
    period: float
    """Seconds a step."""
    model: mujoco.MjModel | None
    poses: list[np.ndarray]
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
        poses = resample(self.model, self.poses[episode], steps)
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
            replay = rollout(domain, self.behaviour(self.seeds[episode]), [self.seeds[episode]])
            for step, _ in enumerate(islice(replay, steps[-1] + 1)):
                if repeats := np.count_nonzero(steps == step):
                    frame = domain.instances[0].render()
                    if not (isinstance(frame, np.ndarray) and frame.dtype == np.uint8 and frame.ndim in (2, 3)):
                        raise FerryError(f"{settings.env} does not render to an image.")
                    yield from [frame] * repeats


def perform(
    name: str,
    recipe: Recipe,
    behaviour: Callable[[int], Behaviour],
    seeds: list[int],
    advance: Callable[[int], object],
    witness: Witness | None = None,
) -> Performance:
    """Run one episode for each seed, in groups that are kept under `name`. `advance` counts finished episodes."""
    size, groups = 1 if recipe.machine else min(COPIES, len(seeds)), []
    with Domain(recipe, size) as domain:
        env = domain.instances[0].env
        model = mujoco_model(env) if mujoco_data(env) else None
        for first in range(0, len(seeds), size):
            starts = seeds[first : first + size]
            group = once(f"{name}-{first}", partial(_run_group, domain, behaviour(starts[0]), starts, witness))
            groups.append(witness.take_in(group) if witness else group)
            advance(len(starts))
        period = domain.spaces.control_period or 1 / (getattr(env, "metadata", {}).get("render_fps") or FRAME_RATE)
    found = {key: np.concatenate([group[key] for group in groups]) for key in groups[0]}
    successes = None if np.isnan(found["successes"]).all() else found["successes"] == 1
    scores = Scores(found["returns"], successes, found["lengths"], found["timed_out"])
    seen = len(set(found["starts"])), period, model, np.split(found["poses"], np.cumsum(scores.lengths)[:-1]), witness
    judged = conduct_figures(found["conduct"]), bool(np.isfinite(scores.returns).all()), bool(found["was_paid"].any())
    return Performance(recipe, behaviour, domain.spaces, seeds, scores, *seen, *judged)


def _run_group(
    domain: Domain, behaviour: Behaviour, seeds: list[int], witness: Witness | None
) -> dict[str, np.ndarray]:
    """Each copy runs one episode. A column has a row for each episode, or for each step in their order."""
    conduct, act = Conduct(domain.spaces, len(seeds)), witness.acting_in(domain) if witness else behaviour
    bodies = [mujoco_data(instance.env) for instance in domain.instances]
    poses, starts = [list[np.ndarray]() for _ in seeds], list[str]()

    def behave(moment: Moment) -> np.ndarray:
        for row, copy in enumerate(moment.copies):
            poses[copy].append(read_pose(bodies[copy]) if bodies[copy] else np.zeros(0))
            if moment.starting[row]:
                frame = b"" if moment.frames is None else moment.frames[row].packed()
                starts.append(hashlib.sha256(moment.observations[row].tobytes() + frame).hexdigest())
        return act(moment)

    scores = tally(map(conduct.keep, rollout(domain, behave, seeds)), len(seeds))
    return {
        "returns": scores.returns,
        "successes": np.full(len(seeds), np.nan) if scores.successes is None else scores.successes.astype(float),
        "lengths": scores.lengths,
        "timed_out": scores.timed_out,
        "starts": np.array(starts),
        "poses": np.concatenate(poses),
        "conduct": conduct.totals[None],
        "was_paid": np.array([conduct.was_paid]),
    } | (witness.hand_over() if witness else {})
