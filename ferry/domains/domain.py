"""Many copies of one environment, with its shift applied."""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np

from ferry.base.errors import FerryError, require_choice
from ferry.data.skeleton import Skeleton
from ferry.domains.camera_shift import CameraShift
from ferry.domains.description import describe
from ferry.domains.instance import Instance, Outcome
from ferry.domains.limbs import with_limbs
from ferry.domains.limit_settings import LimitSettings
from ferry.domains.loading import close, declared_episode_steps, innermost, make_environment, mujoco_model
from ferry.domains.machine import Machine
from ferry.domains.physics_shift import shift_physics, shifts_physics
from ferry.domains.rendering.rig import camera_names
from ferry.domains.settings import EnvironmentSettings, Shift
from ferry.domains.skeleton import read_skeleton
from ferry.domains.stand_in import StandIn

DEFAULT_EPISODE_STEPS = 1000


@dataclass(frozen=True)
class Recipe:
    """All that it takes to build a domain."""

    settings: EnvironmentSettings
    folder: Path
    shift: Shift = field(default_factory=Shift)
    fallback_episode_steps: int = DEFAULT_EPISODE_STEPS
    """Where episodes are cut if neither the task file nor the environment sets a limit."""
    limits: LimitSettings | None = None
    machine: Machine | None = None
    """Where the environment moves a real one."""
    missing_reward: float | None = None
    """What stands for a reward that is None or NaN. By default, that is an error."""
    stand_in: Callable[[], StandIn] | None = None
    """Builds what takes the environment's place, where there is none."""

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """Yield one environment, with the physics shifted, to look at."""
        env = self.build()[0]
        try:
            yield env
        finally:
            self.release(env)

    def build(self, **extra: Any) -> tuple[Any, Callable[[], bool]]:
        """Return the environment, and a test of whether its physics is still shifted."""
        return self.machine.connect(self._build) if self.machine else self._build(**extra)

    def release(self, env: Any) -> None:
        if not self.machine:
            close(env)

    def _build(self, **extra: Any) -> tuple[Any, Callable[[], bool]]:
        env = self.stand_in() if self.stand_in else self._make_with_limbs(**extra)
        if not shifts_physics(self.shift):
            return env, lambda: True
        model = mujoco_model(env)
        if model is None:
            raise FerryError(
                f"{self.settings.env} has no MuJoCo model at env.unwrapped.model, so its physics cannot be shifted. "
                "Change it through env_kwargs, or use the action_ shifts."
            )
        # A factory may hand one model to all its environments, and the source's must stay as it is.
        if not self.machine:
            twin = self._make_with_limbs(**extra)
            if mujoco_model(twin) is model:
                model = innermost(env).model = copy.copy(model)
            close(twin)
        is_shifted = shift_physics(model, self.shift)
        return env, lambda: is_shifted(mujoco_model(env))

    def _make_with_limbs(self, **extra: Any) -> Any:
        env = make_environment(self.settings, self.folder, **extra)
        if not self.shift.extra_limbs:
            return env
        close(env)
        with with_limbs(env, self.shift.extra_limbs) as model_file:
            return make_environment(self.settings, self.folder, **extra, xml_file=str(model_file))


class Domain:
    """`copies` environments that step together. A `blind` domain never reads their rewards or `info`."""

    def __init__(self, recipe: Recipe, copies: int = 1, blind: bool = False, **extra: Any) -> None:
        name, self._recipe = recipe.settings.env, recipe
        envs, self._still_shifted = zip(*(recipe.build(**extra) for _ in range(copies)), strict=True)
        if len({id(innermost(env)) for env in envs}) < copies:
            raise FerryError(f"{name} returned the same environment twice. Make it build a new one on each call.")
        self.copies, self.blind = copies, blind
        self.declared_episode_steps = min(
            filter(None, (recipe.settings.episode_steps, declared_episode_steps(envs[0]))), default=None
        )
        self.episode_steps = self.declared_episode_steps or recipe.fallback_episode_steps
        unshifted = envs[0].spaces if recipe.stand_in else describe(envs[0], name)
        self.instances = [
            Instance(env, name, unshifted, recipe.shift, self.episode_steps, blind, recipe.missing_reward)
            for env in envs
        ]
        self._cameras = [CameraShift(look, envs[0], self.instances[0].spaces) for look in recipe.shift.camera[:1]]
        for camera, instance in product(self._cameras, self.instances):
            instance.look_through(camera)
        self.spaces = self.instances[0].spaces
        if recipe.limits:
            self.spaces = recipe.limits.applied_to(self.spaces)
            for instance in self.instances:
                instance.keep_within(self.spaces)

    @property
    def skeleton(self) -> Skeleton | None:
        model = mujoco_model(self.instances[0].env)
        return read_skeleton(model) if model else None

    def reset(self, index: int, seed: int) -> np.ndarray:
        if self._recipe.machine and not self._recipe.machine.may_move:
            raise FerryError("The target is hardware, and this command may not move it. Pass --allow-motion.")
        observation = self.instances[index].reset(seed)
        if not self._still_shifted[index]():
            raise FerryError(
                "The environment's reset overwrites the values that target.shift changed. "
                "Make the change in the environment itself, through env_kwargs."
            )
        return observation

    def step(self, copies: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        """Step the given copies, with (len(copies), action_size). Return one array for each field of an Outcome."""
        outcomes: list[Outcome] = [self.instances[i].step(action) for i, action in zip(copies, actions, strict=True)]
        return tuple(np.array(column) for column in zip(*outcomes, strict=True))

    def frames(self, copies: np.ndarray) -> np.ndarray | None:
        """Return handles on the given copies' latest frames, if the observation has an image."""
        return np.array([self.instances[index].frame for index in copies]) if self.spaces.picture else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # In reverse: the motors stop first, and all is closed even if that fails.
        with ExitStack() as stack:
            for camera in self._cameras:
                stack.callback(close, camera)
            for instance in self.instances:
                stack.callback(self._recipe.release, instance.env)
                stack.callback(instance.halt)


def require_camera(recipe: Recipe, name: str) -> None:
    with recipe.opened() as env:
        model = mujoco_model(env)
    require_choice("camera", name, camera_names(model) if model else [])
