"""Gymnasium's planar runners, with all copies stepped in one call. Their Python costs more than their physics."""

from math import ceil
from typing import NamedTuple

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.registration import EnvSpec
from mujoco.batch import Batch

from ferry.base.errors import FerryError
from ferry.domains.domain import Domain, Recipe
from ferry.domains.instance import INSTABILITIES, UNSTABLE
from ferry.domains.settings import Shift

STATE = mujoco.mjtState.mjSTATE_INTEGRATION
MOST_COPIES = 128


class Rules(NamedTuple):
    """A runner is paid its forward speed, less `effort_cost` times the sum of its squared actions."""

    effort_cost: float
    hidden_positions: int = 1
    fastest_reading: float = np.inf
    heights: tuple[float, float] | None = None
    """Metres. With them, a step pays 1 more while the runner is upright, and its episode ends when it is not."""
    steepest: float = np.inf
    """Radians."""
    largest_state: float = np.inf


RULES = {
    "HalfCheetah-v5": Rules(0.1),
    "Swimmer-v5": Rules(1e-4, hidden_positions=2),
    "Hopper-v5": Rules(1e-3, fastest_reading=10, heights=(0.7, np.inf), steepest=0.2, largest_state=100),
    "Walker2d-v5": Rules(1e-3, fastest_reading=10, heights=(0.8, 2), steepest=1),
}
"""Gymnasium gives an environment a new version whenever these change."""


class Herd(Domain):
    """It gives what a `Domain` does, bit for bit. Its one instance only draws the starts, so it cannot be filmed."""

    def __init__(self, recipe: Recipe, copies: int, threads: int) -> None:
        super().__init__(recipe)
        self.copies, self._ages = copies, np.zeros(copies, int)
        self._rules, self._robot = RULES[recipe.settings.env], self.instances[0].env.unwrapped
        self._batch = Batch(self._robot.model, copies, threads)
        self._positions, self._speeds, self._controls = map(self._batch.bind, ("qpos", "qvel", "ctrl"))

    def reset(self, index: int, seed: int) -> np.ndarray:
        observation, self._ages[index] = super().reset(0, seed), 0
        mujoco.mj_getState(self._robot.model, self._robot.data, self._batch.state[index], STATE)
        return observation

    def step(self, copies: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        rules, rows = self._rules, slice(None) if len(copies) == self.copies else copies
        before, self._controls[rows] = self._positions[copies, 0], actions
        self._batch.step(None if isinstance(rows, slice) else copies, self._robot.frame_skip)
        if self._batch.warning[:, INSTABILITIES, 1].any():
            raise FerryError(f"The environment {self._recipe.settings.env!r} failed. {UNSTABLE}")
        self._ages[rows] += 1
        positions, speeds = self._positions[rows], self._speeds[rows]
        paid, has_fallen = (positions[:, 0] - before) / self._robot.dt, np.zeros(len(copies), bool)
        if rules.heights:
            is_upright = (rules.heights[0] < positions[:, 1]) & (positions[:, 1] < rules.heights[1])
            is_upright &= np.abs(positions[:, 2]) < rules.steepest
            is_upright &= np.abs(np.hstack([positions[:, 2:], speeds])).max(axis=1) < rules.largest_state
            paid, has_fallen = paid + is_upright, ~is_upright
            speeds = speeds.clip(-rules.fastest_reading, rules.fastest_reading)
        readings = np.concatenate([positions[:, rules.hidden_positions :], speeds], axis=1, dtype=np.float32)
        rewards = paid - rules.effort_cost * np.square(actions).sum(axis=1)
        return readings, rewards, has_fallen, self._ages[rows] >= self.episode_steps, np.full(len(copies), np.nan)


def quickest_domain(recipe: Recipe, copies: int, threads: int = 1, rows: int = 0) -> Domain:
    """Return copies that are only to be stepped: a herd, if the environment is one of Gymnasium's as it comes.

    Where all episodes are of one length, a herd has more `copies` if they make up the wanted `rows` in whole episodes.
    """
    settings = recipe.settings
    is_plain = recipe.shift == Shift() and not (settings.env_kwargs or recipe.limits or recipe.machine)
    if not (is_plain and settings.env in RULES and _is_unaltered(spec := gymnasium.spec(settings.env))):
        return Domain(recipe, copies)
    if rows and not RULES[settings.env].heights:
        episodes = ceil(rows / (settings.episode_steps or spec.max_episode_steps or rows))
        copies = max(copies, ceil(episodes / ceil(episodes / MOST_COPIES)))
    return Herd(recipe, copies, threads)


def _is_unaltered(spec: EnvSpec) -> bool:
    """A user may register another environment under a known id."""
    return str(spec.entry_point).startswith("gymnasium.envs.") and not (spec.kwargs or spec.additional_wrappers)
